"""Published outputs of P. Somol's Feature Selection Toolbox 4, on the WDBC data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, scale

import sdsel

X, y = load_breast_cancer(return_X_y=True)
train = np.concatenate([np.flatnonzero(y == c)[: np.sum(y == c) // 2] for c in (0, 1)])
SETUP = {"cv": [(train, np.setdiff1d(np.arange(len(y)), train))], "scoring": "accuracy"}


def test_forward_on_z_scores():
    selector = sdsel.ForwardSelector(KNeighborsClassifier(1), max_steps=5, **SETUP).fit(
        scale(X), y
    )
    assert selector.order_.tolist() == [22, 3, 5, 20, 26]
    assert_allclose(285 * selector.history_["score"], [257.5, 267, 268, 266, 267])


def test_forward_behind_a_scaler():
    estimator = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))
    selector = sdsel.ForwardSelector(estimator, max_steps=5, **SETUP).fit(X, y)
    assert selector.order_.tolist() == [22, 28, 8, 2, 14]
    assert_allclose(285 * selector.history_["score"][1:], [266, 270, 273, 271])


def test_backward_with_three_neighbours():
    selector = sdsel.BackwardSelector(
        KNeighborsClassifier(3), n_features_to_select=7, **SETUP
    )
    assert selector.fit(X, y).get_support(indices=True).tolist() == [
        2,
        13,
        20,
        21,
        22,
        25,
        29,
    ]
    assert 285 * selector.best_score_ == pytest.approx(271)


def test_balanced_accuracy_of_one_subset():
    selector = sdsel.ForwardSelector(
        KNeighborsClassifier(3), initial=[6, 7, 15, 17], cv=SETUP["cv"]
    )
    assert selector.fit(X, y).initial_score_ == pytest.approx(0.898703488985, abs=1e-12)
