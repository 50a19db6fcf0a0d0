"""The neighbour engine on its own, with data that is built to break its kernels.

A margin is tested by exact ties that float32 cannot see, and a buffer by a query that
fills it. CI also runs these with ``NUMBA_BOUNDSCHECK=1``.
"""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from sdsel.core.batches import (
    Additions,
    GroupAdditions,
    GroupRemovals,
    Prefixes,
    Removals,
    Subsets,
)
from sdsel.core.budget import Budget, BudgetSpent
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.scheduler import Scheduler
from sdsel.engines.engine import Outline, SplitData
from sdsel.engines.neighbors import costs, routes, tree_search
from sdsel.engines.neighbors.engine import NeighborsEngine


def make_engine(y, k=1):
    outline = Outline(np.arange(y.max() + 1), 1, k, 2, weighted=False)
    return NeighborsEngine(KNeighborsClassifier(k), outline)


def make_split(X, y, n_train=None, features=None):
    """Train on the first rows, or with no `n_train` leave one out."""
    rows, X = np.arange(len(X)), np.ascontiguousarray(X, dtype=float)
    sides, one_out = (rows[:n_train], rows[n_train:]), n_train is None
    return SplitData(X, X, *sides, y, None, one_out, features=features)


def naive_shares(split, subset, k):
    """(class, row), from all the distances in float64."""
    distances = cdist(split.X_val[:, subset], split.X[:, subset], "sqeuclidean")
    if split.leave_one_out:
        np.fill_diagonal(distances, np.inf)
    kth = np.partition(distances, k - 1)[:, k - 1 : k]
    tied = abs(distances - kth) <= 1e-10 * kth
    nearer = (distances < kth) & ~tied
    n_tied, n_left = tied.sum(1, keepdims=True), k - nearer.sum(1, keepdims=True)
    votes = (nearer * n_tied + tied * n_left) @ np.eye(split.truth.max() + 1)[split.y]
    return (votes / (k * n_tied)).T


def check(split, batches, k=1, most=4):
    """Compare all three responses with the naive ones, on a sample of each batch."""
    model = make_engine(split.truth, k).prepare(split)
    classes, truth = np.arange(split.truth.max() + 1), split.truth[split.validation]
    for batch in batches:
        shares = model.predict_proba(batch, Scheduler()).values
        predicted = model.predict(batch, Scheduler()).values
        counts = model.count_predictions(batch, Scheduler(), truth).values
        for i in np.unique(np.linspace(0, len(batch) - 1, most).astype(int)):
            expected = naive_shares(split, batch.subset(i), k)
            assert_allclose(shares[i], expected, atol=1e-12)
            if k > 1:
                assert_array_equal(predicted[i], expected.argmax(axis=0))
                expected = classes[:, None] == predicted[i]
            else:
                assert_array_equal(predicted[i], shares[i])
            right = classes[:, None] == truth
            sums = [(expected * ~right).sum(axis=1), (expected * right).sum(axis=1)]
            assert_allclose(counts[i], sums, atol=1e-9)


def every_route(n_columns):
    """Batches that each hold the subset of all columns but the last."""
    columns = np.arange(n_columns)
    return [
        Additions(columns[:-2], columns[-2:]),
        Removals(columns, columns[[0, -1]]),
        Prefixes(columns, np.array([n_columns - 2, n_columns - 1])),
        Subsets.of([columns[:-1]]),
        Subsets.of([columns[:-1], columns[1:], columns, columns[::-1]]),
    ]


def between_two_rows(queries, steps):
    """A split in which each query lies halfway between two rows of unlike classes."""
    n = len(queries)
    X = np.vstack([queries - steps, queries + steps, queries])
    return make_split(X, np.append(np.repeat([0, 1], n), np.arange(n) % 2), 2 * n)


@pytest.mark.parametrize("ratio", [2**-5, 2**-7, 2**-10, 2**-16, 2**-22, 2**-30])
def test_ties_survive_the_rounding_of_values(ratio):
    """The steps are this `ratio` of the queries' lengths, and both are exact."""
    random = np.random.default_rng(0)
    queries = random.integers(-(2**45), 2**45, size=(400, 5)) * 1.0
    steps = (random.normal(size=queries.shape) * 2**44 * ratio).round()
    check(between_two_rows(queries, steps), every_route(5))


