"""Every ranker, through the selectors, with fixed columns, groups, weights and gaps."""

import time
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sdsel
from sdsel import RankingSelector
from sdsel.ranking.boosting.gains import bin_columns, boosted_gains
from sdsel.ranking.columns import Numbers
from sdsel.ranking.rankers import FILTERS, Contenders
from sdsel.ranking.sample import Sample
from sdsel.ranking.suits import suited_rankers

RANKERS = [*FILTERS, "importance"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def order_of(model, ranker, X, y, *, fixed=None, **metadata):
    settings = {"cv": 2, "fixed": fixed, "n_features_to_select": 2, "random_state": 0}
    selector = RankingSelector(model, ranker=ranker, **settings)
    return selector.fit(X, y, **metadata).order_.tolist()


@pytest.mark.filterwarnings("ignore:The choice is no better")
@pytest.mark.parametrize("ranker", RANKERS)
def test_no_ranker_sees_the_rows_that_judge_it(ranker, monkeypatch):
    orders, rank = [], Contenders.rank

    def spy(*args):
        orders.append(rank(*args))
        return orders[-1]

    monkeypatch.setattr(Contenders, "rank", spy)
    X, y = pd.DataFrame(normal(120, 15)).add_prefix("x"), normal(120, seed=1)
    X["x0"] = (X["x0"] * 2).round().astype("category")
    cv = [(np.arange(60), np.arange(60, 120))]
    for sign in 1, -1:
        y[60:] = sign * 5 * X.iloc[60:, 2 + sign]
        RankingSelector(Ridge(), ranker=ranker, cv=cv).fit(X, y)
    (everything, train), (other_everything, other_train) = orders
    assert_array_equal(train, other_train)
    assert (everything[0], other_everything[0]) == (3, 1)


def genes():
    """Age, five real genes, 50 that only follow age, and noise."""
    X = normal(200, 1001)
    X[:, 6:56] = X[:, :1] + X[:, 6:56] / 2
    return X, 3 * X[:, 0] + X[:, 1:6].sum(axis=1) + normal(200, seed=1) / 2


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("classify", [False, True])
def test_a_column_counts_by_what_it_adds_to_the_fixed_ones(ranker, classify):
    (X, y), model = genes(), Ridge()
    if classify:
        y, model = X[:, 0] + normal(200, seed=1) > 0, LogisticRegression()
        X[:, 1:6] += 1.5 * y[:, None]
    front = np.array(order_of(model, ranker, X, y, fixed=[0])[1:6])
    # Among this much noise, these two find only three with no age in play either.
    assert (front < 6).sum() >= (3 if ranker in ("relieff", "mrmr") else 4)
    assert np.isin(front, range(6, 56)).sum() <= 1


def test_stability_reports_the_genes_and_not_the_proxies_of_age():
    inner = RankingSelector(Ridge(), ranker="f", fixed=[0], n_features_to_select=6)
    selector = sdsel.StabilitySelector(inner, n_resamples=8, random_state=0)
    assert selector.fit(*genes()).get_support(indices=True).max() == 5


@pytest.mark.parametrize("ranker", ["auto", "boosting", "relieff", "nca", "importance"])
def test_rows_of_one_group_do_not_vouch_for_each_other(ranker):
    patients = np.arange(60).repeat(10)
    y = patients % 2
    X = np.column_stack([normal(60, 30)[patients], normal(600, seed=1) * (1 + 3 * y)])
    X[:, :30] += normal(600, 30, seed=2) / 20
    assert order_of(KNeighborsClassifier(), ranker, X, y, groups=patients)[0] == 30


@pytest.mark.parametrize("ranker", FILTERS)
def test_a_category_that_names_the_group_tells_nothing(ranker):
    patients = np.arange(60).repeat(5)
    y = normal(60)[patients]
    X = pd.DataFrame({"id": pd.Categorical(patients), "x": y + normal(300, seed=1)})
    model = DecisionTreeRegressor(max_depth=2)
    assert order_of(model, ranker, X, y) == [0, 1]
    assert order_of(model, ranker, X, y, groups=patients) == [1, 0]


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("light", [0.001, 0])
def test_heavy_rows_decide(ranker, classify, light):
    X, heavy = normal(600, 5), np.arange(600) % 5 == 0
    y = np.where(heavy, X[:, 2] + X[:, 4], X[:, 1] + X[:, 3])
    model, y = (LogisticRegression(), y > 0) if classify else (Ridge(), y)
    order = order_of(model, ranker, X, y, sample_weight=np.where(heavy, 1, light))
    assert set(order[:2]) == {2, 4}


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("model", [LinearRegression(), DecisionTreeRegressor()])
def test_targets_count_alike_in_any_units(ranker, model):
    X = normal(300, 5)
    y = np.column_stack([1000 * (X[:, 1] + normal(300, seed=1) / 3), X[:, 3]])
    assert set(order_of(model, ranker, X, y)[:2]) == {1, 3}


@pytest.mark.parametrize("ranker", FILTERS)
def test_many_classes(ranker):
    X = normal(600, 12)
    y = np.digitize(X[:, 4], [-1, 0, 1]) * 3 + np.digitize(X[:, 9], [-0.5, 0.5])
    assert set(order_of(None, ranker, X, y)[:2]) == {4, 9}


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("filled", [1, normal(300, seed=2)], ids=["ticks", "numbers"])
def test_being_missing_is_information(ranker, filled):
    X, y = normal(300, 6), np.arange(300) % 2
    X[:, 0] += y / 2
    X[:, 4] = np.where((y == 1) ^ (normal(300, seed=1) > 1.3), filled, np.nan)
    assert order_of(DecisionTreeClassifier(max_depth=2), ranker, X, y)[0] == 4


def test_the_recommended_call_drops_categories_of_random_levels():
    lightgbm = pytest.importorskip("lightgbm")
    X = pd.DataFrame(normal(2000, 20)).add_prefix("x")
    y = X.iloc[:, :4].sum(axis=1) + normal(2000, seed=1) > 0
    for levels in 300, 1000:
        codes = np.random.default_rng(levels).integers(levels, size=2000)
        X[f"junk{levels}"] = pd.Categorical(codes)
    model = lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1)
    selector = RankingSelector(model, random_state=0).fit(X, y)
    assert set(selector.order_[:4]) == {0, 1, 2, 3}
    assert not selector.support_[-2:].any()


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_own_target_leaves_no_trace_in_its_categorys_code(seed):
    levels = np.random.default_rng(seed).integers(1000, size=(2000, 1)) * 1.0
    y = (normal(2000, seed=seed + 9) > 0) * 1
    numbers = Numbers(levels, y, None, None, np.array([0]), np.array([True]))
    assert boosted_gains(bin_columns(numbers.sample(np.arange(2000)).X), y) < 0.015


