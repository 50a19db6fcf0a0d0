"""Every kind of ``scoring`` gets what ``cross_val_score`` would give it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, metrics
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import sdsel
from sdsel.scoring.fitting import EstimatorFits
from tests.helpers import (
    awkward,
    customers,
    evaluations,
    letters,
    refit_score,
    splits_of,
)

pytestmark = pytest.mark.filterwarnings("ignore")
F2 = make_scorer(metrics.fbeta_score, beta=2)
HINGE = make_scorer(
    metrics.hinge_loss, response_method="decision_function", greater_is_better=False
)
TIGHT = LogisticRegression(solver="newton-cholesky", tol=1e-12)


@pytest.fixture
def _no_refits(monkeypatch):
    monkeypatch.delattr(EstimatorFits, "score")
    monkeypatch.setattr("sdsel.search.estimator.solver_falls_short", lambda *_: False)


def assert_equal_to_refits(model, X, y, scoring, tolerance=1e-6):
    splits = splits_of(X, y > np.median(y), 1)
    selector = sdsel.ForwardSelector(model, scoring=scoring, cv=splits).fit(X, y)
    for subset, score in evaluations(selector):
        expected = refit_score(model, X, y, splits, subset, scoring)
        assert score == pytest.approx(expected, rel=tolerance, abs=tolerance)


@pytest.mark.usefixtures("_no_refits")
@pytest.mark.parametrize("name", [n for n in get_scorer_names() if "samples" not in n])
def test_every_named_scorer_runs_on_an_engine(name):
    X, y = awkward("plain", 80, 2, 2, seed=0)
    of_values = any(word in name for word in ("error", "deviance", "r2", "variance"))
    model, y = (Ridge(), X[:, 0] * X[:, 1] + X[:, 0] + 20) if of_values else (QDA(), y)
    assert_equal_to_refits(model, X, y, name)


@pytest.mark.usefixtures("_no_refits")
@pytest.mark.parametrize(
    "model",
    [LDA(), QDA(), RidgeClassifier(), TIGHT, SVC(tol=1e-6), NearestCentroid()],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("scoring", [F2, HINGE], ids=["labels", "decisions"])
def test_a_made_scorer_gets_the_models_own_values(model, scoring):
    assert_equal_to_refits(model, *awkward("plain", 90, 3, 2, seed=1), scoring, 1e-4)


@pytest.mark.usefixtures("_no_refits")
@pytest.mark.parametrize(
    "model", [GaussianNB(), TIGHT, KNeighborsClassifier(3)], ids=str
)
@pytest.mark.parametrize("scoring", ["roc_auc_ovo", "jaccard_macro", "neg_brier_score"])
def test_many_classes_with_names(model, scoring):
    X, y = awkward("plain", 90, 3, 3, seed=1)
    splits, y = splits_of(X, y, 1), np.array(["c", "a", "b"])[y]
    selector = sdsel.ForwardSelector(model, scoring=scoring, cv=splits).fit(X, y)
    for subset, score in evaluations(selector):
        assert score == pytest.approx(refit_score(model, X, y, splits, subset, scoring))


@pytest.mark.usefixtures("_no_refits")
def test_a_forest_scores_alike_by_a_name_and_by_its_metric():
    forest, (X, y) = RandomForestClassifier(9, random_state=0), letters()
    named, made = (
        sdsel.ForwardSelector(forest, scoring=scoring, cv=2).fit(X, y).history_["score"]
        for scoring in ("f1", make_scorer(metrics.fbeta_score, beta=1))
    )
    assert named == pytest.approx(made)


@pytest.mark.parametrize(
    "scorer", [get_scorer("accuracy"), make_scorer(metrics.accuracy_score)]
)
def test_a_scorer_that_has_a_name_is_that_name(scorer):
    named, made = (
        sdsel.ForwardSelector(scoring=each, cv=3).fit(*letters())
        for each in ("accuracy", scorer)
    )
    assert (made.scoring_, made.best_error_) == ("accuracy", named.best_error_)


def test_a_metric_that_only_shares_a_name_is_called():
    def accuracy_score(y_true, y_pred):
        return 7.0

    selector = sdsel.IndividualSelector(scoring=make_scorer(accuracy_score), cv=2)
    assert selector.fit(*letters()).best_score_ == 7


def test_tied_neighbours_are_left_to_scikit_learn():
    X, y = awkward("binary", 90, 3, 2, seed=0)
    assert_equal_to_refits(KNeighborsClassifier(1), X, y, F2)


@pytest.mark.usefixtures("_no_refits")
def test_a_metric_gets_the_users_series_and_its_routed_metadata():
    X, y = letters()
    y = pd.Series(y, index=np.arange(1000, 1000 + len(y)))
    costs = np.arange(len(y)) % 7

    def profit(y_true, y_pred, costs):
        return float((y_true.index * (y_true == y_pred) - costs * y_pred).sum())

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(profit).set_score_request(costs=True)
        selector = sdsel.ForwardSelector(LDA(), scoring=scorer, cv=3)
        kept = selector.fit(X, y, costs=costs).transform(X)
        expected = cross_val_score(
            LDA(), kept, y, scoring=scorer, cv=3, params={"costs": costs}
        )
    assert selector.best_score_ == pytest.approx(expected.mean())


def test_leave_one_out_pools_the_predictions_for_a_made_scorer():
    X, y = awkward("plain", 30, 2, 2, seed=0)
    for engine in ("auto", "refit"):
        selector = sdsel.BackwardSelector(
            LDA(), scoring=F2, cv=LeaveOneOut(), engine=engine
        )
        predicted = cross_val_predict(LDA(), X, y, cv=LeaveOneOut())
        assert selector.fit(X, y).initial_score_ == metrics.fbeta_score(
            y, predicted, beta=2
        )


def mixed_pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["region", "contract"]),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (mixed_pipeline(), ["region", "tenure", "contract", "income"]),
        (make_pipeline(StandardScaler(), LDA()), ["paperless", "tenure"]),
        (LDA(), ["paperless", "tenure"]),
        (None, ["region", "tenure", "contract"]),
    ],
    ids=["mixed", "scaled", "bare", "default"],
)
def test_a_function_gets_the_whole_estimator_and_the_users_own_rows(estimator, columns):
    X, y = customers()
    X = X[columns]

    def profit(model, rows, truth):
        assert isinstance(model, Pipeline if estimator is None else type(estimator))
        assert rows.equals(X.loc[rows.index, rows.columns])
        return float(rows["tenure"] @ np.where(model.predict(rows) == truth, 1, -3))

    selector = sdsel.ForwardSelector(estimator, scoring=profit, fixed="tenure", cv=3)
    kept = X.loc[:, selector.fit(X, y).support_]
    expected = cross_val_score(selector.get_estimator(), kept, y, scoring=profit, cv=3)
    assert selector.best_score_ == pytest.approx(expected.mean())
    assert np.isfinite(selector.get_evaluations()["score"]).all()
    assert np.isfinite(sdsel.assess(selector, X, y, cv=2).baseline_scores).all()


def test_roc_auc_with_three_classes_suggests_the_scorer_that_takes_them():
    for scoring in ("roc_auc", get_scorer("roc_auc")):
        with pytest.raises(ValueError, match=r"y has 3.*'roc_auc_ovr'"):
            sdsel.ForwardSelector(scoring=scoring).fit(*awkward("plain", 30, 3, 3, 0))