@pytest.mark.parametrize("far", [0, 3])
def test_ties_survive_when_one_column_holds_all_the_rounding(far):
    random = np.random.default_rng(0)
    queries, steps = np.zeros((2, 100, 5))
    queries[:, far] = random.integers(-(2**45), 2**45, size=100)
    steps[:, far] = random.integers(2**21, 2**23, size=100)
    check(between_two_rows(queries, steps), every_route(5))


@pytest.mark.parametrize("ratio", [2**-6, 2**-20])
def test_ties_between_a_duplicate_leaf_and_other_rows(ratio):
    """Each query has 65 copies of a row on one side, and a single row on the other."""
    random = np.random.default_rng(0)
    queries = random.integers(-(2**45), 2**45, size=(40, 5)) * 1.0
    steps = (random.normal(size=queries.shape) * 2**44 * ratio).round()
    X = np.vstack([np.repeat(queries - steps, 65, axis=0), queries + steps, queries])
    y = np.repeat([0, 1, 0], [40 * 65, 40, 40])
    check(make_split(X, y, 40 * 66), every_route(5)[:3])


def test_ties_that_differ_in_their_last_bits():
    X = np.random.default_rng(0).integers(1000, size=(300, 5)) * 0.1
    X[:, :3] = X[:, :3] > 50
    batches = [*every_route(5), Additions(np.arange(0), np.arange(5))]
    check(make_split(X, np.arange(300) % 3, 200), batches)


def test_ties_survive_the_rounding_of_long_sums():
    """Float32 drops each small term that comes after the large one."""
    X = np.zeros((8, 12_000))
    X[:2, 1:-2], X[0, 0], X[1, -2] = 0.98 * 2**-12, 1, 1
    X[2:7] = np.array([[-9], [-8], [-7], [8], [9]])
    X[7, -1] = X[0, -1] = X[1, -1] = 0
    split = make_split(X, np.array([0, 1, 0, 0, 0, 0, 0, 0]), 7)
    assert_allclose(naive_shares(split, np.arange(11_999), 1), 0.5)
    check(split, every_route(12_000))


def test_ties_survive_taking_a_large_term_away():
    random = np.random.default_rng(0)
    X = random.integers(4, size=(300, 12)) * 1.0
    X[:, -1] = random.normal(size=300) * 100
    columns = np.arange(12)
    similar = Subsets.of([columns[:-1], columns, columns[1:], columns[2:]])
    check(make_split(X, np.arange(300) % 3, 200), [similar])


def test_distances_that_underflow_in_float32():
    random = np.random.default_rng(0)
    X = random.integers(-9, 10, size=(300, 5)) * 2.0**-99
    X[1:100:2] = random.normal(size=(50, 5))  # these set the scale
    X[::21] = np.resize([[1.0], [-1.0], [0.0]], (15, 1))
    check(make_split(X, random.integers(3, size=300), 200), every_route(5))


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("share", [0.01, 0.2])
@pytest.mark.parametrize("values", [[-3.4e38], [-3.4e38, 3e38, 1e30, 2e30, 1e24, 1e80]])
def test_values_that_are_clipped_in_float32(k, share, values):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5))
    vast = random.random(X.shape) < share
    X[vast] = random.choice(values, vast.sum())
    check(make_split(X, random.integers(3, size=300), 200), every_route(5), k)


def test_a_query_whose_nearest_rows_are_all_clipped():
    X = np.random.default_rng(0).normal(size=(41, 5))
    X[:40, 0] = 1e40 * np.arange(40, 0, -1)
    check(make_split(X, (np.arange(41) == 39) * 1, 40), every_route(5))


@pytest.mark.parametrize("n_train", [64, 65, 67, 255, 257, 2049])
@pytest.mark.parametrize("k", [1, 60])
def test_a_query_that_lists_every_row_in_every_lane(n_train, k):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_train + 3, 70))
    X[-2] = 1e13
    columns = np.arange(70)
    batches = [
        Additions(columns[:2], columns[2:]),
        Removals(columns, columns),
        Prefixes(columns, columns[50:]),
        Subsets.of([columns[:5]]),
    ]
    check(make_split(X, np.arange(len(X)) % 3, n_train), batches, k)


