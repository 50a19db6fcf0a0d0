import tracemalloc
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import logsumexp, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
from sdsel.core.supported import Unsupported
from sdsel.engines.engine import Outline, SplitData, Status
from sdsel.engines.logistic.engine import LogisticEngine
from tests.helpers import (
    SEARCHES,
    awkward,
    customers,
    evaluations,
    quick,
    refit_score,
    splits_of,
    toy,
)

pytestmark = [
    # Each way to spell the penalty is deprecated in one of the supported versions.
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:Setting penalty=None"),
]
PARAMETERS = LogisticRegression().get_params()
KINDS = [
    "plain",
    "badly scaled",
    "shifted",
    "collinear",
    "imbalanced",
    "binary",
    "duplicate rows",
    "mostly zero",
    "separable",
    "one-hot",
    "rare",
    "wide",
]


def tight(**params):
    defaults = {"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 10_000}
    return LogisticRegression(**defaults | params)


def prepare(X, y, n_train, weights=None, validation=None, **params):
    """Build the model of a split that trains on the first rows."""
    train, classes = np.arange(n_train), np.unique(y)
    validation = np.arange(n_train, len(X)) if validation is None else validation
    outline = Outline(classes, 1, n_train, len(set(y[train])), weights is not None)
    engine = LogisticEngine(LogisticRegression(**params), outline)
    return engine.prepare(SplitData(X, X, train, validation, y, weights))


def generate(kind, n_classes, seed):
    n_rows, n_columns = (36, 45) if kind == "wide" else (130, 7)
    X, y = awkward(
        "plain" if kind == "rare" else kind, n_rows, n_columns, n_classes, seed
    )
    if kind == "separable":
        X[:, 0] += 12 * y
    elif kind == "one-hot":
        X[:, :4] = np.eye(4)[X[:, :4].argmax(axis=1)]
    elif kind == "rare":  # columns of three entries, which share some rows
        rows = np.arange(n_rows)[:, None]
        X[:, :5] *= (rows - np.arange(5)) % 100 < 3
    return X, y


def batches_of_every_kind(n_columns, random):
    order = random.permutation(n_columns)
    half = n_columns // 2
    groups = np.array([order[-2:], [order[-3], -1]])
    return [
        Additions(NOTHING, order[:2]),
        Additions(order[:half], order[-2:]),
        Removals(order, order[1:3]),
        GroupAdditions(order[:2], groups),
        GroupRemovals(order, groups),
        Prefixes(order, np.array([1, half, n_columns])),
        Subsets.of([order[:half], order[half:]]),
    ]


def naive_probabilities(X, y, weights, X_val, C, intercept):
    """Newton's method on a coefficient for every class.

    Return None if there is no optimum, and also whether it is next to having none.
    """
    mean = X.mean(axis=0) * intercept
    scale = np.sqrt(((X - mean) ** 2).mean(axis=0) + 1 / C) + (mean == X).all(axis=0)
    A, A_val = (
        np.c_[np.full(len(rows), intercept), (rows - mean) / scale]
        for rows in (X, X_val)
    )
    Y = np.eye(y.max() + 1)[y]
    n_classes = Y.shape[1]
    if np.isinf(C) and not has_one_optimum(A[weights > 0], Y[weights > 0], A_val):
        return None, False
    # For two classes, scikit-learn penalises the difference of the two coefficients.
    penalty = np.r_[0, (2 if n_classes == 2 else 1) / C / scale**2][:, None]

    def objective(W):
        losses = logsumexp(A @ W, axis=1) - (A @ W * Y).sum(axis=1)
        return weights @ losses + (penalty * W**2).sum() / 2

    W = np.zeros((A.shape[1], n_classes))
    for _ in range(100):
        P = softmax(A @ W, axis=1)
        gradient = A.T @ (weights[:, None] * (P - Y)) + penalty * W
        B = (A[:, :, None] * P[:, None]).reshape(len(A), -1)
        hessian = np.eye(W.size) * 1e-11 - B.T * weights @ B
        for k in range(n_classes):
            own = A.T * (weights * P[:, k]) @ A + np.diagflat(penalty)
            hessian[k::n_classes, k::n_classes] += own
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(W.shape)
        if gradient.ravel() @ step.ravel() < 1e-16:
            # Some directions are flat at any coefficients, and change no probability.
            n_curved = np.linalg.matrix_rank(A[weights > 0], 1e-7) * (n_classes - 1)
            flat = np.linalg.eigvalsh(hessian)[-n_curved] < 1e-8 * weights.sum()
            return softmax(A_val @ (W - step), axis=1), flat and np.isinf(C)
        while objective(W - step) > objective(W) + 1e-9:
            step /= 2
        W -= step
    raise AssertionError("the reference did not converge")


def has_one_optimum(A, Y, A_val):
    """No direction separates any rows, or moves validation rows alone."""
    margins = np.vstack(
        [np.kron(a, y - np.eye(len(y))) for a, y in zip(A, Y, strict=True)]
    )
    gain = -linprog(
        -margins.sum(axis=0), -margins, 0 * margins[:, 0], bounds=(-1, 1)
    ).fun
    ranks = [np.linalg.matrix_rank(rows, 1e-7) for rows in (A, np.r_[A, A_val])]
    return gain < 1e-6 and ranks[0] == ranks[1]


def check_optimum(kind, n_classes, C, intercept, weighted, seed):
    random = np.random.default_rng(seed)
    X, y = generate(kind, n_classes, seed)
    n, weights = 3 * len(X) // 4, np.ones(len(X))
    if weighted:
        weights[n_classes:] = random.choice([0, 0.3, 1, 8], len(X) - n_classes)
    intercept = intercept or kind == "shifted"
    model = prepare(
        X, y, n, weights if weighted else None, C=C, fit_intercept=intercept
    )
    batches = batches_of_every_kind(X.shape[1], random)
    for batch in (batches[i] for i in random.choice(len(batches), 2)):
        probabilities, status = model.predict_proba(batch, Scheduler())
        classes, class_status = model.predict(batch, Scheduler())
        assert_array_equal(class_status, status)
        for i, subset in enumerate(batch):
            rows = X[:, subset]
            expected, flat = naive_probabilities(
                rows[:n], y[:n], weights[:n], rows[n:], C, intercept
            )
            assert flat or (status[i] == Status.REFIT) == (expected is None)
            if status[i] == Status.OK:
                assert_allclose(probabilities[i].T, expected, atol=1e-7, rtol=0)
                clear = np.diff(np.sort(expected))[:, -1] > 1e-7
                assert_array_equal(classes[i, clear], expected.argmax(axis=1)[clear])


problems = given(
    n_classes=st.sampled_from([2, 2, 3, 6]),
    C=st.sampled_from([1, 1e-4, 100, np.inf]),
    intercept=st.booleans(),
    weighted=st.booleans(),
    seed=st.integers(0, 10**6),
)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5)
@problems
def test_a_subset_gets_its_optimum_or_has_none(
    kind, n_classes, C, intercept, weighted, seed
):
    check_optimum(kind, n_classes, C, intercept, weighted, seed)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@problems
