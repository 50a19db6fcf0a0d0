"""Numerics that engines and extractors share."""

from typing import NamedTuple

import numpy as np

from sdsel.core.types import Array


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


def leading_signs(rows: Array) -> Array:
    """Return the sign of each row's largest entry, the first if some nearly tie."""
    sizes = np.abs(rows)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1)
    return np.asarray(np.sign(rows[np.arange(len(rows)), leading]))