@pytest.mark.parametrize("n_base", [0, 2])
def test_every_row_of_a_duplicate_leaf_votes(n_base):
    X, y = np.zeros((103, 6)), np.arange(103) % 100
    X[:, 3], X[:-1, 4], X[-1, 5] = np.arange(103), 1, 1
    batch = GroupAdditions(np.arange(n_base), np.array([[2, -1], [3, -1], [4, 5]]))
    for k in (1, 100):
        check(make_split(X, y, 100), [batch], k)


def test_subsets_with_the_most_common_columns_and_changes():
    X = np.random.default_rng(0).normal(size=(60, 40))
    cycle = [(np.arange(12) + i) % 19 for i in range(19)]
    batch = Subsets.of([*cycle, np.arange(20, 32)])
    check(make_split(X, np.arange(60) % 2, 40), [batch], most=20)


def mixed_table(kinds, n_rows, seed):
    """Standardised columns, and those of each feature."""
    random, parts = np.random.default_rng(seed), []
    for kind in kinds:
        if kind in ("number", "pair"):
            parts.append(random.normal(size=(n_rows, 1 + (kind == "pair"))).round(1))
        elif kind == "flags":  # two-valued, but not exclusive
            parts.append(random.integers(2, size=(n_rows, 3)))
        elif kind == "counts":  # exclusive, but not two-valued
            sizes = random.integers(1, 4, size=(n_rows, 1))
            parts.append(np.eye(3)[random.integers(3, size=n_rows)] * sizes)
        elif kind == "even":  # the levels' steps are equal
            parts.append(np.eye(4)[random.permutation(n_rows) % 4])
        elif kind == "dropped":
            parts.append(np.eye(4)[random.integers(4, size=n_rows), 1:])
        else:  # some levels are rare or absent
            parts.append(np.eye(kind)[random.geometric(0.3, size=n_rows) % kind])
    X, widths = np.hstack(parts), np.array([part.shape[1] for part in parts])
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0), X.std(axis=0), 1)
    return X, ColumnMap(np.arange(X.shape[1]), widths)


KINDS = ["number", "pair", "flags", "counts", "even", "dropped", 2, 3, 30]


