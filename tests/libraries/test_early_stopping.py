import functools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import sdsel
from sdsel.preprocessing.early_stopping import choose_watched, fit_estimator
from tests.libraries.tables import BOOSTERS, booster, shops, toy

STOPS = {"n_estimators": 200, "early_stopping_rounds": 3}


def rounds(model):
    if hasattr(model, "get_booster"):
        return model.get_booster().num_boosted_rounds()
    return model.tree_count_ if hasattr(model, "tree_count_") else model.n_estimators_


def fit_by_hand(library, model, X, y, weights, watched):
    """Stop early as the library's own manual does."""
    X_val, y_val, w_val = X[watched], y[watched], weights[watched]
    if library == "catboost":
        pool = pytest.importorskip(library).Pool
        categories = model.get_params().get("cat_features")
        extra = {"eval_set": pool(X_val, y_val, categories, weight=w_val)}
    elif library == "xgboost":
        extra = {"eval_set": [(X_val, y_val)], "sample_weight_eval_set": [w_val]}
    else:
        extra = {"eval_set": [(X_val, y_val)], "eval_sample_weight": [w_val]}
    return model.fit(X[~watched], y[~watched], sample_weight=weights[~watched], **extra)


by_hand = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")


def weights_for(y):
    return np.random.default_rng(2).exponential(size=len(y)) ** 2


@by_hand
@pytest.mark.parametrize("library", BOOSTERS)
def test_a_booster_stops_on_the_latest_rows_with_their_weights(library):
    X, y = shops()
    y = y if library == "xgboost" else np.array(["no", "yes"])[y]
    own = {
        "xgboost": {"enable_categorical": True},
        "catboost": {"cat_features": ["shop"]},
    }
    ours, theirs = (
        booster(library, "Classifier", **STOPS, **own.get(library, {})) for _ in "12"
    )
    weights = weights_for(y)
    fit_estimator(ours, X, y, {"sample_weight": weights}, ordered=True)
    fit_by_hand(library, theirs, X, y, weights, np.arange(300) >= 240)
    assert 1 < rounds(ours) == rounds(theirs) < 100
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    best = "best_score" if library == "xgboost" else "best_score_"
    assert getattr(ours, best) == getattr(theirs, best)


@by_hand
@pytest.mark.parametrize("routing", [False, True])
def test_a_pipelines_steps_are_fitted_without_the_watched_rows(routing):
    X, y = toy()
    weights, watched = weights_for(y), np.arange(300) >= 240
    ours = make_pipeline(StandardScaler(), booster("xgboost", **STOPS))
    with config_context(enable_metadata_routing=routing):
        if routing:
            ours[0].set_fit_request(sample_weight=False)
            ours[1].set_fit_request(sample_weight="w")
        name = "w" if routing else "xgbregressor__sample_weight"
        fit_estimator(ours, X, y, {name: weights}, ordered=True)
    scaled = StandardScaler().fit(X[~watched]).transform(X)
    theirs = booster("xgboost", **STOPS)
    fit_by_hand("xgboost", theirs, scaled, y, weights, watched)
    assert ours[1].best_score == theirs.best_score
    assert_array_equal(ours.predict(X), theirs.predict(scaled))
    assert b"sdsel" not in pickle.dumps(ours)


def test_a_sampler_leaves_the_watched_rows_alone():
    imblearn = pytest.importorskip("imblearn")
    X, y = toy()
    y, sampler = (y > 1).astype(int), imblearn.over_sampling.SMOTE(random_state=0)
    ours = imblearn.pipeline.make_pipeline(
        sampler, booster("xgboost", "Classifier", **STOPS)
    )
    fit_estimator(ours, X, y, {}, ordered=True)
    theirs = booster("xgboost", "Classifier", **STOPS)
    theirs.fit(*sampler.fit_resample(X[:240], y[:240]), eval_set=[(X[240:], y[240:])])
    assert ours[1].best_score == theirs.best_score


