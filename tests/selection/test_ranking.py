"""RankingSelector, beside plain loops and on data whose answer is known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_regression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import RFE, f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    StandardScaler,
    scale,
)
from sklearn.tree import DecisionTreeClassifier

import sdsel
from sdsel import RankingSelector
from tests.helpers import awkward, make, refit_score, splits_of, toy

FILTERS = ["boosting", "lasso", "f", "mrmr", "relieff", "nca"]
RANKERS = [*FILTERS, "importance"]
LDA = LinearDiscriminantAnalysis()


def ranked(*args, **params):
    return make(RankingSelector, *args, **params)


def b_plus_d(n_rows=240, n_columns=5):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, (X[:, 1] + X[:, 3] > 0) * 1


def by_f(X, y):
    return np.argsort(-f_classif(X, y)[0])


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize("ranker", ["f", f_classif])
@pytest.mark.parametrize("model", [LDA, KNeighborsClassifier(1)])
def test_each_split_scores_the_prefixes_of_its_own_ranking(model, ranker, engine):
    X, y = awkward("plain", 60, 6, 3, seed=0)
    splits, scoring = splits_of(X, y, 3), "balanced_accuracy"
    selector = ranked(model, ranker=ranker, cv=splits, engine=engine).fit(X, y)
    expected = [
        [refit_score(model, X, y, [(a, b)], order[:k], scoring) for k in range(1, 7)]
        for a, b in splits
        for order in [by_f(X[a], y[a])]
    ]
    history, order = selector.history_, by_f(X, y)
    assert_allclose(history["score"], np.mean(expected, axis=0))
    assert history["feature"] == [f"x{j}" for j in order]
    assert history["subset"][2] == tuple(sorted(order[:3]))
    assert_array_equal(selector.ranking_, order.argsort() + 1)
    assert_array_equal(selector.selected_, order[: selector.n_features_to_select_])
    assert selector.best_score_ == history["score"][len(selector.selected_) - 1]


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_leave_one_out_ranks_without_the_row_left_out(engine):
    (X, y), model = awkward("plain", 20, 8, 2, seed=1), KNeighborsClassifier(1)
    selector = ranked(model, ranker="f", cv=LeaveOneOut(), scoring="accuracy")
    selector.set_params(n_features_to_select=1, engine=engine).fit(X, y)
    expected = [
        refit_score(model, X, y, [(a, b)], by_f(X[a], y[a])[:1], "accuracy")
        for a, b in LeaveOneOut().split(X)
    ]
    assert selector.best_score_ == pytest.approx(np.mean(expected))


@pytest.mark.filterwarnings("ignore:The choice is no better")
@pytest.mark.parametrize("ranker", ["auto", "f"])
def test_on_noise_the_claimed_error_is_near_chance(ranker):
    X, y = np.random.default_rng(0).normal(size=(120, 2000)), np.arange(120) % 2
    assert ranked(ranker=ranker).fit(X, y).best_error_ > 0.4
    # This is what ranking before splitting would claim.
    leaky = ranked(ranker=lambda *_: f_classif(X, y)).fit(X, y)
    assert leaky.best_error_ < 0.15


@pytest.mark.parametrize("ranker", ["auto", *RANKERS])
def test_finds_the_columns_of_a_class_in_any_units(ranker):
    X, y = b_plus_d()
    selector = ranked(ranker=ranker).fit(X * [1e6, 1e-6, 1, 1e3, 1], y)
    assert set(selector.selected_) == {1, 3}


@pytest.mark.parametrize("ranker", ["auto", *RANKERS])
def test_finds_the_columns_of_a_quantity(ranker):
    X, _ = b_plus_d(n_columns=12)
    X, y = X[:, 1:], X[:, :4] @ [0.3, 1, -1, 2]
    selector = ranked(LinearRegression(), ranker=ranker, parsimony="1se")
    assert set(selector.fit(X, y * 1e-7).selected_) == {0, 1, 2}


def test_a_list_uses_its_best_member():
    X, _ = b_plus_d(n_columns=12)
    y = X[:, 4] * X[:, 7] > 0
    for rankers in ["f", "relieff"], ["relieff", "f"]:
        selector = ranked(ranker=rankers).fit(X, y)
        assert (selector.ranker_, set(selector.selected_)) == ("relieff", {4, 7})
        assert selector.best_score_ == ranked(ranker="relieff").fit(X, y).best_score_


@pytest.mark.filterwarnings("ignore:The choice is no better")
@pytest.mark.parametrize(("lead", "winner"), [(0.015, "nca"), (0.025, "f")])
def test_nca_gives_way_only_to_a_lead_of_two_standard_errors(lead, winner):
    X, _ = b_plus_d()
    X, rows = pd.DataFrame(X).add_prefix("x"), np.arange(len(X))
    y = X.x1 * X.x3 > 0
    X["x0"] += y / 2  # the only column that F sees, and no match for the pair

    def scorer(model, X_val, y_val):
        error = 0.01 if len(y_val) == 10 else -0.01
        return 0.5 + error + lead * bool(np.isin(X_val, X.x0).any())

    cv = [(rows[10:], rows[:10]), (rows[12:], rows[:12])]
    selector = ranked(GaussianNB(), ranker=["nca", "f"], scoring=scorer, cv=cv)
    assert selector.set_params(n_features_to_select=1).fit(X, y).ranker_ == winner


def curve_of(scores, parsimony=0.0, wobble=0.0, **params):
    """Fit on splits that score ``scores[size - 1]``, give or take 0.01."""
    X, y = toy(len(scores))

    def scorer(model, X_val, y_val):
        error = 0.01 + wobble * X_val.shape[1]
        return scores[X_val.shape[1] - 1] + (error if len(y_val) == 10 else -error)

    rows = np.arange(40)
    cv = [(rows[10:], rows[:10]), (rows[12:], rows[:12])]
    selector = ranked(GaussianNB(), ranker="f", scoring=scorer, cv=cv, **params)
    return selector.set_params(parsimony=parsimony).fit(X, y).n_features_to_select_


def test_the_size_is_chosen_from_a_smoothed_curve():
    spike = [0.88, 0.88, 0.905, 0.88, 0.88, 0.89, 0.898, 0.901, 0.901, 0.901]
    assert curve_of(spike) == 10
    assert curve_of(spike, parsimony=0.005) == 3
    assert curve_of(spike, n_features_to_select=(4, 6)) == 6
    assert curve_of([0.5, 0.6, 0.9, 0.899, 0.898, 0.897]) == 3  # a cliff is no noise
    small_cliff = [0.8, 0.86, 0.9, 0.899, 0.898, 0.897, 0.896]
    assert curve_of(small_cliff) == 3
    assert curve_of([0.5, 0.9, 0.9, 0.9]) == 2


def test_the_default_size_goes_by_the_paired_differences(monkeypatch):
    rising = [0.5, 0.8, 0.897, 0.898, 0.899, 0.9]
    assert curve_of(rising, "auto") == curve_of(rising) == 6  # both splits agree
    assert curve_of(rising, "auto", wobble=0.003) == 3
    lucky = [0.5, 0.9, 0.8, 0.9, 0.901, 0.902]
    assert curve_of(lucky, "auto", wobble=0.003) == 2
    monkeypatch.setattr("sdsel.selection.ranking._MOST_FITS", {})  # as with an engine
    assert curve_of(lucky, "auto", wobble=0.003) == 4


def test_wide_data_is_tried_on_a_grid_that_has_both_limits():
    X, y = toy(300)
    selector = ranked(ranker="f", n_features_to_select=(101, 250)).fit(X, y)
    sizes = selector.history_["n_features"]
    assert {*range(1, 21), 101, 250} <= set(sizes)
    assert len(sizes) < 50
    assert 101 <= selector.n_features_to_select_ <= sizes.max() == 250


@pytest.mark.parametrize("ranker", [*RANKERS, f_classif])
def test_fixed_features_groups_constants_and_copies(ranker):
    X, y = b_plus_d()
    X = pd.DataFrame(X, columns=list("abcde")).assign(copy=X[:, 1])
    X = X if callable(ranker) else X.assign(constant=1)
    groups = {"pair": ["a", "d"]}
    selector = ranked(LDA, ranker=ranker, fixed="e", feature_groups=groups)
    selector.set_params(n_features_to_select=3).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["a", "b", "d", "e"]
    assert selector.history_["feature"][0] == "e"
    assert set(selector.history_["feature"][1:]) == {"b", "pair"}
    a, _, c, d, e, *left_out = selector.ranking_
    assert (a, c, e, set(left_out)) == (d, 4, 1, {5})


def stores(n_rows=400):
    """The parity of a store's number is the class, of which `weak` tells a little."""
    random = np.random.default_rng(0)
    store, noise = random.integers(30, size=n_rows), random.normal(size=(2, n_rows))
    columns = {
        "region": random.choice([f"r{i}" for i in range(60)], n_rows),
        "weak": np.where(noise[1] > 1, np.nan, store % 2 + noise[0]),
        "store": store,
    }
    return pd.DataFrame(columns), store % 2