@pytest.mark.parametrize("seed", range(6))
def test_a_shortlist_has_a_flag_among_columns_of_many_values(seed):
    X, random = normal(600, 30, seed=seed), np.random.default_rng(seed + 9)
    X[:, 17] = X[:, 17] > 0
    y = random.random(600) < np.where(X[:, 17], 0.62, 0.38)
    forest = RandomForestClassifier(10, random_state=0)
    selector = sdsel.ForwardSelector(forest, shortlist=8, n_features_to_select=1, cv=3)
    assert selector.fit(X, y).selected_.tolist() == [17]


@pytest.mark.parametrize(
    "model", [Lasso(1e-3), DecisionTreeRegressor(max_depth=5), KNeighborsRegressor()]
)
def test_a_shortlist_passes_over_near_copies_of_what_is_in(model):
    X = normal(300, 12)
    X[:, 1:9] = X[:, :1] + X[:, 1:9] / 20
    y = 3 * X[:, 0] + X[:, 11]
    selector = sdsel.ForwardSelector(model, shortlist=2, n_features_to_select=2, cv=2)
    assert selector.fit(X, y).selected_[1] == 11


class OwnRidge(Ridge):
    """Has no engine, and counts its fits."""

    n_fits = 0

    def fit(self, X, y):
        OwnRidge.n_fits += 1
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("model", "first"),
    [
        (
            TransformedTargetRegressor(make_pipeline(StandardScaler(), OwnRidge())),
            "lasso",
        ),
        (GridSearchCV(CalibratedClassifierCV(LinearSVC()), {}), "lasso"),
        (SVC(kernel="linear"), "lasso"),
        (make_pipeline(PolynomialFeatures(), AdaBoostClassifier()), "boosting"),
        (make_pipeline(PolynomialFeatures(), Ridge()), "f"),
        (BaggingClassifier(SVC()), "f"),
        (VotingClassifier([("a", LinearSVC()), ("b", AdaBoostClassifier())]), "f"),
        (None, "f"),
    ],
)
def test_auto_looks_through_pipelines_wrappers_and_subclasses(model, first):
    assert next(iter(suited_rankers(model))) == first


