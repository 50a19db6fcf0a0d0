import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sdsel import TreeSelector
from sdsel.selection.pruning import _count_mistakes
from tests.helpers import awkward, toy


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shift", [1, 3])
def test_noise_is_left_out(seed, shift):
    X, y = np.random.default_rng(seed).normal(size=(2000, 40)), np.arange(2000) % 2
    X[:, 17] += shift * y
    selected = TreeSelector(random_state=seed).fit(X, y).selected_
    assert selected[0] == 17
    assert len(selected) <= 3


def test_pruning_one_tree_equals_refitting_with_each_penalty():
    X, y = awkward("imbalanced", 400, 4, 3, seed=0)
    tree = DecisionTreeClassifier(class_weight="balanced", random_state=0)
    penalties, held = np.geomspace(1e-4, 0.3, 15), np.arange(400) % 5 < 2
    grown, one_hot = clone(tree).fit(X[~held], y[~held]), np.eye(3)[y[held]]
    refits = [
        clone(tree).set_params(ccp_alpha=a).fit(X[~held], y[~held]) for a in penalties
    ]
    expected = [(model.predict(X[held]) != y[held]) @ one_hot for model in refits]
    assert_allclose(_count_mistakes(grown, X[held], one_hot, penalties).T, expected)


def test_features_that_only_help_together():
    X = np.random.default_rng(0).uniform(-1, 1, size=(1500, 3))
    assert {0, 1} <= set(
        TreeSelector(random_state=0).fit(X, X[:, 0] * X[:, 1] > 0).selected_
    )


@pytest.mark.filterwarnings("ignore:n_features_to_select asks")
@pytest.mark.parametrize(("size", "count"), [(1, 1), (3, 3), ((2, 4), 2), (1.0, 4)])
def test_a_size_keeps_the_most_important(size, count):
    selected = (
        TreeSelector(n_features_to_select=size, random_state=0)
        .fit(*toy(n_rows=200))
        .selected_
    )
    assert selected[0] == 2
    assert len(selected) >= count if isinstance(size, tuple) else len(selected) == count


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3, max_depth=2, random_state=0),
        GradientBoostingRegressor(n_estimators=2, random_state=0),
    ],
)
def test_a_given_model_is_fitted_as_it_is_and_a_frozen_one_only_read(model):
    X, y = awkward("plain", 200, 30, 2, seed=0)
    fitted = clone(model).fit(X, y)
    importances = fitted.feature_importances_
    expected = np.argsort(-importances)[: np.count_nonzero(importances)]
    assert_array_equal(TreeSelector(model).fit(X, y).selected_, expected)
    assert_array_equal(
        TreeSelector(FrozenEstimator(fitted)).fit(0 * X).selected_, expected
    )


def test_a_model_that_is_no_tree():
    with pytest.raises(ValueError, match="tree or a forest"):
        TreeSelector(GaussianNB()).fit(*toy())


def test_a_tree_with_too_few_splits():
    with pytest.raises(ValueError, match="no split"):
        TreeSelector(DecisionTreeClassifier(ccp_alpha=0.9)).fit(*toy())
    with pytest.warns(UserWarning, match=r"asks for 2.*only 1"):
        TreeSelector(DecisionTreeClassifier(max_depth=1), n_features_to_select=2).fit(
            *toy()
        )
