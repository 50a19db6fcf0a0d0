"""Checks of constructor parameters."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from sdsel.core.messages import brief


def is_whole(value: object) -> bool:
    """Tell whether `value` is an integer and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: object) -> bool:
    """Tell whether `value` is a number and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_share(value: Any) -> bool:
    """Tell whether `value` is a float in (0, 1]. The integer 1 is a count."""
    return is_real(value) and not is_whole(value) and bool(0 < value <= 1)


def is_selector(value: object) -> bool:
    """Tell whether `value` is a feature selector, and not the class of one."""
    return hasattr(value, "get_support") and not isinstance(value, type)


def is_flat(estimator: object) -> bool:
    """Tell whether an estimator holds only plain values: no list and no estimator."""
    return all(v is None or np.isscalar(v) for v in vars(estimator).values())


def require(valid: object, name: str, expected: str, value: object) -> None:
    """Refuse a parameter unless it is `valid`, and say what was expected."""
    if not valid:
        raise ValueError(f"{name} must be {expected}, got {brief(value)}.")


def require_count(
    value: Any, name: str, *, minimum: int = 1, optional: bool = False
) -> None:
    """Refuse anything but a whole number from `minimum` up, or an optional None."""
    valid = (optional and value is None) or (is_whole(value) and value >= minimum)
    expected = f"a whole number of at least {minimum}{', or None' * optional}"
    require(valid, name, expected, value)


def require_flag(value: object, name: str) -> None:
    """Refuse anything but a boolean."""
    require(isinstance(value, bool | np.bool_), name, "True or False", value)
