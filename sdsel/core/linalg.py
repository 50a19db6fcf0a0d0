"""Numerics that engines and extractors share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.tables import densify
from sdsel.core.types import Array, Table

#: The numbers in a block of rows, few enough to stay in cache.
_BLOCK_CELLS = 2**18


class Mean(NamedTuple):
    """A mean as a nearby point and the rest, which keeps the digits of shifted data."""

    origin: Array
    offset: Array

    def subtract_from(self, rows: Array) -> Array:
        """Return some rows less the mean. They may lack the last columns."""
        centred: Array = rows - self.origin[: rows.shape[1]]
        centred -= self.offset[: rows.shape[1]]
        return centred

    def minus(self, other: "Mean") -> Array:
        """Return the way from another mean to this one."""
        return np.asarray((self.origin - other.origin) + (self.offset - other.offset))


def centre_in_place(rows: Array, weights: Array | None = None) -> Mean:
    """Subtract the rows' mean, and multiply them by the roots of their weights.

    Subtracting a row first is exact on shifted data, and leaves a constant column
    exactly zero. A vast cell in that row erases no more than it does through the mean.
    """
    origin = rows[0 if weights is None else weights.argmax()].copy()
    rows -= origin
    shares = np.ones(len(rows)) if weights is None else weights
    offset = shares @ rows / shares.sum()
    rows -= offset
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return Mean(origin, offset)


def centre(X: Array) -> tuple[Array, Array]:
    """Return the rows less their mean, and that mean less the first row."""
    centred = np.array(X, dtype=np.float64)
    return centred, centre_in_place(centred).offset


def nearest_to_zero(X: Array) -> Array:
    """Return the point of each column's range that is nearest to zero.

    Subtracting it takes a shift away, and makes no value larger. So unlike a row or
    the mean, it cannot erase a column that has one vast cell.
    """
    return np.asarray(np.minimum(np.maximum(X.min(axis=0), 0), X.max(axis=0)))


def sums_of_squares(X: Array) -> Array:
    """Return each column's sum of squares."""
    return np.asarray(np.einsum("ij,ij->j", X, X))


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


def leading_signs(rows: Array) -> Array:
    """Return the sign of each row's largest entry, the first if some nearly tie."""
    sizes = np.abs(rows)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1)
    return np.asarray(np.sign(rows[np.arange(len(rows)), leading]))
