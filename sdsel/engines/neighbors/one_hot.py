"""Merging a block of one-hot columns into one column, which fits in one lane.

Rows of two different levels differ in just those levels' columns. So give each row
the squared step of its level's column, or 0 if it has no column. The block's term for
two rows is then ``a + b``, or 0 if ``a == b``.
"""

import threading

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.neighbors.points import CLIP, LANES, Points

#: Telling this many levels apart moves a float32 by less than the margins allow.
_MOST_LEVELS = 512
#: A block's columns, each row's level, and each level's squared step.
_Block = tuple[Array, Array, Array]


class OneHotBlocks:
    """The blocks of some points, as far as the batches so far have shown them."""

    def __init__(self, points: Points) -> None:
        self.points = self._merged = points
        #: Where each column is among the merged points.
        self._places = np.arange(points.n_numeric)
        self._blocks: list[_Block] = []
        self._seen = np.zeros(points.n_numeric, dtype=bool)
        self._lock = threading.Lock()

    def merge(self, base: Array, groups: Array) -> tuple[Points, Array, Array]:
        """Return points, the columns of `base` in them, and each group's or else -1."""
        if groups.shape[1] == 1 and not self._blocks:
            return self.points, base, groups[:, 0]
        sizes, leaders = (groups >= 0).sum(axis=1), groups.max(axis=1, initial=-1)
        with self._lock:
            self._learn(groups[(sizes > 1) & ~self._seen[leaders]])
            points, places = self._merged, self._places
        widths, merged = np.bincount(places), np.unique(places[base])
        if widths[merged].sum() > len(base):  # it holds only a part of some block
            return self.points, base, np.where(sizes == 1, leaders, -1)
        items = places[leaders]
        inside = ((places[groups] == items[:, None]) & (groups >= 0)).sum(axis=1)
        whole = (inside == sizes) & (sizes == widths[items])
        return points, merged, np.where(whole, items, -1)

    def _learn(self, groups: Array) -> None:
        (train, queries), n_known = self.points[:2], len(self._blocks)
        tables = [train] if queries is train else [train, queries]
        for group in groups:
            columns = group[group >= 0]
            if len(columns) <= _MOST_LEVELS and not self._seen[columns].any():
                self._seen[columns] = True
                if found := _find_levels(np.hstack([X.T[columns] for X in tables])):
                    self._blocks.append((columns, *found))
        if len(self._blocks) > n_known:
            self._merged, self._places = _merge_blocks(self.points, self._blocks)


def _find_levels(values: Array) -> tuple[Array, Array] | None:
    """Return the rows' levels and the levels' steps, if (column, row) is one-hot."""
    off, on = values.min(axis=1), values.max(axis=1)
    hot = values != off[:, None]
    if hot.sum(axis=0).max() > 1 or (hot & (values != on[:, None])).any():
        return None
    return (hot.argmax(axis=0) + 1) * hot.any(axis=0), np.append(0, (on - off) ** 2)


def _merge_blocks(points: Points, blocks: list[_Block]) -> tuple[Points, Array]:
    """Return points with a column for each block, and where each column went."""
    places = np.arange(points.n_numeric)
    for i, (columns, _, _) in enumerate(blocks):
        places[columns] = points.n_numeric + i
    _, kept, places = np.unique(places, return_index=True, return_inverse=True)
    n_numeric, shared = len(kept) - len(blocks), points.queries is points.train
    train, (train32, queries32) = points.train.take(kept, axis=1), points.take32(kept)
    queries = train if shared else points.queries.take(kept, axis=1)
    for j, (_, levels, steps) in enumerate(blocks, n_numeric):
        steps32 = np.minimum(steps * points.scale, CLIP**2).astype(np.float32)
        sides = levels[: len(train)], levels[-len(queries) :]
        train[:, j], queries[:, j] = map(_make_distinct(steps).take, sides)
        lane = np.s_[j // LANES, :, j % LANES]
        train32[lane], queries32[lane] = map(_make_distinct(steps32).take, sides)
    train.flags.writeable = queries.flags.writeable = False
    return Points(train, queries, train32, queries32, points.scale, n_numeric), places


def _make_distinct(steps: Array) -> Array:
    """Move equal steps apart by their last bits, so that each names one level."""
    order, ranks = np.argsort(steps, kind="stable"), np.arange(len(steps))
    distinct = steps.copy()
    bits = distinct.view(f"i{steps.itemsize}")
    bits[order] = np.maximum.accumulate(bits[order] - ranks) + ranks
    return distinct