@pytest.mark.parametrize("ranker", FILTERS)
def test_a_category_is_ranked_by_all_its_levels_together(ranker):
    X, y = stores()
    as_text = pl.from_pandas(X.assign(store=X["store"].map("s{}".format)))
    for table in X.astype({"store": "category"}), as_text:
        selector = ranked(ranker=ranker).fit(table, y)
        assert list(selector.get_feature_names_out()) == ["store"]
    assert_array_equal(ranked(ranker="f").fit(as_text, y).ranking_, [3, 2, 1])


@pytest.mark.parametrize("ranker", ["f", "importance"])
def test_a_model_that_encodes_or_takes_categories(ranker):
    X, y = stores()
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0, 2]))
    booster = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2)
    for model, table in [
        (make_pipeline(encoder, LogisticRegression()), X),
        (booster, X.astype({"region": "category", "store": "category"})),
    ]:
        selector = ranked(model, ranker=ranker, cv=2, n_features_to_select=1)
        kept = selector.fit_transform(table, y)
        assert list(selector.get_feature_names_out()) == ["store"]
        assert selector.get_estimator().fit(kept, y).score(kept, y) > 0.9


def test_importance_is_recursive_elimination_on_standardised_columns():
    X, y = make_regression(60, 5, effective_rank=2, noise=3, random_state=3)
    rfe = RFE(LinearRegression(), n_features_to_select=1).fit(scale(X), y)
    selector = ranked(LinearRegression(), ranker="importance")
    assert_array_equal(selector.fit(X * [1, 30, 1, 0.03, 1], y).ranking_, rfe.ranking_)