def test_many_subsets_get_their_optimum(kind, n_classes, C, intercept, weighted, seed):
    check_optimum(kind, n_classes, C, intercept, weighted, seed)


def test_a_removal_from_a_nearly_separable_parent_finds_its_optimum():
    check_optimum("plain", 3, np.inf, intercept=False, weighted=True, seed=14)


SETTINGS = [
    {"C": 0.03},
    {"C": np.inf},
    {"C": np.inf, "l1_ratio": 1, "solver": "lbfgs"},
    {"fit_intercept": False},
    {"class_weight": "balanced"},
    {"class_weight": {0: 5, 1: 0.2}},
    {"solver": "liblinear", "C": 0.1},
    {"solver": "liblinear", "dual": True, "class_weight": "balanced"},
    {"solver": "liblinear", "intercept_scaling": 0.3},
    *({"solver": solver} for solver in ("lbfgs", "newton-cg", "sag", "saga")),
    {"penalty": None, "C": 0.01},
    {"penalty": "l2", "C": 0.1},
    {"alpha": 30},
    {"alpha": 0},
    {"alpha": 3, "solver": "auto"},
    {"alpha": 3, "solver": "newton-cd"},
    {"alpha": 3, "solver": "newton-cd-gram"},
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params", [each for each in SETTINGS if each.keys() <= PARAMETERS.keys()], ids=str
)
def test_every_setting_gives_the_objective_of_scikit_learn(params, weighted):
    n_classes = 2 if params.get("solver") == "liblinear" else 2 + weighted
    X, y = awkward("imbalanced", 120, 3, n_classes, seed=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 120) if weighted else None
    model = prepare(X, y, 100, weights, **params)
    ours, status = model.predict_proba(Subsets.of([np.arange(3)]), Scheduler())
    theirs = tight(**params | {"tol": 1e-10, "random_state": 0})
    theirs.fit(X[:100], y[:100], None if weights is None else weights[:100])
    assert status == Status.OK
    assert_allclose(ours[0].T, theirs.predict_proba(X[100:]), atol=1e-6)


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"l1_ratio": 1, "solver": "saga", "tol": 0.1}, "L1 penalty"),
        ({"l1_ratio": 0.5, "solver": "saga", "tol": 0.1}, "L1 penalty"),
        ({"max_iter": 99}, "max_iter=99"),
    ],
)
def test_other_objectives_are_refitted(params, reason, capsys):
    X, y = toy()
    selector = sdsel.IndividualSelector(LogisticRegression(**params), cv=2, verbose=1)
    assert selector.fit(X, y).engine_ == "refit"
    assert reason in capsys.readouterr().out


