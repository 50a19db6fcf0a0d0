"""Each ranker beside a naive reference, and on data whose answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LinearRegression, lars_path

from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.ranking import manhattan, nca
from sdsel.ranking.boosting.ranker import rank_by_boosting
from sdsel.ranking.f_statistic import f_statistic, rank_by_f
from sdsel.ranking.lasso import add_greedily, first_members, rank_by_lasso
from sdsel.ranking.mrmr import rank_by_mrmr
from sdsel.ranking.order import eliminate
from sdsel.ranking.relieff import rank_by_relieff, relieff
from sdsel.ranking.sample import Sample

ALONE = Scheduler()
NONLINEAR = [rank_by_relieff, nca.rank_by_nca, rank_by_boosting]
RANKERS = [rank_by_f, rank_by_mrmr, rank_by_lasso, *NONLINEAR]


@st.composite
def problems(draw):
    """Correlated columns in mixed units, with uneven classes or with a number."""
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    n_rows, n_columns = draw(st.integers(8, 50)), draw(st.integers(1, 7))
    X = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_rows, 1))
    y = X[:, :1] + random.normal(size=(n_rows, 1))
    if draw(st.booleans()):
        cuts = np.quantile(y, [0.1, 0.35][: draw(st.integers(1, 2))])
        y = np.searchsorted(cuts, y.ravel())
    return X * 10.0 ** random.integers(-2, 3, n_columns), y


def sklearn_f(X, y):
    return (f_classif(X, y) if y.ndim == 1 else f_regression(X, y.ravel()))[0]


def naive_mrmr(X, y):
    f, order = sklearn_f(X, y), []
    r = np.maximum(abs(np.atleast_2d(np.corrcoef(X.T))), 1e-3)
    while left := [j for j in range(X.shape[1]) if j not in order]:
        order.append(
            max(left, key=lambda j: f[j] / (r[j, order].mean() if order else 1))
        )
    return order


def nearest(X, i, rows):
    return sorted(set(rows) - {i}, key=lambda j: abs(X[i] - X[j]).sum())[:10]


def naive_relieff(X, y):
    """Kononenko's ReliefF."""
    X, weights = X / np.ptp(X, axis=0), np.zeros(X.shape[1])
    for i, own in enumerate(y):
        for other in set(y):
            if near := nearest(X, i, np.flatnonzero(y == other)):
                share = -1 if other == own else np.mean(y == other) / np.mean(y != own)
                weights += share * abs(X[near] - X[i]).mean(axis=0) / len(y)
    return weights


def naive_rrelieff(X, y):
    """Robnik-Šikonja and Kononenko's form for regression."""
    X, y = X / np.ptp(X, axis=0), y.ravel() / np.ptp(y)
    pairs = [(i, j) for i in range(len(y)) for j in nearest(X, i, range(len(y)))]
    in_target = sum(abs(y[i] - y[j]) for i, j in pairs)
    in_column = sum(abs(X[i] - X[j]) for i, j in pairs)
    in_both = sum(abs(y[i] - y[j]) * abs(X[i] - X[j]) for i, j in pairs)
    return in_both / in_target - (in_column - in_both) / (len(pairs) - in_target)


def naive_nca_loss(X, y, weights, queries):
    losses = []
    for i in queries:
        odds = np.exp(-((X - X[i]) ** 2) @ weights)
        odds /= np.bincount(y)[y] if y.ndim == 1 else 1
        odds[i] = 0
        agree = y == y[i] if y.ndim == 1 else np.exp(-((y - y[i]) ** 2).ravel() / 2)
        losses.append(-np.log(nca.FLOOR + odds @ agree / odds.sum()))
    classes = y[queries] if y.ndim == 1 else np.zeros(len(queries))
    return np.mean([np.mean(losses, where=classes == c) for c in set(classes)])


@given(problems(), st.sampled_from([np.asarray, sparse.csr_matrix, sparse.csc_array]))
@settings(max_examples=40)
def test_f_is_scikit_learns(problem, container):
    X, y = problem
    assert_allclose(f_statistic(Sample(container(X), y)), sklearn_f(X, y), rtol=1e-7)