def test_importance_heeds_routed_weights():
    X, _ = b_plus_d()
    heavy = np.arange(240) % 3 == 0
    y = np.where(heavy, X[:, 0], X[:, 4])
    with config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=True)
        selector = ranked(model, ranker="importance")
        assert selector.fit(X, y, sample_weight=1 + 99 * heavy).order_[0] == 0
    assert selector.fit(X, y).order_[0] == 4


def test_importance_outlives_a_model_that_needs_several_columns():
    needs_three = FunctionTransformer(lambda X: X + 0 * X[:, [2]])
    selector = ranked(make_pipeline(needs_three, LDA), ranker="importance", cv=2)
    with pytest.warns(match="2 of 4 candidate subsets failed"):
        assert selector.fit(*toy()).order_[0] == 2


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (KNeighborsClassifier(), lambda X: X[:, [1, 3]] > 0),
        (KNeighborsRegressor(), lambda X: X[:, [1, 3]]),
    ],
)
def test_several_targets(model, target):
    X, _ = b_plus_d(120)
    assert set(ranked(model, cv=2).fit(X, target(X)).selected_) == {1, 3}


def test_with_no_target_only_a_function_or_importance_can_rank():
    X, model = toy()[0], KMeans(2, n_init=1)
    with pytest.raises(ValueError, match="pass ranker='importance' or a function"):
        ranked(model, ranker="f", cv=2).fit(X)
    assert ranked(model, cv=2).fit(X).ranker_ == "importance"
    selector = ranked(model, ranker=lambda X, y: X.var(axis=0), cv=2).fit(X)
    assert selector.order_[0] == 2


