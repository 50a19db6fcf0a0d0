"""The forests of one split."""

import numpy as np

from sdsel.core.batches import Batch, Changes
from sdsel.core.limits import blocks, count_blocks
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Predictions, SplitData, Status
from sdsel.engines.forest.columns import rank_columns, round_columns
from sdsel.engines.forest.grow import grow
from sdsel.engines.forest.layout import Candidates, Table, make_workspace, padded
from sdsel.engines.forest.settings import (
    count_features,
    make_rules,
    single_precision_suffices,
    weigh_rows,
)
from sdsel.engines.scheduler import WORTH_A_THREAD, Scheduler

#: The kernel pauses after reading this many rows, within about 0.1 s.
_EFFORT = 10**7
#: More subsets in a task would share little more, and their votes would leave the cache.
_MOST_SUBSETS = 128
#: The most values that are ranked in one task.
_MOST_VALUES = 2**18


class ForestModel:
    """Grows each subset's forest on the training rows, to predict the others."""

    def __init__(
        self, model: Estimator, seed: int, split: SplitData, classes: Array | None
    ) -> None:
        self._split, self._max_features = split, model.max_features
        self._classifies = classes is not None
        n_columns, n_val = split.table.shape[1], len(split.validation)
        self._shape = (1 if classes is None else len(classes), n_val)
        weights = weigh_rows(model, split, classes)
        self._usable = _is_ordinary(weights, split.y)
        if not self._usable:
            return
        rules = make_rules(model, seed, weights, n_columns)
        order = np.argsort(split.y, kind="stable")
        order = order[weights[order] > 0]
        self._train, weights = split.train[order], weights[order]
        targets = split.y[order].astype(float)
        single = single_precision_suffices(rules, weights, targets)
        self._rules = rules._replace(rounding=1e-6) if single else rules
        labels = (targets if self._classifies else np.zeros(len(order))).astype(
            np.uint32
        )
        steers = rules.n_draws and np.ptp(weights) > 0
        self._table = Table(
            values=np.empty((n_columns, len(order) + n_val), np.float32),
            ranks=np.empty((n_columns, len(order)), np.int32),
            labels=labels,
            targets=targets,
            weights=(weights / weights.max()).astype(np.float32 if single else float),
            cumulative_weights=weights.cumsum() / weights.sum()
            if steers
            else targets[:0],
            class_ends=np.bincount(labels).cumsum(),
        )
        # These three have a spare last entry, for the -1 that pads a table of columns.
        keys = np.random.default_rng(seed).integers(2**31, size=n_columns)
        keys = keys & ~rules.column_mask | np.arange(n_columns)
        self._keys = np.append(keys, -1).astype(np.int32)
        self._ranked = np.arange(n_columns + 1) == n_columns
        self._doubtful = np.zeros(n_columns + 1, dtype=bool)

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        votes, status = self._vote(batch, scheduler, majority_only=self._classifies)
        return Predictions(
            votes.argmax(axis=1) if self._classifies else votes[:, 0], status
        )

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        return self._vote(batch, scheduler, majority_only=False)

    def _vote(
        self, batch: Batch, scheduler: Scheduler, *, majority_only: bool
    ) -> Predictions:
        """Average the trees' predictions, as (subset, class, row)."""
        votes = np.zeros((len(batch), *self._shape))
        if not self._usable:
            return Predictions(votes, np.full(len(batch), Status.REFIT, dtype=np.int8))
        changes, sizes = batch.changes(), batch.sizes()
        self._rank(np.append(changes.parent, changes.added), scheduler.quiet())
        parent, added, removed = map(self._as_keys, changes)
        max_features = count_features(self._max_features, sizes)

        def run(part: slice) -> None:
            n_subsets = part.stop - part.start
            candidates = Candidates(
                parent,
                added[part],
                removed[part],
                max_features[part],
                votes[part],
                np.ones((n_subsets, self._shape[1]), dtype=bool),
                majority_only,
            )
            work = make_workspace(self._table, n_subsets)
            while not grow(self._table, self._rules, candidates, work, _EFFORT):
                scheduler.budget.check()

        n_values = self._rules.n_trees * len(self._train) * max_features.sum()
        seconds = 1e-8 * n_values
        scheduler.map(run, _divide(len(batch), seconds, scheduler), seconds)
        votes /= self._rules.n_trees
        return Predictions(votes, self._status(changes))

    def _as_keys(self, columns: Array) -> Array:
        *n_subsets, width = columns.shape
        keys = np.full((*n_subsets, padded(width)), -1, dtype=np.int32)
        keys[..., :width] = self._keys[columns]
        return keys

    def _status(self, changes: Changes) -> Array:
        parent, added, removed = (self._doubtful[each].sum(axis=-1) for each in changes)
        return np.where(parent + added > removed, Status.REFIT, Status.OK).astype(
            np.int8
        )

    def _rank(self, columns: Array, scheduler: Scheduler) -> None:
        """Fill the table for the columns that are used for the first time."""
        new = np.unique(columns[~self._ranked[columns]])
        split, table, n_train = self._split, self._table, len(self._train)

        def rank(part: slice) -> None:
            chosen = new[part]
            train = split.table[np.ix_(self._train, chosen)]
            validation = split.validation_table[np.ix_(split.validation, chosen)]
            values, overflows = round_columns(np.vstack([train, validation]))
            values[:, :n_train], ranks, doubtful = rank_columns(values[:, :n_train])
            table.values[chosen], table.ranks[chosen] = values, ranks
            self._doubtful[chosen], self._ranked[chosen] = doubtful | overflows, True

        n_rows = table.values.shape[1]
        parts = blocks(len(new), _MOST_VALUES // n_rows)
        scheduler.map(rank, parts, 3e-8 * n_rows * len(new))


def _is_ordinary(weights: Array, targets: Array) -> bool:
    """Tell whether there are weights to train on, and no sum can overflow."""
    positive = weights.min() >= 0 and 0 < weights.sum() < np.inf
    return bool(positive and np.abs(targets).max() < 1e100)


def _divide(n_subsets: int, seconds: float, scheduler: Scheduler) -> list[slice]:
    """Make as few tasks as keep the threads busy, since only a task shares nodes."""
    threads = scheduler.threads
    n_threads = threads.count if threads.idle and seconds >= WORTH_A_THREAD else 1
    n_tasks = n_threads * count_blocks(n_subsets, n_threads * _MOST_SUBSETS)
    return blocks(n_subsets, count_blocks(n_subsets, n_tasks))