@given(problems())
@settings(max_examples=40)
def test_mrmr_matches_a_plain_loop(problem):
    assert_array_equal(rank_by_mrmr(Sample(*problem), ALONE), naive_mrmr(*problem))


@given(problems())
@settings(max_examples=15)
def test_mrmr_still_lists_every_column_beyond_its_depth(problem):
    order = rank_by_mrmr(Sample(*problem), ALONE, depth=2)
    assert_array_equal(order[:3], naive_mrmr(*problem)[:3])
    assert sorted(order) == list(range(problem[0].shape[1]))


@given(problems())
@settings(max_examples=40)
def test_relieff_matches_the_published_algorithms(problem):
    naive = naive_relieff if problem[1].ndim == 1 else naive_rrelieff
    assert_allclose(relieff(Sample(*problem), ALONE), naive(*problem), atol=1e-5)


@pytest.mark.parametrize("n_queries", [1, 4, 7])
@pytest.mark.parametrize("n_rows", [1, 32, 33])
def test_the_kernel_measures_whole_and_partial_blocks(n_queries, n_rows):
    random = np.random.default_rng(0)
    queries, X = (random.random((n, 5), np.float32) for n in (n_queries, n_rows))
    distances = manhattan.measure_to(X)(queries)
    assert_allclose(distances, cdist(queries, X, "cityblock"), rtol=1e-6)


@given(problems(), st.integers(1, 2))
@settings(max_examples=25)
def test_ncas_gradient_matches_finite_differences(problem, stride):
    X, y = problem
    X, queries = X / X.std(axis=0), np.arange(0, len(y), stride)
    weights = np.linspace(0.2, 0.9, X.shape[1])
    slopes = [
        naive_nca_loss(X, y, weights + step, queries)
        - naive_nca_loss(X, y, weights - step, queries)
        for step in 1e-5 * np.eye(len(weights))
    ]
    gradient = nca.gradient(Sample(X, y), weights, queries, ALONE)
    assert_allclose(gradient, np.divide(slopes, 2e-5), atol=1e-6)


def test_elimination_weighs_the_survivors_again():
    def weigh(left):  # 1 is worth most, but only once its rival 0 has gone
        return np.array([0, 2.5 if 0 in left else 9, 2, 3, 4])[left]

    assert_array_equal(eliminate(5, weigh, ALONE.budget), [1, 4, 3, 2, 0])


@pytest.mark.parametrize("rank", NONLINEAR)
def test_columns_that_only_help_together_come_first(rank):
    X = np.random.default_rng(0).normal(size=(300, 20))
    assert set(rank(Sample(X, (X[:, 3] * X[:, 8] > 0) * 1), ALONE)[:2]) == {3, 8}


@pytest.mark.parametrize("rank", NONLINEAR)
def test_friedmans_five_columns_come_first(rank):
    X, y = make_friedman1(500, 15, random_state=0)
    assert set(rank(Sample(X[:, ::-1], y[:, None]), ALONE)[:5]) == set(range(10, 15))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rank", RANKERS)
@pytest.mark.parametrize("classify", [True, False])
def test_units_offsets_gaps_and_constants_do_no_harm(rank, classify):
    X = np.random.default_rng(0).normal(size=(120, 6))
    y = X[:, 2] + X[:, 4] / 2
    y = (y > 0) * 1 if classify else y[:, None]
    X[::9, 2], X[:, 0], X[:, 1] = np.nan, 7, np.nan
    order = rank(Sample(X, y), ALONE)
    assert_array_equal(order[[0, 1, 4, 5]], [2, 4, 0, 1])
    X = X * [1, 1, 1e-200, 1e200, 1, 1] + [0, 0, 0, 0, 1e9, 0]
    assert_array_equal(rank(Sample(X, y if classify else y * 1e-170), ALONE), order)


