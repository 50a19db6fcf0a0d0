"""Centring and projecting a tall table in blocks of rows, to spare memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.types import Array, Table
from sdsel.tables.reading import densify

#: The numbers in a block of rows, few enough to stay in cache.
_BLOCK_CELLS = 2**18


def centred_blocks(
    X: Table, origin: Array, min_rows: int = 1
) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of rows less `origin`, in float64, to be read at once."""
    parts = blocks(X.shape[0], max(_BLOCK_CELLS // X.shape[1], min_rows))
    order: Any = "F" if isinstance(X, np.ndarray) and np.isfortran(X) else "C"
    buffer = np.empty((-(-X.shape[0] // len(parts)), X.shape[1]), order=order)
    as_it_is = isinstance(X, np.ndarray) and X.dtype == np.float64 and not origin.any()
    for rows in parts:
        if as_it_is:
            yield rows, X[rows]
            continue
        block = buffer[: rows.stop - rows.start]
        np.subtract(densify(X[rows]), origin, out=block)
        yield rows, block


def project(X: Table, mean: Array, weights: Array) -> Array:
    """Return ``(X - mean) @ weights``, computed in float64, in the type of `X`."""
    result = np.empty((X.shape[0], weights.shape[1]), dtype=X.dtype)
    # Each block reads all the weights, so it should not be much smaller than they are.
    for rows, block in centred_blocks(X, mean, min(weights.shape[1], 256)):
        np.matmul(block, weights, out=result[rows], casting="same_kind")
    return result
