"""Keeping from the kernels the columns whose values would break their arithmetic."""

import numpy as np

from sdsel.core.linalg import sums_of_squares
from sdsel.core.types import Array

#: A column this many times larger or smaller than usual has squares out of range.
_EXTREME = 1e100


def blank_extreme_columns(
    values: Array, *, takes_missing: bool, scale_free: bool
) -> tuple[Array, Array]:
    """Zero the columns with a vast, tiny or undefined size, and return their mask too.

    For an engine that is `scale_free`, the usual size is that of the median column.
    """
    with np.errstate(over="ignore"):
        squares = sums_of_squares(values)  # one quick pass clears most tables
    if ((squares > 1 / _EXTREME) & (squares < _EXTREME)).all():
        return values, np.zeros(len(squares), dtype=bool)
    high, low = (np.fmax, np.fmin) if takes_missing else (np.maximum, np.minimum)
    sizes = high(high.reduce(values, initial=0), -low.reduce(values, initial=0))
    usual, ordinary = 1.0, np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    if scale_free and len(ordinary):
        usual = ordinary[(len(ordinary) - 1) // 2]
    with np.errstate(over="ignore"):
        ratios = sizes / usual
    extreme = ~(ratios <= _EXTREME) | ((sizes > 0) & (ratios < 1 / _EXTREME))
    return np.where(extreme, 0.0, values) if extreme.any() else values, extreme
