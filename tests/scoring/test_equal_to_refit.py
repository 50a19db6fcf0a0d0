"""Every fast engine gives the scores of a plain loop of fit and score."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import (
    balanced_accuracy_score,
    f1_score,
    log_loss,
    r2_score,
    roc_auc_score,
)
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import sdsel
from sdsel.scoring.fitting import EstimatorFits
from tests.helpers import (
    SEARCHES,
    awkward,
    evaluations,
    quick,
    refit_score,
    splits_of,
    subclassed,
    toy,
)

pytestmark = pytest.mark.filterwarnings("ignore")

MODELS = [
    KNeighborsClassifier(1),
    KNeighborsClassifier(4),
    LDA(),
    LDA(tol=0.05),
    QDA(),
    QDA(reg_param=0.2),
    GaussianNB(),
    GaussianNB(var_smoothing=0.05),
    NearestCentroid(),
    NearestCentroid(priors="empirical"),
    RidgeClassifier(),
    RidgeClassifier(30.0, class_weight="balanced"),
    LinearRegression(),
    LinearRegression(tol=0.01),
    LinearRegression(fit_intercept=False),
    Ridge(5.0),
]
SCALERS = [None, StandardScaler(), MinMaxScaler(), MinMaxScaler((-1, 2), clip=True)]
OF_CLASSES = [
    "accuracy",
    "balanced_accuracy",
    "f1_macro",
    "f1_weighted",
    "precision_macro",
    "recall_weighted",
    "f1_micro",
    "recall",
    "matthews_corrcoef",
    "neg_log_loss",
    "f1",
    "roc_auc",
]
OF_VALUES = [
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
]


def quantity(y, seed=0):
    return y + np.random.default_rng(seed).normal(scale=0.3, size=len(y))


def assert_equal_to_refit(selector, X, y, most=None, tolerance=1e-7, refits=0.01):
    """Return the share of the scores that were left to a refit: at most `refits`."""
    score = EstimatorFits.score
    with mock.patch.object(
        EstimatorFits, "score", autospec=True, side_effect=score
    ) as spy:
        assert selector.fit(X, y).engine_ != "refit"
    scored = np.isfinite(selector.get_evaluations(subsets=False)["score"])
    n_refitted = spy.call_count / len(selector.cv) - np.sum(~scored)
    assert n_refitted <= refits * scored.sum()
    subsets, scores = zip(*evaluations(selector, most), strict=True)
    scoring = selector.scoring
    expected = [
        refit_score(selector.estimator, X, y, selector.cv, s, scoring) for s in subsets
    ]
    assert_allclose(scores, expected, rtol=tolerance, atol=tolerance)
    return max(n_refitted, 0) / scored.sum()


@pytest.fixture
def refitted_shares():
    """One draw may need many refits, but a whole sweep must mostly use its engine."""
    shares = []
    yield shares
    assert np.mean(shares) < 0.25


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=40)
@given(
    data=st.data(),
    scaler=st.sampled_from(SCALERS),
    search=st.sampled_from(SEARCHES),
    kind=st.sampled_from(
        ["plain", "collinear", "wide", "imbalanced", "offset", "badly scaled"]
    ),
    n_classes=st.integers(2, 4),
    seed=st.integers(0, 999),
)
def test_estimator_by_scorer_by_search_by_data(
    model, refitted_shares, data, scaler, search, kind, n_classes, seed
):
    scoring = data.draw(
        st.sampled_from(OF_CLASSES if is_classifier(model) else OF_VALUES)
    )
    assume(scoring != "neg_log_loss" or hasattr(model, "predict_proba"))
    # Clipping makes rows tie, and there the neighbour engine has its own rule.
    assume(
        not (isinstance(model, KNeighborsClassifier) and getattr(scaler, "clip", False))
    )
    assume(kind != "wide" or search is not sdsel.ExhaustiveSelector)
    shape = (24, 22) if kind == "wide" else (120, 6)
    X, y = awkward(
        kind, *shape, 2 if scoring in ("f1", "recall", "roc_auc") else n_classes, seed
    )
    estimator = model if scaler is None else make_pipeline(scaler, model)
    selector = quick(search, estimator, scoring=scoring, cv=splits_of(X, y))
    y = y if is_classifier(model) else quantity(y)
    try:
        refitted_shares.append(assert_equal_to_refit(selector, X, y, most=8, refits=1))
    except np.linalg.LinAlgError:  # nothing could be scored, so a refit must fail too
        assert np.isnan(
            refit_score(estimator, X, y, selector.cv, range(X.shape[1]), scoring)
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (LDA(), "neg_log_loss"),
        (QDA(), "neg_log_loss"),
        (GaussianNB(), "neg_log_loss"),
        (LinearRegression(), "r2"),
    ],
)
@pytest.mark.parametrize("search", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_no_rounding_builds_up_over_hundreds_of_updates(model, scoring, search):
    X, y = awkward("plain", 1000, 220, 2, seed=0)
    X = X / 5 + np.random.default_rng(1).normal(size=X.shape) + 3 * X[:, :1]
    selector = search(model, scoring=scoring, cv=splits_of(X, y, 1), n_jobs=2)
    assert_equal_to_refit(selector, X, y, most=12, tolerance=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("model", [LDA(), QDA(), GaussianNB(), RidgeClassifier()])
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_validation_rows_in_several_tasks(model, scoring):
    X, y = awkward("plain", 30_000, 4, 2, seed=0)
    for search in SEARCHES[:4]:
        assert_equal_to_refit(
            quick(search, model, scoring=scoring, cv=splits_of(X, y, 1), n_jobs=2),
            X,
            y,
            most=4,
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [LDA(), QDA(reg_param=0.5), RidgeClassifier(), GaussianNB()]
)
def test_more_classes_and_columns_than_a_vector_and_more_subsets_than_a_plan(model):
    X, y = awkward("plain", 2000, 40, 35, seed=0)
    X, y = (X, y % 3) if isinstance(model, QDA) else (X, y)
    common = {"scoring": "accuracy", "cv": splits_of(X, y, 1)}
    for selector in (
        sdsel.RandomSelector(model, n_subsets=400, random_state=0, **common),
        sdsel.BackwardSelector(model, max_steps=10, **common),
    ):
        assert_equal_to_refit(selector, X, y, most=12)


@pytest.mark.slow
@pytest.mark.parametrize("model", [LDA(), QDA(reg_param=0.5), Ridge(), GaussianNB()])
def test_far_more_columns_than_rows(model):
    X, y = awkward("plain", 40, 900, 2, seed=0)
    scoring = "neg_log_loss" if is_classifier(model) else "r2"
    common = {"scoring": scoring, "cv": splits_of(X, y)}
    assert_equal_to_refit(
        sdsel.ForwardSelector(model, max_steps=4, **common), X, y, most=15
    )
    assert_equal_to_refit(
        sdsel.BackwardSelector(model, initial=range(5, 900, 99), **common),
        X,
        y,
        most=15,
    )
    assert_equal_to_refit(
        quick(sdsel.RandomSelector, model, n_features_to_select=(1, 12), **common), X, y
    )


@pytest.mark.parametrize(
    "model",
    [
        LDA(priors=[0.7, 0.2, 0.1]),
        QDA(priors=[0.7, 0.2, 0.1]),
        GaussianNB(priors=[0.7, 0.2, 0.1]),
    ],
)
def test_priors(model):
    X, y = awkward("plain", 150, 4, 3, seed=0)
    assert_equal_to_refit(
        sdsel.ForwardSelector(model, scoring="neg_log_loss", cv=splits_of(X, y)), X, y
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS[2:], ids=repr)
@pytest.mark.parametrize("search", [sdsel.ExhaustiveSelector, sdsel.BackwardSelector])
def test_columns_that_are_constant_in_training_or_in_a_class(model, search):
    X, y = awkward("plain", 90, 5, 3, seed=0)
    splits = splits_of(X, y, 1)
    X[splits[0][0], 0] = 0
    X[y == 1, 1] = 0
    X[:, 2] = y == 1
    scoring = "accuracy" if is_classifier(model) else "r2"
    selector = search(model, scoring=scoring, cv=splits)
    if (
        isinstance(model, QDA)
        and not model.reg_param
        and search is sdsel.BackwardSelector
    ):
        with pytest.raises(np.linalg.LinAlgError, match="not full rank"):
            selector.fit(X, y)
    else:
        assert_equal_to_refit(selector, X, y, refits=0.85)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "scoring"), [(LDA(), "neg_log_loss"), (LinearRegression(), "r2")]
)
@pytest.mark.parametrize("search", [sdsel.ExhaustiveSelector, sdsel.BackwardSelector])
@pytest.mark.parametrize("broken", [False, True])
def test_collinear_columns_need_no_refit_even_if_validation_rows_break_the_relation(
    model, scoring, search, broken
):
    X, y = awkward("plain", 4000, 3, 4, seed=0)
    X = np.c_[X[:, :2], X[:, 0] - 3 * X[:, 1], np.eye(3)[np.digitize(X[:, 2], [-1, 1])]]
    splits = splits_of(X, y, 1)
    X[splits[0][1][-1], 2] += 50 * broken
    assert_equal_to_refit(
        search(model, scoring=scoring, cv=splits), X, y, tolerance=1e-10, refits=0
    )


def test_qda_fails_exactly_where_an_eigenvalue_is_below_tol():
    X, y = awkward("plain", 80, 8, 2, seed=0)
    selector = sdsel.ExhaustiveSelector(
        QDA(), scoring="accuracy", cv=splits_of(X, y, 1)
    )
    assert_equal_to_refit(selector, X * 0.0155, y)
    assert 0.1 < np.isnan(selector.get_evaluations()["score"]).mean() < 0.9


@pytest.mark.parametrize(
    "model", [LDA(), QDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()]
)
def test_a_class_that_training_lacks(model):
    X, y = awkward("plain", 90, 3, 3, seed=0)
    splits = [(np.flatnonzero(y[:60] != 1), np.arange(60, 90))]
    assert_equal_to_refit(
        sdsel.ForwardSelector(model, scoring="f1_macro", cv=splits), X, y
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "scoring", "method", "metric"),
    [
        (LDA(), "balanced_accuracy", "predict", balanced_accuracy_score),
        (GaussianNB(), "neg_log_loss", "predict_proba", lambda *a: -log_loss(*a)),
        (RidgeClassifier(), "roc_auc", "decision_function", roc_auc_score),
        (KNeighborsClassifier(3), "f1", "predict", f1_score),
        (Ridge(), "r2", "predict", r2_score),
    ],
)
@pytest.mark.parametrize("fast", [True, False])
def test_leave_one_out_is_pooled_on_every_engine(model, scoring, method, metric, fast):
    X, y = awkward("badly scaled", 20, 2, 2, seed=0)
    estimator = make_pipeline(StandardScaler(), model if fast else subclassed(model))
    selector = sdsel.ForwardSelector(estimator, scoring=scoring, cv=LeaveOneOut()).fit(
        X, y
    )
    assert (selector.engine_ != "refit") == fast
    for subset, score in evaluations(selector):
        pooled = cross_val_predict(
            estimator, X[:, subset], y, cv=LeaveOneOut(), method=method
        )
        assert score == pytest.approx(metric(y, pooled))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [m for m in MODELS if getattr(m, "fit_intercept", True)], ids=repr
)
@pytest.mark.parametrize("scaler", SCALERS[:3])
@pytest.mark.parametrize("n_columns", [4, 20])
def test_time_stamps_change_nothing(model, scaler, n_columns):
    X, y = toy(n_columns)
    X = X + 1.7e9 - 1.7e9
    estimator = model if scaler is None else make_pipeline(scaler, model)
    plain, shifted = (
        quick(sdsel.ForwardSelector, estimator, max_steps=6).fit(X + s, y)
        for s in (0, 1.7e9)
    )
    assert plain.history_["subset"] == shifted.history_["subset"]
    assert_allclose(plain.history_["score"], shifted.history_["score"], atol=1e-9)


@pytest.mark.parametrize(
    "model", [LDA(), GaussianNB(), NearestCentroid(), RidgeClassifier()]
)
def test_exactly_tied_classes_go_to_the_lowest(model):
    X, y = [[51], [53], [55], [57]], [0, 0, 1, 1]
    selector = sdsel.ForwardSelector(model).fit(X, y, X_val=[[54.0]], y_val=[0])
    assert selector.best_score_ == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(1), LDA(), GaussianNB()], ids=repr
)
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    ("size", "cell", "side"),
    [(1, 1e200, 0), (1, 1e200, 1), (1, np.finfo(float).max, 0), (1e70, 1e165, 0)],
)
def test_one_vast_cell_spoils_no_other_column(model, scaled, size, cell, side):
    X, y = awkward("plain", 500, 5, 2, seed=0)
    X, splits = X * size, splits_of(X, y, 1)
    X[splits[0][side][3], 0] = cell
    model = make_pipeline(StandardScaler(), model) if scaled else model
    common = {"scoring": "accuracy", "cv": splits}
    for selector in (
        sdsel.ForwardSelector(model, max_steps=2, **common),
        sdsel.BackwardSelector(model, initial=[1, 2, 3, 4], **common),
    ):
        assert_equal_to_refit(selector, X, y, refits=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(3), LDA(), QDA(), GaussianNB()], ids=repr
)
def test_generations_that_share_most_columns(model):
    X, y = awkward("badly scaled", 200, 30, 2, seed=0)
    selector = sdsel.GeneticSelector(
        model,
        scoring="neg_log_loss",
        cv=splits_of(X, y),
        population_size=12,
        n_generations=8,
        random_state=0,
    )
    assert_equal_to_refit(selector, X, y)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS[2:12], ids=repr)
@pytest.mark.parametrize("kind", ["tied", "binary", "mostly zero"])
def test_rows_that_a_removal_makes_equal_tie_in_a_ranking(model, kind):
    X, y = awkward(kind, 700, 5, 2, seed=0)
    splits = splits_of(X, y, 1)
    selector = sdsel.BackwardSelector(model, scoring="roc_auc", cv=splits)
    assert_equal_to_refit(selector, X, y, tolerance=1e-12)


@pytest.mark.parametrize("model", [LDA(), RidgeClassifier()], ids=repr)
def test_a_column_that_training_never_saw_breaks_no_tie_in_a_ranking(model):
    X, y = awkward("tied", 700, 4, 2, seed=0)
    splits = splits_of(X, y, 1)
    X[splits[0][0], 3] = 0
    selector = sdsel.BackwardSelector(model, scoring="roc_auc", cv=splits, fixed=[3])
    for subset, score in evaluations(selector.fit(X, y))[:-1]:
        expected = refit_score(model, X, y, splits, subset[:-1], "roc_auc")
        assert score == pytest.approx(expected, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS[2:4] + MODELS[5:12], ids=repr)
@pytest.mark.parametrize("row", range(100, 112))
def test_an_outlier_in_such_a_column_moves_no_other_row(model, row):
    y = np.arange(200) % 2
    X = (np.random.default_rng(0).random((200, 4)) < 0.25 + 0.5 * y[:, None]) * 1.0
    X[:, 3] = 1e9 * (np.arange(200) == row)
    splits = [(np.arange(100), np.arange(100, 200))]
    selector = sdsel.BackwardSelector(model, scoring="roc_auc", cv=splits, max_steps=1)
    # The column has no effect, but would drown that row's outputs in a refit.
    for subset, score in evaluations(selector.fit(X, y)):
        expected = refit_score(model, X * [1, 1, 1, 0], y, splits, subset, "roc_auc")
        assert score == pytest.approx(expected, abs=1e-12)
