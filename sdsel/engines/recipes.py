"""Recognising the estimators whose results an engine reproduces exactly.

An engine lists every parameter of an estimator with the values that it reproduces.
A parameter that it does not list, such as one that a later scikit-learn adds, sends
the estimator to ``refit``.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sdsel.core.parameters import is_real, is_whole
from sdsel.core.types import Array, Estimator
from sdsel.engines.base import Unsupported

Rule = Callable[[Any], object]
Recipes = Mapping[type, Mapping[str, Rule]]


def one_of(*values: object) -> Rule:
    """Accept these values only."""
    return lambda value: (value is None or np.isscalar(value)) and value in values


def between(low: float, high: float = np.finfo(float).max) -> Rule:
    """Accept a single number in a closed range."""
    return lambda value: is_real(value) and low <= value <= high


def flag(value: object) -> bool:
    """Accept True and False."""
    return isinstance(value, bool | np.bool_)


def count(value: Any) -> bool:
    """Accept a positive whole number."""
    return is_whole(value) and value > 0


def anything(value: object) -> bool:
    """Accept any value of a parameter that has no effect on predictions."""
    return True


SCALERS: Recipes = {
    StandardScaler: {"copy": flag, "with_mean": flag, "with_std": flag},
    MinMaxScaler: {"copy": flag, "clip": flag, "feature_range": anything},
}


def require_recipe(estimator: Estimator, recipes: Recipes) -> None:
    """Raise `Unsupported` unless every parameter has a value that is listed."""
    rules = recipes[type(estimator)]
    for name, value in estimator.get_params(deep=False).items():
        if name not in rules or not rules[name](value):
            raise Unsupported(
                f"{type(estimator).__name__} has no fast engine with {name}={value!r}"
            )


def is_flat(estimator: Estimator) -> bool:
    """Tell whether an estimator holds only plain values, and so no other estimator."""
    return all(
        value is None or np.isscalar(value) for value in vars(estimator).values()
    )


def split_scalers(estimator: Estimator) -> tuple[list[Estimator], Estimator]:
    """Separate a pipeline of scalers and a model. Any other estimator is the model."""
    if type(estimator) is not Pipeline:
        return [], estimator
    *before, model = (step for _, step in estimator.steps)
    scalers = [step for step in before if step not in (None, "passthrough")]
    if all(type(step) in SCALERS for step in scalers):
        return scalers, model
    return [], estimator


def apply_scalers(
    scalers: list[Estimator], train: Array, validation: Array
) -> tuple[Array, Array]:
    """Scale both sides as learned from the training rows.

    Scalers treat each column alone, so doing it once serves every subset.
    """
    for scaler in scalers:
        # Centring first keeps the digits that a scaler loses on shifted data.
        train, validation = train - train[0], validation - train[0]
        fitted = clone(scaler).set_output(transform="default").fit(train)
        train, validation = fitted.transform(train), fitted.transform(validation)
    return train, validation