@pytest.mark.parametrize(
    ("params", "n_classes"),
    [
        ({"solver": "liblinear"}, 3),
        ({"solver": "liblinear", "C": np.inf}, 2),
        ({"dual": True}, 2),
        ({"class_weight": {7: 2}}, 2),
        *[({"C": 2, "alpha": 2}, 2)] * ("alpha" in PARAMETERS),
    ],
)
def test_what_the_estimator_refuses_raises_its_error(params, n_classes):
    X, y = awkward("plain", 40, 2, n_classes, seed=0)
    with pytest.raises(ValueError, match=r"liblinear|dual|class_weight|alpha"):
        sdsel.IndividualSelector(LogisticRegression(**params), cv=2).fit(X, y)


@pytest.mark.parametrize(
    ("search", "scoring", "n_classes"),
    list(
        zip(
            SEARCHES,
            cycle(["accuracy", "roc_auc", "neg_log_loss", "f1_macro"]),
            cycle([2, 2, 2, 3, 4, 2, 3, 2]),
        )
    ),
)
def test_searches_score_as_a_tight_refit(search, scoring, n_classes):
    X, y = awkward("badly scaled", 120, 5, n_classes, seed=1)
    splits = splits_of(X, y)
    selector = quick(search, LogisticRegression(), scoring=scoring, cv=splits)
    assert selector.fit(X, y).engine_ == "logistic"
    for subset, score in evaluations(selector, most=4):
        expected = refit_score(tight(), X, y, splits, subset, scoring)
        assert score == pytest.approx(expected, abs=1e-8)


