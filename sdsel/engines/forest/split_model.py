"""The forests of one split: turning a batch into tasks for the kernel."""

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.limits import blocks, count_blocks
from sdsel.core.scheduler import WORTH_A_THREAD, Scheduler
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Predictions, SplitData, Status
from sdsel.engines.forest.arrays import Forests, make_workspace, padded
from sdsel.engines.forest.grow import grow
from sdsel.engines.forest.ranked_split import RankedSplit
from sdsel.engines.forest.settings import count_features, make_rules, weigh_rows
from sdsel.engines.forest.small_arrays import make_lanes, make_queue

#: The kernel pauses after reading this many rows, within about 0.1 s.
_EFFORT = 10**7
#: More subsets in a task would share little more, and crowd the cache with votes.
_MOST_SUBSETS = 128
#: Subsets of more columns share most of their small nodes, which beats queueing them.
_MOST_QUEUED_COLUMNS = 40


class ForestModel:
    """Grows each subset's forest on the training rows, to predict the others."""

    def __init__(
        self, model: Estimator, seed: int, split: SplitData, classes: Array | None
    ) -> None:
        self._max_features, self._classifies = model.max_features, classes is not None
        self._shape = len(split.validation), 1 if classes is None else len(classes)
        weights, n_columns = weigh_rows(model, split, classes), split.table.shape[1]
        positive = weights.min() >= 0 and 0 < weights.sum() < np.inf
        if not (positive and np.abs(split.y).max() < 1e100):
            raise Unsupported("a split has no weight to train on, or could overflow")
        rules = make_rules(model, seed, weights, n_columns)
        self._split = RankedSplit(split, weights, rules)
        random = np.random.default_rng(seed).integers(2**31, size=n_columns)
        keys = random & ~rules.column_mask | np.arange(n_columns)
        #: Each column's random key, and -1 for the -1 that pads a table of columns.
        self._keys = np.append(keys, -1).astype(np.int32)

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        votes, status = self._vote(batch, scheduler, majority_only=self._classifies)
        values = votes.argmax(axis=2) if self._classifies else votes[:, :, 0]
        return Predictions(values, status)

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        votes, status = self._vote(batch, scheduler, majority_only=False)
        return Predictions(votes.transpose(0, 2, 1), status)

    def _vote(
        self, batch: Batch, scheduler: Scheduler, *, majority_only: bool
    ) -> Predictions:
        """Average the trees' predictions, as (subset, row, class)."""
        votes = np.zeros((len(batch), *self._shape))
        status = self._split.rank(batch.changes(), scheduler.quiet())
        n_trees, sizes = self._split.rules.n_trees, batch.sizes()
        n_drawn = int(count_features(self._max_features, sizes).sum())
        seconds = 1e-8 * n_trees * len(self._split.table.labels) * n_drawn

        def run(task: Array) -> None:
            votes[task] = self._grow(batch[task], scheduler, majority_only) / n_trees

        wide = sizes > _MOST_QUEUED_COLUMNS
        tasks = [
            task
            for kind in (wide, ~wide)
            for task in _divide(
                np.flatnonzero(kind & (status == Status.OK)), seconds, scheduler
            )
        ]
        scheduler.map(run, tasks, seconds)
        return Predictions(votes, status)

    def _grow(self, batch: Batch, scheduler: Scheduler, majority_only: bool) -> Array:
        """Add up the trees of subsets that are all wide or all narrow."""
        table, rules, sizes = self._split.table, self._split.rules, batch.sizes()
        if sizes[0] > _MOST_QUEUED_COLUMNS:
            rules, columns = rules._replace(most_small=0), np.empty((0, 0), dtype=int)
        else:
            columns = np.sort(batch.table())[:, -sizes.max() :]
        parent, added, removed = map(self._pad_keys, batch.changes())
        forests = Forests(
            parent=parent,
            added=added,
            removed=removed,
            columns=np.ascontiguousarray(self._keys[columns.T]),
            max_features=count_features(self._max_features, sizes),
            votes=np.zeros((len(batch), *self._shape)),
            undecided=np.ones((len(batch), self._shape[0]), dtype=bool),
            majority_only=majority_only,
        )
        work, queue = make_workspace(table, len(batch)), make_queue(table)
        lanes = make_lanes(table, columns.shape[1])
        while not grow(table, rules, forests, work, queue, lanes, _EFFORT):
            scheduler.budget.check()
        return forests.votes

    def _pad_keys(self, columns: Array) -> Array:
        *n_subsets, width = columns.shape
        keys = np.full((*n_subsets, padded(width)), -1, dtype=np.int32)
        keys[..., :width] = self._keys[columns]
        return keys


def _divide(subsets: Array, seconds: float, scheduler: Scheduler) -> list[Array]:
    """Make as few tasks as keep the threads busy, since only a task shares nodes."""
    if not len(subsets):
        return []
    threads = scheduler.threads
    n_threads = threads.count if threads.idle and seconds >= WORTH_A_THREAD else 1
    n_tasks = n_threads * count_blocks(len(subsets), n_threads * _MOST_SUBSETS)
    parts = blocks(len(subsets), count_blocks(len(subsets), n_tasks))
    return [subsets[part] for part in parts]
