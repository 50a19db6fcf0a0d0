from itertools import combinations

import numpy as np
import pytest
from numpy.linalg import det, inv
from sklearn.exceptions import FitFailedWarning

import sdsel
from tests.helpers import awkward, evaluations, toy


def fisher(X, y):
    groups = [X[y == c] for c in np.unique(y)]
    within = sum((g - g.mean(0)).T @ (g - g.mean(0)) for g in groups)
    total = (X - X.mean(0)).T @ (X - X.mean(0))
    return np.trace(inv(within) @ (total - within))


def bhattacharyya(X, y):
    distances = []
    for a, b in combinations([X[y == c] for c in np.unique(y)], 2):
        A, B, gap = (
            np.atleast_2d(np.cov(a.T)),
            np.atleast_2d(np.cov(b.T)),
            a.mean(0) - b.mean(0),
        )
        M = (A + B) / 2
        distances.append(
            gap @ inv(M) @ gap / 8 + np.log(det(M) / np.sqrt(det(A) * det(B))) / 2
        )
    return np.mean(distances)


@pytest.mark.parametrize("reference", [fisher, bhattacharyya])
@pytest.mark.parametrize("n_columns", [5, 150])
def test_named_criteria_follow_their_formulas_at_any_shift(reference, n_columns):
    X, y = awkward("shifted", 90, n_columns, 3, seed=0)
    selector = sdsel.ForwardSelector(
        criterion=reference.__name__, n_features_to_select=3
    )
    assert selector.fit(X, y).engine_ == "criterion"
    assert not hasattr(selector, "best_error_")
    for subset, score in evaluations(selector, most=20):
        assert score == pytest.approx(reference(X[:, subset] - 1.7e9, y))


def test_a_singular_subset_loses():
    X, y = toy()
    X[:, 3] = X[:, 0] + X[:, 2]
    with pytest.warns(FitFailedWarning, match="singular"):
        selector = sdsel.ExhaustiveSelector(
            criterion="fisher", n_features_to_select=3
        ).fit(X, y)
    assert 1 in selector.selected_


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"criterion": "fisher"}, "only grows with size"),
        ({"criterion": "gini"}, "criterion must be"),
        ({"criterion": fisher, "cv": 3}, "combined with cv"),
        ({"criterion": fisher, "scoring": "f1"}, "combined with scoring"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        sdsel.ForwardSelector(**params).fit(*toy())


def test_perfect_separation_wins_under_fisher():
    X, y = toy()
    assert sdsel.IndividualSelector(criterion="fisher").fit(
        np.c_[X, y], y
    ).selected_.tolist() == [4]
