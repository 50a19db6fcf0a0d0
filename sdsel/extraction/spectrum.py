"""The principal axes of a table: as exact as a centred SVD, and faster where safe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sdsel.core.messages import listing, warn
from sdsel.core.types import Array, Table
from sdsel.extraction.scatter import Tall, Wide
from sdsel.tables.categories import name_columns
from sdsel.tables.reading import precision, require_finite
from sdsel.tables.redundancy import require_variation

#: Squaring the data leaves errors of 1e-16 of the largest variance. Components above
#: this share of it keep ten digits.
_LEAST_SAFE_SHARE = 1e-6
_EPS = float(np.finfo(np.float64).eps)
#: Within these sums of squares, nothing that follows overflows or loses digits.
_LEAST_SQUARES, _MOST_SQUARES = 1e-200, 1e200
#: Beyond 2 to this power, either way, sums and reciprocals are no longer safe.
_MOST_EXPONENT = 960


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
    if len(X) < 2:
        raise ValueError("Cannot find axes in 1 sample: at least two rows are needed.")
    rows = _scatter(X)
    faint = rows.squares < _LEAST_SQUARES
    constant = faint.copy()
    constant[faint] = (X[:, faint] == X[0, faint]).all(axis=0)
    huge = ~(rows.squares < _MOST_SQUARES) | (abs(rows.mean) > _MOST_SQUARES**0.5)
    solve = partial(_solve, table, len(X), constant, count, standardise)
    if not ((huge | faint) & ~constant).any():
        return solve(rows)

    # Powers of two change no digit. Unless standardised, all columns need the same.
    require_finite(X, labels := name_columns(table))
    powers = np.frexp(abs(X).max(axis=0))[1]
    if not standardise:
        powers[:] = powers[~constant].max()
    powers[constant] = 0
    if len(beyond := np.flatnonzero(abs(powers) > _MOST_EXPONENT)):
        raise ValueError(
            f"Column {listing(labels[j] for j in beyond)} has values so near the "
            "limits of float64 that they overflow or underflow. Rescale X."
        )
    small = solve(_scatter(np.ldexp(X, -powers, dtype=np.float64)))
    mean, origin = np.ldexp(small.mean, powers), np.ldexp(small.origin, powers)
    if standardise:
        scale = np.ldexp(small.scale, -powers)
        return replace(small, mean=mean, origin=origin, scale=scale)
    with np.errstate(over="ignore", under="ignore"):
        squares = np.ldexp([small.total, *small.squares], 2 * powers[~constant][0])
    if not np.isfinite(squares[0]) or squares[-1] < len(X) * np.finfo(float).tiny:
        raise ValueError(
            f"X has values whose squares {'over' if squares[0] > 1 else 'under'}flow "
            "float64, so their variance cannot be stored. Rescale it."
        )
    return replace(
        small, mean=mean, origin=origin, total=float(squares[0]), squares=squares[1:]
    )


def _scatter(X: Array) -> Tall | Wide:
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        return Tall(X) if len(X) >= X.shape[1] else Wide(X)


def _solve(
    table: Table,
    n_rows: int,
    constant: Array,
    count: Callable[[Array], int],
    standardise: bool,
    rows: Tall | Wide,
) -> Spectrum:
    labels, squares = name_columns(table), rows.squares
    length = np.hypot(np.sqrt(squares), np.sqrt(n_rows) * (rows.mean * ~constant))
    noise = 2 * precision(table) * length
    varying = squares > (noise**2 if standardise else 0)
    require_variation(~varying)
    scale = varying / (np.sqrt(np.where(varying, squares, 1)) if standardise else 1.0)
    noise *= scale * (1 + np.sqrt(len(scale) / n_rows))

    rows.rescale(scale)
    finder = _AxisFinder(rows, n_rows, scale, noise, count)
    values, axes, lost = finder.by_squaring() or finder.by_svd()
    names = [labels[j] for j in np.flatnonzero(lost & ~constant)]
    return Spectrum(rows.mean, rows.origin, scale, values, finder.total, axes, names)


class _AxisFinder:
    """Two routes to the kept squares, their axes and a mask of the lost columns.

    `noise` is what rounding the input has left in each scaled column, as a length.
    """

    def __init__(
        self,
        rows: Tall | Wide,
        n_rows: int,
        scale: Array,
        noise: Array,
        count: Callable[[Array], int],
    ) -> None:
        self.rows, self.scale, self.noise, self.count = rows, scale, noise, count
        self.own = rows.squares * scale**2
        self.total = float(self.own.sum())
        self.most = min(n_rows - 1, int(np.count_nonzero(scale)))
        self.values, self.vectors = rows.eigenpairs()
        #: Below this length, an axis is lost in the rounding of our own arithmetic.
        self.floor = 8 * _EPS * np.sqrt(max(n_rows, len(scale)) * abs(self.values[0]))

    def by_squaring(self) -> tuple[Array, Array, Array] | None:
        """Use the eigenpairs, unless a component that is wanted is too faint."""
        values = self.values[: self.most]
        n_wanted = min(self.count(values.clip(min=0) / self.total), self.most)
        safe = _LEAST_SAFE_SHARE * (values[0] + self.rows.drift @ self.scale**2)
        n_safe = int(np.count_nonzero(values > max(safe, self.noise.max() ** 2)))
        if n_wanted > n_safe and not (n_safe and self._is_empty_from(n_safe)):
            return None
        values = values[: min(n_wanted, n_safe)]
        axes = self.rows.axes(values, self.vectors[: len(values)])
        lost = self._missed(values, axes) if n_wanted > n_safe else self.scale == 0
        return values, axes, lost

    def by_svd(self) -> tuple[Array, Array, Array]:
        """Decompose the rows themselves, which is slower and always exact."""
        root = self.rows.root()
        vectors, lengths, _ = np.linalg.svd(root.T, full_matrices=False)
        real = lengths > self._noise_along(vectors.T)
        if not real.any():
            raise ValueError(
                "All columns of X are constant, except for rounding noise."
            )
        values, axes = lengths[real] ** 2, vectors.T[real] * (self.scale > 0)
        lost = self._missed(values, axes)
        n_kept = min(self.count(values / self.total), self.most)
        if n_kept < len(values):  # only the columns that would have been kept matter
            lost &= self.own > values[n_kept - 1]
        return values[:n_kept], axes[:n_kept], lost

    def _is_empty_from(self, first: int) -> bool:
        """Tell whether the rows have no extent along the later axes."""
        if not isinstance(self.rows, Tall):
            return False
        axes = self.vectors[first:]
        extents = self.rows.extents(axes * self.scale)
        return bool((extents <= self._noise_along(axes) ** 2).all())

    def _noise_along(self, axes: Array) -> Array:
        """Return the length that rounding alone could give the data along each axis."""
        return np.asarray(np.sqrt(np.square(axes) @ self.noise**2).clip(min=self.floor))

    def _missed(self, squares: Array, axes: Array) -> Array:
        """Mark the columns whose sum of squares the axes do not account for."""
        explained = squares @ np.square(axes)
        return np.asarray((self.own <= self.floor**2) | (explained < self.own / 2))
