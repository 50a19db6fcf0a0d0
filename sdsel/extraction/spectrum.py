"""The principal axes of a table: as exact as a centred SVD, and faster where safe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from sdsel.core.linalg import centre, centred_blocks, sums_of_squares
from sdsel.core.messages import listing, warn
from sdsel.core.redundancy import require_variation
from sdsel.core.tables import column_labels, precision, require_finite
from sdsel.core.types import Array, Table

#: Squaring the data leaves errors of 1e-16 of the largest variance. Components above
#: this share of it keep ten digits.
_LEAST_SAFE_SHARE = 1e-6
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Spectrum:
    """The leading axes of the centred, and perhaps standardised, columns."""

    mean: Array
    #: A point near enough to the mean to measure rows from. Zero saves a copy.
    origin: Array
    #: What each centred column was multiplied by. It is 0 for a constant one.
    scale: Array
    #: Each axis's sum of squares, descending, and that of all the data.
    squares: Array
    total: float
    #: (axis, column), orthonormal.
    axes: Array
    #: The varying columns that the axes miss, as rounding noise could explain them.
    lost: list[Any]

    def warn_of_lost_columns(self) -> None:
        """Name the columns that no component can hold."""
        if self.lost:
            warn(
                f"Column {listing(self.lost)} varies, but too little to tell from "
                "rounding noise, so no component holds it. Standardise the columns in "
                "float64 first."
            )


def decompose(
    table: Table,
    X: Array,
    count: Callable[[Array], int] = len,
    *,
    standardise: bool = False,
) -> Spectrum:
    """Find the principal axes of some rows, never beyond its numerical rank.

    `X` is rows of the user's `table` as floats, which tells their names and precision.
    `count` says how many to keep, given their shares of the variance. With
    `standardise`, each varying column is first scaled to a sum of squares of 1.
    """
    (n_rows, n_columns), labels = X.shape, column_labels(table)
    if n_rows < 2:
        raise ValueError("Cannot find axes in 1 sample: at least two rows are needed.")
    tall = n_rows >= n_columns
    with np.errstate(over="ignore", invalid="ignore"):
        if tall:
            origin = _find_origin(X)
            mean, scatter, drift = _scatter(X, origin)
            squares = scatter.diagonal().clip(min=0)
        else:
            centred, mean = centre(X)
            mean = origin = mean + X[0]
            squares, drift = sums_of_squares(centred), np.zeros(n_columns)
    if not np.isfinite(squares.sum()):
        require_finite(X, labels)
        raise ValueError("X has values whose squares overflow float64. Rescale it.")

    # The noise that rounding the input has left in each column, as a length.
    noise = 2 * precision(table) * np.hypot(np.sqrt(squares), np.sqrt(n_rows) * mean)
    varying = squares > (noise**2 if standardise else 0)
    require_variation(~varying)
    scale = varying / (np.sqrt(np.where(varying, squares, 1)) if standardise else 1.0)
    noise *= scale * (1 + np.sqrt(n_columns / n_rows))
    own = squares * scale**2
    total = float(own.sum())

    if tall:
        gram = (scatter * scale * scale[:, None])[np.ix_(varying, varying)]
    else:
        if standardise:
            centred *= scale
        gram = centred @ centred.T
    values, vectors = np.linalg.eigh(gram)
    most = min(n_rows - 1, np.count_nonzero(varying))
    values, vectors = values[::-1][:most], vectors.T[::-1]
    n_kept = min(count(values.clip(min=0) / total), most)
    safe = _LEAST_SAFE_SHARE * (values[0] + drift @ scale**2)
    n_safe = int(np.count_nonzero(values > max(safe, noise.max() ** 2)))
    # Below this length, an axis is lost in the rounding of our own arithmetic.
    floor = 8 * _EPS * np.sqrt(max(X.shape) * max(values[0], 0))
    if tall:
        axes = np.zeros((len(vectors), n_columns))
        axes[:, varying] = vectors

    if n_kept <= n_safe or (
        tall
        and n_safe
        and _are_null(
            X,
            origin,
            mean,
            axes[n_safe:] * scale,
            _noise_along(axes[n_safe:], noise, floor),
        )
    ):
        values = values[: min(n_kept, n_safe)]
        axes = (
            axes[: len(values)]
            if tall
            else (vectors[:n_kept] / np.sqrt(values)[:, None]) @ centred
        )
        lost = _missed(own, values, axes, floor) if n_kept > n_safe else ~varying
    else:
        root = _triangle(X, mean) * scale if tall else centred
        vectors, lengths, _ = linalg.svd(
            root.T, full_matrices=False, check_finite=False
        )
        real = lengths > _noise_along(vectors.T, noise, floor)
        if not real.any():
            raise ValueError(
                "All columns of X are constant, except for rounding noise."
            )
        values, axes = lengths[real] ** 2, vectors.T[real] * varying
        lost, n_kept = (
            _missed(own, values, axes, floor),
            min(count(values / total), most),
        )
        if n_kept < len(values):  # only the columns that would have been kept matter
            lost &= own > values[n_kept - 1]
        values, axes = values[:n_kept], axes[:n_kept]

    names = [labels[j] if labels else j for j in np.flatnonzero(lost & (squares > 0))]
    return Spectrum(mean, origin, scale, values, total, axes, names)


def _missed(own: Array, squares: Array, axes: Array, floor: float) -> Array:
    """Mark the columns whose `own` sum of squares the axes do not account for."""
    return np.asarray((own <= floor**2) | (squares @ np.square(axes) < own / 2))


def _find_origin(X: Array) -> Array:
    sample = X[:: len(X) // 256 + 1]
    offsets, mean = centre(sample)
    mean += sample[0]
    near_zero = (mean**2 * len(sample) <= 16 * sums_of_squares(offsets)).all()
    return np.zeros_like(mean) if near_zero else mean


def _scatter(X: Array, origin: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the scatter matrix, and how much its diagonal had to cancel."""
    if not origin.any() and X.dtype == np.float64 and X.flags.forc:
        products, sums = X.T @ X, np.ones(len(X)) @ X
    else:
        products, sums = np.zeros((X.shape[1],) * 2), np.zeros(X.shape[1])
        for _, block in centred_blocks(X, origin, 4 * X.shape[1]):
            products += block.T @ block
            sums += np.ones(len(block)) @ block
    cancelled = np.outer(sums, sums / len(X))
    return origin + sums / len(X), products - cancelled, cancelled.diagonal()


def _triangle(X: Array, mean: Array) -> Array:
    """Return the triangular QR factor of the centred rows, a block at a time."""
    # A leading column of ones takes up whatever rounding has left of the mean.
    triangle = np.empty((0, X.shape[1] + 1))
    for _, block in centred_blocks(X, mean, 4 * X.shape[1]):
        rows = np.column_stack([np.ones(len(block)), block])
        triangle = np.asarray(np.linalg.qr(np.concatenate([triangle, rows]), mode="r"))
    return triangle[1:, 1:]


def _noise_along(axes: Array, noise: Array, floor: float) -> Array:
    """Return the length that rounding alone could give the data along each axis."""
    return np.asarray(np.maximum(np.sqrt(np.square(axes) @ noise**2), floor))


def _are_null(X: Array, origin: Array, mean: Array, axes: Array, noise: Array) -> bool:
    """Tell whether the data has no extent along some axes, as when collinear."""
    squares, sums = np.zeros((2, len(axes)))
    for _, block in centred_blocks(X, origin, min(len(axes), 256)):
        along = block @ axes.T - axes @ (mean - origin)
        squares, sums = squares + sums_of_squares(along), sums + along.sum(axis=0)
    return bool((squares - sums**2 / len(X) <= noise**2).all())
