"""``ExhaustiveSelector`` by branch and bound, against its own listing of refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sdsel import ExhaustiveSelector
from sdsel.search.best_subset.solver import BranchAndBound

BIC = {"scoring": "neg_bic"}


def regression(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns)).cumsum(axis=1)
    return X, X[:, 4] - X[:, 1] + 2 * random.normal(size=n_rows)


def assert_same_as_listing(model, X, y, settings, **params):
    bounded = ExhaustiveSelector(model, max_subsets=1, **settings).fit(X, y, **params)
    listed = ExhaustiveSelector(model, engine="refit", **settings).fit(X, y, **params)
    assert bounded.history_["subset"] == listed.history_["subset"]
    assert bounded.history_["score"] == pytest.approx(listed.history_["score"])
    assert bounded.selected_.tolist() == listed.selected_.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        BIC,
        {"cv": 0, "n_features_to_select": 3},
        {"cv": 0, "n_features_to_select": (2, 4), "scoring": "neg_mean_squared_error"},
        {"scoring": "neg_aic", "fixed": [5, 2]},
        {**BIC, "feature_groups": [[0, 3, 5], [1, 6]], "fixed": [2]},
    ],
)
def test_the_result_is_that_of_a_listing(settings):
    assert_same_as_listing(LinearRegression(), *regression(40, 7), settings)


def test_weights_reach_the_bound():
    X, y = regression(40, 6)
    weights = np.random.default_rng(1).exponential(size=40) ** 3
    with config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=True)
        assert_same_as_listing(model, X, y, BIC, sample_weight=weights)


def test_a_category_pays_for_each_of_its_levels():
    X, y = regression(60, 5)
    frame = pd.DataFrame(X[:, 1:], columns=list("abcd"))
    frame["shop"] = (np.arange(60) % 15).astype(str)
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["shop"]), remainder=StandardScaler()
    )
    assert_same_as_listing(make_pipeline(encoder, LinearRegression()), frame, y, BIC)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Ridge(), {"cv": 0}),
        (LinearRegression(), {"cv": 3}),
        (LinearRegression(), {"cv": 0, "scoring": "neg_mean_absolute_error"}),
        (LinearRegression(positive=True), {"cv": 0}),
    ],
)
def test_other_scores_are_listed(model, settings):
    selector = ExhaustiveSelector(model, n_features_to_select=2, **settings)
    assert len(selector.fit(*regression(40, 6)).get_evaluations()["score"]) == 15


def test_beyond_the_limit_it_lists_or_refuses():
    selector = ExhaustiveSelector(LinearRegression(), **BIC)
    with pytest.raises(ValueError, match=r"stops at 2\*\*80 subsets"):
        selector.fit(*regression(200, 81))
    selector.set_params(n_features_to_select=1).fit(*regression(50, 201))
    assert len(selector.get_evaluations()["score"]) == 201


def test_max_time_keeps_the_best_so_far_of_each_size():
    X, y = regression(100, 80)
    ExhaustiveSelector(LinearRegression(), **BIC).fit(X[:, :5], y)  # compiles
    selector = ExhaustiveSelector(LinearRegression(), max_time=0.3, **BIC)
    with pytest.warns(UserWarning, match="max_time"):
        selector.fit(X, y)
    assert selector.best_score_ == selector.history_["score"].max()


def test_ctrl_c_gets_through(monkeypatch):
    advance, calls = BranchAndBound.advance, []

    def interrupted(solver):
        if calls:
            raise KeyboardInterrupt
        calls.append(advance(solver, 500))

    monkeypatch.setattr(BranchAndBound, "advance", interrupted)
    selector = ExhaustiveSelector(LinearRegression(), **BIC)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(*regression(100, 40))
    assert selector.get_evaluations()["n_features"].tolist() == list(range(1, 41))


def test_units_that_the_estimator_cannot_bridge_are_warned_of():
    X, y = regression(40, 5)
    selector = ExhaustiveSelector(LinearRegression(), cv=0, n_features_to_select=2)
    with pytest.warns(UserWarning, match="StandardScaler"):
        selector.fit(X * [1e9, 1, 1, 1, 1], y)
