"""The linear engines on data whose size or shift would spoil plain arithmetic."""

import tracemalloc
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

import sdsel
from sdsel.core.batches import Additions, Removals, Subsets
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.scheduler import Scheduler
from sdsel.engines.engine import Status
from sdsel.engines.linear.cross_products import CrossProducts
from sdsel.engines.linear.least_squares import Regression
from tests.engines.test_linear_models import (
    BATCHES,
    assert_responses,
    categories,
    prepare,
    refit,
    split_of,
    target_for,
)
from tests.helpers import awkward, evaluations, refit_score

pytestmark = pytest.mark.filterwarnings("ignore")

THREE = np.arange(3)


def moments(values):
    mean = sum(values) / len(values)
    return mean, sum((value - mean) ** 2 for value in values) / len(values)


def exact_naive_bayes(X, y, X_val):
    """Predict balanced classes with 60 digits."""
    with localcontext(prec=60):
        X, X_val = (np.vectorize(Decimal)(rows) for rows in (X, X_val))
        smoothing = Decimal("1e-9") * max(moments(column)[1] for column in X.T)
        costs = []
        for label in np.unique(y):
            means, variances = np.array([moments(c) for c in X[y == label].T]).T
            variances += smoothing
            logs = sum(variance.ln() for variance in variances)
            costs.append(((X_val - means) ** 2 / variances).sum(axis=1) + logs)
    return np.argmin(costs, axis=0)


@pytest.mark.parametrize(
    "batch", [Subsets.of([THREE]), Removals(np.arange(4), np.array([3]))]
)
@pytest.mark.parametrize(
    ("n_classes", "rows", "cell"),
    [(2, [0, 1], 1e12), (3, [0, 3], 1e12), (2, [0, 1], 1e13)],
)
def test_vast_cells_flatten_naive_bayes_without_tying_it(n_classes, rows, cell, batch):
    X, y = awkward("plain", 240, 4, n_classes, seed=0)
    X += 2 * y[:, None]
    if cell > 1e12:  # a difference in this column's variances would be below rounding
        X[:, 0] = X[::2, 0].repeat(2)
    X[rows, 0] = cell
    split = split_of(X, y, 180)
    expected = exact_naive_bayes(split.X[:, :3], split.y, split.X_val[:, :3])
    values, status = prepare(GaussianNB(), split).predict(batch, Scheduler())
    assert status == Status.OK
    assert_array_equal(values[0], expected)
    assert np.mean(expected == y[180:]) > 1.3 / n_classes


