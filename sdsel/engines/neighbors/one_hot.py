"""Merging a block of one-hot columns into one column, which fits in one lane.

Rows of two different levels differ in just those levels' columns. So give each row
the squared step of its level's column, or 0 if it has no column. The block's term for
two rows is then ``a + b``, or 0 if ``a == b``.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.column_map import ColumnMap
from sdsel.core.types import Array
from sdsel.engines.neighbors.points import CLIP, WIDTH, Points

#: Telling this many levels apart moves a float32 by less than the margins allow.
_MOST_LEVELS = 512
#: A block's columns, each row's level, and each level's squared step.
_Block = tuple[Array, Array, Array]


class Merged(NamedTuple):
    """Points with one column for each block, and where the table's columns went."""

    points: Points
    #: A block's first column stands for it, and its others for nothing.
    columns: ColumnMap


def merge_one_hot(points: Points, features: ColumnMap | None) -> Merged:
    """Merge each feature whose columns are a one-hot block."""
    train, queries = points[:2]
    tables, blocks = [train] if queries is train else [train, queries], []
    if features is not None:
        widths = features.widths
        for feature in np.flatnonzero((widths > 1) & (widths <= _MOST_LEVELS)):
            columns = features.columns(np.array([feature]))
            if found := _find_levels(np.hstack([X.T[columns] for X in tables])):
                blocks.append((columns, *found))
    if not blocks:
        return Merged(points, ColumnMap.identity(points.n_numeric))
    return _merge_blocks(points, blocks)


def _find_levels(values: Array) -> tuple[Array, Array] | None:
    """Return the rows' levels and the levels' steps, if (column, row) is one-hot."""
    off, on = values.min(axis=1), values.max(axis=1)
    hot = values != off[:, None]
    if hot.sum(axis=0).max() > 1 or (hot & (values != on[:, None])).any():
        return None
    return (hot.argmax(axis=0) + 1) * hot.any(axis=0), np.append(0, (on - off) ** 2)


def _merge_blocks(points: Points, blocks: list[_Block]) -> Merged:
    """Put the other columns first, and then one for each block."""
    places = np.arange(points.n_numeric)
    for i, (columns, _, _) in enumerate(blocks):
        places[columns] = points.n_numeric + i
    _, kept = np.unique(places, return_index=True)
    n_numeric, shared = len(kept) - len(blocks), points.queries is points.train
    train, (train32, queries32) = points.train.take(kept, axis=1), points.take32(kept)
    queries = train if shared else points.queries.take(kept, axis=1)
    for j, (_, levels, steps) in enumerate(blocks, n_numeric):
        steps32 = np.minimum(steps * points.scale, CLIP**2).astype(np.float32)
        sides = levels[: len(train)], levels[-len(queries) :]
        train[:, j], queries[:, j] = map(_make_distinct(steps).take, sides)
        lane = np.s_[j // WIDTH, :, j % WIDTH]
        train32[lane], queries32[lane] = map(_make_distinct(steps32).take, sides)
    train.flags.writeable = queries.flags.writeable = False
    merged = Points(train, queries, train32, queries32, points.scale, n_numeric)
    return Merged(merged, ColumnMap.from_owners(kept, points.n_numeric))


def _make_distinct(steps: Array) -> Array:
    """Move equal steps apart by their last bits, so that each names one level."""
    order, ranks = np.argsort(steps, kind="stable"), np.arange(len(steps))
    distinct = steps.copy()
    bits = distinct.view(f"i{steps.itemsize}")
    bits[order] = np.maximum.accumulate(bits[order] - ranks) + ranks
    return distinct