@by_hand
def test_a_transformed_target_is_watched_on_its_new_scale():
    X, y = toy()
    ours = TransformedTargetRegressor(
        booster("lightgbm", **STOPS), func=np.log, inverse_func=np.exp
    )
    weights = weights_for(y)
    fit_estimator(ours, X, np.exp(y), {"sample_weight": weights}, ordered=True)
    theirs = booster("lightgbm", **STOPS)
    fit_by_hand("lightgbm", theirs, X, y, weights, np.arange(300) >= 240)
    assert_allclose(ours.predict(X), np.exp(theirs.predict(X)), rtol=1e-5)


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(
            make_pipeline(StandardScaler(), model), cv=2
        ),
        lambda model: make_pipeline(StandardScaler(), OneVsRestClassifier(model)),
        lambda model: VotingClassifier([("only", model)], voting="soft"),
        lambda model: StackingClassifier([("only", model)], cv=2),
        lambda model: BaggingClassifier(model, 2, random_state=0),
        lambda model: GridSearchCV(model, {"max_depth": [1, 2]}, cv=2),
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=5),
    ],
)
@pytest.mark.slow
def test_a_wrapped_booster_stops_and_nothing_of_ours_stays(library, wrap):
    X, y = toy()
    model = wrap(booster(library, "Classifier", **STOPS))
    fit_estimator(model, X.to_numpy(), y > 0, {})
    assert np.mean(model.predict(X.to_numpy()) == (y > 0)) > 0.85
    assert b"sdsel" not in pickle.dumps(model)


def test_groups_are_refused_where_a_wrapper_would_lose_them():
    X, y = toy()
    model = CalibratedClassifierCV(booster("lightgbm", "Classifier", **STOPS))
    with pytest.raises(ValueError, match="cannot keep groups whole"):
        fit_estimator(model, X, y > 0, {}, groups=np.arange(300) // 3)
    assert b"sdsel" not in pickle.dumps(model)


@pytest.mark.parametrize(
    ("library", "request_", "in_fit"),
    [
        ("lightgbm", lambda _: {"early_stopping": 3}, False),
        ("lightgbm", lambda _: {"early_stopping_round": 3}, False),
        ("lightgbm", lambda _: {"n_iter_no_change": 3}, False),
        ("lightgbm", lambda it: {"callbacks": [it.early_stopping(3)]}, True),
        (
            "xgboost",
            lambda it: {"callbacks": [it.callback.EarlyStopping(rounds=3)]},
            False,
        ),
        ("catboost", lambda _: {"od_type": "Iter", "od_wait": 3}, False),
        ("catboost", lambda _: {"use_best_model": True}, False),
        ("catboost", lambda _: {"od_wait": 3, "eval_fraction": 0.3}, False),
        ("catboost", lambda _: {"early_stopping_rounds": 3}, True),
    ],
)
def test_every_way_to_ask_is_heard(library, request_, in_fit):
    asked = request_(pytest.importorskip(library))
    model = booster(library, n_estimators=100, **({} if in_fit else asked))
    assert rounds(fit_estimator(model, *toy(), asked if in_fit else {})) < 50


@pytest.mark.parametrize("off", [None, 0, -1])
def test_a_booster_that_does_not_ask_is_fitted_on_all_rows(off):
    X, y = toy()
    ours = fit_estimator(booster("lightgbm", early_stopping_round=off), X, y, {})
    assert_array_equal(ours.predict(X), booster("lightgbm").fit(X, y).predict(X))


@given(st.integers(0, 2**32 - 1), st.booleans(), st.booleans())
def test_watched_rows_are_whole_groups_and_leave_every_class(seed, grouped, ordered):
    random = np.random.default_rng(seed)
    classes = random.choice(3, 200, p=[0.79, 0.2, 0.01])
    groups = random.integers(40, size=200) if grouped else np.arange(200)
    watched = choose_watched(200, classes, groups if grouped else None, ordered)
    assert not set(groups[watched]) & set(groups[~watched])
    assert set(classes[~watched]) == set(classes)
    assert 0.05 < watched.mean() < 0.4
    if ordered and not grouped:
        assert not watched[:160].any()
    elif not grouped:
        for label in (0, 1):
            assert (
                0 <= watched[classes == label].sum() - (classes == label).sum() / 5 <= 1
            )


def test_one_group_cannot_be_watched():
    with pytest.raises(ValueError, match="fixed number of rounds"):
        choose_watched(10, None, np.zeros(10), False)


#: Each row has a weight of its own, by which a fit shows which rows it was given.
WEIGHTS = 1 + np.arange(300) / 1024
GROUPS = np.arange(300) % 30


@pytest.fixture
def fits(monkeypatch):
    """The rows that each fit of LightGBM trains on, and those that it watches."""
    cls, seen = type(booster("lightgbm")), []
    original = cls.fit

    @functools.wraps(original)
    def fit(self, X, y, **params):
        sides = params["sample_weight"], params["eval_sample_weight"][0]
        seen.append([np.searchsorted(WEIGHTS, side) for side in sides])
        return original(self, X, y, **params)

    monkeypatch.setattr(cls, "fit", fit)
    return seen


def search(cls=sdsel.ForwardSelector, **params):
    model = booster("lightgbm", **STOPS)
    return cls(model, n_features_to_select=2, random_state=0, **params)


def with_a_step(cv):
    return make_pipeline(sdsel.ManualSelector(list("abd")), search(cv=cv))


USES = {
    "forward": lambda cv, X, y, **given: search(cv=cv).fit(X, y, **given),
    "shortlist": lambda cv, X, y, **given: search(cv=cv, shortlist=2).fit(
        X, y, **given
    ),
    "ranking": lambda cv, X, y, **given: search(
        sdsel.RankingSelector, cv=cv, ranker="importance"
    ).fit(X, y, **given),
    "components": lambda cv, X, y, **given: sdsel.PCACV(search().estimator, cv=cv).fit(
        X, y, **given
    ),
    "model": lambda cv, X, y, **given: sdsel.SelectedModel(search(cv=cv)).fit(
        X, y, **given
    ),
    "assess": lambda cv, X, y, **given: sdsel.assess(
        search(cv=cv), X, y, cv=cv, **given
    ),
    "assess steps": lambda cv, X, y, **given: sdsel.assess(
        with_a_step(cv), X, y, cv=cv, **given
    ),
}


@pytest.mark.parametrize("use", ["forward", "shortlist", "components"])
def test_no_validation_row_is_watched(fits, use):
    X, y = toy()
    USES[use](KFold(2), X, y, sample_weight=WEIGHTS)
    seen = {tuple(np.sort(np.concatenate(sides))) for sides in fits}
    assert seen == {tuple(train) for train, _ in KFold(2).split(X)}


def test_x_val_is_not_watched(fits):
    X, y = toy(400)
    search().fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:], sample_weight=WEIGHTS)
    assert {(len(train), len(watched)) for train, watched in fits} == {(240, 60)}


