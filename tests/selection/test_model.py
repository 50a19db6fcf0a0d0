import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBClassifier

import sdsel
from sdsel import ForwardSelector, ManualSelector, SelectedModel
from tests.helpers import SEARCHES, chosen, customers, letters, make, quick

X, y = letters()
LOGISTIC = LogisticRegression()


def two(estimator=LOGISTIC, **params):
    return ForwardSelector(estimator, n_features_to_select=2, random_state=0, **params)


def listing_columns(model, text=("region", "contract"), numbers=("tenure", "income")):
    scale = make_pipeline(SimpleImputer(), StandardScaler())
    encode = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encode, list(text)), (scale, list(numbers))), model
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        SelectedModel(ForwardSelector(LogisticRegression(), cv=2)),
        SelectedModel(ForwardSelector(Ridge(), random_state=0)),
        SelectedModel(ForwardSelector(random_state=0)),
        SelectedModel(SelectKBest(k=2), LogisticRegression()),
    ]
)
def test_standard_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
@pytest.mark.parametrize(
    ("selector", "estimator"),
    [
        *((quick(cls, LOGISTIC, n_features_to_select=2), None) for cls in SEARCHES),
        (make(sdsel.RankingSelector, LOGISTIC), None),
        (make(sdsel.StabilitySelector, two()), None),
        (two(None), LOGISTIC),
        (two(None, criterion="fisher"), LOGISTIC),
        (make(sdsel.TreeSelector, n_features_to_select=2), LOGISTIC),
        (make(sdsel.RelevanceSelector, n_repeats=5), LOGISTIC),
        (ManualSelector([3, 1]), LOGISTIC),
        (SelectKBest(k=2), LOGISTIC),
        (RFE(LOGISTIC, n_features_to_select=2), LOGISTIC),
        (SelectFromModel(LOGISTIC), LOGISTIC),
    ],
    ids=lambda value: type(value).__name__,
)
def test_it_is_the_model_fitted_by_hand_on_the_choice(selector, estimator, convert):
    table = convert(X)
    model = SelectedModel(selector, estimator).fit(table, y)
    kept = X.loc[:, clone(selector).fit(table, y).get_support()]
    by_hand = clone(LOGISTIC).fit(kept, y)
    assert kept.shape[1] < 5
    for method in ("predict", "predict_proba", "decision_function"):
        expected = getattr(by_hand, method)(kept)
        assert_allclose(getattr(model, method)(table), expected)
        assert_allclose(getattr(model.pipeline_, method)(convert(kept)), expected)
    assert model.score(table, y, y + 1) == by_hand.score(kept, y, y + 1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: pd.Series(y, dtype=object),
        lambda y: pl.Series(y, dtype=pl.Int128),
        lambda y: y.astype(str).astype("T"),
    ],
    ids=["objects", "Int128", "StringDType"],
)
def test_it_takes_the_labels_that_its_selector_takes(convert):
    X, y = letters()
    try:
        labels = convert(y)
    except (AttributeError, TypeError):
        pytest.skip("this version lacks the type")
    model = SelectedModel(ForwardSelector(LogisticRegression(), cv=2))
    expected = clone(model).fit(X, y).predict(X)
    assert_array_equal(model.fit(X, labels).predict(X).astype(int), expected)


def test_it_is_what_its_model_is():
    assert is_classifier(SelectedModel(ForwardSelector()))
    assert is_regressor(SelectedModel(sdsel.StabilitySelector(two(Ridge()))))
    assert is_regressor(SelectedModel(two(), Ridge()))
    assert not hasattr(SelectedModel(two(SVC())), "predict_proba")
    assert not hasattr(SelectedModel(two(None)), "decision_function")
    assert not hasattr(SelectedModel(two(Ridge())).fit(X, y), "classes_")
    with pytest.raises(NotFittedError):
        SelectedModel(two()).predict(X)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    "estimator",
    [None, listing_columns(LOGISTIC), HistGradientBoostingClassifier(max_iter=5)],
    ids=["default", "listed", "booster"],
)
def test_it_needs_only_the_chosen_columns_in_any_order(estimator, convert):
    table, leaves = customers()
    table = table.astype({"region": "category", "contract": "category"})
    model = SelectedModel(two(estimator, cv=2)).fit(convert(table), leaves)
    assert chosen(model.selector_) == ["tenure", "contract"]
    expected = model.predict_proba(convert(table))
    other = table[["contract", "tenure"]].assign(new="text")
    for each in (model, model.pipeline_):
        assert_allclose(each.predict_proba(convert(other)), expected)
        with pytest.raises(ValueError, match="'tenure'"):
            each.predict(convert(table.drop(columns="tenure")))


def test_columns_that_are_labelled_by_numbers_are_found_by_label():
    table = X.set_axis([10, 0, 30, 1, 50], axis=1)
    model = SelectedModel(two()).fit(table, y)
    assert_array_equal(model.predict(table[[1, 0]]), model.predict(table))