def test_a_criterion_or_given_validation_rows_replace_the_splits():
    X, y = b_plus_d()
    by_criterion = ranked(criterion="fisher", n_features_to_select=2).fit(X, y)
    forward = sdsel.ForwardSelector(criterion="fisher", n_features_to_select=2)
    assert by_criterion.best_score_ == pytest.approx(forward.fit(X, y).best_score_)
    held = ranked(LDA, scoring="accuracy").fit(
        X[:99], y[:99], X_val=X[99:], y_val=y[99:]
    )
    split = np.arange(99), np.arange(99, 240)
    expected = refit_score(LDA, X, y, [split], held.selected_, "accuracy")
    assert held.best_score_ == pytest.approx(expected)


def test_a_sparse_table_that_is_too_large_to_make_dense():
    random = np.random.default_rng(0)
    X = sparse.lil_array((300, 120_000))
    X[random.integers(300, size=5000), random.integers(120_000, size=5000)] = 1
    y = np.arange(300) % 2
    X[:, 77], X[:, 999] = y[:, None], 1 - y[:, None]
    selector = ranked(MultinomialNB(), ranker="relieff", n_features_to_select=2, cv=2)
    assert set(selector.fit(X.tocsr(), y).selected_) == {77, 999}


@pytest.mark.parametrize("ranker", ["auto", "importance"])
@pytest.mark.filterwarnings("ignore:The choice is no better")
def test_a_time_limit_still_gives_a_result(ranker):
    with pytest.warns(match="stopped at max_time"):
        selector = ranked(LDA, ranker=ranker, max_time=1e-9).fit(*toy(30))
    assert selector.selected_[0] == 2
    assert selector.ranker_ == {"auto": "lasso"}.get(ranker, ranker)


def test_it_starts_a_search_is_assessed_is_plotted_and_pickles():
    X, y = b_plus_d()
    search = make(sdsel.BackwardSelector, initial=RankingSelector()).fit(X, y)
    assert set(search.initial_) == {1, 3}
    result = sdsel.assess(RankingSelector(ranker="f"), X, y, random_state=0)
    assert_array_equal(result.frequency, [0, 1, 0, 1, 0])
    stored = pickle.dumps(ranked().fit(X, y))
    assert stored.count(b"sdsel.") == 1
    selector = pickle.loads(stored)
    display = sdsel.SearchDisplay.from_estimator(selector)
    assert_allclose(display.line_.get_ydata(), selector.history_["error"])
    assert display.choice == (2, selector.best_error_)


