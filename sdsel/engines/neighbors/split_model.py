"""Turning each kind of batch into calls of the neighbour kernels on one fold."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from sdsel.core.batches import Additions, Batch, Prefixes, Removals
from sdsel.core.limits import MEMORY_BUDGET, blocks
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions, SplitData, all_ok
from sdsel.engines.neighbors.consensus import Consensus
from sdsel.engines.neighbors.descent import vote_in_tree
from sdsel.engines.neighbors.layout import (
    ADD,
    LANES,
    LEAF,
    PREFIX,
    QUERY,
    REMOVE,
    VOTER,
    Ballot,
    Points,
    Shortlists,
    Sieve,
    Tree,
)
from sdsel.engines.neighbors.piles import sort_piles, vote_by_sorting
from sdsel.engines.neighbors.points import lay_lanes
from sdsel.engines.neighbors.scan import Tiles, vote_by_scanning
from sdsel.engines.neighbors.tree import grow
from sdsel.engines.scheduler import Scheduler

#: One reach serves all lanes of a pass, so more lanes skip fewer rows.
_MOST_LANES = 512
#: Up to this many rows, a first step reads them all rather than sort them.
_FEW_ROWS = 256
#: The values that a first step sorts at once, few enough to stay in cache.
_SORTED_CELLS = 2**16
#: Prefixes share a pass up to this ratio of sizes, as the shortest bounds them all.
_PREFIX_RATIO = 1.4
#: Removing one of this few columns leaves too weak a bound to skip rows.
_FEW_COLUMNS = 3
#: Work is counted in the *terms*, or squared differences, that a scan adds meanwhile.
#: These are what a tree costs for a pass, a row and a query, besides reading rows.
_PASS_TERMS, _ROW_TERMS, _QUERY_TERMS = 10_000_000, 3500, 18_000
#: The terms in one task at worst, a fraction of a second.
_TASK_TERMS = 10_000_000_000

_Part = TypeVar("_Part")


class NeighborsModel:
    """The responses of k-NN on one split, in any subsets of the columns."""

    def __init__(
        self, points: Points, split: SplitData, k: int, n_classes: int
    ) -> None:
        self.k, self._search = k, partial(_Search, points, split, k, n_classes)

    def count_predictions(
        self, batch: Batch, scheduler: Scheduler, truth: Array
    ) -> Predictions:
        """Count the wrong and the right predictions of each class."""
        search = self._search(scheduler, self.k > 1, truth)
        votes = search._votes(batch).transpose(2, 0, 1)
        return all_ok(np.divide(votes, search.whole, order="C"))

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Divide each row among its nearest rows, or with k > 1 name the winner."""
        if self.k == 1:
            return self.predict_proba(batch, scheduler)
        return all_ok(self._search(scheduler, True)._votes(batch).T.argmax(axis=1))

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return each class's share of the votes."""
        search = self._search(scheduler, False)
        return all_ok(np.divide(search._votes(batch).T, search.whole, order="C"))


