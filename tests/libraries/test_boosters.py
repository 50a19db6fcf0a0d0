"""Settings are written for the columns a to e, and cut by hand to b, d and e."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdsel
from sdsel.preprocessing.column_settings import restrict
from tests.libraries.tables import BOOSTERS, assert_follows, booster, shops, toy

SAMPLED = {"colsample_bynode": 0.5}
CUTS = [
    *(
        ("lightgbm", name, [0, 0, 1, -1, 0], [0, -1, 0])
        for name in (
            "monotone_constraints",
            "monotone_constraint",
            "mc",
            "monotonic_cst",
        )
    ),
    ("lightgbm", "mc", "0,0,1,-1,0", [0, -1, 0]),
    ("lightgbm", "mc", {"c": 1, "d": -1}, [0, -1, 0]),
    *(
        ("lightgbm", name, [1, 1, 0, 0.01, 1], [1, 0.01, 1])
        for name in ("feature_contri", "feature_contrib", "feature_penalty", "fc", "fp")
    ),
    ("lightgbm", "max_bin_by_feature", np.array([9, 9, 9, 2, 50]), [9, 2, 50]),
    ("lightgbm", "cegb_penalty_feature_lazy", [0, 0, 0, 9, 0], [0, 9, 0]),
    ("lightgbm", "cegb_penalty_feature_coupled", [0, 0, 0, 1e3, 0], [0, 1e3, 0]),
    *(
        ("lightgbm", name, [0, 3], [1])
        for name in (
            "cat_feature",
            "cat_column",
            "categorical_column",
            "categorical_features",
        )
    ),
    ("lightgbm", "cat_feature", "0,3", [1]),
    ("lightgbm", "cat_feature", 3, [1]),
    ("lightgbm", "cat_feature", ["d"], [1]),
    ("lightgbm", "cat_feature", [0], None),
    ("lightgbm", "interaction_constraints", [[0, 1], [2], [3, 4]], [[0], [1, 2]]),
    ("lightgbm", "interaction_constraints", "[0,1],[2],[3,4]", [[0], [1, 2]]),
    ("xgboost", "monotone_constraints", (0, 0, 1, -1, 0), (0, -1, 0)),
    ("xgboost", "monotone_constraints", "(1,-1)", (-1, 0, 0)),
    ("xgboost", "monotone_constraints", {"a": 1, "d": -1}, {"d": -1}),
    ("xgboost", "interaction_constraints", "[[0, 1], [3, 4]]", "[[0], [1, 2]]"),
    (
        "xgboost",
        "interaction_constraints",
        [["a", "b"], ["d", "e"]],
        [["b"], ["d", "e"]],
    ),
    ("xgboost", "interaction_constraints", [["a", "c"]], [["b"], ["d"], ["e"]]),
    ("xgboost", "feature_weights", [1, 9, 1, 0.1, 5], [9, 0.1, 5]),
    ("catboost", "monotone_constraints", [0, 0, 1, -1], [0, -1, 0]),
    ("catboost", "monotone_constraints", {"a": 1, "d": -1}, {"d": -1}),
    ("catboost", "monotone_constraints", "a:1,d:-1", {"d": -1}),
    ("catboost", "monotone_constraints", "3:-1", {"d": -1}),
    ("catboost", "monotone_constraints", {"a": 1}, None),
    ("catboost", "feature_weights", {"a": 2, "d": 0.1}, {"d": 0.1}),
    ("catboost", "feature_weights", "(1,0.1)", [0.1, 1, 1]),
    ("catboost", "first_feature_use_penalties", {"d": 99}, {"d": 99}),
    ("catboost", "per_object_feature_penalties", {3: 9}, {1: 9}),
    ("catboost", "ignored_features", ["a", "d"], ["d"]),
]


@pytest.mark.parametrize(("library", "name", "full", "cut"), CUTS, ids=str)
def test_a_setting_follows_the_subset(library, name, full, cut):
    X, y = toy()
    if "cat" in name:
        X = X.rank().astype(int) // 60
    others = SAMPLED if (library, name) == ("xgboost", "feature_weights") else {}
    by_hand = others | ({} if cut is None else {name: cut})
    model = booster(library, **{name: full}, **others)
    selector = assert_follows(model, lambda: booster(library, **by_hand), X, y, "bde")
    if name != "ignored_features":
        clone(selector.get_estimator())


def test_xgboosts_feature_types_follow():
    X, y = toy()
    X, own = (X.rank().astype(int) // 60).to_numpy(), {"enable_categorical": True}
    full = booster("xgboost", feature_types=list("cqqcq"), **own)
    selector = sdsel.ForwardSelector(full, fixed=[1, 3], n_features_to_select=2, cv=2)
    by_hand = booster("xgboost", feature_types=["q", "c"], **own)
    scores = cross_val_score(by_hand, X[:, [1, 3]], y, cv=2)
    assert selector.fit(X, y).best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("given", [["shop"], ("shop",), [2], np.array([2])], ids=repr)
@pytest.mark.parametrize("dtype", ["category", object])
@pytest.mark.slow
def test_catboost_takes_categories(given, dtype):
    X, y = shops()
    X = X.astype({"shop": dtype})
    full = booster("catboost", "Classifier", cat_features=given, class_weights=[1, 2])
    for columns, cut in [(["b", "shop"], ["shop"]), (["b", "d", "e"], None)]:
        own = {"cat_features": cut, "class_weights": [1, 2]}
        assert_follows(
            full,
            lambda own=own: booster("catboost", "Classifier", **own),
            X,
            y,
            columns,
        )


@pytest.mark.parametrize("dtype", [int, object])
def test_catboost_takes_categories_in_an_array(dtype):
    X, y = shops()
    X = X.assign(shop=X.shop.cat.codes).round().astype(int).to_numpy(dtype)
    model = booster("catboost", "Classifier", cat_features=[2])
    selector = sdsel.ForwardSelector(model, fixed=[1, 2], n_features_to_select=2, cv=2)
    ours = selector.fit(X, y).get_estimator().fit(selector.transform(X), y)
    assert ours.get_cat_feature_indices() == [1]


def test_a_wrapped_catboost_takes_categories():
    X, y = shops()

    def wrapped(categories):
        model = booster("catboost", "Classifier", cat_features=categories)
        return CalibratedClassifierCV(model, cv=2)

    assert_follows(wrapped(["shop"]), lambda: wrapped((1,)), X, y, ["b", "shop"])


@pytest.mark.parametrize("dtype", ["category", object])
def test_the_advice_on_text_for_catboost_works(dtype):
    X, y = shops()
    with pytest.raises(ValueError, match=r"'shop' holds text.*cat_features"):
        sdsel.ForwardSelector(booster("catboost", "Classifier")).fit(
            X.astype({"shop": dtype}), y
        )


def test_names_follow_through_a_step_that_moves_the_columns():
    X, y = toy()

    def model(scaled, constraints):
        steps = make_column_transformer(
            (StandardScaler(), scaled),
            remainder="passthrough",
            verbose_feature_names_out=False,
        )
        last = booster("xgboost", monotone_constraints=constraints)
        return make_pipeline(steps.set_output(transform="pandas"), last)

    full = model(["e", "a"], {"a": 1, "d": -1})
    assert_follows(full, lambda: model(["e"], {"d": -1}), X, y, "bde")


@pytest.mark.parametrize(
    ("library", "setting"),
    [
        ("lightgbm", {"interaction_constraints": [[0, 3], [4]]}),
        ("catboost", {"ignored_features": ["b", "c"]}),
    ],
)
def test_columns_that_a_booster_may_not_use_are_no_candidates(library, setting):
    selector = sdsel.IndividualSelector(booster(library, **setting), cv=2).fit(*toy())
    assert {
        j
        for (j,) in filter(lambda s: len(s) == 1, selector.get_evaluations()["subset"])
    } == {0, 3, 4}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: booster("lightgbm", fs="splits.json"), "fs refers to columns"),
        (
            lambda: booster("catboost", per_feature_ctr=["0:Counter"]),
            "per_feature_ctr refers",
        ),
        (lambda: booster("lightgbm", mc=[1, 0]), "mc has 2 entries, but is given 5"),
        (
            lambda: booster("lightgbm", cat_feature=[9]),
            "cat_feature has the position 9",
        ),
        (lambda: booster("catboost", cat_features=["shp"]), "unknown column 'shp'"),
        (
            lambda: make_pipeline(PCA(), booster("lightgbm", mc=[1] * 5)),
            "mc, after the step PCA",
        ),
        (
            lambda: StackingRegressor(
                [("ridge", Ridge())],
                booster("lightgbm", cat_feature=[1]),
                passthrough=True,
            ),
            "final_estimator refers to columns",
        ),
        (
            lambda: GridSearchCV(booster("lightgbm"), {"cat_feature": [[0]]}),
            "cat_feature, in a grid",
        ),
    ],
)
def test_what_cannot_follow_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        sdsel.ForwardSelector(make()).fit(*toy())


def test_categories_in_fit_are_refused_with_advice_that_works():
    with config_context(enable_metadata_routing=True):
        model = booster("lightgbm").set_fit_request(categorical_feature=True)
        with pytest.raises(
            ValueError, match=r"categorical_feature refers.*on the estimator"
        ):
            sdsel.ForwardSelector(model).fit(*toy(), categorical_feature=[0])


@given(
    st.lists(st.sampled_from([-1, 0, 1]), min_size=5, max_size=5),
    st.sets(st.integers(0, 4), min_size=1),
)
def test_every_way_to_write_a_constraint_is_cut_alike(signs, subset):
    X, subset = toy(3)[0], np.array(sorted(subset))
    named = {name: sign for name, sign in zip(X, signs, strict=True) if sign} or {
        "a": 0
    }
    text = ",".join(f"{name}:{sign}" for name, sign in named.items())
    for way in (signs, np.array(signs), str(tuple(signs)), named, text):
        assert restrict(booster("lightgbm", mc=way), X, subset).mc == [
            signs[j] for j in subset
        ]


def test_a_ranker_finds_its_queries_among_the_columns():
    X, y = toy()
    X.insert(0, "qid", np.arange(300) // 10)
    X, y = X.rename(columns={"e": "e [m]"}), (y > 0).astype(int)
    full = booster("xgboost", "Ranker", monotone_constraints=(0, 1, 0, -1, 0))
    selector = sdsel.ForwardSelector(
        full, fixed=["qid", "d"], n_features_to_select=3, cv=3
    )
    selector.fit(X, y, groups=X["qid"])
    assert selector.get_feature_names_out().tolist() == ["qid", "b", "d"]
    by_hand = booster("xgboost", "Ranker", monotone_constraints=(1, -1))
    scores = cross_val_score(
        by_hand, X[["qid", "b", "d"]], y, groups=X["qid"], cv=GroupKFold(3)
    )
    assert selector.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
@pytest.mark.slow
def test_names_that_a_booster_refuses_change_nothing(library, frame):
    X, y = toy()
    awkward = X.set_axis(["x1", "v [m/s]", "a b", "a_b", 'x<"3":{}'], axis=1)
    plain, renamed = (
        sdsel.ForwardSelector(
            booster(library, monotone_constraints={table.columns[1]: -1}),
            max_steps=2,
            cv=2,
        ).fit(frame(table), y)
        for table in (X, awkward)
    )
    assert plain.history_["score"] == pytest.approx(renamed.history_["score"])


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize(
    "store",
    [
        lambda X: X.astype({"b": object}),
        lambda X: X.convert_dtypes(),
        lambda X: pl.from_pandas(X).cast({"b": pl.Decimal(9, 2)}),
        lambda X: pl.from_pandas(X).to_arrow(),
    ],
)
@pytest.mark.slow
def test_the_kind_of_frame_changes_nothing(library, store):
    X, y = shops()
    X = X.assign(b=(4 * X.b).round() / 4, e=X.e.where(X.a < 1))
    own = {
        "lightgbm": {"min_data_per_group": 5},
        "xgboost": {"enable_categorical": True},
        "catboost": {"cat_features": ["shop"]},
    }
    model = booster(library, "Classifier", **own[library])
    selector = sdsel.ForwardSelector(model, max_steps=2, cv=2)
    expected = selector.fit(X, y).history_
    assert "shop" in expected["feature"]
    assert selector.fit(store(X), y).history_["score"] == pytest.approx(
        expected["score"]
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda selector, X, y: sdsel.assess(selector, X, y, cv=2).frequency[2] == 1,
        lambda selector, X, y: (
            sdsel.StabilitySelector(selector, n_resamples=2).fit(X, y).support_[2]
        ),
        lambda selector, X, y: sdsel.explain(
            selector.fit(X, y), X, y, random_state=0
        ).table["kept"][0],
        lambda selector, X, y: (
            sdsel.SelectedModel(selector).fit(X, y).score(X, y) > 0.7
        ),
        lambda selector, X, y: (
            clone(sdsel.SelectedModel(selector, selector.estimator))
            .fit(X, y)
            .score(X, y)
            > 0.7
        ),
        lambda selector, X, y: (
            sdsel.TreeSelector(selector.estimator).fit(X, y).support_[2]
        ),
    ],
)
def test_catboost_works_wherever_it_is_cloned(use):
    model = booster(
        "catboost", "Classifier", cat_features=["shop"], early_stopping_rounds=3
    )
    selector = sdsel.ForwardSelector(model, fixed="b", n_features_to_select=3, cv=2)
    assert use(selector, *shops())


def test_pcacv_refuses_settings_for_columns_that_its_estimator_never_sees():
    with pytest.raises(ValueError, match=r"monotone_constraints refers.*components"):
        sdsel.PCACV(booster("lightgbm", monotone_constraints=[1] * 5)).fit(*toy())


class ByName(RegressorMixin, BaseEstimator):
    """Takes the column d as an offset."""

    def fit(self, X, y):
        self.model_ = Ridge().fit(X, y - X["d"])
        return self

    def predict(self, X):
        return self.model_.predict(X) + X["d"]


def test_an_estimator_from_elsewhere_gets_the_users_frame():
    def scaled():
        return make_pipeline(StandardScaler().set_output(transform="pandas"), ByName())

    assert_follows(ByName(), ByName, *toy(), "bd")
    assert_follows(scaled(), scaled, *toy(), "bd")


@pytest.mark.slow
def test_no_other_library_is_imported():
    program = """
import sys, sdsel
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_diabetes
sdsel.ForwardSelector(PLSRegression(), max_steps=2).fit(*load_diabetes(return_X_y=True))
others = {"lightgbm", "xgboost", "catboost", "imblearn", "feature_engine"}
assert not others & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
