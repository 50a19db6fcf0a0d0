"""The centred rows of a table, in the form that is cheapest to decompose.

Only numpy's linear algebra is used. SciPy's has a thread pool of its own, and calls
that alternate between the two wait for each other's spinning threads.
"""

from typing import Any

import numpy as np

from sdsel.core.linalg import centre, sums_of_squares
from sdsel.core.types import Array
from sdsel.extraction.row_blocks import centred_blocks


class Tall:
    """At least as many rows as columns: a columns x columns matrix, made in blocks."""

    def __init__(self, X: Array) -> None:
        self.X, self.origin = X, _find_origin(X)
        products, sums = _products(X, self.origin)
        cancelled = np.outer(sums, sums / len(X))
        self.mean, self._scatter = self.origin + sums / len(X), products - cancelled
        #: Each column's sum of squares, and how much of it had to cancel.
        self.squares: Array = self._scatter.diagonal().clip(min=0)
        self.drift: Array = cancelled.diagonal()
        self._scale = np.ones(X.shape[1])

    def rescale(self, scale: Array) -> None:
        """Multiply the columns by some factors."""
        self._scale = scale

    def eigenpairs(self) -> tuple[Array, Array]:
        """Return the squares along the axes, descending, and a vector for each."""
        scale, varying = self._scale, self._scale > 0
        scaled = self._scatter * scale * scale[:, None]
        values, vectors = np.linalg.eigh(scaled[varying][:, varying])
        axes = np.zeros((len(values), len(scale)))
        axes[:, varying] = vectors.T[::-1]
        return values[::-1], axes

    def axes(self, values: Array, vectors: Array) -> Array:
        """Turn some leading eigenpairs into axes."""
        return vectors

    def root(self) -> Array:
        """Return a small matrix with the singular values and axes of the rows."""
        # A leading column of ones takes up whatever rounding has left of the mean.
        triangle: Any = np.empty((0, len(self.mean) + 1))
        for _, block in centred_blocks(self.X, self.mean, 4 * len(self.mean)):
            rows = np.column_stack([np.ones(len(block)), block])
            triangle = np.linalg.qr(np.concatenate([triangle, rows]), mode="r")
        return np.asarray(triangle[1:, 1:] * self._scale)

    def extents(self, directions: Array) -> Array:
        """Return the rows' sum of squares along each direction, without cancelling."""
        squares, sums = np.zeros((2, len(directions)))
        middle = directions @ (self.mean - self.origin)
        for _, block in centred_blocks(self.X, self.origin, min(len(directions), 256)):
            along = directions @ block.T - middle[:, None]
            squares, sums = squares + sums_of_squares(along.T), sums + along.sum(axis=1)
        return np.asarray(squares - sums**2 / len(self.X))


class Wide:
    """More columns than rows: a centred copy, and its rows x rows products."""

    def __init__(self, X: Array) -> None:
        self._centred, offset = centre(X)
        self.mean = self.origin = offset + X[0]
        self.squares, self.drift = sums_of_squares(self._centred), np.zeros(X.shape[1])

    def rescale(self, scale: Array) -> None:
        """Multiply the columns by some factors."""
        if (scale != 1).any():
            self._centred *= scale

    def eigenpairs(self) -> tuple[Array, Array]:
        """Return the squares along the axes, descending, and a vector for each."""
        values, vectors = np.linalg.eigh(self._centred @ self._centred.T)
        return values[::-1], vectors.T[::-1]

    def axes(self, values: Array, vectors: Array) -> Array:
        """Turn some leading eigenpairs into axes."""
        return np.asarray((vectors / np.sqrt(values)[:, None]) @ self._centred)

    def root(self) -> Array:
        """Return a matrix with the singular values and axes of the rows."""
        return self._centred


def _find_origin(X: Array) -> Array:
    sample = X[:: len(X) // 256 + 1]
    offsets, mean = centre(sample)
    mean += sample[0]
    near_zero = (mean**2 * len(sample) <= 16 * sums_of_squares(offsets)).all()
    return np.zeros_like(mean) if near_zero else mean


def _products(X: Array, origin: Array) -> tuple[Array, Array]:
    """Return the columns' inner products and sums, measured from `origin`."""
    if not origin.any() and X.dtype == np.float64 and X.flags.forc:
        return X.T @ X, np.ones(len(X)) @ X
    products, sums = np.zeros((X.shape[1],) * 2), np.zeros(X.shape[1])
    for _, block in centred_blocks(X, origin, 4 * X.shape[1]):
        products += block.T @ block
        sums += np.ones(len(block)) @ block
    return products, sums
