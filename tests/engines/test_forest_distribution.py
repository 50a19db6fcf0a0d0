"""Over seeds, the forest engine's predictions and scores vary as those of refits do."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from tests.engines.test_forest import make_split, refit, respond, respond_fitted

N_SEEDS = 400
#: The seeds are fixed. A sound engine would fail a comparison this often on others.
LEVEL = 1e-4


def refitted_trees(model, split, n_seeds=N_SEEDS):
    """Predict with one tree a seed. The trees of one forest are such refits."""
    if hasattr(model, "n_estimators"):
        forest = clone(model).set_params(n_estimators=n_seeds, random_state=0)
        trees = refit(forest, split).estimators_
    else:
        seeded = (clone(model).set_params(random_state=seed) for seed in range(n_seeds))
        trees = [refit(tree, split) for tree in seeded]
    return np.array([respond_fitted(tree, split) for tree in trees])


def engine_forests(model, split, n_seeds=N_SEEDS, n_trees=1):
    model, predictions = clone(model), []
    if hasattr(model, "n_estimators"):
        model.n_estimators = n_trees
    for model.random_state in range(n_seeds):
        predictions.append(respond(model, split)[0])
    return np.array(predictions)


def p_value(ours, theirs, split):
    """Compare the scores' distributions, and all the mean predictions at once."""
    truth = split.truth[split.validation]
    if ours.shape[1] > 1:
        truth = np.eye(ours.shape[1])[truth].T
    scores = [
        ((each - truth) ** 2).mean(axis=(1, 2)).round(9) for each in (ours, theirs)
    ]
    # The sum of squared standardised differences, against its values under shuffling.
    both = np.concatenate([ours, theirs]).reshape(2 * len(ours), -1)
    both = (both - both.mean(axis=0)) / (both.std(axis=0) + 1e-3)
    signs = np.tile(np.repeat([1.0, -1.0], len(ours)), (300, 1))
    signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
    observed, *shuffled = np.log(((signs @ both) ** 2).sum(axis=1))
    means = stats.norm.sf(observed, np.mean(shuffled), np.std(shuffled))
    return min(stats.ks_2samp(*scores).pvalue, means)


def case(model, n_classes=2, *, slow=True, **data):
    n_classes *= is_classifier(model)
    name = f"{model}-{n_classes}-{'-'.join(data)}"
    marks = [pytest.mark.slow] * slow
    return pytest.param(model, n_classes, data, id="".join(name.split()), marks=marks)


@pytest.mark.parametrize(
    ("model", "n_classes", "data"),
    [
        case(RandomForestClassifier(), slow=False),
        case(RandomForestClassifier(), 12),
        case(RandomForestClassifier(), 3, weighted=True),
        case(RandomForestClassifier(), missing=True),
        case(RandomForestClassifier(), copies=4),
        case(RandomForestClassifier(), copies=30),
        case(RandomForestClassifier(criterion="entropy"), 4),
        case(RandomForestClassifier(max_features=1)),
        case(RandomForestClassifier(max_features="log2"), copies=3),
        case(RandomForestClassifier(max_features=0.7)),
        case(RandomForestClassifier(max_features=None, max_depth=3)),
        case(RandomForestClassifier(min_samples_leaf=4)),
        case(RandomForestClassifier(min_samples_leaf=0.05), weighted=True),
        case(RandomForestClassifier(min_samples_split=0.2)),
        case(RandomForestClassifier(min_weight_fraction_leaf=0.05)),
        case(RandomForestClassifier(min_impurity_decrease=0.011)),
        case(RandomForestClassifier(bootstrap=False), weighted=True),
        case(RandomForestClassifier(max_samples=30)),
        case(RandomForestClassifier(max_samples=0.4), weighted=True),
        case(RandomForestClassifier(class_weight="balanced"), 4, weighted=True),
        case(RandomForestClassifier(class_weight={0: 0.2, 1: 3}, max_depth=4)),
        case(RandomForestClassifier(class_weight="balanced_subsample", max_depth=3), 4),
        case(RandomForestRegressor(), slow=False),
        case(RandomForestRegressor(max_features="sqrt"), weighted=True, missing=True),
        case(RandomForestRegressor(min_samples_leaf=5, max_samples=1.5)),
        case(ExtraTreesClassifier(), 3, slow=False),
        case(ExtraTreesClassifier(criterion="log_loss"), missing=True),
        case(
            ExtraTreesClassifier(class_weight="balanced", max_depth=4), 4, weighted=True
        ),
        case(ExtraTreesClassifier(bootstrap=True, min_samples_leaf=3)),
        case(ExtraTreesRegressor()),
        case(ExtraTreesRegressor(min_samples_leaf=4), weighted=True, missing=True),
        case(DecisionTreeClassifier(max_features="sqrt"), 3),
        case(DecisionTreeClassifier(splitter="random")),
        case(ExtraTreeRegressor()),
    ],
)
def test_trees_are_distributed_as_refits(model, n_classes, data):
    split = make_split(0, 160, n_classes, n_val=400, **data)
    ours, theirs = engine_forests(model, split), refitted_trees(model, split)
    assert p_value(ours, theirs, split) > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("model", [RandomForestClassifier(), ExtraTreesRegressor()])
def test_the_trees_of_a_forest_are_independent(model):
    split = make_split(1, 100, 2 * is_classifier(model))
    trees = refitted_trees(model, split, 100 * 10)
    theirs = trees.reshape(100, 10, *trees.shape[1:]).mean(axis=1)
    assert p_value(engine_forests(model, split, 100, 10), theirs, split) > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize(
    "mistake",
    [
        {"max_features": 1},
        {"max_features": 3},
        {"min_samples_leaf": 2},
        {"bootstrap": False},
        {"max_samples": 0.6},
    ],
    ids=str,
)
def test_the_comparison_catches_a_wrong_setting(mistake):
    split = make_split(0, 160, 2, n_val=400)
    ours = engine_forests(RandomForestClassifier(**mistake), split)
    assert p_value(ours, refitted_trees(RandomForestClassifier(), split), split) < LEVEL