@pytest.mark.parametrize("ranker", ["auto", ["f", "relieff", "nca"]])
@pytest.mark.parametrize(("size", "most"), [("best", 50), (10, 15)])
@pytest.mark.parametrize("n_real", [2, 5, 30])
def test_a_model_with_no_engine_is_fitted_a_few_times(ranker, size, most, n_real):
    X, OwnRidge.n_fits = normal(300, 100), 0
    y = X[:, :n_real].sum(axis=1) + normal(300, seed=1) / 10
    selector = RankingSelector(OwnRidge(), ranker=ranker, n_features_to_select=size)
    selector.set_params(random_state=0).fit(X, y)
    assert 0 < OwnRidge.n_fits <= most
    if (ranker, size) == ("auto", "best"):
        assert selector.support_[:n_real].all()
        assert n_real <= selector.n_features_to_select_ <= 1.5 * n_real


def test_importance_stops_on_time_and_gives_the_size_asked_for(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for name in "monotonic", "time":
        monkeypatch.setattr(time, name, lambda: clock.now)

    class Slow(KNeighborsRegressor):
        def predict(self, X):
            clock.now += 1
            return super().predict(X)

    X = normal(200, 70)
    selector = RankingSelector(Slow(), ranker="importance", n_features_to_select=10)
    with pytest.warns(UserWarning, match=r"max_time=5, .* best so far\.$"):
        selector.set_params(cv=2, max_time=5).fit(X, X[:, 40] + X[:, 50])
    assert clock.now <= 8
    assert len(selector.selected_) == 10
    assert set(selector.selected_[:2]) == {40, 50}


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("model", [Ridge(), OwnRidge(), KNeighborsRegressor()])
def test_with_no_time_at_all_the_size_is_that_asked_for(ranker, model):
    X = normal(100, 30)
    selector = RankingSelector(model, ranker=ranker, n_features_to_select=10)
    with pytest.warns(UserWarning, match="max_time"):
        selector.set_params(max_time=1e-9).fit(X, X[:, 20])
    assert (len(selector.selected_), selector.selected_[0]) == (10, 20)


def test_f_stands_in_if_the_kernel_cannot_be_compiled(monkeypatch):
    uncompilable = numba.njit(lambda *_: object())
    monkeypatch.setattr("sdsel.ranking.boosting.trees._grow_trees", uncompilable)
    X = normal(100, 8)
    with pytest.warns(UserWarning, match="by 'f' in place of 'boosting'"):
        order = order_of(Ridge(), "boosting", X, X[:, 5])
    assert order == order_of(Ridge(), "f", X, X[:, 5])


def test_weights_and_groups_follow_the_rows_that_a_sample_keeps():
    ids = np.arange(1.0, 11)
    some = Sample(ids[:, None], ids[:, None], ids, -ids).take_rows(np.array([7, 2]))
    assert_array_equal(
        [some.X[:, 0], some.y[:, 0], some.weights, -some.groups], [[8, 3]] * 4
    )