@pytest.mark.parametrize("rank", RANKERS)
def test_a_rare_class_in_tall_data_is_found_with_any_threads(rank):
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    y = (np.arange(20_000) < 60) * 1
    X[:, 3] += 2 * y
    order, threads = rank(Sample(X, y), ALONE), Threads(2)
    assert order[0] == 3
    assert_array_equal(rank(Sample(X, y), Scheduler(threads)), order)
    threads.close()


def test_a_sample_keeps_rare_classes_whole_and_the_others_even():
    y = np.repeat([0, 1, 2], [500, 10, 300])
    sample = Sample(np.arange(810)[:, None], y).draw(110)
    rows, codes = sample.X, sample.y
    assert_array_equal(np.bincount(codes), [50, 10, 50])
    assert_array_equal(y[rows.ravel()], codes)


def test_a_weighted_sample_keeps_the_heavy_rows_and_the_total_weight():
    weights = np.where(np.arange(5000) < 50, 100.0, 1.0)
    sample = Sample(np.arange(5000)[:, None], np.zeros((5000, 1)), weights).draw(500)
    assert_array_equal(sample.X[:50, 0], range(50))
    assert sample.weights[50:].sum() == pytest.approx(4950, rel=0.15)


@given(problems(), st.sampled_from([np.asarray, sparse.csr_array]))
@settings(max_examples=25)
def test_f_is_that_of_what_weighted_least_squares_leaves(problem, container):
    (X, y), n = problem, len(problem[1])
    weights = np.random.default_rng(n).integers(1, 4, n)
    age = np.linspace(0, 1, n)[:, None] + X[:, :1] / X[:, 0].std()

    def beyond_age(values):
        left = values - LinearRegression().fit(age, values, weights).predict(age)
        return left.repeat(weights, axis=0)

    repeated = y.repeat(weights) if y.ndim == 1 else beyond_age(y)
    degrees = 1 + (y.max() if y.ndim == 1 else 1)
    expected = sklearn_f(beyond_age(X), repeated) / (weights.sum() - degrees)
    sample = Sample(container(np.hstack([age, X])), y, weights, fixed=np.array([0]))
    f = f_statistic(sample)
    assert np.isnan(f[0])
    assert_allclose(f[1:], expected * (n - degrees - 1), rtol=1e-6)


@given(problems())
@settings(max_examples=25)
def test_the_lassos_order_is_forward_selection_with_its_pool_first(problem):
    X, y = problem[0], np.reshape(problem[1], (-1, 1))
    X, y = X / np.linalg.norm(X, axis=0), y / np.linalg.norm(y)
    pool, order = np.arange(X.shape[1])[1::2], []

    def cost(j):
        return j not in pool, np.linalg.lstsq(X[:, [*order, j]], y)[1].sum()

    while left := set(range(X.shape[1])) - set(order):
        order.append(min(left, key=cost))
    assert_array_equal(add_greedily(X.T @ X, X.T @ y, pool), order)


def test_the_lassos_pool_is_the_first_members_of_the_exact_path():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 120)) + random.normal(size=(300, 1)) / 2
    y = X[:, :30] @ random.normal(size=(30, 1)) + 3 * random.normal(size=(300, 1))
    pool = first_members(X, y, X.T @ X, X.T @ y)
    path = lars_path(X, y.ravel(), method="lasso")[2] != 0
    entry = np.argsort(path.argmax(axis=1))
    assert 40 <= len(pool) < 70
    assert set(entry[: len(pool) - 3]) <= set(pool) <= set(entry[: len(pool) + 3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rank", RANKERS)
@pytest.mark.parametrize("shape", [(2, 1), (3, 4), (12, 400), (60, 70)])
def test_odd_samples_still_get_an_order_of_every_column(rank, shape):
    X = np.random.default_rng(0).integers(0, 2, shape) * 1.0
    rows, last = np.arange(len(X)), np.array([shape[1] - 1])
    for y in rows % 2, rows * 0, rows, X[:, :2], 0 * X[:, :1]:
        for sample in Sample(X, y), Sample(X, y, rows + 1.0, rows % 2, last):
            assert sorted(rank(sample, ALONE)) == list(range(shape[1]))
