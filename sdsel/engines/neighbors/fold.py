"""Turning each kind of batch into passes of the neighbour kernels over one fold."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np

from sdsel.core.batches import Additions, Batch, Prefixes, Removals, as_masks
from sdsel.core.limits import blocks
from sdsel.core.metrics import Needs
from sdsel.core.types import Array
from sdsel.engines.fast import WORK_CELLS, FastEngine, FoldArrays, Tally
from sdsel.engines.neighbors.kernels import Sieve, Work, vote_in_tree, vote_on_distances
from sdsel.engines.neighbors.layout import (
    ADD,
    LEAF,
    PREFIX,
    REMOVE,
    Ballot,
    Lanes,
    Piles,
    Tree,
    padded,
)
from sdsel.engines.neighbors.tree import Points, gather, grow, sort_piles

#: One bound serves all lanes of a pass, so more lanes skip fewer rows.
_MOST_LANES = 128
#: Prefixes share a pass up to this ratio of sizes, for the same reason.
_PREFIX_RATIO = 1.4
#: Removing one of this few columns leaves too weak a bound to skip rows.
_FEW_COLUMNS = 3
#: Up to this many squared differences per subset, computing them all beats a tree.
_FEW_TERMS = 1_500_000
#: The squared differences that one task may need at worst, a fraction of a second.
_TASK_TERMS = 2_000_000_000

_NO_PILES = Piles(
    np.empty((0, 0)),
    np.empty((0, 0), dtype=np.int32),
    np.empty((0, 0), dtype=np.int32),
    np.empty((0, 0), dtype=np.intp),
)


class NeighborsFold:
    """One fold's rows, ready to be searched in any subset of the columns.

    The validation rows are the *queries*. Every path returns integer votes as
    (slot, class, subset), where a slot is a true class or else a query.
    """

    def __init__(
        self, engine: FastEngine, arrays: FoldArrays, *, leave_one_out: bool
    ) -> None:
        self.engine, self.leave_one_out = engine, leave_one_out
        self.points = _points(arrays.train, arrays.validation)
        self.labels = arrays.train_truth
        self.n_rows, self.n_queries = len(arrays.train), len(arrays.validation)
        self.counting = engine.metric.needs is Needs.COUNTS
        self.n_slots = engine.n_classes if self.counting else self.n_queries
        self.slots = (
            arrays.validation_truth if self.counting else np.arange(self.n_queries)
        )
        self.unit = 2.0 ** (62 - (self.n_queries.bit_length() if self.counting else 0))
        self._rankings: dict[int, Array] = {}

    def tally(self, batch: Batch) -> Tally:
        votes = np.concatenate(self._votes(batch), axis=-1) / self.unit
        if self.counting:
            values = votes.transpose(2, 0, 1)
        else:
            values = (
                votes.T
                if self.engine.metric.needs is Needs.PROBABILITIES
                else votes[:, 1].T
            )
        return Tally(np.ascontiguousarray(values), np.zeros(len(batch), dtype=np.int8))

    def _votes(self, batch: Batch) -> list[Array]:
        run = partial(
            self.engine.threads.map, parallel=self.engine.worth_threads(batch)
        )
        if isinstance(batch, Additions):
            tree = grow(self.points, batch.base, len(batch.base))
            parts = blocks(len(batch), min(_MOST_LANES, 2 * WORK_CELLS // self.n_rows))
            return run(lambda part: self._add(tree, batch[part]), parts)
        if isinstance(batch, Removals) and len(batch.base) > _FEW_COLUMNS:
            return [self._remove(batch)]
        if isinstance(batch, Prefixes):
            return run(self._extend, list(_similar_sizes(batch)))
        table = batch.table()
        masks = as_masks(table, self.points.train.shape[1])
        used = np.flatnonzero(masks.any(axis=0))
        if self.n_rows * self.n_queries * len(used) <= _FEW_TERMS:
            parts = blocks(len(batch), 4 * _MOST_LANES)
            return run(lambda part: self._exhaust(used, masks[part][:, used]), parts)
        return [votes for some in run(self._votes, _families(batch)) for votes in some]

    def _add(self, tree: Tree, batch: Batch) -> Array:
        columns = _fill_lanes(batch.items)
        rows = gather(self.points.train, tree.order, columns, len(columns))
        queries = gather(self.points.queries, tree.query_order, columns, len(columns))
        return self._search(tree, Lanes(ADD, columns, rows, queries), batch)

    def _remove(self, batch: Removals) -> Array:
        columns = np.concatenate(
            [batch.items, np.delete(batch.base, batch.positions())]
        )
        tree = grow(self.points, columns, len(columns))
        return self._search(tree, self._lanes_within(REMOVE, batch), batch)

    def _extend(self, batch: Batch) -> Array:
        tree = grow(self.points, batch.base[: batch.items[-1]], int(batch.items[0]))
        return self._search(tree, self._lanes_within(PREFIX, batch), batch)

    def _lanes_within(self, mode: int, batch: Batch) -> Lanes:
        zeros = np.zeros((self.n_rows, 1)), np.zeros((self.n_queries, 1))
        return Lanes(mode, _fill_lanes(batch.items), *zeros)

    def _search(self, tree: Tree, lanes: Lanes, batch: Batch) -> Array:
        """Find the neighbours of all queries in a tree, on as many threads as help."""
        labels, slots = self.labels[tree.order], self.slots[tree.query_order]
        selves = np.full(self.n_queries, -1)
        if self.leave_one_out:
            selves = np.argsort(tree.order)[tree.query_order]
        piles, n_entries = _NO_PILES, 0
        if (tree.starts[1:] - tree.starts[:-1]).max() > LEAF:
            ranked = (
                self._ranked(lanes.sizes) if lanes.mode == ADD else tree.order[None]
            )
            piles = sort_piles(tree, lanes.rows, ranked, labels)
            n_entries = self.n_rows * len(lanes.sizes)

        def search(part: slice) -> Array:
            ballot = self._ballot(labels, slots, len(lanes.sizes))
            scratch = (
                Sieve.allocate(tree),
                Work.allocate(ballot, self.n_rows, n_entries),
            )
            vote_in_tree(
                tree, lanes, piles, ballot, selves, part.start, part.stop, *scratch
            )
            self.engine.report(len(batch) * (part.stop - part.start) / self.n_queries)
            return ballot.tally

        threads = self.engine.threads
        shared = threads.idle and self.engine.worth_threads(batch)
        terms = self.n_rows * (tree.rows.shape[1] + 4 * len(lanes.sizes))
        size = min(
            _TASK_TERMS // terms,
            -(-self.n_queries // (4 * threads.count if shared else 1)),
        )
        tallies = threads.map(search, blocks(self.n_queries, size), parallel=shared)
        return sum(tallies[1:], tallies[0])[..., : len(batch)]

    def _exhaust(self, columns: Array, masks: Array) -> Array:
        """Compute every distance in every subset, as one matrix product."""
        train, queries = self.points.train[:, columns], self.points.queries[:, columns]
        membership = np.ascontiguousarray(
            masks[_fill_lanes(np.arange(len(masks)))].T, dtype=np.float64
        )
        ballot = self._ballot(self.labels, self.slots, membership.shape[1])
        work = Work.allocate(ballot, 0, 0)
        for part in blocks(
            self.n_queries, 2**16 // (self.n_rows * membership.shape[1])
        ):
            terms = np.square(train - queries[part, None])
            distances = terms @ membership
            if self.leave_one_out:
                own = np.arange(part.start, part.stop)
                distances[own - part.start, own] = np.inf
            vote_on_distances(distances, ballot, part.start, work)
        self.engine.report(len(masks))
        return ballot.tally[..., : len(masks)]

    def _ballot(self, labels: Array, slots: Array, n_lanes: int) -> Ballot:
        k = int(self.engine.model.n_neighbors)
        tally = np.zeros((self.n_slots, self.engine.n_classes, n_lanes), dtype=np.int64)
        return Ballot(k, labels, self.counting and k > 1, slots, self.unit, tally)

    def _ranked(self, columns: Array) -> Array:
        """Sort the training rows by each column, once per fold."""
        new = [j for j in dict.fromkeys(columns.tolist()) if j not in self._rankings]
        self._rankings.update(
            zip(new, np.argsort(self.points.train.T[new]), strict=True)
        )
        return np.array([self._rankings[j] for j in columns.tolist()])


def _points(train: Array, queries: Array) -> Points:
    # A median ignores the outliers that would cost all other rows their precision.
    sample = np.sort(train[:: len(train) // 15 + 1], axis=0)
    centre = sample[len(sample) // 2]
    high = np.maximum(train.max(axis=0), queries.max(axis=0))
    low = np.minimum(train.min(axis=0), queries.min(axis=0))
    radius = np.maximum(high - centre, centre - low)
    if 0 < radius.max() < 1e-100 or radius.max() > 1e100:
        # Squares would leave float64's range. A power of two changes no digit.
        factor = 2.0 ** -np.frexp(radius.max())[1]
        return Points(*(factor * array for array in (train, queries, centre, radius)))
    return Points(train, queries, centre, radius)


def _fill_lanes(items: Array) -> Array:
    """Repeat the last item up to whole vectors, unless there are very few."""
    n_lanes = padded(len(items)) if len(items) > 2 else len(items)
    return items.take(np.arange(n_lanes), mode="clip")


def _similar_sizes(batch: Prefixes) -> Iterator[Batch]:
    start = 0
    while start < len(batch):
        stop = int(
            np.searchsorted(batch.items, batch.items[start] * _PREFIX_RATIO, "right")
        )
        yield batch[start:stop]
        start = stop


def _families(batch: Batch) -> list[Batch]:
    """Group consecutive subsets that differ only in their last column."""
    families: list[Batch] = []
    for _, group in groupby(batch, key=lambda subset: subset[:-1].tobytes()):
        first, *others = group
        if others:
            families.append(
                Additions(first[:-1], np.array([s[-1] for s in (first, *others)]))
            )
        else:
            families.append(Prefixes(first, np.array([len(first)])))
    return families
