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
from sdsel.engines.neighbors.kernels import vote_in_tree, vote_on_distances
from sdsel.engines.neighbors.layout import (
    ADD,
    LEAF,
    PREFIX,
    REMOVE,
    Ballot,
    Lanes,
    Piles,
    Tree,
    Sieve,
)
from sdsel.engines.neighbors.tree import grow, lay_lanes, place, sort_piles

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
        self.points = place(arrays.train, arrays.validation)
        self.labels, self.truth = arrays.train_truth, arrays.validation_truth
        self.n_rows, self.n_queries = len(arrays.train), len(arrays.validation)
        self.counting = engine.metric.needs is Needs.COUNTS
        self.n_slots = engine.n_classes if self.counting else self.n_queries
        self.slots = (
            arrays.validation_truth if self.counting else np.arange(self.n_queries)
        )
        self.unit = 2.0 ** (62 - (self.n_queries.bit_length() if self.counting else 0))
        self.nobody = np.full(self.n_queries, -1)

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
            self.engine.threads.map, parallel=self.engine.worth_threads(len(batch))
        )
        if isinstance(batch, Additions):
            tree = grow(self.points, batch.base, len(batch.base))
            parts = blocks(
                len(batch),
                min(
                    _MOST_LANES if len(batch.base) else 32,
                    2 * WORK_CELLS // self.n_rows,
                ),
            )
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
        return self._search(tree, lay_lanes(self.points, tree, ADD, batch.items))

    def _remove(self, batch: Batch) -> Array:
        tree = grow(self.points, batch.base, len(batch.base))
        return self._search(tree, lay_lanes(self.points, tree, REMOVE, batch.items))

    def _extend(self, batch: Batch) -> Array:
        tree = grow(self.points, batch.base[: batch.items[-1]], int(batch.items[0]))
        return self._search(tree, lay_lanes(self.points, tree, PREFIX, batch.items))

    def _search(self, tree: Tree, lanes: Lanes) -> Array:
        """Find the neighbours of all queries in a tree, on as many threads as help."""
        points, n_lanes, threads = self.points, len(lanes.items), self.engine.threads
        labels, selves, piles = self.labels[tree.order], self.nobody, _NO_PILES
        if self.leave_one_out:
            selves = np.argsort(tree.order)[tree.query_order]
        if (tree.starts[1:] - tree.starts[:-1]).max() > LEAF:
            added = (
                points.train.T[lanes.items]
                if lanes.mode == ADD
                else np.zeros((1, self.n_rows))
            )
            piles = sort_piles(tree, added, self.labels)

        def search(part: slice) -> Array:
            ballot = self._ballot(labels, n_lanes)
            sieve = Sieve.allocate(tree, lanes, piles, ballot.k)
            vote_in_tree(
                points, tree, lanes, piles, ballot, selves, part.start, part.stop, sieve
            )
            self.engine.report(n_lanes * (part.stop - part.start) / self.n_queries)
            return ballot.tally

        shared = threads.idle and self.engine.worth_threads(n_lanes)
        terms = self.n_rows * (len(tree.columns) + 4 * n_lanes)
        size = min(
            _TASK_TERMS // terms,
            -(-self.n_queries // (2 * threads.count if shared else 1)),
        )
        tallies = threads.map(search, blocks(self.n_queries, size), parallel=shared)
        return sum(tallies[1:], tallies[0])

    def _exhaust(self, columns: Array, masks: Array) -> Array:
        """Compute every distance in every subset, as one matrix product."""
        train, queries = self.points.train.T[columns], self.points.queries[:, columns]
        membership, ballot = (
            masks.astype(np.float64),
            self._ballot(self.labels, len(masks)),
        )
        for part in blocks(self.n_queries, 2**16 // (self.n_rows * max(masks.shape))):
            distances = membership @ np.square(train - queries[part, :, None])
            if self.leave_one_out:
                own = np.arange(part.start, part.stop)
                distances[own - part.start, :, own] = np.inf
            vote_on_distances(distances, ballot, part.start)
        self.engine.report(len(masks))
        return ballot.tally

    def _ballot(self, labels: Array, n_lanes: int) -> Ballot:
        k, n_classes = int(self.engine.model.n_neighbors), self.engine.n_classes
        return Ballot(
            k,
            labels,
            self.truth,
            self.counting and k > 1,
            self.slots,
            self.unit,
            tally=np.zeros((self.n_slots, n_classes, n_lanes), np.int64),
            distances=np.empty(self.n_rows),
            voters=np.empty((3, self.n_rows), np.intp),
            smallest=np.empty(k),
            votes=np.zeros(n_classes, np.intp),
        )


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
