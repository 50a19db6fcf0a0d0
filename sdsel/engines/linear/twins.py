"""Keeping tied the *twins* of a removal: rows that differ only in the removed column.

Subtracting that column's term leaves its rounding behind, and a ranking would order the
twins by it. They are found by a 64-bit hash, which two other rows share too seldom to
matter.
"""

import numpy as np

from sdsel.core.types import Array


def tie_twins(outputs: Array, values: Array, positions: Array) -> Array:
    """Give each row the outputs of one of its twins.

    `outputs` is (removal, output, row), and `values` is (column, row). Each removal
    drops the column at one of the `positions`.
    """
    hashes = _hash(values)
    keys = hashes.sum(axis=0) - hashes[positions]
    order = keys.argsort()
    keys = np.take_along_axis(keys, order, axis=1)
    is_first = np.ones(keys.shape, dtype=bool)
    is_first[:, 1:] = keys[:, 1:] != keys[:, :-1]
    if is_first.all():
        return outputs
    firsts = np.maximum.accumulate(is_first * np.arange(keys.shape[1]), axis=1)
    sources = np.empty_like(order)
    np.put_along_axis(sources, order, np.take_along_axis(order, firsts, axis=1), axis=1)
    return np.take_along_axis(outputs, sources[:, None], axis=2)


def _hash(values: Array) -> Array:
    """Scramble the bits of each value, in another way for each column."""
    hashes: Array = (values + 0.0).view(np.uint64)  # adding zero merges -0.0 with 0.0
    shape = 3, len(values), 1
    for factors in np.random.default_rng(0).integers(0, 2**64, shape, np.uint64) | 1:
        hashes ^= hashes >> 32
        hashes *= factors
    return hashes
