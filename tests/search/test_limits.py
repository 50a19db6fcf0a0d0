"""``max_time``, on a clock that each fit advances, and ``shortlist``."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Lasso
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import ExtraTreeRegressor

import sdsel
from sdsel.scoring.driver import Driver
from tests.helpers import SEARCHES, chosen, customers, evaluations, make, toy


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now, perf_counter=lambda: clock.now)
    for module in ("core.budget", "scoring.refit"):
        monkeypatch.setattr(f"sdsel.{module}.time", fake)
    return clock


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV])
@pytest.mark.parametrize("limit", [0.5, 7, 19])
def test_time_runs_out_within_a_step(cls, limit, clock):
    class Slow(GaussianNB):
        def fit(self, X, y):
            clock.now += 1
            return super().fit(X, y)

    X, y = toy(12)
    if cls is sdsel.RankingSelector:  # it would be done in fewer than 19 fits
        limit = min(limit, 11)
    with pytest.warns(UserWarning, match="max_time|no better") as caught:
        fitted = make(cls, Slow(), cv=2, max_time=limit).fit(X, y)
    assert "max_time" in str(caught[0].message)
    assert limit <= clock.now <= limit + 4
    assert fitted.best_score_ in fitted.history_["score"]
    if cls is not sdsel.PCACV:
        assert (
            fitted.best_score_
            == dict(evaluations(fitted))[tuple(sorted(fitted.selected_))]
        )


@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.RandomSelector])
def test_time_runs_out_between_the_chunks_of_an_engine(cls, clock, monkeypatch):
    def slowly(self, batch, score=Driver._score_chunk):
        scores = score(self, batch)
        clock.now += 1
        return scores

    monkeypatch.setattr(Driver, "_score_chunk", slowly)
    selector = make(cls, GaussianNB(), n_features_to_select=5, max_time=0.5)
    with pytest.warns(UserWarning, match="max_time") as caught:
        selector.fit(*toy(60))
    assert len(evaluations(selector)) == 1
    short = "not of the size" in str(caught[0].message)
    assert (
        short == (selector.n_features_to_select_ != 5) == (cls is sdsel.ForwardSelector)
    )


@pytest.mark.filterwarnings("ignore:.*max_time")
@pytest.mark.parametrize(
    "cls", [sdsel.ForwardSelector, sdsel.IndividualSelector, sdsel.BackwardSelector]
)
def test_time_for_one_candidate_is_spent_on_a_promising_one(cls, clock):
    class Slow(GaussianNB):
        def fit(self, X, y):
            clock.now += 1
            return super().fit(X, y)

    X, y = toy(12)
    X = X[:, [2, 0, 1] if cls is sdsel.BackwardSelector else [0, 1, 2]]
    limit = 2.5 if cls is sdsel.BackwardSelector else 0.5  # its start takes 2
    tried = evaluations(make(cls, Slow(), cv=2, max_time=limit).fit(X, y))
    assert len(tried[-1][0]) < 3
    assert tried[-1][1] > 0.8


@pytest.mark.filterwarnings("error")
def test_time_to_spare_changes_nothing():
    limited, free = (
        make(sdsel.ForwardSelector, max_time=t).fit(*toy(40)) for t in (999, None)
    )
    assert evaluations(limited) == evaluations(free)


@pytest.mark.parametrize(
    "estimator",
    [
        Lasso(1e-3),
        ExtraTreeRegressor(max_features=None, min_samples_leaf=5),
        KNeighborsRegressor(),
        make_pipeline(FunctionTransformer(), Lasso(1e-3)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_a_shortlist_tries_few_candidates_and_finds_the_useful(cls, estimator):
    X = np.random.default_rng(0).normal(size=(300, 10))
    y = X[:, 4] + X[:, 8]
    if isinstance(estimator, Lasso):
        X[:, 8] *= 1000  # its coefficient is tiny
    selector = make(cls, estimator, shortlist=3, n_features_to_select=2, cv=2).fit(X, y)
    assert sorted(selector.selected_) == [4, 8]
    assert np.bincount(selector.get_evaluations()["n_features"]).max() == 3


def test_a_shortlist_of_categories():
    X, y = customers()
    X = X.astype({"region": "category", "contract": "category"})
    booster = HistGradientBoostingClassifier(max_iter=5, learning_rate=0.5)
    selector = sdsel.ForwardSelector(booster, shortlist=1, n_features_to_select=2, cv=2)
    assert chosen(selector.fit(X, y)) == ["tenure", "contract"]
    assert len(evaluations(selector)) == 2
