"""Each response of the linear engines' split models is the estimator's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from sdsel.core.batches import (
    Additions,
    GroupAdditions,
    GroupRemovals,
    Prefixes,
    Removals,
    Subsets,
)
from sdsel.core.scheduler import Scheduler
from sdsel.engines.engine import Outline, SplitData, Status
from sdsel.engines.linear.gaussian import GaussianEngine
from sdsel.engines.linear.least_squares import LeastSquaresEngine
from sdsel.engines.linear.truncating import TruncatingModel
from tests.helpers import awkward

pytestmark = pytest.mark.filterwarnings("ignore")

RESPONSES = "predict", "predict_proba", "decision_function"
WEIGHTED = [
    GaussianNB(),
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(5.0),
    RidgeClassifier(),
    RidgeClassifier(class_weight="balanced"),
]
MODELS = [
    LDA(),
    QDA(),
    NearestCentroid(),
    NearestCentroid(priors="empirical"),
    *WEIGHTED,
]
BATCHES = [
    Additions(np.array([4, 1]), np.array([0, 5])),
    Removals(np.array([4, 1, 0, 3]), np.array([3, 4])),
    GroupAdditions(np.array([2]), np.array([[0, 1, 3], [5, -1, -1]])),
    GroupRemovals(np.array([5, 0, 3, 1, 2]), np.array([[1, 5, 2], [3, -1, -1]])),
    Prefixes(np.array([3, 2, 5]), np.array([1, 3])),
    Subsets.of([np.array([5, 0, 2]), np.array([1])]),
]


def split_of(X, y, n_train, weights=None):
    rows = np.arange(len(X))
    return SplitData(X, X, rows[:n_train], rows[n_train:], y, weights)


def prepare(model, split):
    classes = np.arange(split.truth.max() + 1) if is_classifier(model) else None
    fewest = len(set(split.y)) if is_classifier(model) else 0
    outline = Outline(classes, 1, len(split.train), fewest, split.weights is not None)
    gaussian = type(model) in GaussianEngine.supported
    return (GaussianEngine if gaussian else LeastSquaresEngine)(model, outline).prepare(
        split
    )


def refit(model, split, subset):
    weights = {} if split.weights is None else {"sample_weight": split.sample_weight}
    return clone(model).fit(split.X[:, np.sort(subset)], split.y, **weights)


def assert_responses(model, split, batches, tolerance=1e-9, every=1):
    """Check that the engine vouches for every subset, and answers as a refit does."""
    ours, truth = prepare(model, split), split.truth[split.validation]
    names = [name for name in RESPONSES if hasattr(model, name)]
    assert names == [name for name in RESPONSES if hasattr(ours, name)]
    if is_classifier(model) and split.truth.max() > 1:
        names = [name for name in names if name != "decision_function"]
    shortcut = "count_predictions" if is_classifier(model) else "sum_squared_errors"
    for batch in batches:
        answers = {name: getattr(ours, name)(batch, Scheduler()) for name in names}
        if hasattr(ours, shortcut):
            answers[shortcut] = getattr(ours, shortcut)(batch, Scheduler(), truth)
        for answer in answers.values():
            assert_array_equal(answer.status, Status.OK)
        for i in range(0, len(batch), every):
            subset = np.sort(batch.subset(i))
            fitted, X_val = refit(model, split, subset), split.X_val[:, subset]
            expected = {name: getattr(fitted, name)(X_val).T for name in names}
            expected[shortcut] = summarise(model, expected["predict"], truth, split)
            for name, answer in answers.items():
                margin = tolerance * abs(expected[name]).max()
                assert_allclose(
                    answer.values[i], expected[name], 0, margin, err_msg=name
                )


def summarise(model, predicted, truth, split):
    if not is_classifier(model):
        return np.square(predicted - truth).sum()
    counts = np.zeros((2, split.truth.max() + 1))
    np.add.at(counts, (1 * (predicted == truth), predicted), 1)
    return counts


def target_for(model, y):
    noise = np.random.default_rng(0).normal(scale=0.3, size=len(y))
    return y if is_classifier(model) else y + noise


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_kind_of_batch(model, n_classes):
    X, y = awkward("imbalanced", 200, 6, n_classes, seed=0)
    order = np.random.default_rng(0).permutation(200)
    assert_responses(
        model, split_of(X[order], target_for(model, y[order]), 130), BATCHES
    )


@pytest.mark.parametrize("model", WEIGHTED, ids=repr)
def test_weights_with_zeros(model):
    X, y = awkward("plain", 200, 6, 2, seed=0)
    weights = np.random.default_rng(0).integers(0, 4, 200) * 0.7
    assert_responses(model, split_of(X, target_for(model, y), 130, weights), BATCHES)


def spectra(n_rows, n_columns, noise, seed=0):
    """Mixtures of a few smooth peaks, whose amounts tell three classes apart."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    amounts = random.normal(size=(n_rows, 5)) + random.normal(size=(3, 5))[y]
    gaps = np.linspace(0, 1, n_columns) - np.linspace(0, 1, 5)[:, None]
    X = amounts @ np.exp(-10 * gaps**2)
    return X + noise * random.normal(size=X.shape), y


def steps_from(base, others):
    base, others = np.array(base), np.array(others)
    return [
        Additions(base, others),
        Removals(base, base),
        GroupAdditions(base, others[:4].reshape(2, 2)),
        GroupRemovals(base, base[:6].reshape(2, 3)),
    ]


