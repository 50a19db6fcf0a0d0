"""Which trees and forests are reproduced, and where their seed comes from."""

import copy
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.parameters import is_real, is_share, is_whole
from sdsel.core.supported import (
    Rule,
    Unsupported,
    anything,
    between,
    count,
    either,
    flag,
    one_of,
)
from sdsel.core.types import Estimator, Seed
from sdsel.engines.engine import Engine, Outline, SplitData


def _is_seed(value: Any) -> bool:
    whole = is_whole(value) and 0 <= value < 2**32
    return whole or value is None or isinstance(value, np.random.RandomState)


def _is_positive_float(value: Any) -> bool:
    return is_real(value) and not is_whole(value) and 0 < value < np.inf


def _maps_to_weights(value: Any) -> bool:
    return isinstance(value, dict) and all(map(between(0), value.values()))


_GROWTH: dict[str, Rule] = {
    "max_depth": either(one_of(None), count),
    "min_samples_split": either(is_share, lambda value: count(value) and value > 1),
    "min_samples_leaf": either(count, lambda value: is_share(value) and value < 1),
    "min_weight_fraction_leaf": between(0, 0.5),
    "min_impurity_decrease": between(0),
    "max_features": either(one_of(None, "sqrt", "log2"), count, is_share),
    "random_state": _is_seed,
    "max_leaf_nodes": one_of(None),
    "ccp_alpha": one_of(0),
    "monotonic_cst": one_of(None),
    "categorical_features": one_of(None),
}
_TREE = _GROWTH | {"splitter": one_of("best", "random")}
_FOREST = _GROWTH | {
    "n_estimators": count,
    "bootstrap": flag,
    "max_samples": either(one_of(None), count, _is_positive_float),
    "oob_score": flag,
    "warm_start": flag,
    "n_jobs": anything,
    "verbose": anything,
}
_REGRESSOR = {"criterion": one_of("squared_error")}


def _classifier(*balanced: str) -> dict[str, Rule]:
    return {
        "criterion": one_of("gini", "entropy", "log_loss"),
        "class_weight": either(one_of(None, *balanced), _maps_to_weights),
    }


class ForestEngine(Engine):
    """Predicts as the estimator would with another seed."""

    name = "forest"
    supported = {  # noqa: RUF012
        DecisionTreeClassifier: _TREE | _classifier("balanced"),
        ExtraTreeClassifier: _TREE | _classifier("balanced"),
        DecisionTreeRegressor: _TREE | _REGRESSOR,
        ExtraTreeRegressor: _TREE | _REGRESSOR,
        RandomForestClassifier: _FOREST | _classifier("balanced", "balanced_subsample"),
        ExtraTreesClassifier: _FOREST | _classifier("balanced", "balanced_subsample"),
        RandomForestRegressor: _FOREST | _REGRESSOR,
        ExtraTreesRegressor: _FOREST | _REGRESSOR,
    }
    takes_weights = takes_missing = takes_sparse = True
    # Two seeds of one random tree can differ by nearly this much.
    tolerance = 0.25

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        on_all_rows = not getattr(model, "bootstrap", True)
        if on_all_rows and (model.max_samples is not None or model.oob_score):
            raise Unsupported("max_samples and oob_score need bootstrap=True")
        histogram_bytes = 8 * outline.n_classes * outline.fewest_rows
        if histogram_bytes > MEMORY_BUDGET / 2 or outline.fewest_rows > 2**23:
            raise Unsupported("there are too many rows and classes for the fast engine")
        self._seed = _draw_seed(model.random_state)

    def prepare(self, split: SplitData) -> object:
        from sdsel.engines.forest.split_model import ForestModel

        return ForestModel(self.model, self._seed, split, self.outline.classes)


def _draw_seed(random_state: Seed) -> int:
    """Draw one seed for all subsets. Like clone, leave a given generator as it is."""
    if random_state is None:
        return int(np.random.randint(2**31 - 1))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState):
        return int(copy.deepcopy(random_state).randint(2**31 - 1))
    return int(random_state)