def test_an_arrow_table_is_a_frame_too():
    model = SelectedModel(two()).fit(pa.table(X), y)
    assert model.score(pa.table(X[["d", "b"]]), y) > 0.95
    assert model.pipeline_.score(pa.table(X[["b", "d"]]), y) > 0.95


def test_an_array_needs_all_its_columns_and_may_be_sparse():
    model = SelectedModel(two()).fit(sparse.csr_array(X), y)
    assert model.score(X.to_numpy(), y) > 0.95
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(X.to_numpy()[:, [1, 3]])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("booster", [LGBMClassifier, XGBClassifier])
def test_a_booster_gets_categories_and_names_that_it_can_read(booster, convert):
    table, leaves = customers()
    table = table.astype({"contract": "category"}).rename(
        columns={"tenure": "v [m/s]", "contract": "a__b"}
    )
    quiet = {"verbose": -1} if booster is LGBMClassifier else {"enable_categorical": 1}
    model = SelectedModel(ManualSelector([1, 3]), booster(n_estimators=30, **quiet))
    model.fit(convert(table), leaves == "yes")
    other = convert(table.iloc[:, [3, 1]])
    assert model.score(other, leaves == "yes") > 0.95
    assert_allclose(model.pipeline_.predict_proba(other), model.predict_proba(other))


@pytest.mark.filterwarnings("ignore:The choice is no better")
def test_one_grid_tunes_the_size_and_a_model_that_lists_its_columns():
    table, leaves = customers()
    selector = ForwardSelector(listing_columns(LOGISTIC), random_state=0)
    strength = "selector__estimator__logisticregression__C"
    grid = {"selector__n_features_to_select": [1, 2], strength: [0.03, 10]}
    search = GridSearchCV(
        SelectedModel(selector), grid, scoring="neg_log_loss", cv=3, error_score="raise"
    ).fit(table, leaves)
    assert search.best_params_ == {"selector__n_features_to_select": 2, strength: 10}
    by_hand = listing_columns(LogisticRegression(C=10), ["contract"], ["tenure"])
    scores = cross_val_score(by_hand, table, leaves, scoring="neg_log_loss", cv=3)
    assert search.best_score_ == pytest.approx(scores.mean())


def test_a_frozen_selector_keeps_its_choice():
    selector = two().fit(X, y)
    model = SelectedModel(FrozenEstimator(selector)).fit(X, X["a"] > 0, groups=X.index)
    assert model.estimator_.feature_names_in_.tolist() == ["b", "d"]
    with pytest.raises(ValueError, match="not in their order"):
        model.fit(X.iloc[:, ::-1], y)


def test_the_selectors_seed_seeds_the_model():
    model = SelectedModel(two(), RandomForestClassifier(3))
    first, second = (clone(model).fit(X, y).predict_proba(X) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_with_no_feature_it_warns_and_predicts_a_constant(convert):
    table = convert(X)
    with pytest.warns(UserWarning, match="predicts a constant"):
        model = SelectedModel(SelectKBest(k=0), LOGISTIC).fit(table, y)
    with pytest.warns(UserWarning, match="predicts a constant"):
        mean = SelectedModel(SelectKBest(f_regression, k=0), Ridge()).fit(table, y)
    for each in (model, model.pipeline_):
        assert_allclose(each.predict_proba(table)[:, 1], [y.mean()] * len(y))
    assert_allclose(mean.predict(table), [y.mean()] * len(y))
    assert sklearn.metrics.get_scorer("roc_auc")(model, table, y) == 0.5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SelectedModel(ManualSelector(0)), "ManualSelector has no model"),
        (SelectedModel(two(None, criterion="fisher")), "has no model"),
        (SelectedModel(LOGISTIC), "selector must be a feature selector"),
        (SelectedModel(two(), StandardScaler()), "estimator must be"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_selector(routing):
    groups = np.arange(len(y)) // 4
    selector = two(cv=GroupKFold(3), scoring="neg_log_loss")
    with sklearn.config_context(enable_metadata_routing=routing):
        model = SelectedModel(selector).fit(X, y, groups=groups)
    assert model.selector_.best_score_ == selector.fit(X, y, groups=groups).best_score_


def weighted_ridge():
    """A pipeline that asks for weights under routing, and needs no prefix without."""
    scaler, ridge = StandardScaler(), Ridge(30)
    if sklearn.get_config()["enable_metadata_routing"]:
        scaler.set_fit_request(sample_weight=False)
        ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    return make_pipeline(scaler, ridge)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [lambda s: s, sdsel.StabilitySelector, None])
