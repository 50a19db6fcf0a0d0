"""The linear kernels' rounding margins and buffers, each at its limit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from sdsel.core.batches import Additions, GroupRemovals, Removals, Subsets
from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.engines.engine import Status
from sdsel.engines.linear import arrays, pseudo_inverse
from sdsel.engines.linear.equal_rows import tie_equal_rows
from sdsel.engines.linear.factorise import plan_removals, plan_subsets
from sdsel.engines.linear.pseudo_inverse import Neighbourhood, PseudoInverse
from sdsel.tables.fingerprints import hash_cells
from tests.engines.test_linear_models import (
    assert_responses,
    categories,
    prepare,
    split_of,
    target_for,
)
from tests.helpers import awkward

pytestmark = pytest.mark.filterwarnings("ignore")

ONE = Subsets.of([np.array([0])])


@pytest.mark.parametrize(
    "model",
    [LDA(), QDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()],
    ids=repr,
)
def test_a_tie_that_rounding_breaks_goes_to_the_lowest_class(model):
    """The classes mirror each other in two columns, so a row on the diagonal ties."""
    for seed in range(5):
        half = np.random.default_rng(seed).normal([1, 0, 0], size=(20, 3))
        diagonal = np.linspace(-1, 1, 40)[:, None] * [1, 1, 1]
        X = np.vstack([half, half[::-1, [1, 0, 2]], diagonal])
        ours = prepare(model, split_of(X, np.repeat([0, 1, 0], [20, 20, 40]), 40))
        for batch in Subsets.of([np.arange(2)]), Removals(np.arange(3), np.array([2])):
            assert not ours.predict(batch, Scheduler()).values.any()


@pytest.mark.parametrize(
    "model", [LDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()], ids=repr
)
def test_a_near_tie_is_no_tie(model):
    X = np.array([[-3], [-1], [1], [3], [-1e-10], [1e-10]])
    ours = prepare(model, split_of(X, np.array([0, 0, 1, 1, 0, 1]), 4))
    assert ours.predict(ONE, Scheduler()).values.tolist() == [[0, 1]]


@pytest.mark.parametrize("model", [LDA(), QDA(), GaussianNB(), Ridge()], ids=repr)
def test_removing_a_vast_term_leaves_no_rounding_behind(model):
    X, y = awkward("plain", 150, 5, 2, seed=0)
    X[-1, 2] = 1e13
    batches = [
        Removals(np.arange(5), np.array([2])),
        GroupRemovals(np.arange(5), np.array([[2, 0], [4, 2]])),
    ]
    assert_responses(model, split_of(X, target_for(model, y), 100), batches)


@pytest.mark.parametrize("model", [LDA(), LinearRegression()], ids=repr)
@pytest.mark.parametrize("error", [1e-5, 1])
def test_a_validation_row_that_breaks_a_relation_is_noticed(model, error):
    X, y = awkward("plain", 200, 4, 2, seed=0)
    X[:, 2] = X[:, 0] - 3 * X[:, 1]
    X[-1, 2] += error
    batches = [
        Additions(np.arange(3), np.array([3])),
        Removals(np.arange(4), np.array([3])),
    ]
    assert_responses(model, split_of(X, target_for(model, y), 100), batches, 1e-11)


def test_a_relation_that_the_class_means_break_is_noticed():
    X, y = awkward("plain", 200, 3, 3, seed=0)
    X[:, 2] = X[:, 0] + X[:, 1]
    X[:120, 2] += y[:120] - 1  # which leaves the overall mean where it was
    assert_responses(LDA(), split_of(X, y, 120), [Subsets.of([np.arange(3)])], 1e-7)


def test_nearly_collinear_columns_are_not_trusted_to_the_factor():
    X, y = awkward("plain", 200, 2, 2, seed=0)
    X[:, 1] = X[:, 0] + 5e-5 * X[:, 1]
    split = split_of(X, target_for(Ridge(), y), 100)
    assert_responses(LinearRegression(), split, [Subsets.of([np.arange(2)])])


@pytest.mark.parametrize("n_classes", [4, 40])
def test_class_means_that_lie_nearly_on_a_line_are_refitted(n_classes):
    X, y = awkward("plain", 6 * n_classes, 3, n_classes, seed=0)
    train = slice(5 * n_classes)
    means = np.array([X[train][y[train] == c].mean(axis=0) for c in range(n_classes)])
    X[:, 1] -= (1 - 1e-6) * means[y, 1]
    batch = Additions(np.array([0]), np.array([1, 2]))
    _, status = prepare(LDA(), split_of(X, y, train.stop)).predict(batch, Scheduler())
    assert status.tolist() == [Status.REFIT, Status.OK]


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 2e-6, 1e-9, -1e-9, -2e-6, -1e-4, -1e-2])
@pytest.mark.parametrize("adding", [True, False])
def test_a_singular_value_beside_tol_is_solved_or_declined(gap, adding):
    random, subset = np.random.default_rng(0), np.arange(5)
    rows, targets = random.normal(size=(9, 6)), random.normal(size=(2, 6))
    tol = np.linalg.svd(rows[:, subset])[1][3] * (1 + gap)
    problem = PseudoInverse(rows, targets, tol, relative=False)
    near = Neighbourhood(problem, np.arange(4 if adding else 6), adding=adding)
    scatter = rows[:, subset].T @ rows[:, subset]
    expected = targets[:, subset] @ np.linalg.pinv(
        scatter, tol**2 / np.linalg.norm(scatter, 2)
    )
    for least, solutions in (
        (1e-4, near.solve(np.array([5 - adding]))),
        (2e-6, problem.solve(subset)),
    ):
        assert solutions.ranks[0] == (3 + (gap < 0) if abs(gap) >= least else 0)
        if solutions.ranks[0]:
            assert_allclose(solutions.coefficients[0, :, :5], expected, atol=1e-10)


def fenced(plan):
    """Return the plan with a marked stretch after each array, and those stretches."""
    rooms = [np.concatenate([array, array]) for array in plan[:3]]
    fences = [room[len(room) // 2 :].view(np.uint8) for room in rooms]
    for fence in fences:
        fence.fill(0xAB)
    return arrays.TermPlan(
        *(room[: len(room) // 2] for room in rooms), *plan[3:]
    ), fences


@pytest.mark.parametrize("model", [LDA(), QDA(), GaussianNB()], ids=repr)
@pytest.mark.parametrize("size", [1, 2, 5, 32, 33])
def test_a_full_plan_stays_within_its_arrays(model, size, monkeypatch):
    monkeypatch.setattr(arrays, "_PLAN_WEIGHTS", 1)
    X, y = awkward("plain", 200, 40, 2, seed=0)
    ours, random = (
        prepare(model, split_of(X, y, 150)).model,
        np.random.default_rng(0),
    )
    table = np.array([random.permutation(40)[:size] for _ in range(30)])
    table[10:20, :-1], table[10:20, -1] = np.arange(size - 1), 39
    factor, condition = (
        arrays.Factor.allocate(ours, size, 1, 0),
        arrays.Condition.allocate(40, 0),
    )
    least, roomy = (arrays.TermPlan.allocate(factor, n * size) for n in (1, 30))
    for tight in (
        roomy._replace(weights=least.weights),
        least._replace(weights=roomy.weights),
        arrays.TermPlan.allocate(factor, 2 * size),
    ):
        (plan, fences), first = fenced(tight), 0
        while first < len(table):
            before, first = (
                first,
                plan_subsets(table, np.zeros(30), first, factor, plan, condition),
            )
            assert first > before
        assert all((fence == 0xAB).all() for fence in fences)
    plan_subsets(table[:1], np.zeros(1), 0, factor, plan, condition)
    plan_removals(np.arange(size)[:, None], factor, plan, condition)
    assert all((fence == 0xAB).all() for fence in fences)


@pytest.mark.parametrize(
    "model", [LDA(), QDA(), GaussianNB(), LinearRegression()], ids=repr
)
@pytest.mark.parametrize("size", [31, 32, 33, 65])
def test_sizes_around_a_vector_in_the_smallest_plans(model, size, monkeypatch):
    monkeypatch.setattr(arrays, "_PLAN_WEIGHTS", 1)
    X, y = awkward("plain", 400 + 7 * size, 70, 2, seed=0)
    random = np.random.default_rng(0)
    base = random.permutation(70)[:size]
    batches = [
        Subsets.of([random.permutation(70)[: size - i % 2] for i in range(9)]),
        GroupRemovals(base, base[: size // 10 * 10].reshape(10, -1)),
    ]
    assert_responses(
        model, split_of(X / 4, target_for(model, y), 400), batches, 1e-8, every=8
    )


@settings(max_examples=30)
@given(
    n_rows=st.sampled_from([1, 2, 63, 64, 65]),
    levels=st.sampled_from([2, 10**6]),
    seed=st.integers(0, 99),
)
def test_equal_rows_take_the_outputs_of_the_first(n_rows, levels, seed):
    random = np.random.default_rng(seed)
    X = random.integers(levels, size=(n_rows, 5)) * random.choice(
        [-1.0, 1.0], (n_rows, 5)
    )
    outputs, removed = (
        np.tile(np.arange(n_rows) * 1.0, (2, 2, 1)),
        np.array([[0, 3], [1, -1]]),
    )
    tie_equal_rows(outputs, hash_cells(X).T, np.arange(4), removed)
    for ours, rest in zip(outputs, (X[:, [1, 2]], X[:, [0, 2, 3]]), strict=True):
        firsts = (rest[:, None] == rest).all(axis=2).argmax(axis=1)
        assert_array_equal(ours, [firsts, firsts])


def test_the_partial_fractions_are_good_to_ten_digits_outside_the_gap():
    poles, weights = pseudo_inverse._partial_fractions()
    gap = pseudo_inverse._GAP
    x = np.r_[1 - np.geomspace(gap, 1, 3000), 1 + np.geomspace(gap, 1e8, 3000)]
    f = (weights / (x[:, None] - poles)).real.sum(axis=1)
    assert abs(f * np.maximum(x, 1) - (x > 1)).max() < 1e-10


@pytest.mark.parametrize("model", [LDA(), GaussianNB(), LinearRegression()], ids=repr)
@pytest.mark.parametrize("n_rows", [900, 6000])
def test_threads_change_no_digit(model, n_rows):
    X, y, _ = categories(n_rows, [3] + [1] * 400)
    split, threads = split_of(X, target_for(model, y), 500), Threads(2)
    ours, batch = prepare(model, split), Additions(np.arange(40), np.arange(40, 403))
    ask = getattr(ours, "count_predictions", None) or ours.sum_squared_errors
    one, two = (
        ask(batch, s, split.truth[500:]) for s in (Scheduler(), Scheduler(threads))
    )
    threads.close()
    assert_array_equal(one.values, two.values)
