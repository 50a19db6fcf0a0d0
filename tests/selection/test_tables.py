"""Frames with categories and gaps, as they come, and estimators of every kind."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import sdsel
from tests.helpers import (
    SEARCHES,
    chosen,
    customers,
    evaluations,
    letters,
    make,
    neighbor_score,
    quick,
    splits_of,
)

X, y = customers()
USEFUL = ["tenure", "contract"]
frames = pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.from_pandas])


def trees(**settings):
    return HistGradientBoostingClassifier(max_iter=4, learning_rate=0.7, **settings)


BOOSTERS = [
    trees(),
    LGBMClassifier(n_estimators=4, min_data_per_group=5, n_jobs=1, verbose=-1),
    XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1),
]


def usual_pipeline():
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numeric, ["tenure", "income"]),
        (OneHotEncoder(handle_unknown="ignore"), ["region", "contract", "paperless"]),
    )
    return make_pipeline(columns, LogisticRegression())


@frames
@pytest.mark.parametrize("cls", [*SEARCHES[2:], sdsel.TreeSelector])
def test_a_mixed_table_needs_no_estimator(cls, as_frame):
    selector = make(cls).fit(as_frame(X), y)
    assert chosen(selector) == USEFUL
    assert selector.transform(as_frame(X)).equals(as_frame(X[USEFUL]))


def test_the_default_standardises_numbers_and_their_gaps_in_each_split():
    def score(split, subset):
        known, blocks = X.iloc[split[0]], []
        for name in X.columns[list(subset)]:
            if name in ("region", "contract"):
                blocks.append(pd.get_dummies(X[name], dummy_na=True) * 1.0)
                continue
            filled = (X[name] * 1.0).fillna((known[name] * 1.0).median())
            for column in [filled, X[name].isna()][: 1 + X[name].hasnans]:
                blocks.append(column / column.iloc[split[0]].std(ddof=0))
        part = np.column_stack(blocks)
        return neighbor_score(part, y, [split], range(part.shape[1]))

    splits = splits_of(X, y)
    for subset, ours in evaluations(sdsel.ExhaustiveSelector(cv=splits).fit(X, y), 12):
        assert ours == pytest.approx(np.mean([score(s, subset) for s in splits]))


def test_the_default_estimator_takes_the_gaps_of_nullable_text():
    table = X.assign(contract=X["contract"].astype("string").where(X.index % 20 > 0))
    selector = make(sdsel.ForwardSelector, n_features_to_select=2).fit(table, y)
    assert chosen(selector) == USEFUL
    scores = cross_val_score(selector.get_estimator(), selector.transform(table), y)
    assert scores.mean() == pytest.approx(selector.best_score_, abs=0.05)


def test_a_validation_set_may_have_other_levels():
    held = X[200:].assign(region="abroad")
    selector = sdsel.ForwardSelector().fit(X[:200], y[:200], X_val=held, y_val=y[200:])
    assert chosen(selector) == USEFUL


@frames
@pytest.mark.parametrize("estimator", [None, usual_pipeline()])
def test_in_a_pipeline_a_grid_search_and_assess(estimator, as_frame):
    table = as_frame(X)
    selector = make(sdsel.ForwardSelector, estimator, n_features_to_select=2, cv=2)
    model = selector.fit(table, y).get_estimator()
    assert chosen(selector) == USEFUL
    grid = {"forwardselector__parsimony": [0, 0.01]}
    grid = GridSearchCV(make_pipeline(selector, model), grid, cv=2, error_score="raise")
    assert grid.fit(table, y).best_score_ > 0.85
    assert sdsel.assess(selector, table, y, cv=2).frequency.tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("booster", BOOSTERS, ids=lambda model: type(model).__name__)
def test_a_booster_gets_categories_as_categories(booster):
    random = np.random.default_rng(0)
    store = random.integers(30, size=900)
    table = pd.DataFrame(
        {
            "v [m/s]": random.normal(size=900) + store % 2,
            "store": pd.Categorical(store),
            "town": pd.Categorical(random.choice(["a", "b"], 900)),
        }
    )
    selector = sdsel.IndividualSelector(booster, cv=2).fit(table, store % 2)
    assert chosen(selector) == ["store"]
    assert not np.isnan(selector.scores_).any()
    assert (
        make_pipeline(selector, booster).fit(table, store % 2).score(table, store % 2)
        > 0.9
    )


@pytest.mark.parametrize("booster", BOOSTERS, ids=lambda model: type(model).__name__)
def test_a_booster_gets_the_categories_of_polars_too(booster):
    table = pl.from_pandas(X).cast(
        {"region": pl.Categorical, "contract": pl.Categorical}
    )
    selector = sdsel.ForwardSelector(booster, n_features_to_select=2, cv=2)
    assert chosen(selector.fit(table, y == "yes")) == USEFUL


@pytest.mark.parametrize(
    "key",
    [
        [0],
        ["region"],
        slice(0, 1),
        slice("region", "region"),
        np.arange(6) == 0,
        make_column_selector("region"),
        lambda X: [0],
    ],
)
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_useless_encoded_column_is_left_out(key, engine):
    table, labels = letters(120)
    table.insert(0, "region", np.arange(120) % 3)
    encoder = OneHotEncoder(categories=[[0, 1, 2]], sparse_output=False)
    columns = make_column_transformer((encoder, key), remainder="passthrough")
    model = make_pipeline(columns, GaussianNB())
    selector = sdsel.ForwardSelector(model, n_features_to_select=2, cv=2, engine=engine)
    assert chosen(selector.fit(table, labels)) == ["b", "d"]
    scores = cross_val_score(
        GaussianNB(), table[["b", "d"]], labels, cv=2, scoring="balanced_accuracy"
    )
    assert selector.best_score_ == pytest.approx(scores.mean())
    assert (
        selector.get_estimator()
        .fit(selector.transform(table), labels)[-1]
        .n_features_in_
        == 2
    )


@pytest.mark.parametrize(
    "cells", [2**60 + np.arange(3), [False, None, True]], ids=["ids", "booleans"]
)
@pytest.mark.parametrize("repeated", [False, True])
def test_transform_keeps_the_types_that_the_estimator_tells_apart(cells, repeated):
    codes = np.random.default_rng(0).integers(3, size=120)
    key = pl.Series(list(cells)).gather(codes)
    table, labels = pl.DataFrame({"a": np.sin(np.arange(120)), "key": key}), codes % 2
    steps = [OneHotEncoder()]
    if key.dtype == pl.Boolean:  # to this imputer, None is a level and NaN a gap
        steps.insert(0, SimpleImputer(strategy="most_frequent"))
    columns = make_column_transformer(
        (make_pipeline(*steps), ["key"]), remainder="passthrough"
    )
    model = make_pipeline(columns, LogisticRegression())
    selector = sdsel.ForwardSelector(model, n_features_to_select=2, cv=2)
    if repeated:
        selector = sdsel.StabilitySelector(selector, n_resamples=2)
    kept = selector.fit_transform(table, labels)
    assert selector.get_estimator().fit(kept, labels).score(kept, labels) == 1


def test_columns_that_the_transformer_drops_are_no_candidates():
    table, labels = letters(60)
    columns = make_column_transformer((StandardScaler(), ["d", "a"]), ("drop", ["b"]))
    selector = sdsel.ForwardSelector(make_pipeline(columns, GaussianNB()), cv=2)
    assert selector.fit(table, labels).history_["feature"] == ["d", "a"]


@pytest.mark.parametrize(
    ("full", "cut"),
    [
        ({"monotonic_cst": {"b": -1}}, {"monotonic_cst": [-1, 0, 0]}),
        ({"monotonic_cst": [0, -1, 0, 1, 0]}, {"monotonic_cst": [-1, 1, 0]}),
        (
            {"interaction_cst": [{0, 1}, {2}, {3, 4}]},
            {"interaction_cst": [[0], [1, 2]]},
        ),
        ({"categorical_features": ["a", "e"]}, {"categorical_features": [2]}),
        ({"categorical_features": [0, 4]}, {"categorical_features": [2]}),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "wrap", [clone, lambda m: GridSearchCV(make_pipeline(m), {}, cv=2)]
)
def test_settings_that_name_columns_follow_the_subset(full, cut, wrap):
    table, labels = letters()
    table = table.assign(
        a=np.arange(240) % 3, e=np.array([0, 2, 1, 3])[2 * labels + (table["e"] > 0)]
    )
    table.loc[::3, "e"] = 1
    selector = sdsel.ForwardSelector(
        wrap(trees(**full)),
        scoring="neg_log_loss",
        cv=2,
        fixed=list("bde"),
        n_features_to_select=3,
    )
    scores = cross_val_score(
        trees(**cut), table[list("bde")], labels, cv=2, scoring="neg_log_loss"
    )
    assert selector.fit(table, labels).best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize(
    ("estimator", "setting"),
    [
        (make_pipeline(PCA(), trees(monotonic_cst=[1] * 5)), "monotonic_cst.*PCA"),
        (GridSearchCV(trees(), {"categorical_features": [[0]]}), "categorical_f.*grid"),
        (
            GridSearchCV(Pipeline([("m", trees())]), [{"m": [usual_pipeline()]}]),
            "m, in a grid",
        ),
    ],
)
def test_a_setting_that_cannot_follow_is_refused_by_name(estimator, setting):
    with pytest.raises(ValueError, match=setting):
        sdsel.ForwardSelector(estimator).fit(*letters())


def test_a_routed_eval_set_is_refused_by_name():
    table, labels = letters()
    with config_context(enable_metadata_routing=True):
        model = XGBClassifier().set_fit_request(eval_set=True)
        with pytest.raises(ValueError, match="eval_set refers to columns"):
            sdsel.ForwardSelector(model).fit(table, labels, eval_set=[(table, labels)])


class Survival(BaseEstimator):
    """Neither classifier nor regressor, with a structured target."""

    def fit(self, X, y):
        self.model_ = Ridge().fit(X, y["time"], sample_weight=1 + y["event"])
        return self

    def score(self, X, y):
        return self.model_.score(X, y["time"])


def by_index(model, X, y):
    return model.score(X[y.index % 2 == 0], y[y.index % 2 == 0])


def silhouette(model, X, y=None):
    return silhouette_score(X, model.predict(X))


def other_kinds():
    table, labels = letters()
    times = np.rec.fromarrays(
        [labels == 1, table["b"] + table["d"]], names="event,time"
    )
    clusters = table.assign(b=table["b"] + 9 * labels, d=table["d"] + 9 * labels)
    return [
        (GaussianNB(), by_index, table, pd.Series(labels)),
        (KNeighborsClassifier(), None, table, table[["b", "d"]] > 0),
        (KMeans(2, random_state=0), silhouette, clusters, None),
        (
            KMeans(2, random_state=0),
            lambda model, X: silhouette(model, X),
            clusters,
            None,
        ),
        (Survival(), None, table, np.asarray(times)),
    ]


@pytest.mark.parametrize(("estimator", "scoring", "table", "target"), other_kinds())
def test_any_estimator_that_scikit_learns_selector_takes(
    estimator, scoring, table, target
):
    common = {"scoring": scoring, "n_features_to_select": 2, "cv": 2}
    ours = sdsel.ForwardSelector(estimator, **common).fit(table, target)
    assert chosen(ours) == ["b", "d"]
    scores = cross_val_score(
        estimator, table[["b", "d"]].to_numpy(), target, cv=2, scoring=scoring
    )
    assert ours.best_score_ == pytest.approx(scores.mean())
    theirs = SequentialFeatureSelector(estimator, **common).fit(table, target)
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (GaussianMixture(init_params="random"), None),
        (KMeans(1), np.arange(8) % 2),
        (KNeighborsClassifier(3), np.eye(2, dtype=int)[np.arange(8) % 2]),
    ],
)
def test_leave_one_out_with_an_estimator_of_another_kind(estimator, target):
    table = letters(8)[0].to_numpy()[:, :1]
    ours = sdsel.ForwardSelector(estimator, cv=LeaveOneOut()).fit(table, target)
    scores = cross_val_score(estimator, table, target, cv=LeaveOneOut())
    assert ours.best_score_ == pytest.approx(scores.mean())


def test_a_category_is_no_copy_of_the_same_numbers():
    stores = np.arange(600) % 30
    table = pd.DataFrame({"number": stores, "store": pd.Categorical(stores)})
    table["noise"] = np.random.default_rng(0).normal(size=600)
    selector = sdsel.ForwardSelector(trees(max_depth=1), n_features_to_select=1, cv=2)
    assert chosen(selector.fit(table, stores % 2)) == ["store"]


def test_columns_that_a_tuned_pipeline_drops_are_no_candidates():
    columns = make_column_transformer(("passthrough", ["b", "d"]))
    tuned = GridSearchCV(make_pipeline(columns, GaussianNB()), {}, cv=2)
    selector = sdsel.IndividualSelector(tuned, cv=2).fit(*letters())
    assert np.isnan(selector.scores_).tolist() == [True, False, True, False, True]
    assert not np.isnan(selector.get_evaluations()["score"]).any()


@frames
@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.TreeSelector])
def test_one_error_lists_every_unusable_column(cls, as_frame):
    table = X.assign(
        age=["?", *map(str, range(20, 319))],
        ratio=np.inf,
        joined=pd.Timestamp("2020-01-01"),
        paid="2021-03-04",
        note=[f"call {i}" for i in range(300)],
    )
    pattern = (
        r"'age'.*'\?'.*'ratio'.*infinity.*'joined'.*'paid'.*2021.*'note'.*free text"
    )
    with pytest.raises(ValueError, match=pattern):
        cls().fit(as_frame(table), y)


@pytest.mark.parametrize("estimator", [LogisticRegression(), trees()])
def test_an_estimator_that_takes_no_text_is_told_of_all_of_it(estimator):
    table, labels = letters()
    table = table.assign(age=["29", "?"] * 120, **{f"t{i}": "text" for i in range(8)})
    with pytest.raises(ValueError, match=r"'age'.*'\?'.*'t0'.*'t7'"):
        sdsel.ForwardSelector(estimator).fit(table, labels)


def test_text_is_blamed_only_if_numbers_would_work():
    model, table = XGBClassifier(n_estimators=1, enable_categorical=True), X[USEFUL]
    as_text, typed = (table.astype({"contract": kind}) for kind in (str, "category"))
    with pytest.raises(ValueError, match=r"'contract' holds text.*type category"):
        sdsel.ForwardSelector(model).fit(pl.from_pandas(as_text), np.arange(300) % 2)
    with pytest.raises(ValueError, match="Invalid classes"):
        sdsel.ForwardSelector(model).fit(typed, ["yes", "no"] * 150)
    with pytest.raises(ValueError, match="cardinality"):
        sdsel.ForwardSelector(trees(max_bins=2)).fit(typed, y)


@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize("estimator", [None, make_pipeline(OneHotEncoder(), Ridge())])
def test_an_id_column_is_refused_and_not_encoded(estimator, dtype):
    ids = pd.DataFrame({"id": [f"id{i}" for i in range(30_000)]}, dtype=dtype)
    with pytest.raises(ValueError, match=r"'id' .*30,000"):
        sdsel.ForwardSelector(estimator).fit(ids, np.arange(30_000) % 2)


def test_errors_say_what_to_do():
    table, labels = letters()
    with pytest.raises(ValueError, match=r"make_scorer\(f1_score\)"):
        sdsel.ForwardSelector(scoring=f1_score).fit(table, labels)
    for metric in (partial(f1_score, average="macro"), lambda truth, guess: 0):
        with pytest.raises(ValueError, match="make_scorer"):
            sdsel.ForwardSelector(scoring=metric).fit(table, labels)
    inner = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(2))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        sdsel.ForwardSelector(inner).fit(table, labels, groups=np.arange(240) % 9)
    needs_two = make_pipeline(FunctionTransformer(np.diff), GaussianNB())
    with pytest.raises(ValueError, match="subset of 1 feature"):
        sdsel.ForwardSelector(needs_two).fit(table, labels)


def test_odd_column_labels():
    table, labels = letters()
    levels = table.set_axis(pd.MultiIndex.from_product([["x"], list(table)]), axis=1)
    for fixed in (("x", "e"), [("x", "e")]):
        selector = make(sdsel.ForwardSelector, fixed=fixed).fit(levels, labels)
        assert selector.initial_.tolist() == [4]
    named = table.rename(columns={"b": "column_names"})
    assert chosen(make(sdsel.ForwardSelector).fit(named, labels)) == [
        "column_names",
        "d",
    ]


def test_the_history_says_which_feature_added_how_much():
    groups = {"<plan>": ["contract", "paperless"]}
    selector = make(sdsel.ForwardSelector, feature_groups=groups).fit(X, y)
    history = pd.DataFrame(selector.history_)
    assert history["feature"][:2].tolist() == ["tenure", "<plan>"]
    assert_allclose(0.5 + history["gain"].cumsum(), history["score"])
    selector = make(sdsel.BackwardSelector, feature_groups=[["region", "income"]])
    assert selector.fit(X, y).history_["feature"][:2] == [None, "region + income"]


@pytest.mark.parametrize("cls", SEARCHES)
def test_every_history_is_a_table(cls):
    history = pd.DataFrame(quick(cls).fit(X, y).history_)
    assert {"feature", "gain"} <= set(history)
    assert history["gain"].notna().all()
