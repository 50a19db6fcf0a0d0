"""One split as the kernel reads it. A column is ranked when it is first used."""

import numpy as np

from sdsel.core.batches import Changes
from sdsel.core.limits import blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.engine import SplitData, Status
from sdsel.engines.forest.arrays import Rules, Table
from sdsel.engines.forest.settings import SINGLE_ROUNDING, adapt_to_rows

#: The most values that are ranked in one task.
_MOST_VALUES = 2**18
#: A rare column has at most one row in this many above its lowest value.
_RARE = 32
#: scikit-learn never cuts between neighbouring values that are this close.
_RESOLUTION = np.float32(1e-7)
#: Values are one but for rounding if they differ by less than this, and by less than
#: this share of their column's range.
_ROUNDING, _ROUNDING_SHARE = 2e-6, 1e-4
#: The largest share of a column that may lie in longer chains of close values.
_MOST_CHAINED = 0.01


class RankedSplit:
    """The `table` of the training rows that have weight, and the `rules` for it."""

    def __init__(self, split: SplitData, weights: Array, rules: Rules) -> None:
        order = np.argsort(split.y, kind="stable")
        order = order[weights[order] > 0]
        self._split, self._train = split, split.train[order]
        weights, targets = weights[order], split.y[order].astype(float)
        n_columns, n_rows = split.table.shape[1], len(order) + len(split.validation)
        self.rules = adapt_to_rows(rules, weights, targets, n_columns * n_rows)
        real = np.float32 if self.rules.rounding == SINGLE_ROUNDING else np.float64
        labels = (targets * (not rules.regression)).astype(np.uint32)
        steers = rules.n_draws and np.ptp(weights) > 0
        self.table = Table(
            values=np.zeros((n_columns, n_rows), np.float32),
            ranks=np.empty((n_columns, len(order)), np.int32),
            rare_rows=np.empty((n_columns, len(order) // _RARE), np.uint32),
            n_rare=np.full(n_columns, -1),
            labels=labels,
            targets=targets,
            weights=(weights / weights.max()).astype(real),
            cumulative_weights=weights.cumsum() / weights.sum()
            if steers
            else np.empty(0),
            class_ends=np.bincount(labels).cumsum(),
        )
        # Both have a spare last entry, for the -1 that pads a table of columns.
        self._ranked = np.arange(n_columns + 1) == n_columns
        self._doubtful = np.zeros(n_columns + 1, dtype=bool)

    def rank(self, changes: Changes, scheduler: Scheduler) -> Array:
        """Fill the table for some subsets, and return their `Status`."""
        columns = np.append(changes.parent, changes.added)
        if not self._ranked[columns].all():
            new = np.unique(columns[~self._ranked[columns]])
            n_rows = self.table.values.shape[1]
            tasks = [new[part] for part in blocks(len(new), _MOST_VALUES // n_rows)]
            scheduler.map(self._fill, tasks, 3e-8 * n_rows * len(new))
        parent, added, removed = (self._doubtful[each].sum(axis=-1) for each in changes)
        return np.where(parent + added > removed, Status.REFIT, Status.OK).astype(
            np.int8
        )

    def _fill(self, columns: Array) -> None:
        split, n_train = self._split, len(self._train)
        train = split.table[np.ix_(self._train, columns)]
        validation = split.validation_table[np.ix_(split.validation, columns)]
        values, overflows = _round_columns(np.vstack([train, validation]))
        values[:, :n_train], ranks, doubtful = _rank_columns(values[:, :n_train])
        self.table.values[columns], self.table.ranks[columns] = values, ranks
        counts = np.count_nonzero(ranks, axis=1)
        rare = (counts <= n_train // _RARE) & (ranks.max(axis=1) < n_train)
        for index in np.flatnonzero(rare):
            column, rows = columns[index], np.flatnonzero(ranks[index] > 0)
            self.table.rare_rows[column, : len(rows)] = rows
            self.table.n_rare[column] = len(rows)
        self._doubtful[columns], self._ranked[columns] = doubtful | overflows, True


def _round_columns(block: Array) -> tuple[Array, Array]:
    """Return (column, row) values, infinite if missing, and which columns overflow."""
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(block.T, dtype=np.float32)
    overflows = np.asarray(np.isinf(values).any(axis=1))
    values[~np.isfinite(values)] = np.inf
    return values, overflows


def _rank_columns(values: Array) -> tuple[Array, Array, Array]:
    """Tie close values to their lowest. Return values, ranks and doubtful columns.

    In a chain of close values, the ends need not be close. A refit can cut between
    them in a node that lacks the links, so a column with many of those is doubtful,
    unless all that parts them is rounding.
    """
    n_columns, n_rows = values.shape
    order = values.argsort(axis=1) + n_rows * np.arange(n_columns)[:, None]
    ascending = values.take(order)
    rises = np.ones(values.shape, dtype=bool)
    rises[:, 1:] = ascending[:, 1:] > ascending[:, :-1] + _RESOLUTION
    tied = np.maximum.accumulate(np.where(rises, ascending, -np.inf), axis=1)
    highest = ascending.max(axis=1, where=ascending < np.inf, initial=-np.inf)
    spans = highest.astype(float) - ascending[:, 0]
    harmless = (_ROUNDING_SHARE * spans).clip(_RESOLUTION, _ROUNDING).astype(np.float32)
    n_chained = (ascending > tied + harmless[:, None]).sum(axis=1)
    levels = np.where(tied == np.inf, n_rows, rises.cumsum(axis=1, dtype=np.int32) - 1)
    result, ranks = np.empty(values.size, np.float32), np.empty(values.size, np.int32)
    result[order], ranks[order] = tied, levels
    doubtful = n_chained > _MOST_CHAINED * n_rows
    return result.reshape(values.shape), ranks.reshape(values.shape), doubtful
