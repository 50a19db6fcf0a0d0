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
from sdsel.engines.engine import Outline, SplitData, Status
from sdsel.engines.linear.gaussian import GaussianEngine
from sdsel.engines.linear.least_squares import LeastSquaresEngine
from sdsel.engines.scheduler import Scheduler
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
