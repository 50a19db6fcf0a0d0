"""Recognising the estimators and transformers whose results we reproduce.

A table of supported parameters lists every parameter of a class, with the values
that are reproduced. A parameter that it does not list, such as one that a later
scikit-learn adds, sends the estimator to ``refit``.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sdsel.core.parameters import is_real, is_whole
from sdsel.core.types import Estimator

Rule = Callable[[Any], object]
SupportedParameters = Mapping[type, Mapping[str, Rule]]


class Unsupported(Exception):
    """Something cannot be reproduced. The message says which setting is why."""


def one_of(*values: object) -> Rule:
    """Accept these values only."""
    return lambda value: (value is None or np.isscalar(value)) and value in values


def between(low: float, high: float = np.finfo(float).max) -> Rule:
    """Accept a single number in a closed range."""
    return lambda value: is_real(value) and low <= value <= high


def either(*rules: Rule) -> Rule:
    """Accept what any of the rules accepts."""
    return lambda value: any(rule(value) for rule in rules)


def flag(value: object) -> bool:
    """Accept True and False."""
    return isinstance(value, bool | np.bool_)


def count(value: Any) -> bool:
    """Accept a positive whole number."""
    return is_whole(value) and value > 0


def anything(value: object) -> bool:
    """Accept any value of a parameter that has no effect on predictions."""
    return True


def require_supported(estimator: Estimator, supported: SupportedParameters) -> None:
    """Raise `Unsupported` unless every parameter has a value that is listed."""
    rules = supported[type(estimator)]
    for name, value in estimator.get_params(deep=False).items():
        if name not in rules or not rules[name](value):
            raise Unsupported(
                f"{type(estimator).__name__} has no fast engine with {name}={value!r}"
            )
