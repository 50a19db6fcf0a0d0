"""The rows that a ranker learns from: sampled if many, and in comparable units.

Throughout this package a target `y` is class codes if it has one axis, and the
numbers to predict if it has two.
"""

import numpy as np

from sdsel.core.types import Array, Table
from sdsel.tables.reading import densify

#: Classes are told apart by this many indicators at most, those of the largest.
_MOST_CLASSES = 32


def has_classes(y: Array) -> bool:
    """Tell class codes from regression targets."""
    return y.ndim == 1


def indicators(codes: Array, most: int = _MOST_CLASSES) -> Array:
    """Return a column of 0 and 1 for each of the largest classes."""
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
    if len(largest) == 2:  # a second column would only repeat the first
        largest = largest[:1]
    return np.asarray(codes[:, None] == largest, dtype=np.float64)


def as_targets(y: Array, weights: Array | None = None) -> Array:
    """Return classes or numbers as standardised columns, which all count alike."""
    return standardise(indicators(y) if has_classes(y) else y, weights)


def effective_weights(weights: Array | None, n_rows: int) -> Array:
    """Scale weights to add up to the number of equal rows that would tell as much."""
    if weights is None or not weights.any():
        return np.ones(n_rows)
    weights = weights / weights.max()
    return np.asarray(weights * weights.sum() / (weights @ weights), dtype=np.float64)


def draw_sample(X: Table, y: Array, most: int) -> tuple[Array, Array]:
    """Return at most `most` rows, dense, with the classes as even as they can be.

    The seed is fixed, so that a ranking depends on its rows and nothing else.
    """
    if len(y) > most:
        rows = np.random.default_rng(0).permutation(len(y))
        if has_classes(y):
            rows = rows[np.argsort(_turns(y[rows]), kind="stable")]
        rows = np.sort(rows[:most])
        X, y = X[rows], y[rows]
    return densify(X), np.unique(y, return_inverse=True)[1] if has_classes(y) else y


def _turns(codes: Array) -> Array:
    """Let the classes take turns to give rows, so that a rare class gives them all."""
    by_class = np.argsort(codes, kind="stable")
    ordered = codes[by_class]
    place = np.arange(len(codes)) - np.searchsorted(ordered, ordered)
    turns = np.empty_like(place)
    # Two rows at a time: one alone would have no neighbour of its own class.
    turns[by_class] = place // 2 * (ordered[-1] + 1) + ordered
    return turns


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
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    scaled -= shares @ scaled
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, scaled, scaled))
    scaled /= np.where(spread > 1e-12, spread, np.inf)
    return scaled