def test_a_table_with_categories_scores_as_a_tight_refit():
    X, y = customers()

    def pipeline(model, names):
        numbers = [name for name in names if name in ("tenure", "income")]
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            (OneHotEncoder(), [name for name in names if name not in numbers]),
        )
        return make_pipeline(columns, model)

    splits = splits_of(X, y, 1)
    model = pipeline(LogisticRegression(), X.columns)
    selector = sdsel.FloatingSelector(
        model, scoring="roc_auc", cv=splits, random_state=0
    ).fit(X, y)
    assert selector.engine_ == "logistic"
    for subset, score in evaluations(selector, most=6):
        refit = pipeline(tight(), X.columns[list(subset)])
        expected = cross_val_score(refit, X, y, cv=splits, scoring="roc_auc")
        assert score == pytest.approx(expected.mean(), abs=1e-12)


def test_components_score_as_a_tight_refit():
    X, y = awkward("offset", 120, 5, 3, seed=0)
    common = {"scoring": "neg_log_loss", "cv": splits_of(X, y, 1)}
    pca = sdsel.PCACV(LogisticRegression(), **common).fit(X, y)
    refits = (make_pipeline(PCA(k, svd_solver="full"), tight()) for k in range(1, 6))
    expected = [cross_val_score(refit, X, y, **common)[0] for refit in refits]
    assert pca.engine_ == "logistic"
    assert_allclose(pca.history_["score"], expected, atol=1e-8)


def test_routed_weights_and_sparse_input_score_as_refits():
    X, y = awkward("mostly zero", 150, 4, 2, seed=0)
    weights = np.random.default_rng(0).uniform(0, 3, len(X))
    with config_context(enable_metadata_routing=True):
        model = tight().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        ours, theirs = (
            sdsel.ForwardSelector(model, cv=splits_of(X, y, 1), engine=engine).fit(
                sparse.csr_array(X), y, sample_weight=weights
            )
            for engine in ("auto", "refit")
        )
    assert ours.engine_ == "logistic"
    assert_allclose(ours.history_["score"], theirs.history_["score"], atol=1e-12)


