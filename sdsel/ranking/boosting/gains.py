"""Binning a table, and rating its columns by their gain in boosted trees."""

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.limits import blocks
from sdsel.core.types import Array
from sdsel.ranking.sample import as_targets, effective_weights

_N_BINS = 32
_N_TREES, _DEPTH, _RATE, _LEAST_LEAF = 50, 4, 0.1, 5
#: The share of the rows, or of the groups, that a tree is grown on.
_DRAWN = 0.6
#: The share of a split's credit that comes from the other rows. On its own rows alone,
#: a column would gain from merely having many values.
_HELD_CREDIT = 0.75
#: The numbers in a work array, few enough to stay in cache.
_BLOCK_CELLS = 2**16


def bin_columns(X: Array) -> Array:
    """Replace each number with its quantile bin, from 1 up, and each gap with 0."""
    bins = np.empty(X.shape, np.uint8)
    shares = np.arange(_N_BINS - 2) / (_N_BINS - 2)
    for part in blocks(X.shape[1], _BLOCK_CELLS // len(X)):
        columns = np.ascontiguousarray(X[:, part].T)
        present = ~np.isnan(columns)
        places = (present.sum(axis=1, keepdims=True) * shares).astype(np.intp)
        edges = np.take_along_axis(np.sort(columns), places, axis=1)
        codes = present.astype(np.uint8)
        for edge in edges.T:
            codes += (columns > edge[:, None]).view(np.uint8)
        bins[:, part] = codes.T
    return bins


def boosted_gains(
    bins: Array,
    y: Array,
    *,
    weights: Array | None = None,
    groups: Array | None = None,
    fixed: Array = NOTHING,
    seed: int | np.random.Generator = 0,
    n_trees: int = _N_TREES,
) -> Array:
    """Boost trees on binned columns, and return each column's gain.

    A gain is roughly a share of the variance of `y`, and that of noise is near 0, on
    either side. The columns at the positions `fixed` get trees of their own first,
    so that the others gain only what they add.
    """
    from sdsel.ranking.boosting.trees import Settings, grow_trees

    random, weights = np.random.default_rng(seed), effective_weights(weights, len(y))
    targets = as_targets(y, weights)
    table = np.vstack([weights, targets.T * weights]).copy(order="C")
    least_leaf = float(np.clip(weights.sum() / 20, 1, _LEAST_LEAF)) - 0.01
    settings = Settings(_DEPTH, _RATE, least_leaf)

    def boost(columns: Array) -> Array:
        draws = _draw_rows(len(y), groups, n_trees, random)
        directions = random.normal(size=(n_trees, targets.shape[1]))
        return grow_trees(columns, _N_BINS, table, draws, directions, settings)

    if len(fixed):
        boost(bins[:, fixed])
    drawn, held = boost(bins)
    gains = (1 - _HELD_CREDIT) * drawn / _DRAWN + _HELD_CREDIT * held / (1 - _DRAWN)
    return np.asarray(gains * 2 * _RATE / weights.sum() / targets.shape[1])


def _draw_rows(
    n_rows: int, groups: Array | None, n_trees: int, random: np.random.Generator
) -> Array:
    """Mark the rows that each tree is grown on, in whole groups."""
    if groups is None or (groups == groups[0]).all():
        return np.asarray(random.random((n_trees, n_rows), np.float32) < _DRAWN)
    labels, codes = np.unique(groups, return_inverse=True)
    drawn = np.arange(len(labels)) < round(_DRAWN * len(labels))
    return random.permuted(np.tile(drawn, (n_trees, 1)), axis=1).take(codes, axis=1)
