"""What the forest engine promises exactly. Its distribution has a file of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import compute_sample_weight

import sdsel
from sdsel.core.batches import (
    NOTHING,
    Additions,
    GroupAdditions,
    GroupRemovals,
    Prefixes,
    Removals,
    Subsets,
)
from sdsel.core.budget import Budget, BudgetSpent
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported, require_supported
from sdsel.core.threads import Threads
from sdsel.engines.engine import Outline, SplitData, Status
from sdsel.engines.forest import split_model
from sdsel.engines.forest.engine import ForestEngine


def make_split(
    seed, n_train, n_classes, *, weighted=False, missing=False, copies=1, n_val=60
):
    """Continuous, few-valued, skewed, mostly zero, binary and constant columns."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_train + n_val, 6 * copies))
    signal = latent[:, :5] @ [2, 0.8, 0.6, 0.8, 0.5] + rng.normal(size=len(latent))
    X = latent.copy()
    X[:, 1::6] = np.round(1.5 * latent[:, 1::6])
    X[:, 2::6] = np.exp(2 * latent[:, 2::6])
    X[:, 3::6] = np.maximum(latent[:, 3::6] - 0.8, 0)
    X[:, 4::6] = latent[:, 4::6] > 0.5
    X[:, 5] = 3
    if missing:
        X[(rng.random(X.shape) < 0.2) & (signal > -0.5)[:, None]] = np.nan
    weights = rng.exponential(size=len(X)) * (rng.random(len(X)) < 0.9)
    edges = np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.7)
    y = np.digitize(signal, edges) if n_classes else signal
    rows = np.arange(len(X))
    return SplitData(
        X, X, rows[:n_train], rows[n_train:], y, weights if weighted else None
    )


def prepare(model, split):
    require_supported(model, ForestEngine.supported)
    classes = np.arange(split.truth.max() + 1) if is_classifier(model) else None
    outline = Outline(classes, 1, len(split.train), 2, split.weights is not None)
    return ForestEngine(model, outline).prepare(split)


def respond(model, split, batch=None, scheduler=None):
    """Return the engine's probabilities or targets, as (subset, class, row)."""
    if batch is None:
        batch = Subsets.of([np.arange(split.table.shape[1])])
    prepared = prepare(model, split)
    method = prepared.predict_proba if is_classifier(model) else prepared.predict
    values, status = method(batch, scheduler or Scheduler())
    assert (status == Status.OK).all()
    return values.reshape(len(batch), -1, len(split.validation))


def refit(model, split):
    return clone(model).fit(split.X, split.y, sample_weight=split.sample_weight)


def respond_fitted(fitted, split):
    if not is_classifier(fitted):
        return fitted.predict(split.X_val)[None]
    shares = np.zeros((split.truth.max() + 1, len(split.validation)))
    shares[fitted.classes_.astype(int)] = fitted.predict_proba(split.X_val).T
    return shares


def losses_of_all_splits(tree, X, y, weights, least_weight):
    """The children's impurity for every allowed split of a node, by brute force."""
    sides = []
    for x in X.T:
        missing = np.isnan(x)
        for value in np.unique(x[~missing]):
            sides.append(x <= value)
            sides += [(x <= value) | missing] * bool(missing.any())
    loss, allowed = 0, True
    for side in (np.array(sides), ~np.array(sides)):
        total = np.maximum(side @ weights, 1e-300)
        allowed &= (side.sum(axis=1) >= tree.min_samples_leaf) & (total >= least_weight)
        if not is_classifier(tree):
            loss += side @ (weights * y**2) - (side @ (weights * y)) ** 2 / total
            continue
        p = (side * weights) @ np.eye(y.max() + 1)[y] / total[:, None]
        surprise = 1 - p if tree.criterion == "gini" else -np.log2(p + 1e-300)
        loss += total * (p * surprise).sum(axis=1)
    return np.sort(loss[allowed])