class _Search:
    """Every route returns integer votes as (slot, class, subset)."""

    def __init__(
        self,
        points: Points,
        split: SplitData,
        k: int,
        n_classes: int,
        scheduler: Scheduler,
        majority: bool,
        truth: Array | None = None,
    ) -> None:
        self.points, self.leave_one_out = points, split.leave_one_out
        self.k, self.n_classes, self.majority = k, n_classes, majority
        self.scheduler, self.counting = scheduler.quiet(), truth is not None
        self.rows = split.train.astype(np.uint64)
        self.labels, n = split.truth.astype(np.int32), len(split.validation)
        if truth is None:
            truth = split.y if split.leave_one_out else np.zeros(n)
        self.queries = np.empty(n, QUERY)
        self.queries["row"], self.queries["truth"] = split.validation, truth
        self.queries["slot"] = 0 if self.counting else np.arange(n)
        self.n_slots = 2 if self.counting else n
        self.whole = 2 ** (62 - n.bit_length())

    def _seconds(self, n_subsets: int) -> float:
        return 3e-8 * len(self.queries) * (n_subsets + 8)

    def _votes(self, batch: Batch) -> Array:
        if isinstance(batch, Additions):
            return self._add(batch)
        if isinstance(batch, Removals) and len(batch.base) > _FEW_COLUMNS:
            return self._search(self._grow(batch.base), REMOVE, batch.items)
        if isinstance(batch, Prefixes):
            return self._join(self._extend, list(_similar_sizes(batch)), len(batch))
        return self._unrelated(np.ascontiguousarray(batch.table()), batch.sizes())

    def _join(
        self, votes: Callable[[_Part], Array], parts: Sequence[_Part], n_subsets: int
    ) -> Array:
        """Find the votes of a batch's parts, on as many threads as help."""
        if len(parts) == 1:
            return votes(parts[0])
        found = self.scheduler.map(votes, parts, self._seconds(n_subsets))
        return np.concatenate(found, axis=-1)

    def _add(self, batch: Additions) -> Array:
        items, count, n_rows = batch.items, len(batch), len(self.rows)
        if not len(batch.base) and n_rows > _FEW_ROWS:
            parts = self.scheduler.divide(
                count, self._seconds(count), most=_SORTED_CELLS // n_rows + 1
            )
            return self._join(self._sort, [items[part] for part in parts], count)
        search = partial(self._search, self._grow(batch.base), ADD)
        most = min(_MOST_LANES, max(MEMORY_BUDGET // 128 // n_rows, 2 * LANES))
        return self._join(search, [items[part] for part in blocks(count, most)], count)

    def _extend(self, batch: Batch) -> Array:
        tree = self._grow(batch.base[: batch.items[-1]], int(batch.items[0]))
        return self._search(tree, PREFIX, batch.items)

    def _unrelated(self, table: Array, sizes: Array) -> Array:
        """Scan the subsets for which that is quickest, and give each other a tree.

        A *family*, which differs only in its last column, shares its tree.
        """
        n_pairs = len(self.rows) * len(self.queries)
        if n_pairs * (table.size + 3 * len(table)) < 3 * _PASS_TERMS:
            votes, left = self._scan(table, sizes)
            families = np.arange(len(table))
        else:
            terms, families = n_pairs * (sizes + 3.0), _number_families(table, sizes)
            left = np.bincount(families, terms)[families] > self._tree_terms(sizes)
            votes, (scanned,) = self._empty_tally(len(table)), (~left).nonzero()

            def scan(part: slice) -> None:
                some = scanned[part]
                votes[..., some], left[some] = self._scan(table[some], sizes[some])

            most = int(_TASK_TERMS // terms[scanned].max(initial=1))
            parts = self.scheduler.divide(
                len(scanned), self._seconds(len(scanned)), most=most + 1
            )
            self.scheduler.map(scan, parts)
        if len(rest := left.nonzero()[0]):
            runs = np.split(rest, np.flatnonzero(np.diff(families[rest])) + 1)
            batches = [_family(table[run, : sizes[run[0]]]) for run in runs]
            votes[..., rest] = self._join(self._votes, batches, len(rest))
        return votes

    def _tree_terms(self, sizes: Array) -> Array:
        """Estimate a pass through a tree. Each column adds 40% to the rows read."""
        n_read = np.minimum(LEAF * 1.4 ** sizes.clip(max=60), len(self.rows))
        terms = (_QUERY_TERMS + 3 * sizes * n_read) * len(self.queries)
        terms += _PASS_TERMS + _ROW_TERMS * len(self.rows)
        return np.asarray(terms.clip(max=_TASK_TERMS))

    def _grow(self, columns: Array, n_shared: int | None = None) -> Tree:
        n_shared = n_shared or len(columns)
        return grow(self.points, self.rows, self.queries, columns, n_shared)

    def _search(self, tree: Tree, mode: int, items: Array) -> Array:
        """Find the neighbours of all queries in a tree, on as many threads as help."""
        points, n_queries = self.points, len(self.queries)
        lanes, places = lay_lanes(points, mode, items)
        piles, n_lanes = sort_piles(points, tree, lanes, self.labels), len(lanes.items)
        tally = self._empty_tally(n_lanes)

        def search(part: slice) -> Array:
            own = np.zeros_like(tally) if self.counting else tally
            ballot, sieve = self._ballot(own), Sieve.allocate(tree, lanes, piles)
            lists = Shortlists.allocate(n_lanes // LANES, len(self.rows), self.k)
            vote_in_tree(
                points, tree, lanes, piles, ballot, part.start, part.stop, sieve, lists
            )
            return own

        most = _TASK_TERMS // (len(self.rows) * (3 * len(tree.columns) + 4 * n_lanes))
        seconds = self._seconds(len(items))
        parts = self.scheduler.divide(n_queries, seconds, most=most + 1)
        found = self.scheduler.map(search, parts, seconds)
        return (sum(found, tally) if self.counting else tally).take(places, axis=-1)

    def _sort(self, columns: Array) -> Array:
        ballot = self._ballot(self._empty_tally(len(columns)))
        vote_by_sorting(self.points, self.rows, self.queries, columns, ballot)
        return ballot.tally

    def _scan(self, table: Array, sizes: Array) -> tuple[Array, Array]:
        """Return the votes, and a mask of the subsets that need a tree after all."""
        ballot = self._ballot(self._empty_tally(len(table)))
        crowded = np.zeros(len(table), dtype=bool)
        lists = Shortlists.allocate(1, len(self.rows), self.k)
        points, tiles = self.points, self._tiles
        room = Consensus.allocate(table, points.train.shape[1]), tiles.allocate_starts()
        vote_by_scanning(points, tiles, table, sizes, *room, ballot, lists, crowded)
        return ballot.tally, crowded

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles.of(self.points, self.rows, self.queries)

    def _empty_tally(self, n_subsets: int) -> Array:
        return np.zeros((self.n_slots, self.n_classes, n_subsets), np.int64)

    def _ballot(self, tally: Array) -> Ballot:
        return Ballot(
            self.k,
            self.majority,
            self.counting,
            self.leave_one_out,
            self.whole,
            self.labels,
            tally,
            voters=np.empty(len(self.rows) + 1, VOTER),
            smallest=np.empty(self.k),
            votes=np.zeros(self.n_classes, np.int64),
        )


def _similar_sizes(batch: Prefixes) -> Iterator[Batch]:
    start = 0
    while start < len(batch):
        longest = batch.items[start] * _PREFIX_RATIO
        stop = int(np.searchsorted(batch.items, longest, "right"))
        yield batch[start:stop]
        start = stop


def _number_families(table: Array, sizes: Array) -> Array:
    stems = np.where(np.arange(table.shape[1]) < sizes[:, None] - 1, table, -1)
    return np.cumsum(np.append(False, (stems[1:] != stems[:-1]).any(axis=1)))


def _family(table: Array) -> Batch:
    if len(table) == 1 and table.shape[1] > 1:
        return Prefixes(table[0], np.array(table.shape[1:]))
    return Additions(table[0, :-1], table[:, -1].copy())
