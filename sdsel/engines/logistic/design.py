"""One split's design matrix: rescaled, with a column of ones, and cut into tiles.

A tile is `TILE` rows, stored column by column, so that a kernel reads one column of
it as one vector. Column 0 is the intercept's, and column ``j + 1`` is feature ``j``.
A *rare* column, such as a small level's, is nearly all zeros. Training reads the list
of its other entries instead.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks, record_type
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.engines.engine import SplitData

TILE = 64
#: This share of the total weight is added to a Hessian's diagonal, so that dependent
#: columns can be inverted. It changes the steps, but not the optimum that they reach.
RIDGE = 1e-11
#: A penalty of less than this share of the total weight may not fix the optimum.
_WEAK = 1e-7
#: A column is rare if at most one row in this many has an entry.
_RARE = 32
_ENTRY = record_type(tile=np.uint32, row=np.uint32, value=float)


class Penalty(NamedTuple):
    """The objective adds half of ``strength * coefficient**2`` to the summed loss."""

    strength: float
    on_intercept: float
    fit_intercept: bool


class Design(NamedTuple):
    """What the kernels know of a split. Rescaling has left its optimum as it was."""

    #: (tile, column, row), with a root mean square under 2 in each training column.
    train: Array
    validation: Array
    #: The entries of the rare columns, and where each column's start.
    entries: Array
    starts: Array
    #: No subset takes longer to read than this many whole columns.
    most_reads: float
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
    # In sorted rows, partial sums grow until their rounding would hide the optimum.
    kept = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    n_classes = int(codes.max()) + 1
    codes, weights = codes[kept], weights[kept]
    counts = np.bincount(codes, minlength=n_classes)
    if not counts.all():
        raise Unsupported("a class has no weight, so there is no optimum")
    # In this unit of weight, one tolerance suits the lightest class too.
    unit = (np.bincount(codes, weights) / counts).min()
    weights = weights / unit
    total, strength = float(weights.sum()), penalty.strength / unit

    train = split.table.take(split.train[kept], axis=0)
    validation = split.validation_table.take(split.validation, axis=0)
    if penalty.fit_intercept and not penalty.on_intercept:
        _centre(train, validation, weights)
    squares = _sum_squares(train, weights)
    largest = np.abs(validation).max(axis=0)
    # Powers of two divide exactly, and the floor keeps validation squares finite.
    sizes = np.maximum(np.sqrt((squares + strength) / total), 1e-100 * largest)
    scales = np.ldexp(0.5, np.frexp(sizes)[1])
    train /= scales
    validation /= scales

    penalties = np.append(penalty.on_intercept / unit, strength / scales / scales)
    weak = np.append(False, penalties[1:] < _WEAK * total)
    variance = 1 / 4 if n_classes == 2 else 1 / n_classes
    curvatures = variance * np.append(total, squares / scales / scales)
    with np.errstate(divide="ignore", over="ignore"):
        # The Hessian is at least the penalty, or for the intercept about one row's.
        leverages = np.append(4.0, np.maximum(largest / scales, 1) ** 2 / penalties[1:])
    ones = float(penalty.fit_intercept)
    return Design(
        _tile_table(train, ones),
        _tile_table(validation, ones),
        *_list_rare_entries(train),
        tile_vector(codes, padding=codes[-1]),
        tile_vector(weights, padding=0),
        penalties,
        weak,
        curvatures + penalties + RIDGE * total,
        leverages,
        _combine_rows(train, validation, ones) if weak.any() else np.zeros(len(weak)),
        total,
        n_classes - 1,
    )


def _centre(train: Array, validation: Array, weights: Array) -> None:
    """Centre the columns that are far from zero. The others keep their exact zeros."""
    mean = weights @ train / weights.sum()
    far = 2 * mean**2 * weights.sum() > _sum_squares(train, weights)
    if far.any():
        # The mean of a constant is not always that constant, after rounding.
        shift = far * np.where((train == train[0]).all(axis=0), train[0], mean)
        train -= shift
        validation -= shift


def _sum_squares(X: Array, weights: Array) -> Array:
    return np.asarray(np.einsum("i,ij,ij->j", weights, X, X))


def _combine_rows(train: Array, validation: Array, ones: float) -> Array:
    """Add all rows up, with random factors that are the same every time."""
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(len(rows)) for rows in (train, validation))
    return np.append(ones * (a.sum() + b.sum()), a @ train + b @ validation)


def _list_rare_entries(train: Array) -> tuple[Array, Array, float]:
    filled = train != 0
    filled &= (rare := np.count_nonzero(filled, axis=0) * _RARE <= len(train))
    rows, columns = np.divmod(np.flatnonzero(filled), len(rare))
    entries = np.empty(len(rows), _ENTRY)
    entries["tile"], entries["row"] = np.divmod(rows, TILE)
    entries["value"] = train[rows, columns]
    starts = np.bincount(columns + 2, minlength=len(rare) + 2).cumsum()
    most_reads = 1 + np.count_nonzero(~rare) + _RARE * len(rows) / len(train)
    return entries[np.argsort(columns, kind="stable")], starts, float(most_reads)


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