def rows_without_ties(tree, split):
    """Mark the validation rows whose path has one best split at every node."""
    X = split.X.astype(np.float32)
    weights = compute_sample_weight(getattr(tree, "class_weight", None), split.y)
    weights = weights * (1 if split.weights is None else split.sample_weight)
    least_weight = tree.min_weight_fraction_leaf * weights.sum()
    visits = np.zeros((len(split.table), tree.tree_.node_count), dtype=bool)
    nodes, structure = np.zeros(len(visits), dtype=int), tree.tree_
    for _ in range(structure.max_depth):
        visits[np.arange(len(visits)), nodes] = True
        x = split.table[np.arange(len(visits)), structure.feature[nodes]].astype("f4")
        left = np.where(
            np.isnan(x),
            structure.missing_go_to_left[nodes],
            x <= structure.threshold[nodes],
        )
        child = np.where(
            left, structure.children_left[nodes], structure.children_right[nodes]
        )
        nodes = np.where(child < 0, nodes, child)
    clear = np.ones(len(split.validation), dtype=bool)
    for node in np.flatnonzero(structure.children_left >= 0):
        rows, reached = (
            visits[split.train, node] & (weights > 0),
            visits[split.validation, node],
        )
        if (reached & clear).any():
            losses = losses_of_all_splits(
                tree, X[rows], split.y[rows], weights[rows], least_weight
            )
            if len(losses) > 1 and losses[1] - losses[0] < 1e-9:
                clear &= ~reached
    return clear


def check_equal_to_refit(tree, split):
    fitted = refit(tree, split)
    clear = rows_without_ties(fitted, split)
    expected = respond_fitted(fitted, split)
    assert_allclose(respond(tree, split)[0][:, clear], expected[:, clear], atol=1e-12)
    return clear.mean()


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_train=st.sampled_from([15, 16, 17, 48, 49, 130, 260]),
    task=st.sampled_from(
        [
            (0, "squared_error"),
            (2, "gini"),
            (7, "gini"),
            (19, "gini"),
            (40, "entropy"),
            (2, "entropy"),
            (4, "log_loss"),
        ]
    ),
    weighted=st.booleans(),
    missing=st.booleans(),
    class_weight=st.sampled_from([None, "balanced", {0: 2.5}]),
    limits=st.fixed_dictionaries(
        {},
        optional={
            "max_depth": st.integers(1, 5),
            "min_samples_leaf": st.integers(2, 9),
            "min_samples_split": st.sampled_from([5, 0.21]),
            "min_weight_fraction_leaf": st.just(0.0413),
            "min_impurity_decrease": st.just(0.0107),
        },
    ),
)
def test_a_tree_equals_a_refit_wherever_no_splits_tie(
    seed, n_train, task, weighted, missing, class_weight, limits
):
    n_classes, criterion = task
    tree = (
        DecisionTreeClassifier(class_weight=class_weight)
        if n_classes
        else DecisionTreeRegressor()
    )
    tree.set_params(criterion=criterion, random_state=0, **limits)
    split = make_split(seed, n_train, n_classes, weighted=weighted, missing=missing)
    check_equal_to_refit(tree, split)


@pytest.mark.parametrize("missing", [False, True])
def test_a_large_tree_equals_a_refit_on_nearly_all_rows(missing):
    tree = DecisionTreeRegressor(min_samples_leaf=12, random_state=0)
    assert check_equal_to_refit(tree, make_split(0, 700, 0, missing=missing)) > 0.9


def test_a_tree_finds_the_best_of_hundreds_of_columns():
    tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=10, random_state=0)
    assert check_equal_to_refit(tree, make_split(0, 60, 0, copies=70)) > 0.9


@pytest.mark.parametrize("weighted", [False, True])
def test_rare_columns_are_split_as_in_a_refit(weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 60)) * (rng.random((500, 60)) < 0.02)
    X[:, 10:] = np.abs(X[:, 10:])  # so that zero is their lowest value
    X[:, 0] = rng.normal(size=500)
    y, rows = X @ rng.normal(size=60) + rng.normal(size=500) / 10, np.arange(500)
    weights = rng.exponential(size=500) if weighted else None
    split = SplitData(X, X, rows[:400], rows[400:], y, weights)
    tree = DecisionTreeRegressor(min_samples_leaf=2, max_depth=25, random_state=0)
    assert check_equal_to_refit(tree, split) > 0.5


def one_column(train, y, validation):
    X = np.concatenate([train, validation])[:, None]
    rows = np.arange(len(X))
    truth = np.concatenate([y, np.zeros(len(validation))])
    return SplitData(X, X, rows[: len(y)], rows[len(y) :], truth)


