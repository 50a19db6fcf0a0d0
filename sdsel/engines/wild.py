"""Keeping from the kernels the columns whose values would break their arithmetic."""

import numpy as np

from sdsel.core.types import Array

#: Magnitudes up to this need no closer look.
_PLAIN = 1e30
#: Beside a value this many times the typical one, squares would leave float64's range.
_WILD = 1e100


def blank_wild_columns(train: Array, validation: Array) -> tuple[Array, Array, Array]:
    """Zero the columns with a vast or undefined value, and also return their mask."""
    tables = [train] if validation is train else [train, validation]
    wild = np.zeros(train.shape[1], dtype=bool)
    if all(X.min() > -_PLAIN and X.max() < _PLAIN for X in tables):
        return train, validation, wild
    sample = abs(train[:: len(train) // 15 + 1])
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    typical = sample[len(sample) // 2] if len(sample) else 1.0
    for X in tables:
        wild |= ~(abs(X).max(axis=0) / _WILD <= typical)
    tables = [np.where(wild, 0.0, X) for X in tables]
    return tables[0], tables[-1], wild