@pytest.mark.parametrize("use", USES)
def test_the_latest_rows_are_watched_under_splits_in_time(fits, use):
    USES[use](TimeSeriesSplit(2), *toy(), sample_weight=WEIGHTS)
    assert {train.max() < watched.min() for train, watched in fits} == {True}


@pytest.mark.parametrize("use", USES)
def test_whole_groups_are_watched(fits, use):
    USES[use](GroupKFold(2), *toy(), sample_weight=WEIGHTS, groups=GROUPS)
    assert {
        np.isin(GROUPS[watched], GROUPS[train]).any() for train, watched in fits
    } == {False}


def test_a_tree_selector_stops_on_whole_groups(fits):
    selector = sdsel.TreeSelector(search().estimator)
    selector.fit(*toy(), sample_weight=WEIGHTS, groups=GROUPS)
    ((train, watched),) = fits
    assert not np.isin(GROUPS[watched], GROUPS[train]).any()


@by_hand
@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("encode", [False, True])
def test_a_subsets_score_is_that_of_a_booster_stopped_by_hand(library, encode):
    X, y = toy()
    X, weights, cv = X.round() if encode else X, weights_for(y), TimeSeriesSplit(2)

    def encoder():
        return TargetEncoder(target_type="continuous", cv=KFold(3))

    model = booster(library, **STOPS)
    model = make_pipeline(encoder(), model) if encode else model
    selector = sdsel.ForwardSelector(
        model, fixed=["b", "d"], n_features_to_select=2, cv=cv
    )
    scores = []
    for train, held in cv.split(X):
        rows, n_fit = X[["b", "d"]].to_numpy(), len(train) * 4 // 5
        if encode:
            first = (step := encoder()).fit_transform(rows[:n_fit], y[:n_fit])
            rows = np.vstack([first, step.transform(rows[n_fit:])])
        theirs = booster(library, **STOPS)
        fit_by_hand(
            library, theirs, rows[train], y[train], weights[train], train >= n_fit
        )
        scores.append(
            r2_score(y[held], theirs.predict(rows[held]), sample_weight=weights[held])
        )
    selector.fit(X, y, sample_weight=weights)
    assert selector.best_score_ == pytest.approx(np.mean(scores))


def test_a_rankers_queries_are_watched_whole():
    X, y = toy()
    model = booster("xgboost", "Ranker", **STOPS)
    fit_estimator(model, X.assign(qid=np.arange(300) // 7), y > 0, {}, ordered=True)
    by_hand = booster("xgboost", "Ranker", **STOPS)
    X, y = X.assign(qid=np.arange(300) // 7), y > 0  # the last 9 of 43 queries
    by_hand.fit(X[:238], y[:238], eval_set=[(X[238:], y[238:])], verbose=False)
    assert model.evals_result() == by_hand.evals_result()
