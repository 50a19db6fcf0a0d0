"""Turning each kind of batch into passes of the neighbour kernels over one fold."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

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
    Sieve,
    Tree,
)
from sdsel.engines.neighbors.tree import grow, lay_lanes, place, sort_piles

#: One bound serves all lanes of a pass, so more lanes skip fewer rows.
_MOST_LANES = 128
#: A first step searches a sorted list per lane, and those should stay in cache.
_MOST_SORTED_LANES = 32
#: Prefixes share a pass up to this ratio of sizes, as the shortest bounds them all.
_PREFIX_RATIO = 1.4
#: Removing one of this few columns leaves too weak a bound to skip rows.
_FEW_COLUMNS = 3
#: A pass through a small tree takes as long as adding up this many squared differences.
_TREE_TERMS = 6_000_000
#: Computing the squared differences takes as long as adding them for this many subsets.
_SETUP_SUBSETS = 40
#: The distances in one product, few enough to stay in cache.
_CACHE_CELLS = 2**19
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
        self.slots = self.truth if self.counting else np.arange(self.n_queries)
        self.unit = 2.0 ** (62 - (self.n_queries.bit_length() if self.counting else 0))
        self.nobody = np.full(self.n_queries, -1)

    def tally(self, batch: Batch) -> Tally:
        votes = np.concatenate(self._votes(batch), axis=-1) / self.unit
        if self.counting:
            values = votes.transpose(2, 0, 1)
        elif self.engine.metric.needs is Needs.PROBABILITIES:
            values = votes.T
        else:
            values = votes[:, 1].T
        return Tally(np.ascontiguousarray(values), np.zeros(len(batch), dtype=np.int8))

    def _votes(self, batch: Batch) -> list[Array]:
        run = partial(
            self.engine.threads.map, parallel=self.engine.worth_threads(len(batch))
        )
        if isinstance(batch, Additions):
            tree = grow(self.points, batch.base, len(batch.base))
            parts = blocks(len(batch), self._lanes_per_pass(batch))
            return run(lambda part: self._add(tree, batch[part]), parts)
        if isinstance(batch, Removals) and len(batch.base) > _FEW_COLUMNS:
            return [self._remove(batch)]
        if isinstance(batch, Prefixes):
            return run(self._extend, list(_similar_sizes(batch)))
        starts = _family_starts(batch)
        n_terms = self.n_queries * self.points.train.size
        work = n_terms * (len(batch) + _SETUP_SUBSETS)
        if n_terms <= WORK_CELLS and work < _TREE_TERMS * len(starts):
            parts = blocks(len(batch), _CACHE_CELLS // (self.n_queries * self.n_rows))
            return [self._exhaust(batch[part]) for part in parts]
        families = [_family(batch[a:b]) for a, b in pairwise([*starts, len(batch)])]
        return [votes for some in run(self._votes, families) for votes in some]

    def _lanes_per_pass(self, batch: Additions) -> int:
        most = _MOST_LANES if len(batch.base) else _MOST_SORTED_LANES
        most *= max(1, 8 * LEAF // self.n_rows)  # few leaves have little to skip
        # A first step is mostly sorting, which threads can share only by lanes.
        if not len(batch.base) and self.engine.threads.idle:
            most = min(most, -(-len(batch) // self.engine.threads.count))
        return min(most, 2 * WORK_CELLS // self.n_rows)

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

    def _exhaust(self, batch: Batch) -> Array:
        """Compute every distance in every subset, as one matrix product."""
        masks = as_masks(batch.table(), len(self._terms)).astype(np.float64)
        distances = (masks @ self._terms).reshape(-1, self.n_queries, self.n_rows)
        if self.leave_one_out:
            distances[:, np.arange(self.n_rows), np.arange(self.n_rows)] = np.inf
        ballot = self._ballot(self.labels, len(batch))
        vote_on_distances(distances, ballot)
        self.engine.report(len(batch))
        return ballot.tally

    @cached_property
    def _terms(self) -> Array:
        """The squared differences, (column, pair of query and row)."""
        train, queries = self.points.train.T.copy(), self.points.queries.T.copy()
        terms = queries[:, :, None] - train[:, None]
        return np.asarray(np.square(terms, out=terms)).reshape(len(train), -1)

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


def _family_starts(batch: Batch) -> Array:
    """Find the runs of subsets that differ only in their last column."""
    table = batch.table()
    stems = np.where(np.arange(table.shape[1]) < batch.sizes()[:, None] - 1, table, -1)
    return np.flatnonzero(np.append(True, (stems[1:] != stems[:-1]).any(axis=1)))


def _family(run: Batch) -> Batch:
    first = run.subset(0)
    if len(run) == 1:
        return Prefixes(first, run.sizes())
    return Additions(first[:-1], run.table()[:, len(first) - 1].copy())
