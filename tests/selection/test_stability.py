"""StabilitySelector, beside a count of what its selector was given and chose."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    SelectorMixin,
    VarianceThreshold,
    f_regression,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sdsel
from sdsel import ForwardSelector, StabilitySelector
from tests.helpers import awkward, letters, make, toy

#: Four fits choose column 3 always, 1 thrice, 0 twice and 2 once.
CHOICES = [[3], [1, 3], [0, 1, 3], [0, 1, 2, 3]]
ROWS = np.arange(40.0)[:, None] + np.zeros(5)


def stable(*args, **params):
    return make(StabilitySelector, *args, **params)


def scripted(choices):
    """Return a selector that makes some choices in turn, and a log of its fits."""
    log = []

    class Scripted(SelectorMixin, BaseEstimator):
        def fit(self, X, y, groups=None):
            self.mask_ = np.isin(range(X.shape[1]), choices[len(log) % len(choices)])
            log.append((X[:, 0].astype(int), y, groups))
            return self

        def _get_support_mask(self):
            return self.mask_

    return Scripted(), log


@pytest.mark.parametrize(
    ("params", "selected"),
    [
        ({}, [3, 1, 0]),
        ({"n_features_to_select": 1}, [3]),
        ({"n_features_to_select": 0.4}, [3, 1]),
        ({"n_features_to_select": (1, 2)}, [3, 1]),
        ({"threshold": 0.75}, [3, 1]),
        ({"threshold": 0.8}, [3]),
    ],
)
def test_keeps_the_most_frequent(params, selected):
    selector = stable(scripted(CHOICES)[0], n_resamples=4, **params).fit(ROWS)
    assert_array_equal(selector.selected_, selected)
    assert_array_equal(selector.frequency_, [0.5, 0.75, 0.25, 1, 0])
    # The mean of the columns' variances is 1/6, against 1/4 by chance.
    assert selector.stability_ == pytest.approx(1 / 3)


def test_warns_if_too_few_features_were_chosen():
    with pytest.warns(match="No feature reaches threshold=0.9.*67% of the fits"):
        selector = stable(scripted([[2], [1]])[0], threshold=0.9).fit(ROWS)
    assert_array_equal(selector.selected_, [2])
    with pytest.warns(match="3 features are kept, but the fits chose only 1"):
        selector = stable(scripted([[2]])[0], n_features_to_select=3).fit(ROWS)
    assert_array_equal(selector.selected_, [2, 0, 1])


@pytest.mark.filterwarnings("ignore:.*row counter")
def test_subsamples_are_stratified_and_differ():
    (inner, log), y = scripted(CHOICES), np.repeat(["a", "b"], [30, 10])
    stable(inner, n_resamples=6).fit(ROWS, y)
    assert len({tuple(rows) for rows, *_ in log}) == 6
    for rows, labels, _ in log:
        assert_array_equal(labels, y[rows])
        assert_array_equal(
            np.unique(y[np.unique(rows)], return_counts=True)[1], [21, 7]
        )


def test_subsamples_take_whole_groups_and_pass_them_on():
    (inner, log), groups = scripted(CHOICES), np.arange(40) // 4
    stable(inner).fit(ROWS, np.arange(40) % 2, groups=groups)
    assert len(log) == 3
    for rows, _, given in log:
        assert_array_equal(given, groups[rows])
        assert_array_equal(np.unique(given, return_counts=True)[1], [4] * 7)


def test_equally_frequent_features_go_by_when_they_were_chosen():
    selector = stable(ForwardSelector(n_features_to_select=4), n_features_to_select=1)
    assert_array_equal(selector.fit(*toy()).selected_, [2])


def test_the_selectors_fixed_features_and_groups_hold():
    inner = ForwardSelector(fixed=[4], feature_groups=[[0, 2]], n_features_to_select=3)
    selector = stable(inner, n_features_to_select=2).fit(*toy(6))
    assert_array_equal(selector.selected_, [4, 0, 2])


def test_a_table_with_categories_and_its_estimator():
    X, y = toy(3, 80)
    table = pd.DataFrame({"noise": X[:, 0], "kind": np.where(X[:, 2] > 2, "u", "v")})
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    for model in None, make_pipeline(encoder, LogisticRegression()):
        selector = stable(ForwardSelector(model, cv=2, n_features_to_select=1))
        kept = selector.fit_transform(table, y)
        assert list(kept) == ["kind"]
        assert selector.get_estimator().fit(kept, y).score(kept, y) > 0.9


def test_a_selector_with_no_target():
    assert_array_equal(stable(VarianceThreshold(2.5)).fit(toy()[0]).selected_, [2])


def test_warns_once_of_a_shuffled_index_and_of_a_row_counter():
    X, y = letters()
    selector = stable(SelectKBest(k=1), n_resamples=3)
    with pytest.warns(UserWarning, match="same index labels"):
        selector.fit(X, pd.Series(y).sample(frac=1, random_state=0))
    for inner in (SelectKBest(k=1), ForwardSelector(n_features_to_select=1)):
        with pytest.warns(UserWarning, match="'id'.*(counter|numbers)") as caught:
            stable(inner, n_resamples=3).fit(X.assign(id=range(len(X))), np.sort(y))
        assert len(caught) == 1


def test_whole_numbers_of_a_quantity_are_not_stratified():
    X, _ = letters()
    selector = stable(SelectKBest(f_regression, k=1), n_resamples=3)
    assert selector.fit(X, (100 * X["b"] + X["a"]).round()).selected_.tolist() == [1]


def test_routed_weights_follow_their_rows():
    X, heavy = toy(4, 120)[0], np.arange(120) % 3 == 0
    y = np.where(heavy, X[:, 0], X[:, 1])
    with config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=True)
        selector = stable(SelectFromModel(model, max_features=1))
        assert selector.fit(X, y, sample_weight=1 + 99 * heavy).selected_ == [0]
    assert selector.fit(X, y).selected_ == [1]
    assert selector.fit(X, y, sample_weight=1 + 99 * heavy).selected_ == [0]
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        selector.fit(X, y, costs=heavy)


def test_it_starts_a_search_and_is_assessed_by_its_selectors_estimator():
    X, y = toy()
    search = make(ForwardSelector, initial=stable(SelectKBest(k=1))).fit(X, y)
    assert_array_equal(search.initial_, [2])
    selector = stable(ForwardSelector(LinearRegression(), n_features_to_select=1))
    result = sdsel.assess(selector, X, X[:, 1], cv=2)
    assert result.measure == "LinearRegression r2"
    assert_allclose(result.scores, 1)


def test_the_result_does_not_depend_on_the_jobs_and_pickles():
    X, y = awkward("plain", 50, 8, 2, seed=0)
    stored = pickle.dumps(stable().fit(X, y))
    assert stored.count(b"sdsel.") == 1
    with parallel_config(backend="threading"):
        two = stable(n_jobs=2).fit(X, y)
    assert_array_equal(pickle.loads(stored).frequency_, two.frequency_)


def test_the_plot_has_a_bar_for_each_feature_that_was_chosen():
    selector = stable(scripted(CHOICES)[0], n_resamples=4).fit(ROWS)
    ax = sdsel.StabilityDisplay.from_estimator(selector).ax_
    bars = {bars.get_label(): list(bars.datavalues) for bars in ax.containers}
    assert bars == {"kept": [1, 0.75, 0.5], "left out": [0.25]}
    assert [t.get_text() for t in ax.get_yticklabels()] == ["x3", "x1", "x0", "x2"]
    with pytest.raises(ValueError, match="must be a StabilitySelector"):
        sdsel.StabilityDisplay.from_estimator(ForwardSelector())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"selector": LinearRegression()}, "selector must be a feature selector"),
        ({"selector": ForwardSelector(cv=[([0], [1])])}, "lists rows of the whole"),
        ({"n_resamples": 0}, "n_resamples must be"),
        ({"sample_fraction": 1.0}, "sample_fraction must be between"),
        ({"threshold": 2}, "threshold must be a share"),
        ({"threshold": 0.5, "n_features_to_select": 2}, "not both"),
        ({"n_features_to_select": 9}, "X has only 4"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        stable(**params).fit(*toy())


def test_a_model_in_place_of_a_selector_is_named_briefly_with_the_remedy():
    model = make_pipeline(*[StandardScaler()] * 5, LogisticRegression())
    with pytest.raises(
        ValueError, match=r"RankingSelector\(model\).*Pipeline\(...\).$"
    ):
        sdsel.StabilitySelector(model).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("inner", [None, SelectKBest(k=1)])
@pytest.mark.parametrize("seed", range(8))
def test_a_bad_cell_is_refused_even_if_no_subsample_has_it(inner, seed):
    X, y = toy()
    X[0, 0] = np.inf
    selector = StabilitySelector(inner, n_resamples=2, sample_fraction=0.2)
    with pytest.raises(ValueError, match="infinity"):
        selector.set_params(random_state=seed).fit(X, y)
