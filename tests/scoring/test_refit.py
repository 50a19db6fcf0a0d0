import os
from collections import Counter

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

import sdsel
from tests.helpers import (
    SEARCHES,
    awkward,
    evaluations,
    quick,
    refit_score,
    splits_of,
    toy,
)


@pytest.mark.parametrize(
    ("direction", "search"),
    [("forward", sdsel.ForwardSelector), ("backward", sdsel.BackwardSelector)],
)
@pytest.mark.parametrize(
    ("estimator", "scoring", "load"),
    [(LogisticRegression(), "neg_log_loss", load_wine), (Lasso(), "r2", load_diabetes)],
)
def test_chooses_what_scikit_learn_chooses(direction, search, estimator, scoring, load):
    X, y = load(return_X_y=True)
    X = scale(X[:, :8])
    common = {
        "n_features_to_select": 4,
        "scoring": scoring,
        "cv": KFold(3, shuffle=True, random_state=0),
    }
    ours = search(estimator, engine="refit", **common).fit(X, y)
    theirs = SequentialFeatureSelector(estimator, direction=direction, **common).fit(
        X, y
    )
    assert ours.engine_ == "refit"
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize(
    "scoring", ["balanced_accuracy", "f1_macro", "jaccard_macro", "roc_auc_ovr"]
)
def test_scores_equal_a_plain_loop(scoring):
    X, y = awkward("plain", 60, 4, 3, seed=0)
    y, splits = np.array(["b", "a", "c"])[y], splits_of(X, y)
    tree = DecisionTreeClassifier(random_state=0)
    for subset, score in evaluations(
        sdsel.ForwardSelector(tree, scoring=scoring, cv=splits, engine="refit").fit(
            X, y
        )
    ):
        assert score == pytest.approx(refit_score(tree, X, y, splits, subset, scoring))


def test_several_targets():
    X, y = toy()
    Y, splits = X[:, [1, 3]] + y[:, None] / 9, splits_of(X, y)
    selector = sdsel.ForwardSelector(
        LinearRegression(), n_features_to_select=2, cv=splits
    ).fit(X, Y)
    assert sorted(selector.selected_) == [1, 3]
    assert selector.best_score_ == pytest.approx(
        refit_score(LinearRegression(), X, Y, splits, [1, 3], "r2")
    )


@pytest.mark.parametrize("search", SEARCHES)
def test_no_subset_is_scored_twice(search):
    X, y = awkward("plain", 40, 5, 2, seed=0)
    seen = Counter()

    def scorer(model, X_val, y_val):
        seen[X_val.tobytes()] += 1
        return model.score(X_val, y_val)

    selector = quick(search, GaussianNB(), scoring=scorer, cv=splits_of(X, y, 1)).fit(
        X, y
    )
    assert set(seen.values()) == {1}
    assert len(seen) == len(evaluations(selector))


def process_id(model, X, y):
    return os.getpid()


@pytest.fixture
def eager_workers(monkeypatch):
    monkeypatch.setattr("sdsel.scoring.refit._DISPATCH_SECONDS", 0)
    monkeypatch.setattr("sdsel.scoring.refit._START_SECONDS", 0)


@pytest.mark.usefixtures("eager_workers")
def test_workers_give_the_same_scores():
    X, y = awkward("plain", 80, 6, 3, seed=0)
    tree = DecisionTreeClassifier(max_features=1)
    one, two = (
        quick(sdsel.FloatingSelector, tree, cv=2, n_jobs=n, engine="refit").fit(X, y)
        for n in (1, 2)
    )
    assert evaluations(one) == evaluations(two)


@pytest.mark.usefixtures("eager_workers")
def test_parallel_config_reaches_the_refits():
    with joblib.parallel_config(n_jobs=2):
        selector = sdsel.ForwardSelector(GaussianNB(), scoring=process_id, cv=2).fit(
            *toy()
        )
    assert selector.history_["score"][-1] != os.getpid()


class Fussy(GaussianNB):
    """Fails on two columns."""

    def fit(self, X, y):
        if X.shape[1] == 2:
            raise RuntimeError("not two")
        return super().fit(X, y)


@pytest.mark.parametrize("search", SEARCHES)
def test_failed_candidates_lose_and_the_search_goes_on(search):
    with pytest.warns(FitFailedWarning, match="RuntimeError: not two") as caught:
        selector = quick(search, Fussy(), cv=2).fit(*toy())
    table = selector.get_evaluations()
    assert len(caught) == 1
    assert_array_equal(np.isnan(table["score"]), table["n_features"] == 2)
    assert {1, 3} <= set(table["n_features"])
    assert 2 in selector.selected_
    assert selector.n_features_to_select_ != 2


@pytest.mark.parametrize(
    "search", [sdsel.ForwardSelector, sdsel.BackwardSelector, sdsel.IndividualSelector]
)
def test_a_scorer_that_gives_nan_for_one_column(search):
    X, y = toy()
    X[:, 0] += 1000

    def scorer(model, X, y):
        return np.nan if X.max() > 500 else model.score(X, y)

    with pytest.warns(FitFailedWarning, match="NaN"):
        selector = quick(search, KNeighborsClassifier(1), scoring=scorer, cv=2).fit(
            X, y
        )
    assert_allclose(selector.selected_, [2])


@pytest.mark.parametrize("search", [*SEARCHES, sdsel.PCACV])
def test_the_scorers_own_error_if_all_fail(search):
    with pytest.raises(ValueError, match="Target is multiclass"):
        quick(search, scoring="f1", cv=2).fit(*awkward("plain", 30, 3, 3, seed=0))


def test_an_error_if_every_allowed_size_fails():
    with pytest.raises(RuntimeError, match="not two"):
        sdsel.ForwardSelector(Fussy(), n_features_to_select=2, cv=2).fit(*toy())
    with pytest.raises(ValueError, match="NaN"):
        sdsel.ForwardSelector(scoring=lambda *_: np.nan, cv=2).fit(*toy())