@pytest.mark.parametrize(
    ("train", "validation"),
    [
        ([0, 1, 2, 4], [0.5, 1.5, 3, 3 + 1e-9, 3 + 1e-6, np.nan]),  # on a threshold
        ([1e9, 1e9 + 1, 1e9 + 64, 1e9 + 128], 1e9 + np.arange(0, 200, 20)),  # float32
        ([0, 5e-8, 1e-3, 1e-3 + 5e-8], [0, 5e-8, 1e-3, 1]),  # too close to cut between
        ([-3e38, 3e38, 3.2e38, 1], [-1e38, 2e38, 3.3e38]),
        ([1, 1, np.nan, np.nan], [0, 1, 1e30, np.nan]),
        ([np.nan] * 4, [0, np.nan]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_are_rounded_as_in_a_refit(train, validation, repeats):
    split = one_column(
        np.tile(train, repeats), np.tile([1.0, 2, 5, 11], repeats), validation
    )
    tree = DecisionTreeRegressor()
    assert_allclose(respond(tree, split)[0], respond_fitted(refit(tree, split), split))


@pytest.mark.parametrize("column", [np.arange(63) * 1e-8, np.arange(63) * 1e38])
def test_only_the_subsets_with_a_doubtful_column_are_refitted(column):
    split = make_split(0, 3, 0)
    split = SplitData(
        split.table, split.table, split.validation, split.train, split.truth
    )
    split.table[:, 2] = column
    model = prepare(DecisionTreeRegressor(), split)
    for batch, expected in [
        (Additions(NOTHING, np.arange(4)), [0, 0, 1, 0]),
        (Removals(np.arange(4), np.arange(4)), [1, 1, 0, 1]),
    ]:
        assert_array_equal(model.predict(batch, Scheduler()).status, expected)


def test_values_that_differ_by_float32_rounding_stay_on_the_engine():
    rng = np.random.default_rng(0)
    pixels = rng.integers(4, size=(900, 9))
    offsets = rng.uniform(0, 4, size=(900, 1)).astype(np.float32)
    ninths = (pixels / np.float32(18)).astype(np.float32) + offsets
    column = ninths.mean(axis=1) - offsets[:, 0]
    assert len(np.unique(column)) > 3 * len(np.unique(pixels.sum(axis=1)))
    split = one_column(column[:800], pixels.sum(axis=1)[:800], column[800:])
    tree = DecisionTreeRegressor()
    assert_allclose(respond(tree, split)[0], respond_fitted(refit(tree, split), split))


def test_weights_that_leave_nothing_to_train_on_are_left_to_a_refit():
    tree = DecisionTreeClassifier(class_weight={0: 0, 1: 0})
    with pytest.raises(Unsupported, match="no weight"):
        prepare(tree, make_split(0, 30, 2))


FORESTS = [
    RandomForestClassifier(9),
    RandomForestClassifier(
        5, criterion="entropy", min_samples_leaf=3, max_features=0.5
    ),
    RandomForestRegressor(4),
    ExtraTreesClassifier(7, class_weight="balanced", min_impurity_decrease=0.004),
    ExtraTreesRegressor(4, max_features="log2"),
    DecisionTreeClassifier(),
]


def batches(rng, n_columns):
    order = rng.permutation(n_columns)
    size = rng.integers(2, n_columns - 4)
    base, rest = order[:size], order[size:]
    yield Additions(NOTHING, order)
    yield Additions(base, rest)
    yield Removals(base, base[::-1].copy())
    yield Prefixes(order, np.arange(1, n_columns, 3))
    yield Subsets.of([rng.permutation(n_columns)[:size] for size in (1, 3, 44, 3, 20)])
    groups = Subsets.of([rest[:1], rest[1:3], rest[3:]]).table()
    yield GroupAdditions(base, groups)
    yield GroupRemovals(order, groups)


@pytest.mark.parametrize("model", FORESTS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), weighted=st.booleans(), missing=st.booleans())
def test_a_subset_gets_the_same_predictions_in_any_batch(
    model, seed, weighted, missing
):
    n_classes = 3 * is_classifier(model)
    split = make_split(
        seed, 150, n_classes, weighted=weighted, missing=missing, copies=8
    )
    prepared = prepare(clone(model).set_params(random_state=seed), split)
    methods = [prepared.predict] + [prepared.predict_proba] * is_classifier(model)
    for batch in batches(np.random.default_rng(seed), 48):
        for method in methods:
            alone = [method(Subsets.of([np.sort(each)]), Scheduler()) for each in batch]
            expected = np.concatenate([each.values for each in alone])
            assert_array_equal(method(batch, Scheduler()).values, expected)


@pytest.mark.parametrize("model", FORESTS)
def test_threads_and_pauses_change_nothing(model, monkeypatch):
    model = clone(model).set_params(random_state=0)
    split = make_split(0, 300, 3 * is_classifier(model), copies=3)
    batch = Additions(np.arange(4), np.arange(4, 18))
    expected = respond(model, split, batch)
    monkeypatch.setattr(split_model, "_EFFORT", 2000)
    monkeypatch.setattr(split_model, "_MOST_SUBSETS", 3)
    threads = Threads(2)
    assert_array_equal(respond(model, split, batch, Scheduler(threads)), expected)
    threads.close()


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("model", [RandomForestClassifier(40), ExtraTreesClassifier(6)])
def test_ending_a_vote_early_keeps_the_most_probable_class(model, n_classes):
    prepared = prepare(model.set_params(random_state=0), make_split(1, 200, n_classes))
    batch = Additions(np.array([1]), np.array([0, 2, 3, 4, 5]))
    shares = prepared.predict_proba(batch, Scheduler()).values
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(
        prepared.predict(batch, Scheduler()).values, shares.argmax(axis=1)
    )


def test_a_task_is_given_up_when_the_budget_is_spent(monkeypatch):
    class Brief(Budget):
        n_checks = 0

        def check(self):
            self.n_checks += 1
            if self.n_checks == 5:
                raise BudgetSpent

    monkeypatch.setattr(split_model, "_EFFORT", 1000)
    with pytest.raises(BudgetSpent):
        respond(
            DecisionTreeRegressor(),
            make_split(0, 500, 0),
            None,
            Scheduler(budget=Brief()),
        )


def test_a_tree_as_deep_as_its_rows_fits_in_the_workspace():
    x = np.arange(600.0)
    X = np.column_stack([x, -x, x % 300, x // 2] * 3)
    rows = np.arange(600)
    split = SplitData(X, X, rows, rows, rows % 2)
    shares = respond(
        DecisionTreeClassifier(max_features=1), split, Additions(rows[:1], rows[1:12])
    )
    assert_array_equal(shares[:, 1], np.tile(rows % 2, (11, 1)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("selector", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_a_search_with_a_shallow_tree_follows_that_of_refits(selector, container):
    split = make_split(2, 300, 0, missing=container is np.asarray)
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20, random_state=0)
    ours, theirs = (
        selector(tree, cv=2, n_features_to_select=3, engine=engine).fit(
            container(split.table[:, :5]), split.truth
        )
        for engine in ("auto", "refit")
    )
    assert ours.engine_ == "forest"
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.history_["score"], theirs.history_["score"])


def test_the_seed_comes_from_random_state():
    split = make_split(0, 80, 0)

    def run(random_state):
        return respond(RandomForestRegressor(3, random_state=random_state), split)

    generator = np.random.RandomState(0)
    assert_array_equal(run(1), run(1))
    assert_array_equal(run(generator), run(generator))
    for one, other in [(1, 2), (None, None), (generator, np.random.RandomState(1))]:
        assert (run(one) != run(other)).any()


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(max_leaf_nodes=8),
        RandomForestClassifier(monotonic_cst=[1] * 6),
        RandomForestClassifier(bootstrap=False, max_samples=0.5),
        RandomForestClassifier(max_features=1.5),
        RandomForestClassifier(class_weight={0: -1}),
        ExtraTreesRegressor(oob_score=True),
        DecisionTreeClassifier(ccp_alpha=0.01),
        DecisionTreeClassifier(class_weight="balanced_subsample"),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeRegressor(min_samples_split=1),
    ],
)
def test_other_settings_are_unsupported(model):
    with pytest.raises(Unsupported):
        prepare(model, make_split(0, 20, 2))