@pytest.mark.parametrize("ranker", ["auto", "importance"])
def test_the_result_does_not_depend_on_the_jobs(ranker):
    X, y = awkward("tied", 90, 25, 3, seed=0)
    one = ranked(LDA, ranker=ranker, cv=3).fit(X, y)
    with parallel_config(backend="threading"):
        two = ranked(LDA, ranker=ranker, cv=3, n_jobs=2).fit(X, y)
    assert_array_equal(one.ranking_, two.ranking_)
    assert_array_equal(one.history_["score"], two.history_["score"])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ranker": "relief"}, "ranker must be 'auto', or one or a list of 'boosting'"),
        ({"ranker": []}, "ranker must be"),
        ({"ranker": ["f", None]}, "ranker must be"),
        ({"ranker": lambda X, y: [1, 2]}, "a score for each of the 4 columns"),
        ({"ranker": "importance", "criterion": lambda X, y: 0}, "needs an estimator"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        ranked(**params).fit(*toy())


def test_importance_is_not_measured_on_rows_that_the_model_remembers():
    X = np.random.default_rng(0).normal(size=(300, 20))
    y = X[:, 18] + X[:, 19] > 0
    settings = {"n_features_to_select": 2, "cv": 2, "random_state": 0}
    for selector in (
        sdsel.RankingSelector(ranker="importance", **settings),
        sdsel.ForwardSelector(shortlist=4, **settings),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [18, 19]


DAY = np.timedelta64(1, "D")
MOMENTS = {
    "timestamps": lambda days: pd.Series(
        np.datetime64("2020-01-01", "ns") + days * DAY
    ),
    "zoned": lambda days: pd.to_datetime(days, unit="D", utc=True).to_series(
        range(240)
    ),
    "dates": lambda days: MOMENTS["timestamps"](days).dt.date,
    "durations": lambda days: pd.Series(pd.to_timedelta(days, unit="D")),
    "times": lambda days: pd.Series(pd.to_datetime(days, unit="m").time),
}


@pytest.mark.parametrize("ranker", FILTERS)
@pytest.mark.parametrize("kind", MOMENTS)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_dates_are_ranked_as_the_numbers_they_stand_for(ranker, kind, library):
    days = np.random.default_rng(1).permutation(240) * 5
    X, y = pd.DataFrame(b_plus_d()[0]).add_prefix("x"), days > 600
    present = np.arange(240) % 20 > 0
    takes_anything = make_pipeline(FunctionTransformer(), DummyClassifier())

    def ranking(column):
        table = library(X.assign(when=column.where(present)))
        selector = RankingSelector(takes_anything, ranker=ranker, random_state=0)
        with pytest.warns(UserWarning, match="no better than a constant"):
            return selector.fit(table, y).ranking_

    expected = ranking(pd.Series(days))
    assert expected[-1] == 1
    assert_array_equal(ranking(MOMENTS[kind](days)), expected)


@pytest.mark.parametrize("ranker", ["auto", lambda X, y: np.array([1, 4, 0, 3, 5])])
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_column_that_fails_does_not_spoil_the_longer_prefixes(ranker, engine):
    X, y = b_plus_d(n_columns=4)
    X = pd.DataFrame(X, columns=list("abcd")).assign(zip=y * 1000 + np.arange(240) // 3)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["zip"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression())
    settings = {"ranker": ranker, "engine": engine, "n_features_to_select": 2}
    with pytest.warns(FitFailedWarning, match="'zip' are ranked last"):
        selector = RankingSelector(model, random_state=0, **settings).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["b", "d"]
    assert selector.ranking_[-1] == 5


def test_a_date_that_fails_only_beside_numbers_is_ranked_last():
    X, y = b_plus_d(n_columns=4)
    X = pd.DataFrame(X, columns=list("abcd"))
    X.insert(0, "when", pd.to_datetime(1000 * y + np.arange(240), unit="D"))
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    with pytest.warns(FitFailedWarning, match="'when' are ranked last"):
        selector = ranked(model, n_features_to_select=2).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["b", "d"]


def test_the_estimators_own_error_is_raised_if_every_column_fails():
    X, y = b_plus_d()
    with pytest.raises(ValueError, match="Negative values"):
        ranked(MultinomialNB()).fit(X, y)


@pytest.mark.parametrize("vast", [1e12, -3.4e38])
def test_one_vast_cell_does_not_hide_a_column_from_nca(vast):
    X = np.random.default_rng(0).normal(size=(300, 10))
    y = X[:, 3] > 0
    X[0, 3] = vast
    selector = ranked(DecisionTreeClassifier(random_state=0), ranker="nca")
    assert selector.fit(X, y).ranking_[3] == 1