def test_weights_reach_the_selector_the_model_and_the_score(wrap, routing):
    weights = np.where(np.arange(len(y)) % 3, 0.001, 1)
    target = np.where(weights == 1, X["c"] + X["e"], X["b"] + X["d"])
    kept = X[["c", "e"]]
    by_hand = weighted_ridge().fit(kept, target, ridge__sample_weight=weights)
    expected = by_hand.score(kept, target, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = SelectedModel(ManualSelector(["c", "e"]), weighted_ridge())
        model = model if wrap is None else SelectedModel(wrap(two(weighted_ridge())))
        if wrap is sdsel.StabilitySelector:
            model.set_params(selector__n_resamples=2, selector__random_state=0)
        model.fit(X, target, sample_weight=weights, groups=np.arange(len(y)) // 2)
        assert model.score(X, target, weights) == pytest.approx(expected)
    assert_allclose(model.predict(X), by_hand.predict(kept))


def test_a_model_that_takes_no_weights_loses_the_rows_of_weight_zero():
    weights = np.arange(len(y)) % 2
    model = SelectedModel(two(None)).fit(X, y, sample_weight=weights)
    assert model.estimator_[-1].n_samples_fit_ == weights.sum()


def test_validation_rows_reach_only_the_selector():
    model = SelectedModel(two()).fit(X[:99], y[:99], X_val=X[99:], y_val=y[99:])
    score = sklearn.metrics.balanced_accuracy_score(y[99:], model.predict(X[99:]))
    assert model.selector_.best_score_ == pytest.approx(score)


class Watcher(XGBClassifier):
    def fit(self, X, y, **params):
        self.watched_ = set(params["eval_set"][0][0].index)
        return super().fit(X, y, **params | {"verbose": False})


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2), GroupKFold(2)])
def test_a_booster_stops_on_whole_groups_or_the_latest_rows(cv):
    groups = np.arange(len(y)) % 30 if isinstance(cv, GroupKFold) else None
    booster = Watcher(n_estimators=300, early_stopping_rounds=2, learning_rate=1)
    model = SelectedModel(two(cv=cv), booster).fit(X, y, groups=groups)
    assert model.estimator_.best_iteration < 100
    watched = np.isin(X.index, list(model.estimator_.watched_))
    if groups is None:
        assert watched.tolist() == [False] * 192 + [True] * 48
    else:
        assert watched.any()
        assert not set(groups[watched]) & set(groups[~watched])


SERVER = """
import pickle, sys
sys.modules["sdsel"] = sys.modules["numba"] = None  # so that importing them fails
jobs = pickle.load(sys.stdin.buffer)
pickle.dump([pipeline.predict_proba(X) for pipeline, X in jobs], sys.stdout.buffer)
"""


def test_the_pipeline_is_served_without_sdsel():
    table, leaves = customers()
    stopping = XGBClassifier(n_estimators=20, early_stopping_rounds=2)
    cases = [
        (SelectedModel(two(None)), table, leaves),
        (SelectedModel(two(listing_columns(LOGISTIC))), table, leaves),
        (SelectedModel(two()), X, y),
        (SelectedModel(two(), make_pipeline(StandardScaler(), stopping)), X, y),
    ]
    jobs = [(m.fit(X, y).pipeline_, X[chosen(m.selector_)[::-1]]) for m, X, y in cases]
    served = subprocess.run(
        [sys.executable, "-c", SERVER],
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        check=True,
    )
    for (model, rows, _), got in zip(cases, pickle.loads(served.stdout), strict=True):
        assert_array_equal(got, model.predict_proba(rows))


@pytest.mark.parametrize("kind", ["array", "frame", "mixed", "no text chosen"])
@pytest.mark.parametrize(
    "final", [LOGISTIC, RandomForestClassifier(10)], ids=["logistic", "forest"]
)
def test_onnxruntime_predicts_the_same(final, kind):
    skl2onnx = pytest.importorskip("skl2onnx")
    runtime = pytest.importorskip("onnxruntime")
    if kind in ("mixed", "no text chosen"):
        (table, target), estimator = customers(), listing_columns(final)
        table = table.astype({"tenure": "float32", "income": "float32"})
        if kind != "mixed":
            target = table["tenure"] * table["income"].fillna(2e4) > 7e5
    else:
        table, target = X.astype("float32"), y
        estimator = make_pipeline(StandardScaler(), final)
    given = table.to_numpy() if kind == "array" else table
    model = SelectedModel(two(estimator, cv=StratifiedKFold(2))).fit(given, target)
    kept = table.loc[:, model.selector_.get_support()]
    assert ("contract" in kept) == (kind == "mixed")
    feed = {name: kept[[name]].to_numpy() for name in kept}
    if kind == "array":
        feed = {"X": (kept := kept.to_numpy())}
    graph = skl2onnx.to_onnx(model.pipeline_, kept[:1], options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString())
    labels, probabilities = session.run(None, feed)
    assert_allclose(probabilities, model.predict_proba(given), atol=1e-5)
    decided = abs(probabilities[:, 0] - 0.5) > 1e-5
    assert_array_equal(labels[decided], model.predict(given)[decided])
