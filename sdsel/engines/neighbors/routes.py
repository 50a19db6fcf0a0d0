"""Choosing how to search a batch: in a tree, in sorted columns, or by brute force."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from sdsel.core.batches import Batch, Prefixes, Subsets
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET, blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.neighbors import costs
from sdsel.engines.neighbors.brute_force import Tiles, search_all_rows
from sdsel.engines.neighbors.duplicates import search_single_columns
from sdsel.engines.neighbors.exact import ADD, PREFIX, REMOVE
from sdsel.engines.neighbors.kd_tree import build_tree
from sdsel.engines.neighbors.points import WIDTH
from sdsel.engines.neighbors.tree_search import TASK_TERMS, search_tree
from sdsel.engines.neighbors.voting import Poll

#: One radius serves all lanes of a pass, so more lanes skip fewer rows.
_MOST_LANES = 512
#: The rows times lanes of a pass, each of which may take several work arrays.
_MOST_CELLS = MEMORY_BUDGET // 128
#: The values that are sorted at once, few enough to stay in cache.
_SORTED_CELLS = 2**16
#: Prefixes share a pass up to this ratio of sizes, as the shortest bounds them all.
_PREFIX_RATIO = 1.4
#: Removing one of this few columns leaves too weak a bound to skip rows.
_FEW_COLUMNS = 3


class Router:
    """Answers one poll for any batch, with the totals of `Poll.new_totals`."""

    def __init__(self, poll: Poll, columns: ColumnMap) -> None:
        #: `columns` leads from the columns of a batch to those of the points.
        self.poll, self.columns = poll, columns

    def totals(self, batch: Batch, scheduler: Scheduler) -> Array:
        """Add up the votes of each subset."""
        batch = self.columns.translate(batch)
        if isinstance(batch, Prefixes) and not _suits_brute_force(self.poll, batch):
            seconds = self.poll.seconds(len(batch))
            return _join(self._prefixes, [*_similar_sizes(batch)], seconds, scheduler)
        if isinstance(batch, Prefixes | Subsets):
            return self._unrelated(batch, scheduler, share=True)
        base, added, removed = batch.changes()
        groups, removing = (removed, True) if removed.size else (added, False)
        single = (groups >= 0).sum(axis=1) == 1
        in_lanes = single & (len(base) > _FEW_COLUMNS or not removing)
        if in_lanes.any() and not removing:
            added = groups[in_lanes].max(axis=1)
            in_lanes[in_lanes] = ~costs.quicker_alone(self.poll, base, added)
        if not in_lanes.any():
            return self._unrelated(batch, scheduler)
        mode, items = REMOVE if removing else ADD, groups[in_lanes].max(axis=1)
        found = _step(self.poll, base, mode, items, scheduler)
        if in_lanes.all():
            return found
        totals = self.poll.new_totals(len(batch))
        totals[..., in_lanes] = found
        totals[..., ~in_lanes] = self._unrelated(batch[~in_lanes], scheduler.quiet())
        return totals

    def _prefixes(self, batch: Batch, scheduler: Scheduler) -> Array:
        columns, n_shared = batch.base[: batch.items[-1]], int(batch.items[0])
        tree = build_tree(self.poll, columns, n_shared)
        return search_tree(self.poll, tree, PREFIX, batch.items, scheduler)

    def _unrelated(
        self, batch: Batch, scheduler: Scheduler, *, share: bool = False
    ) -> Array:
        """Use brute force where that is quickest, and give each other subset a tree.

        *Siblings*, which differ only in their last column, may `share` their tree.
        """
        poll, table, sizes = self.poll, batch.table(), batch.sizes()
        terms = costs.brute_force(poll, sizes)
        stems = _number_stems(table, sizes) if share else np.arange(len(table))
        left = np.bincount(stems, terms)[stems] > costs.tree(poll, sizes)
        totals, (chosen,) = poll.new_totals(len(table)), (~left).nonzero()

        def measure(part: slice) -> None:
            some = chosen[part]
            found = search_all_rows(poll, self._tiles, table[some], sizes[some])
            totals[..., some], left[some] = found

        def search(siblings: Array, scheduler: Scheduler) -> Array:
            members = table[siblings, : sizes[siblings[0]]]
            if len(members) == 1 and members.size > 1:
                return self._prefixes(Prefixes(members[0], sizes[siblings]), scheduler)
            return _step(poll, members[0, :-1], ADD, members[:, -1], scheduler)

        if len(chosen):
            most = int(TASK_TERMS // terms[chosen].max()) + 1
            seconds = poll.seconds(len(chosen))
            own = scheduler.quiet() if left.any() else scheduler
            own.map(measure, own.divide(len(chosen), seconds, most=most), seconds)
        if len(rest := left.nonzero()[0]):
            runs = np.split(rest, np.flatnonzero(np.diff(stems[rest])) + 1)
            seconds = poll.seconds(len(rest))
            totals[..., rest] = _join(search, runs, seconds, scheduler)
        return totals

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles.of(self.poll)


def _step(
    poll: Poll, base: Array, mode: int, items: Array, scheduler: Scheduler
) -> Array:
    """Add each of some columns to `base`, or remove each from it."""
    count, n_rows, seconds = len(items), len(poll.rows), poll.seconds(len(items))
    if not len(base):
        parts = scheduler.divide(count, seconds, most=_SORTED_CELLS // n_rows + 1)
        sort = partial(search_single_columns, poll)
        found = scheduler.map(sort, [items[part] for part in parts], seconds)
        return np.concatenate(found, axis=-1)
    search = partial(search_tree, poll, build_tree(poll, base, len(base)), mode)
    most = min(_MOST_LANES, max(_MOST_CELLS // n_rows, 2 * WIDTH))
    parts = blocks(count, most if mode == ADD else count)
    return _join(search, [items[part] for part in parts], seconds, scheduler)


def _join(
    search: Callable[..., Array], parts: list[Any], seconds: float, scheduler: Scheduler
) -> Array:
    """Call ``search(part, scheduler)`` for each part, on threads if that helps."""
    if len(parts) == 1:
        return search(parts[0], scheduler)
    found = scheduler.map(partial(search, scheduler=scheduler.quiet()), parts, seconds)
    return np.concatenate(found, axis=-1)


def _similar_sizes(batch: Prefixes) -> Iterator[Batch]:
    start = 0
    while start < len(batch):
        longest = batch.items[start] * _PREFIX_RATIO
        stop = int(np.searchsorted(batch.items, longest, "right"))
        yield batch[start:stop]
        start = stop


def _suits_brute_force(poll: Poll, batch: Prefixes) -> bool:
    """Tell whether prefixes are too long to skip rows, and too few to share a pass."""
    longest, n_passes = batch.items[-1:], len(list(_similar_sizes(batch)))
    terms = costs.brute_force(poll, longest)
    return len(batch) <= 8 * n_passes and bool(terms < costs.tree(poll, longest))


def _number_stems(table: Array, sizes: Array) -> Array:
    """Give each run of siblings a number."""
    stems = np.where(np.arange(table.shape[1]) < sizes[:, None] - 1, table, -1)
    return np.cumsum(np.append(False, (stems[1:] != stems[:-1]).any(axis=1)))