@pytest.mark.parametrize(
    "n_examples", [15, pytest.param(150, marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_every_route_over_one_hot_blocks_and_other_groups(n_examples):
    @settings(max_examples=n_examples)
    @given(
        kinds=st.lists(st.sampled_from(KINDS), min_size=4, max_size=7),
        n_rows=st.sampled_from([40, 200, 400]),
        k=st.sampled_from([1, 1, 4]),
        one_out=st.booleans(),
        scale=st.sampled_from([1, 1, 1e-60]),
        tree_cost=st.sampled_from([0, np.inf]),
        seed=st.integers(0, 99),
    )
    def run(kinds, n_rows, k, one_out, scale, tree_cost, seed):
        X, features = mixed_table(kinds, n_rows, seed)
        random = np.random.default_rng(seed)
        y, order = random.permutation(n_rows) % 3, random.permutation(len(kinds))
        batches = [Additions(order[:n], order[n:]) for n in (0, 1, 2)]
        batches.append(Prefixes(order, np.arange(len(kinds)) + 1))
        n_train = None if one_out else n_rows * 3 // 4
        split = make_split(X * scale, y, n_train, features)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(costs, "tree", lambda *_: np.array(tree_cost))
            check(split, map(features.translate, batches + every_route(len(kinds))), k)

    run()


def test_groups_with_no_columns():
    X, base = np.random.default_rng(0).normal(size=(40, 6)), np.arange(5)
    none, some = np.empty((2, 0), np.intp), np.array([[-1], [5]])
    batches = GroupAdditions(base, some), GroupAdditions(base, none)
    check(make_split(X, np.arange(40) % 2, 30), [*batches, GroupRemovals(base, none)])


def test_one_hot_blocks_in_a_second_table():
    X, features = mixed_table(["even", 30, 3, "number", "dropped"], 400, seed=0)
    rows, batches = np.arange(300), map(features.translate, every_route(5))
    split = SplitData(X[:300], X[300:], rows, rows[:100], rows % 2, features=features)
    check(split, batches)


def test_one_hot_blocks_stay_in_the_lanes(monkeypatch):
    monkeypatch.delattr(routes.Router, "_unrelated")
    X, features = mixed_table(["even", 30, 3, "number", "dropped"], 400, seed=0)
    batches = map(features.translate, every_route(5)[:2])
    check(make_split(X, np.arange(400) % 2, 300, features), batches)


@pytest.mark.parametrize(("factor", "n_trees"), [(1, 1), (1e4, 2)])
def test_a_column_that_dwarfs_the_others_leaves_their_lanes(
    factor, n_trees, monkeypatch
):
    X, y = np.random.default_rng(0).normal(size=(6000, 8)), np.arange(6000) % 2
    X[:, 7] *= factor
    split, batch = make_split(X, y, 5500), Additions(np.arange(2), np.arange(2, 8))
    check(split, [batch], most=2)
    build = Mock(wraps=routes.build_tree)
    monkeypatch.setattr(routes, "build_tree", build)
    monkeypatch.setattr(costs, "brute_force", lambda _, sizes: sizes * np.inf)
    make_engine(y).prepare(split).predict(batch, Scheduler())
    assert build.call_count == n_trees


@pytest.mark.parametrize("vast", [1e12, -3.4e38, 1e90])
def test_one_vast_cell_leaves_the_other_rows_to_float32(vast, monkeypatch):
    X = np.random.default_rng(0).normal(size=(1000, 8))
    X[5, 3] = vast
    assert count_pauses(X, monkeypatch) == 0


def test_a_vast_code_for_missing_values_leaves_most_rows_to_float32(monkeypatch):
    X = np.random.default_rng(0).normal(size=(1000, 8))
    X[::20, 3] = -3.4e38
    assert count_pauses(X, monkeypatch) == 0


def test_long_work_in_float64_can_be_interrupted(monkeypatch):
    X = np.random.default_rng(0).normal(size=(1000, 8))
    X[-20:] = 1e13
    assert count_pauses(X, monkeypatch) >= 5


def test_a_cancelled_search_stops():
    X, y, budget = np.eye(9), np.arange(9) % 2, Budget()
    budget.cancel()
    model = make_engine(y).prepare(make_split(X, y, 6))
    for batch in every_route(9):
        with pytest.raises(BudgetSpent):
            model.predict(batch, Scheduler(budget=budget))


def count_pauses(X, monkeypatch):
    """Run a backward step that pauses after the float64 work of two worst queries."""
    monkeypatch.setattr(tree_search, "_EXACT_TERMS", 2 * 800 * 8 * 16 - 1)
    checks, tasks, budget = [], [], Budget()
    monkeypatch.setattr(budget, "check", lambda: checks.append(1))
    split, batch = (
        make_split(X, np.arange(1000) % 2, 800),
        Removals(*[np.arange(8)] * 2),
    )
    model = make_engine(split.truth).prepare(split)
    shares = model.predict(batch, Scheduler(budget=budget, report=tasks.append)).values
    assert_allclose(shares[0], naive_shares(split, batch.subset(0), 1), atol=1e-12)
    return len(checks) - len(tasks)


def test_splits_of_one_table_share_its_copy():
    X, y = np.eye(9), np.arange(9) % 2
    engine = make_engine(y)
    one, two, other = (
        engine.prepare(make_split(table, y, n)).merged.points
        for table, n in [(X, 5), (X, 6), (X + 1, 6)]
    )
    assert one.train32 is one.queries32 is two.train32
    assert other.train32 is not one.train32


def test_counts_of_30_000_classes_take_little_memory():
    random, y = np.random.default_rng(0), np.arange(32_000) % 30_000
    X = random.normal(size=(30_000, 6))[y]
    X[:, 0] = y // 100  # 300 duplicate leaves
    columns, model = np.arange(6), make_engine(y).prepare(make_split(X, y, 30_000))
    for batch in Additions(columns[:1], columns[1:]), Removals(columns, columns):
        model.count_predictions(batch, Scheduler(), y[30_000:])  # it may compile
        tracemalloc.start()
        counts = model.count_predictions(batch, Scheduler(), y[30_000:]).values
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < MEMORY_BUDGET / 8
        assert not counts[:, 0].any()
        assert (counts[:, 1] == (np.arange(30_000) < 2000)).all()