@pytest.mark.parametrize(
    "model",
    [NearestCentroid(), QDA(), LDA(), GaussianNB(var_smoothing=0), Ridge()],
    ids=repr,
)
@pytest.mark.parametrize("row", [0, 1, 50])
def test_a_vast_cell_erases_no_other_class(model, row):
    X, y = awkward("plain", 150, 3, 3, seed=0)
    X[:, 0] += 3 * y
    X[row, 0] = 1e20
    split, batch = split_of(X, target_for(model, y), 90), Subsets.of([THREE[:1]])
    values, _ = prepare(model, split).predict(batch, Scheduler())
    expected = refit(model, split, [0]).predict(split.X_val[:, :1])
    assert_allclose(values[0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "model", [GaussianNB(var_smoothing=0), Ridge(), RidgeClassifier()], ids=repr
)
def test_a_vast_cell_of_no_weight_changes_nothing(model):
    X, y = awkward("plain", 150, 6, 2, seed=0)
    X[0], weights = 1e20, np.minimum(np.arange(150), 1.0)
    assert_responses(model, split_of(X, target_for(model, y), 90, weights), BATCHES[:2])


@pytest.mark.parametrize(
    "model", [GaussianNB(), NearestCentroid(), QDA(reg_param=0.1)], ids=repr
)
def test_a_column_that_is_constant_in_training_drowns_no_other(model):
    X, y = awkward("plain", 150, 3, 3, seed=0)
    X[:, 2] = 1e9 * (np.arange(150) >= 90)
    split = split_of(X, y, 90)
    values, _ = prepare(model, split).predict(Subsets.of([THREE]), Scheduler())
    assert_array_equal(values[0], refit(model, split, [0, 1]).predict(X[90:, :2]))


@pytest.mark.parametrize("row", [0, 51])
def test_a_vast_cell_erases_no_other_class_from_a_criterion(row):
    X, y = awkward("plain", 150, 1, 3, seed=0)
    X[row] = 1e20
    classes = [(X[y == c].mean(), X[y == c].var(ddof=1)) for c in range(3)]
    distances = [
        (m - n) ** 2 / (4 * (v + w)) + np.log((v + w) / (2 * np.sqrt(v * w))) / 2
        for i, (m, v) in enumerate(classes)
        for n, w in classes[:i]
    ]
    selector = sdsel.ForwardSelector(
        criterion="bhattacharyya", n_features_to_select=1
    ).fit(X, y)
    assert selector.best_score_ == pytest.approx(np.mean(distances), rel=1e-12)


@pytest.mark.parametrize(
    "model", [LDA(), GaussianNB(), NearestCentroid(), LinearRegression()], ids=repr
)
@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_any_unit_of_the_columns(model, unit):
    X, y = awkward("plain", 150, 6, 3, seed=0)
    assert_responses(model, split_of(X * unit, target_for(model, y), 90), BATCHES[:4])


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_any_unit_of_the_target_takes_the_same_quick_way(unit, monkeypatch):
    X, y, _ = categories(900, [3, 1, 4, 1])
    split = split_of(X, target_for(Ridge(), y) * unit, 600)
    batch = Removals(np.arange(9), np.array([3, 8]))
    assert_responses(LinearRegression(), split, [batch])
    monkeypatch.setattr(Regression, "by_row", None)
    model = prepare(LinearRegression(), split)
    _, status = model.sum_squared_errors(batch, Scheduler(), split.truth[600:])
    assert not status.any()


@pytest.mark.parametrize("model", [QDA(reg_param=0.5), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize("unit", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_penalty_that_dwarfs_the_data(model, unit, n_classes):
    X, y = awkward("plain", 120, 3, n_classes, seed=0)
    X, cv = X * unit, [(np.arange(90), np.arange(90, 120))]
    selector = sdsel.ForwardSelector(model, scoring="accuracy", cv=cv).fit(X, y)
    for subset, score in evaluations(selector):
        assert score == pytest.approx(refit_score(model, X, y, cv, subset, "accuracy"))


def exact_squared_error(X, y, train, validation):
    """Solve the normal equations in fractions."""
    rows = np.vectorize(Fraction)(np.c_[np.ones(len(X)), X, y])
    system = rows[train, :-1].T @ rows[train]
    for i in range(len(system)):
        system[i] /= system[i, i]
        others = np.arange(len(system)) != i
        system[others] -= np.outer(system[others, i], system[i])
    errors = rows[validation, :-1] @ system[:, -1] - rows[validation, -1]
    return float(errors @ errors)


@pytest.mark.parametrize(
    "kind", ["shifted", "collinear", "perfect", "outlier", "drifting"]
)
@pytest.mark.parametrize("search", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_squared_errors_keep_their_digits(kind, search):
    X, noise = np.split(np.random.default_rng(0).normal(size=(45, 4)), [3], axis=1)
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    y = X @ [1, 2, 0] + noise[:, 0] * (1e-5 if kind == "perfect" else 1)
    if kind == "shifted":
        X, y = X + 1.7e9, y - 1e9
    elif kind == "outlier":
        X[7, 2] = 1e5
    elif kind == "drifting":
        X[:15, 2] += 1e5
    cv = list(KFold(3).split(X))
    selector = search(LinearRegression(), scoring="neg_mean_squared_error", cv=cv)
    for subset, score in evaluations(selector.fit(X, y)):
        exact = sum(exact_squared_error(X[:, subset], y, *split) for split in cv)
        assert -45 * score == pytest.approx(exact, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(fit_intercept=False)], ids=repr
)
def test_folds_share_one_pass_and_steps_read_no_row(model, monkeypatch):
    X, y = awkward("offset", 300, 5, 2, seed=0)
    X, y, seen, of = X - 997, target_for(model, y), [], CrossProducts.of
    monkeypatch.setattr(Regression, "by_row", None)
    monkeypatch.setattr(
        CrossProducts, "of", lambda rows, *a: seen.append(len(rows)) or of(rows, *a)
    )
    cv = list(KFold(5, shuffle=True, random_state=0).split(X))
    selector = sdsel.ForwardSelector(model, scoring="r2", cv=cv, n_jobs=2).fit(X, y)
    assert seen == [60] * 5
    for subset, score in evaluations(selector, 5):
        assert score == pytest.approx(
            refit_score(model, X, y, cv, subset, "r2"), abs=1e-12
        )


def test_splits_that_only_resemble_folds_share_nothing():
    X, y = awkward("plain", 120, 3, 2, seed=0)
    cv = [(train[5:], validation) for train, validation in KFold(3).split(X)]
    selector = sdsel.ForwardSelector(Ridge(), scoring="r2", cv=cv).fit(X, 1.0 * y)
    for subset, score in evaluations(selector):
        assert score == pytest.approx(refit_score(Ridge(), X, y, cv, subset, "r2"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [LDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()], ids=repr
)
def test_thirty_thousand_classes_stay_within_the_memory_budget(model):
    random, y = np.random.default_rng(0), np.arange(60_064) % 30_000
    X = random.normal(size=(30_000, 12))[y] + 1e-3 * random.normal(size=(len(y), 12))
    split, batch = split_of(X, y, 60_000), Additions(np.arange(10), np.array([10, 11]))
    ours = prepare(model, split)
    ours.count_predictions(batch, Scheduler(), y[60_000:])  # compile first
    tracemalloc.start()
    counts, status = ours.count_predictions(batch, Scheduler(), y[60_000:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < MEMORY_BUDGET / 4
    assert not status.any()
    assert_array_equal(counts.sum(axis=(1, 2)), 64)
    if isinstance(model, LDA | NearestCentroid):
        assert counts[:, 1, :64].all()
