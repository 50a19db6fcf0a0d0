import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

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
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported, require_supported
from sdsel.core.threads import Threads
from sdsel.engines.engine import Outline, SplitData, Status
from sdsel.engines.svm import prepare, workspace
from sdsel.engines.svm.engine import SVMEngine

N_VALIDATION = 40
KINDS = "plain unscaled shifted collinear copies few_valued constant separable wide"
KINDS = [*KINDS.split(), "imbalanced"]
BATCHES = {
    "first step": lambda order: Additions(NOTHING, order[:2]),
    "additions": lambda order: Additions(order[2:], order[:2]),
    "removals": lambda order: Removals(order, order[1:3]),
    "group additions": lambda order: GroupAdditions(order[3:], groups(order)),
    "group removals": lambda order: GroupRemovals(order, groups(order)),
    "prefixes": lambda order: Prefixes(order, np.array([1, 3, len(order)])),
    "subsets": lambda order: Subsets.of([order[:2], order[1:], order[::-2]]),
}


def groups(order):
    return np.array([[order[0], -1], order[1:3]])


def make_split(kind="plain", n_rows=80, n_classes=2, weights=None, seed=0):
    rng = np.random.default_rng(seed)
    shape = n_rows + N_VALIDATION, 150 if kind == "wide" else rng.choice([4, 12])
    shares = np.r_[8 if kind == "imbalanced" else 1, np.ones(n_classes - 1)]
    y = rng.choice(n_classes, shape[0], p=shares / shares.sum())
    y[:n_classes] = range(n_classes)
    centres = rng.normal(size=(n_classes, shape[1]))
    X = rng.normal(size=shape) + centres[y] * (20 if kind == "separable" else 0.5)
    if kind == "unscaled":
        X *= 10 ** rng.uniform(-3, 3, shape[1])
    elif kind == "shifted":
        X += 10 ** rng.uniform(0, 4, shape[1])
    elif kind == "collinear":
        X[:, 1::2] = X[:, ::2]
    elif kind == "copies":
        X = X[rng.integers(n_rows // 3, size=len(X))]
    elif kind == "few_valued":
        X = np.sign(X.round())
    elif kind == "constant":
        X[:, ::2] = 0.1
    if weights is not None:
        weights = rng.choice(weights, len(y))
        weights[:n_classes] = 1
    return split_of(X, y, weights)


def split_of(X, y, weights=None, n_validation=N_VALIDATION):
    return SplitData(X, X, *np.split(np.arange(len(y)), [-n_validation]), y, weights)


def model_of(svc, split):
    require_supported(svc, SVMEngine.supported)
    classes = np.arange(split.truth.max() + 1)
    outline = Outline(classes, 1, len(split.train), 2, split.weights is not None)
    return SVMEngine(svc, outline).prepare(split)


def refit(svc, split, subset):
    """Return a fitted clone and the rows to predict."""
    X, X_val = split.X[:, np.sort(subset)], split.X_val[:, np.sort(subset)]
    if svc.kernel == "linear":  # libsvm's float32 products lose shifted columns
        X, X_val = X - X.mean(axis=0), X_val - X.mean(axis=0)
    return clone(svc).fit(X, split.y, split.sample_weight), X_val


def compare(svc, split, batch, atol):
    """Check all that the engine vouches for, and return whether that is everything."""
    model = model_of(svc, split)
    labels, status = model.predict(batch, Scheduler())
    binary = split.truth.max() == 1
    values = model.decision_function(batch, Scheduler()).values if binary else None
    for index in np.flatnonzero(status == Status.OK):
        fitted, X_val = refit(svc, split, batch.subset(index))
        expected = fitted.predict(X_val)
        fitted.set_params(decision_function_shape="ovo")
        margins = fitted.decision_function(X_val).reshape(len(X_val), -1)
        clear = (abs(margins) > atol).all(axis=1)
        assert_array_equal(labels[index, clear], expected[clear])
        if binary:
            assert_allclose(values[index], margins[:, 0], atol=atol, rtol=atol)
    return not status.any()


@st.composite
def problems(draw, n_rows):
    kind = draw(st.sampled_from(KINDS))
    split = make_split(
        kind,
        draw(st.sampled_from(n_rows)),
        draw(st.sampled_from([2, 2, 3, 6])),
        draw(st.sampled_from([None, None, (0, 1, 2.0), (0.1, 0.7, 3)])),
        seed := draw(st.integers(0, 10**6)),
    )
    # libsvm itself takes minutes with a linear kernel on unscaled columns.
    linear = kind != "unscaled" and draw(st.sampled_from([False, False, True]))
    svc = SVC(
        kernel="linear" if linear else "rbf",
        C=draw(st.sampled_from([1, 0.1] if linear else [1, 0.1, 10])),
        gamma=draw(st.sampled_from(["scale", "auto", 0.05, 2.0])),
        class_weight=draw(st.sampled_from([None, "balanced", {0: 0.3}])),
        tol=draw(st.sampled_from([1e-3, 1e-6])),
    )
    order = np.random.default_rng(seed).permutation(split.table.shape[1])
    return svc, split, BATCHES[draw(st.sampled_from(list(BATCHES)))](order)


def check_problem(svc, split, batch):
    # tol bounds the residuals of training rows. Between them, errors can be larger.
    vouched = compare(svc, split, batch, atol=max(30 * svc.tol, 1e-3))
    assert vouched or svc.class_weight or split.weights is not None


@settings(max_examples=120)
@given(problems([12, 33, 100]))
def test_agrees_with_refits(problem):
    check_problem(*problem)


@pytest.mark.slow
@settings(max_examples=150)
@given(problems([64, 512, 513, 900]))
def test_agrees_with_refits_on_more_rows(problem):
    check_problem(*problem)


@pytest.mark.parametrize("kind", BATCHES)
@pytest.mark.parametrize("svc", [SVC(tol=1e-4), SVC(kernel="linear", tol=1e-5)])
def test_every_kind_of_batch_with_working_sets(kind, svc):
    split = split_of(*make_classification(640, 12, random_state=0))
    assert compare(svc, split, BATCHES[kind](np.arange(12)[::-1]), atol=1e-3)


@pytest.mark.parametrize(
    ("svc", "kind", "n_rows"),
    [
        (SVC(C=1e4, tol=1e-5), "plain", 100),
        (SVC(C=np.inf, tol=1e-5), "separable", 100),
        (SVC(C=30, kernel="linear", tol=1e-5), "plain", 100),
        (SVC(gamma=0.0), "imbalanced", 100),
        (SVC(gamma=1e300), "imbalanced", 100),
        # More coefficients are free than a working set holds.
        (SVC(C=10, gamma=1.0, tol=1e-4), "plain", 1300),
    ],
)
def test_far_settings(svc, kind, n_rows):
    split = make_split(kind, n_rows)
    batch = Removals(np.arange(split.table.shape[1]), np.arange(2))
    assert compare(svc, split, batch, atol=2e-3)


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_columns_whose_squares_leave_float32(factor):
    plain = make_split()
    split = split_of(plain.table * factor, plain.truth)
    assert compare(SVC(), split, BATCHES["additions"](np.arange(4)), atol=5e-3)


def test_a_linear_kernel_on_vast_columns_is_right_or_refitted():
    plain = make_split("separable")
    svc, subsets = SVC(kernel="linear"), Subsets.of([np.arange(4)])
    fitted, X_val = refit(svc, plain, np.arange(4))
    assert abs(fitted.dual_coef_).max() < svc.C  # so scaling up changes nothing
    for factor in (1e6, 1e18, 1e25, 1e90):
        model = model_of(svc, split_of(plain.table * factor, plain.truth))
        (values,), (status,) = model.decision_function(subsets, Scheduler())
        right = np.allclose(values, fitted.decision_function(X_val), atol=5e-3)
        assert right or (status == Status.REFIT and factor > 1e6)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.integers(5, size=400)
    split, subset = split_of(X, y, n_validation=300), np.arange(3)
    svc = SVC(tol=1e-8, break_ties=break_ties)
    fitted, X_val = refit(svc, split, subset)
    found = model_of(svc, split).predict(Subsets.of([subset]), Scheduler())
    assert_array_equal(found.values[0], fitted.predict(X_val))
    fitted.set_params(break_ties=not break_ties)
    assert (found.values[0] != fitted.predict(X_val)).any()


def test_a_class_that_a_split_does_not_train_on():
    split = make_split(n_classes=4)
    split.truth[split.train[split.truth[split.train] == 1]] = 3
    svc = SVC(class_weight="balanced")
    assert compare(svc, split, BATCHES["additions"](np.arange(4)), atol=5e-3)


def test_sparse_input_has_the_same_optimum():
    split, subset = make_split("few_valued"), np.arange(3)
    svc = SVC(tol=1e-6)
    found = model_of(svc, split).decision_function(Subsets.of([subset]), Scheduler())
    svc.fit(sparse.csr_array(split.X[:, subset]), split.y)
    expected = svc.decision_function(split.X_val[:, subset])
    assert_allclose(found.values[0], expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_rows", [100, 600])
def test_rows_that_a_removal_makes_equal_get_equal_values(kernel, n_rows):
    X, y = make_classification(n_rows, 20, random_state=0)
    X[-N_VALIDATION:, 1:] = X[0, 1:]
    model = model_of(SVC(kernel=kernel), split_of(X, y))
    values, _ = model.decision_function(
        Removals(np.arange(20), np.arange(3)), Scheduler()
    )
    assert [len(np.unique(each)) for each in values] == [1, N_VALIDATION, N_VALIDATION]


@pytest.mark.parametrize("n_rows", [150, 600])
@pytest.mark.parametrize("share_kept", [0, 0.4])
def test_threads_memory_and_history_change_no_bit(n_rows, share_kept, monkeypatch):
    split, order = (
        split_of(*make_classification(n_rows, 30, random_state=0)),
        np.arange(30),
    )
    batches = [
        Additions(order[:10], order[10:]),
        Removals(order, order),
        Prefixes(order, order + 1),
    ]
    model = model_of(SVC(), split)
    expected = [model.decision_function(each, Scheduler()).values for each in batches]
    monkeypatch.setattr(workspace, "_KEPT_BYTES", int(2 * share_kept * 4 * n_rows**2))
    with closing(Threads(2)) as threads:
        for batch, values in zip(batches, expected, strict=True):
            found = model_of(SVC(), split).decision_function(batch, Scheduler(threads))
            assert_array_equal(found.values, values)


def statuses(svc, split):
    batch = Additions(NOTHING, np.arange(2))
    return model_of(svc, split).predict(batch, Scheduler()).status.tolist()


def test_a_subset_that_does_not_converge_is_refitted(monkeypatch):
    monkeypatch.setattr(prepare, "_MAX_STEPS", 2000)
    split = make_split("separable")
    split.table[:, 1] = np.random.default_rng(0).normal(size=len(split.table))
    assert statuses(SVC(C=1e6), split) == [Status.OK, Status.REFIT]


@pytest.mark.parametrize(("rows", "factor"), [(slice(None), 1e9), (-1, 1e20)])
def test_a_subset_that_rounding_would_spoil_is_refitted(rows, factor):
    split = make_split()
    split.table[rows, 1] *= factor
    model = model_of(SVC(kernel="linear"), split)
    found = model.predict(Additions(np.array([0]), np.array([1, 2])), Scheduler())
    assert found.status.tolist() == [Status.REFIT, Status.OK]


def test_an_intercept_that_libsvm_leaves_to_rounding_is_refitted():
    svc = SVC(C=1e-3, class_weight="balanced")
    assert statuses(svc, make_split("imbalanced")) == [Status.REFIT] * 2


@pytest.mark.parametrize("class_weight", [{0: 0}, {0: -1}, {0: 1, 7: 1}])
def test_a_class_without_weight_is_refitted(class_weight):
    with pytest.raises(Unsupported, match="weight"):
        model_of(SVC(class_weight=class_weight), make_split())


@pytest.mark.parametrize(
    "svc",
    [
        SVC(kernel="poly"),
        SVC(max_iter=50),
        SVC(C=0),
        SVC(break_ties=True, decision_function_shape="ovo"),
    ],
)
def test_other_settings_are_declined(svc):
    with pytest.raises(Unsupported):
        model_of(svc, make_split())


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (sdsel.ForwardSelector, {"n_features_to_select": 3}),
        (sdsel.BackwardSelector, {"n_features_to_select": 4}),
        (sdsel.ExhaustiveSelector, {"n_features_to_select": 2}),
        (sdsel.ForwardSelector, {"feature_groups": [[0, 3], [1, 2, 5], [4]]}),
        (sdsel.PCACV, {}),
    ],
)
@pytest.mark.parametrize(("n_classes", "scoring"), [(2, "roc_auc"), (3, "f1_macro")])
def test_searches_equal_those_that_refit(cls, params, n_classes, scoring):
    X, y = make_classification(
        120, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    model = make_pipeline(StandardScaler(), SVC(tol=1e-7, class_weight="balanced"))
    model = model[-1] if cls is sdsel.PCACV else model
    fast, slow = (
        cls(model, scoring=scoring, cv=2, engine=engine, **params).fit(X, y)
        for engine in ("auto", "refit")
    )
    assert fast.engine_ == "svm"
    assert fast.best_score_ == pytest.approx(slow.best_score_)
    assert_allclose(fast.transform(X), slow.transform(X))


class CountingBudget(Budget):
    def __init__(self, n_checks):
        super().__init__()
        self.n_checks = n_checks

    def check(self):
        self.n_checks -= 1
        if self.n_checks < 0:
            raise BudgetSpent


def test_one_long_solve_can_be_dropped():
    model = model_of(SVC(C=1e9, kernel="linear"), make_split(n_rows=300))
    budget = CountingBudget(2)  # one for the only task, and one within it
    with pytest.raises(BudgetSpent):
        model.predict(Subsets.of([np.arange(4)]), Scheduler(budget=budget))


@pytest.mark.slow
def test_many_rows_need_no_kernel_matrix_and_pause_often():
    X, y = make_classification(20_000, 20, class_sep=2, random_state=0)
    split, batch = split_of(X, y), Removals(np.arange(20), np.arange(2))
    statuses(SVC(), make_split())  # compiling takes memory too
    tracemalloc.start()
    budget = CountingBudget(1000)
    found = model_of(SVC(), split).decision_function(batch, Scheduler(budget=budget))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MEMORY_BUDGET / 8
    assert budget.n_checks < 999
    fitted, X_val = refit(SVC(), split, batch.subset(1))
    assert_allclose(found.values[1], fitted.decision_function(X_val), atol=5e-3)