def test_threads_change_no_digit():
    X, y = awkward("plain", 3000, 12, 3, seed=0)
    search = sdsel.ForwardSelector(
        LogisticRegression(),
        n_features_to_select=4,
        scoring="neg_log_loss",
        cv=splits_of(X, y, 1),
    )
    one, two = (clone(search).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert evaluations(one) == evaluations(two)


def test_equal_rows_get_equal_decision_values():
    X, y = awkward("binary", 400, 7, 2, seed=0)
    X = X * 0.37 + 11
    model = prepare(X, y, 230)
    for batch in batches_of_every_kind(7, np.random.default_rng(0)):
        values, _ = model.decision_function(batch, Scheduler())
        for subset, scores in zip(batch, values, strict=True):
            _, first, which = np.unique(X[230:, subset], True, True, axis=0)
            assert_array_equal(scores, scores[first][which.ravel()])


def test_categories_with_the_same_counts_tie():
    levels, y = np.arange(240) % 6, np.zeros(240, int)
    y[:60], y[60:120:6] = 1, 1
    order = np.random.default_rng(0).permutation(240)
    X = np.eye(6)[np.r_[levels[order], 0:6]]
    model = prepare(X, np.r_[y[order], [0] * 6], 240)
    (scores,), _ = model.decision_function(
        GroupAdditions(NOTHING, np.arange(6)[None]), Scheduler()
    )
    assert scores[0] > scores[1]
    assert_array_equal(scores[1:], scores[1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tied_classes_go_to_the_first(n_classes):
    X, y = awkward("plain", 90, 2, n_classes, seed=0)
    X[:, 0] = 0.1
    classes, _ = prepare(X, y, 60).predict(
        Removals(np.arange(2), np.array([1])), Scheduler()
    )
    assert_array_equal(
        classes, tight().fit(X[:60, :1] * 0, y[:60]).predict(X[None, 60:, 0].T)[None]
    )


def test_a_row_beside_the_boundary_gets_its_own_side():
    X, y = awkward("plain", 202, 4, 2, seed=0)
    fit = tight().fit(X[:200], y[:200])
    X[200:, 0] += ([-1e-6, 1e-6] - fit.decision_function(X[200:])) / fit.coef_[0, 0]
    for j in range(4):
        batch = Additions(np.delete(np.arange(4), j), np.array([j]))
        assert prepare(X, y, 200).predict(batch, Scheduler()).values.tolist() == [
            [0, 1]
        ]


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_that_training_lacks_is_never_predicted(n_classes):
    X, y = awkward("plain", 120, 3, n_classes, seed=0)
    y[:90][y[:90] == 1] = 0
    model, batch = (
        prepare(X, y, 90, class_weight="balanced"),
        Subsets.of([np.arange(3)]),
    )
    fit = tight(class_weight="balanced").fit(X[:90], y[:90])
    (probabilities,), _ = model.predict_proba(batch, Scheduler())
    assert_allclose(
        probabilities.T, np.insert(fit.predict_proba(X[90:]), 1, 0, 1), atol=1e-8
    )
    predicted, expected = fit.predict(X[90:]), np.zeros((2, n_classes))
    np.add.at(expected, (1 * (predicted == y[90:]), predicted), 1)
    assert_array_equal(model.predict(batch, Scheduler()).values[0], predicted)
    assert_array_equal(
        model.count_predictions(batch, Scheduler(), y[90:]).values[0], expected
    )


def test_a_class_with_no_weight_is_left_to_the_estimator():
    X, y = awkward("plain", 60, 2, 3, seed=0)
    with pytest.raises(Unsupported, match="no weight"):
        prepare(X, y, 45, 1.0 * (y > 0), class_weight="balanced")


def test_a_complete_block_with_no_penalty_has_the_likelihood_of_its_dummies():
    random = np.random.default_rng(0)
    X, y = awkward("badly scaled", 2000, 8, 2, seed=0)
    X[:, 3:] = np.eye(5)[
        (random.integers(4, size=2000) + y * (X[:, 0] > 0)) % 4 + (X[:, 1] > 0)
    ]
    model = prepare(X, y, 2000, validation=np.arange(2000), C=np.inf)
    batch = GroupRemovals(np.arange(8), np.array([[0, -1], [3, -1], [3, 4]]))
    probabilities, status = model.predict_proba(batch, Scheduler())
    assert not status.any()
    for ours, subset in zip(probabilities, batch, strict=True):
        rows = StandardScaler().fit_transform(X[:, subset[subset != 3]])
        theirs = tight(C=np.inf).fit(rows, y).predict_proba(rows)
        assert log_loss(y, ours.T) == pytest.approx(log_loss(y, theirs), rel=1e-12)


@pytest.mark.parametrize("flaw", ["separable", "a pure category", "unseen in training"])
def test_only_subsets_with_no_optimum_are_refitted(flaw):
    X, y = awkward("plain", 4000, 3, 2, seed=0)
    rows = np.arange(4000)
    X[:, 2] = {
        "separable": X[:, 2] + 20 * y,
        "a pure category": rows == 5,
        "unseen in training": 1 - (rows == 3500),
    }[flaw]
    model = prepare(X, y, 3000, C=np.inf)
    for batch in (
        Additions(np.array([0]), np.array([1, 2])),
        Additions(np.array([2]), np.array([0, 1])),
        Removals(np.arange(3), np.arange(3)),
    ):
        expected = [Status.REFIT if 2 in subset else Status.OK for subset in batch]
        assert model.predict(batch, Scheduler()).status.tolist() == expected


@pytest.mark.parametrize("size", [1e3, -1e6, 1e9, 1e20, -3.4e38])
@pytest.mark.parametrize("row", [0, 1, 150])
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_a_vast_cell_gives_the_optimum_or_a_refit(size, row):
    X, y = awkward("plain", 200, 3, 2, seed=0)
    X[row, 1] = size
    batch = Additions(np.array([0]), np.array([1, 2]))
    scores, status = prepare(X, y, 150).decision_function(batch, Scheduler())
    assert status[1] == Status.OK
    assert status[0] == Status.OK or (abs(size) > 1e3 and row < 150)
    if status[0] == Status.OK:
        fit = tight().fit(X[:150, :2], y[:150])
        assert_allclose(scores[0], fit.decision_function(X[150:, :2]), 1e-7, 1e-7)


@pytest.mark.parametrize("factor", [1e-99, 1e99])
def test_with_no_penalty_units_do_not_matter(factor):
    X, y = awkward("plain", 100, 3, 2, seed=1)
    model = prepare(X * [1, factor, factor], y, 70, C=np.inf)
    (ours,), status = model.decision_function(Subsets.of([np.arange(3)]), Scheduler())
    assert status == Status.OK
    assert_allclose(
        ours, tight(C=np.inf).fit(X[:70], y[:70]).decision_function(X[70:]), atol=1e-8
    )


@pytest.mark.parametrize(("n_columns", "n_classes"), [(1600, 2), (200, 3)])
def test_a_wide_subset_needs_no_hessian(n_columns, n_classes):
    X, y = awkward("plain", 40, n_columns, n_classes, seed=0)
    batch = Subsets.of([np.arange(1, n_columns), np.arange(1)])
    probabilities, status = prepare(X, y, 30).predict_proba(batch, Scheduler())
    # The penalty is the same in any orthonormal basis, and 40 rows span 40 directions.
    rows = np.linalg.qr(X[:, 1:].T, "r").T
    expected = tight().fit(rows[:30], y[:30]).predict_proba(rows[30:])
    assert not status.any()
    assert_allclose(probabilities[0].T, expected, atol=1e-7)


def test_a_subset_that_is_quicker_to_refit_is_declined():
    X, y = awkward("plain", 520, 200, 26, seed=0)
    batch = Prefixes(np.arange(200), np.array([2, 200]))
    _, status = prepare(X, y, 390).predict(batch, Scheduler())
    assert status.tolist() == [Status.OK, Status.REFIT]


@pytest.mark.slow
def test_many_sorted_rows_with_dependent_columns_converge():
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[random.integers(k, size=400_000)] for k in (3, 4, 2)])
    y = (X @ random.normal(size=(9, 3)) / 2 + random.gumbel(size=(len(X), 3))).argmax(1)
    X, y = X[np.argsort(y)], np.sort(y)
    model = prepare(X, y, len(X), validation=np.arange(50), C=np.inf)
    batch = Removals(np.arange(9), np.arange(9))
    probabilities, status = model.predict_proba(batch, Scheduler())
    assert not status.any()
    # Any one column of a complete block is redundant.
    assert np.ptp(probabilities, axis=0).max() < 1e-9


@pytest.mark.slow
def test_a_long_fit_pauses_and_keeps_to_the_memory_budget():
    X, y = awkward("plain", 200_000, 20, 8, seed=0)
    batch = Removals(np.arange(20), np.arange(3))
    prepare(X[:99], y[:99], 70).predict(batch, Scheduler())  # compile outside the trace
    tracemalloc.start()
    model = prepare(X, y, 150_000)
    cancelled = Budget()
    cancelled.cancel()
    with pytest.raises(BudgetSpent) as stopped:
        model.predict(batch, Scheduler(budget=cancelled))
    probabilities, status = model.predict_proba(batch, Scheduler())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "_fit_parent" in [entry.name for entry in stopped.traceback]
    assert peak < 3 * X.nbytes + MEMORY_BUDGET / 2
    assert not status.any()
    fit = tight().fit(X[:150_000, 1:], y[:150_000])
    assert_allclose(probabilities[0].T, fit.predict_proba(X[150_000:, 1:]), atol=1e-8)
