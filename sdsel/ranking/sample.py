"""The rows that a ranker learns from: sampled if many, and in comparable units.

Throughout this package a target `y` is class codes if it has one axis, and the
numbers to predict if it has two.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import orth

from sdsel.core.batches import NOTHING
from sdsel.core.types import Array, Table
from sdsel.tables.reading import densify

#: Classes are told apart by this many indicators at most, those of the largest.
_MOST_CLASSES = 32
#: What is left of a standardised column is rounding if its variance is below this.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Sample:
    """Training rows as numbers, with NaN for a gap."""

    X: Table
    y: Array
    #: Each row's positive weight, and its group.
    weights: Array | None = None
    groups: Array | None = None
    #: The positions of the columns that are in anyway. Others count by what they add.
    fixed: Array = field(default_factory=NOTHING.copy)
    #: Each column's feature. None gives each column its own.
    owners: Array | None = None

    def take_rows(self, rows: Array) -> Self:
        """Keep some rows, and number the classes that are left from 0."""
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        y = self.y[rows]
        y = np.unique(y, return_inverse=True)[1] if has_classes(y) else y
        return replace(self, X=self.X[rows], y=y, weights=weights, groups=groups)

    def take_columns(self, columns: Array) -> Self:
        """Keep some columns."""
        fixed = np.flatnonzero(np.isin(columns, self.fixed))
        owners = None if self.owners is None else self.owners[columns]
        return replace(self, X=self.X[:, columns], fixed=fixed, owners=owners)

    def draw(self, most: int) -> Self:
        """Return at most `most` rows, dense."""
        if len(self.y) > most:
            rows, weights = draw_rows(self.y, self.weights, most)
            return replace(self.take_rows(rows), weights=weights).draw(most)
        return replace(self, X=densify(self.X))

    def beyond_fixed(self, values: Array) -> Array:
        """Standardise some columns, and take off what the fixed ones fit linearly."""
        values = standardise(values, self.weights)
        if len(self.fixed):
            basis = self.fixed_basis()
            values -= basis @ ((basis.T * self.shares()) @ values)
            values[:, self.shares() @ values**2 < ROUNDING] = 0
        return values

    def adjusted(self) -> Array:
        """Return `X` with each free column cut to what the fixed ones lack."""
        if not len(self.fixed):
            return np.asarray(self.X)
        X = self.beyond_fixed(self.X)
        X[:, self.fixed] = self.X[:, self.fixed]
        return X

    def fixed_basis(self) -> Array:
        """Return uncorrelated, standardised columns that span the fixed ones."""
        if not len(self.fixed):
            return np.empty((len(self.y), 0))
        root = np.sqrt(self.shares())[:, None]
        fixed = standardise(densify(self.X[:, self.fixed]), self.weights)
        return np.asarray(orth(root * fixed) / root)

    def shares(self) -> Array:
        """Return the rows' weights, with a sum of 1."""
        return _shares(self.weights, len(self.y))


def has_classes(y: Array) -> bool:
    """Tell class codes from regression targets."""
    return y.ndim == 1


def indicators(codes: Array) -> Array:
    """Return a column of 0 and 1 for each of the largest classes."""
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # Of two classes, a second column would only repeat the first.
    largest = largest[: 1 if len(largest) == 2 else _MOST_CLASSES]
    return np.asarray(codes[:, None] == largest, dtype=np.float64)


def as_targets(y: Array, weights: Array | None = None) -> Array:
    """Return classes or numbers as standardised columns, which all count alike."""
    return standardise(indicators(y) if has_classes(y) else y, weights)


def effective_weights(weights: Array | None, n_rows: int) -> Array:
    """Scale weights to add up to the number of equal rows that would tell as much."""
    shares = _shares(weights, n_rows)
    return np.ones(n_rows) if weights is None else shares / (shares @ shares)


def draw_rows(y: Array, weights: Array | None, most: int) -> tuple[Array, Array | None]:
    """Pick `most` rows, with the classes as even as they can be, and weigh them.

    Within a class this is priority sampling (Duffield, Lund and Thorup): heavy rows go
    first, and a light one that is picked stands for those that were passed over. The
    seed is fixed, so that a ranking depends on its rows and nothing else.
    """
    codes = y if has_classes(y) else np.zeros(len(y), dtype=np.intp)
    luck = 1 - np.random.default_rng(0).random(len(y))
    priorities = (1 if weights is None else weights) / luck
    rows = np.argsort(-priorities)
    rows = rows[np.argsort(_turns(codes[rows]), kind="stable")]
    picked, passed = np.sort(rows[:most]), rows[most:]
    if weights is None:
        return picked, None
    least = np.zeros(codes.max() + 1)
    np.maximum.at(least, codes[passed], priorities[passed])
    return picked, np.maximum(weights[picked], least[codes[picked]])


def _turns(codes: Array) -> Array:
    """Let the classes take turns to give rows, so that a rare class gives them all."""
    by_class = np.argsort(codes, kind="stable")
    ordered = codes[by_class]
    place = np.arange(len(codes)) - np.searchsorted(ordered, ordered)
    turns = np.empty_like(place)
    # Two rows at a time: one alone would have no neighbour of its own class.
    turns[by_class] = place // 2 * (ordered[-1] + 1) + ordered
    return turns


def _shares(weights: Array | None, n_rows: int) -> Array:
    weights = np.ones(n_rows) if weights is None else weights / weights.max()
    return np.asarray(weights / weights.sum())


def fill_gaps(X: Array) -> Array:
    """Return the columns with their mean in each gap, or 0 if they have no value."""
    if not (gaps := np.isnan(X)).any():
        return X
    counts = np.maximum(len(X) - gaps.sum(axis=0), 1)
    return np.where(gaps, np.sum(X / counts, axis=0, where=~gaps), X)


def unit_range(X: Array) -> Array:
    """Return the columns scaled to [0, 1], in float64, with the mean in each gap."""
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    span = np.subtract(high, low, dtype=np.float64)
    scaled: Array = np.subtract(X, low, dtype=np.float64, order="C")
    scaled /= np.where(span > 0, span, 1)
    return fill_gaps(scaled)


def standardise(X: Array, weights: Array | None = None) -> Array:
    """Return the columns with mean 0 and variance 1. A constant or a gap becomes 0."""
    scaled = unit_range(X)  # first, so that no square overflows or vanishes
    shares = _shares(weights, len(X))
    scaled -= shares @ scaled
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, scaled, scaled))
    scaled /= np.where(spread > ROUNDING, spread, np.inf)
    return scaled