@pytest.mark.parametrize(
    ("model", "noise"), [(LDA(), 1e-4), (LDA(), 3e-4), (LinearRegression(), 5e-6)]
)
@pytest.mark.parametrize("size", [12, 40])
def test_singular_values_on_both_sides_of_tol_need_no_refit(model, noise, size):
    X, y = spectra(200, 60, noise)
    order = np.random.default_rng(0).permutation(60)
    split = split_of(X, target_for(model, y), 150)
    assert_responses(
        model, split, steps_from(order[:size], order[size:]), 1e-7, every=3
    )


@pytest.mark.parametrize("model", [LDA(), LinearRegression()], ids=repr)
@pytest.mark.parametrize("n_train", [30, 43, 44])
def test_more_columns_than_rows_need_no_refit(model, n_train):
    X, y = awkward("plain", 70, 50, 2, seed=0)
    split = split_of(X, target_for(model, y), n_train)
    assert_responses(model, split, steps_from(range(42), range(42, 50)), 1e-7, every=3)


@pytest.mark.parametrize("model", [LDA(), LinearRegression()], ids=repr)
def test_a_problem_too_wide_to_keep_is_built_for_each_step(model, monkeypatch):
    monkeypatch.setattr("sdsel.engines.linear.truncating._MOST_KEPT_CELLS", 0)
    X, y = awkward("plain", 70, 600, 2, seed=0)
    split = split_of(X, target_for(model, y), 30)
    assert_responses(model, split, steps_from(range(42), range(42, 50)), 1e-7, every=3)


@pytest.mark.parametrize("model", [LDA(), LinearRegression()], ids=repr)
@pytest.mark.parametrize("digits", [3, 4, 6, 8])
def test_a_rounded_sum_needs_no_refit(model, digits):
    X, y = awkward("plain", 200, 14, 3, seed=0)
    X[:, 0] = (X[:, 1] + X[:, 2]).round(digits)
    split = split_of(X, target_for(model, y), 150)
    assert_responses(model, split, steps_from(range(8), range(8, 14)), 1e-7)


@pytest.mark.parametrize("model", [Ridge(), RidgeClassifier(alpha=3)], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_base", [8, 40])
def test_a_total_in_large_units_needs_no_refit_with_a_penalty(model, n_classes, n_base):
    X, y = awkward("plain", 200, 46, n_classes, seed=0)
    target = target_for(model, y)
    X[:, :3] *= 1e3
    X[:, 0] = X[:, 1] + X[:, 2]
    batches = steps_from(range(n_base), range(40, 46))
    assert_responses(model, split_of(X, target, 150), batches, 1e-6, every=3)


@pytest.mark.parametrize("factor", [1e5, 5e5, 1e6, 1e8])
def test_a_column_in_other_units_needs_no_refit(factor):
    X, y = awkward("plain", 300, 46, 2, seed=0)
    X[:, 3] *= factor
    split = split_of(X, target_for(Ridge(), y), 200)
    assert_responses(
        LinearRegression(), split, steps_from(range(40), range(40, 46)), 1e-8, every=3
    )


def categories(n_rows, widths, seed=0):
    """Complete one-hot blocks, and a padded table of their columns."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    groups, parts = np.full((len(widths), max(widths)), -1), []
    for group, width, stop in zip(groups, widths, np.cumsum(widths), strict=True):
        group[:width] = range(stop - width, stop)
        levels = random.integers(width, size=n_rows) + y * (random.random(n_rows) < 0.3)
        numbers = random.normal(size=(n_rows, 1)) + y[:, None]
        parts.append(np.eye(width)[levels % width] if width > 1 else numbers)
    return np.hstack(parts), y, groups


@pytest.mark.parametrize("model", [LDA(), GaussianNB(), *WEIGHTED[1:5]], ids=repr)
@pytest.mark.parametrize("unseen", [False, True])
def test_one_hot_blocks(model, unseen, monkeypatch):
    X, y, groups = categories(900, [3, 1, 35, 2, 1, 4, 1, 5, 1, 1, 1])
    if unseen:
        X[-3:, :3] = 0
    elif getattr(model, "fit_intercept", True):
        monkeypatch.setattr(TruncatingModel, "solve_by_svd", None)
    base = groups[:5][groups[:5] >= 0]
    batches = [GroupAdditions(base, groups[5:]), GroupRemovals(base, groups[:5])]
    assert_responses(model, split_of(X, target_for(model, y), 600), batches, 1e-8)


@pytest.mark.parametrize("model", [LDA(), LinearRegression()], ids=repr)
@pytest.mark.parametrize("widths", [[3, 1, 4], [3, 1, 35]])
def test_removing_one_dummy_frees_the_others(model, widths):
    X, y, _ = categories(900, widths)
    base = np.arange(X.shape[1])
    split = split_of(X, target_for(model, y), 600)
    assert_responses(model, split, [Removals(base, base[[0, 2, 3, 4, -2, -1]])], 1e-8)


@pytest.mark.parametrize(
    "model", [LDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()], ids=repr
)
def test_more_classes_than_a_block(model):
    X, y = awkward("plain", 900, 6, 140, seed=0)
    assert_responses(model, split_of(X, y, 700), BATCHES[:4], every=2)
