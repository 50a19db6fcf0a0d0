"""Which coefficients of a linear model the data can identify, whatever its units."""

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.types import Array

#: Columns of unit length are collinear if a combination is shorter than this, as in R.
COLLINEAR = 1e-7
#: A residual sum of squares under this share of the total is rounding: a perfect fit.
PERFECT_FIT = 1e-20
#: A column that varies by less than this share of its values is constant.
_CONSTANT = 1e-14
_BLOCK_ROWS = 4096


def triangular_factor(X: Array, weights: Array | None, *, intercept: bool) -> Array:
    """Return R of the QR factorisation of the columns, each scaled to unit length.

    With an intercept they are centred first, and a constant column becomes zero.
    """
    if weights is not None:
        X, weights = X[weights > 0], weights[weights > 0] / weights.max()
    X = np.array(X, dtype=float, order="F")
    # A power of two rounds nothing, and keeps the squares within range.
    X *= np.ldexp(1.0, -np.frexp(np.abs(X).max(axis=0))[1].clip(-1000))
    if intercept:
        for _ in range(2):  # the second pass removes the rounding of the first mean
            X -= np.average(X, axis=0, weights=weights)
        X[:, np.abs(X).max(axis=0) < _CONSTANT] = 0
    if weights is not None:
        X *= np.sqrt(weights)[:, None]
    parts = [np.linalg.qr(X[rows], "r") for rows in blocks(len(X), _BLOCK_ROWS)]
    factor = parts[0] if len(parts) == 1 else np.linalg.qr(np.vstack(parts), "r")
    lengths = np.linalg.norm(factor, axis=0)
    return np.asarray(factor / np.where(lengths > 0, lengths, 1))
