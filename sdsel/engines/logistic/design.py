"""One split's design matrix: rescaled, with a column of ones, and cut into tiles.

A tile is `TILE` rows, stored column by column, so that a kernel reads one column of
it as one vector. Column 0 is the intercept's, and column ``j + 1`` is feature ``j``.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.engine import SplitData
from sdsel.engines.supported import Unsupported

TILE = 64
#: This share of the total weight is added to a Hessian's diagonal, so that dependent
#: columns can be inverted. It changes the steps, but not the optimum that they reach.
RIDGE = 1e-11
#: A penalty of less than this share of the total weight may not fix the optimum.
_WEAK = 1e-7
_LARGEST = 1e140


class Penalty(NamedTuple):
    """The objective adds half of ``strength * coefficient**2`` to the summed loss."""

    strength: float
    on_intercept: float
    fit_intercept: bool


class Design(NamedTuple):
    """What the kernels know of a split. Rescaling has left its optimum as it was."""

    #: (tile, column, row), with a root mean square near 1 in each training column.
    train: Array
    validation: Array
    #: (tile, row): the class of each training row, and its weight (0 for padding).
    codes: Array
    weights: Array
    #: For each column: the strength of its penalty, and whether that is weak.
    penalties: Array
    weak: Array
    #: For each column, the Hessian's diagonal where all classes are equally likely.
    curvatures: Array
    #: For each column, the most that it adds to ``x' H^-1 x`` for a validation row.
    leverages: Array
    #: A random combination of all rows, which stands for them all.
    probe: Array
    total_weight: float
    #: One less than the classes, as the first class's score is fixed at 0.
    n_scores: int


def build_design(
    split: SplitData, codes: Array, weights: Array, penalty: Penalty
) -> Design:
    """Lay a split out, for training rows with these class codes and weights."""
    n_classes, kept = int(codes.max()) + 1, weights > 0
    codes, weights = codes[kept], weights[kept]
    counts = np.bincount(codes, minlength=n_classes)
    if not counts.all():
        raise Unsupported("a class has no weight, so there is no optimum")
    # In this unit of weight, one tolerance suits the lightest class too.
    unit = (np.bincount(codes, weights) / counts).min()
    weights = weights / unit

    train = split.table.take(split.train[kept], axis=0)
    validation = split.validation_table.take(split.validation, axis=0)
    strength = penalty.strength / unit
    centre = penalty.fit_intercept and not penalty.on_intercept
    scales, squares = _standardise(train, validation, weights, strength, centre)
    penalties = np.append(penalty.on_intercept / unit, strength / scales / scales)
    squares = np.append(1.0, squares)
    weak = penalties < _WEAK * weights.sum()
    weak[0] = False
    with np.errstate(divide="ignore", over="ignore"):
        largest = np.abs(validation).max(axis=0, initial=1.0)
        leverages = np.append(4.0, largest**2 / penalties[1:])

    ones = float(penalty.fit_intercept)
    return Design(
        _tile_table(train, ones),
        _tile_table(validation, ones),
        tile_vector(codes, codes[-1]),
        tile_vector(weights, 0),
        penalties,
        weak,
        penalties
        + weights.sum() * (RIDGE + squares / (4 if n_classes == 2 else n_classes)),
        leverages,
        _combine_rows(train, validation, ones) if weak.any() else np.zeros(len(weak)),
        float(weights.sum()),
        n_classes - 1,
    )


def _standardise(
    train: Array, validation: Array, weights: Array, strength: float, centre: bool
) -> tuple[Array, Array]:
    """Shift and scale both tables in place. Return the divisors and mean squares."""
    # Powers of two divide exactly. The first keeps the squares from overflowing.
    largest = np.maximum(train.max(axis=0), -train.min(axis=0))
    coarse = _power_of_two(np.maximum(largest, np.sqrt(strength)))
    train /= coarse
    shares = weights / weights.sum()
    squares = np.einsum("i,ij,ij->j", shares, train, train)
    shift = np.zeros(len(coarse))
    if centre:
        # Only columns far from zero need it, and the others keep their exact zeros.
        mean = shares @ train
        shift = np.where(2 * mean**2 > squares, mean, 0)
    if shift.any():
        shift = np.where((train == train[0]).all(axis=0), train[0], shift)
        train -= shift
        squares = np.einsum("i,ij,ij->j", shares, train, train)
    fine = _power_of_two(np.sqrt(squares))
    fine = np.maximum(fine, 1 / _LARGEST)
    train /= fine
    with np.errstate(over="ignore"):
        validation /= coarse
        validation -= shift
        validation /= fine
    validation.clip(-_LARGEST, _LARGEST, out=validation)
    return coarse * fine, squares / fine**2


def _power_of_two(values: Array) -> Array:
    """Round down to a power of two. Zero becomes a half."""
    return np.asarray(np.ldexp(0.5, np.frexp(values)[1]))


def _combine_rows(train: Array, validation: Array, ones: float) -> Array:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(len(rows)) for rows in (train, validation))
    return np.append(ones * (a.sum() + b.sum()), a @ train + b @ validation)


def _tile_table(X: Array, ones: float) -> Array:
    """Cut rows into tiles, and fill the last one up with copies of the last row."""
    (n_rows, n_features), n_full = X.shape, len(X) // TILE
    tiles = aligned((count_blocks(n_rows, TILE), n_features + 1, TILE), np.float64)
    tiles[:, 0] = ones
    by_row = tiles[:, 1:].transpose(0, 2, 1)
    by_row[:n_full] = X[: n_full * TILE].reshape(n_full, TILE, n_features)
    by_row[n_full:] = X.take(n_full * TILE + np.arange(TILE), axis=0, mode="clip")
    return tiles


def tile_vector(values: Array, padding: float) -> Array:
    """Cut a number for each row into tiles."""
    tiles = aligned((count_blocks(len(values), TILE) * TILE,), np.float64)
    tiles[: len(values)], tiles[len(values) :] = values, padding
    return tiles.reshape(-1, TILE)
