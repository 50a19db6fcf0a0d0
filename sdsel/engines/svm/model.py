"""One split's support vector classifiers, for any batch of subsets."""

import math
from collections.abc import Callable

import numpy as np

from sdsel.core.batches import ADDITIONS, REMOVALS, Batch
from sdsel.core.limits import MEMORY_BUDGET, blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions
from sdsel.engines.svm.arrays import Data, Task
from sdsel.engines.svm.solver import advance
from sdsel.engines.svm.workspace import Workspaces

#: A parent's solution is only a start, so it need not be nearer than this.
_PARENT_TOL = 0.01
#: Removals and unrelated subsets go at least this many to a task.
_FEWEST = 8
#: The most bytes that the votes and margins of a task may take, at 12 an entry.
_MOST_RESULTS = MEMORY_BUDGET // 32


class SVMModel:
    """Predicts one split's validation rows.

    Parameters
    ----------
    data : Data
        The split.
    classes : ndarray
        The codes of the classes that it trains on.
    break_ties : bool
        Whether decision values settle a tied vote. Otherwise the first class wins.
    workspaces : Workspaces
        The memory that all splits share.
    """

    def __init__(
        self, data: Data, classes: Array, break_ties: bool, workspaces: Workspaces
    ) -> None:
        self._workspaces = workspaces
        self._data, self._classes, self._break_ties = data, classes, break_ties
        self._n_rows = int(data.starts[-1])
        self._n_validation = data.columns.shape[1] - self._n_rows
        self._parent: tuple[bytes, Array] = b"", self._zeros()

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        return self._respond(self._elect, batch, scheduler)

    def decision_function(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        return self._respond(lambda task: task.margins[:, 1], batch, scheduler)

    def _elect(self, task: Task) -> Array:
        votes = task.votes
        if len(self._classes) == 2:
            return self._classes.take(votes[:, 1])
        if self._break_ties:
            tied = votes == votes.max(axis=1, keepdims=True)
            votes = np.where(tied, task.margins, -np.inf)
        return np.asarray(self._classes.take(votes.argmax(axis=1)))

    def _respond(
        self, read: Callable[[Task], Array], batch: Batch, scheduler: Scheduler
    ) -> Predictions:
        """Start a step's candidates from their parent, and others from each other."""
        adds = isinstance(batch, ADDITIONS)
        removes = isinstance(batch, REMOVALS)
        parent = self._solve_parent(batch.base, scheduler) if adds or removes else None

        def run(part: slice) -> Predictions:
            initial = self._zeros() if parent is None else parent
            task = Task.of(
                batch[part].table(), initial, self._n_validation, chained=parent is None
            )
            self._finish(self._data, task, scheduler)
            return Predictions(read(task), task.status)

        seconds = len(batch) * self._n_rows * (4e-8 + 4e-10 * self._n_rows)
        most = _MOST_RESULTS // (12 * len(self._classes) * self._n_validation) + 1
        if adds:
            parts = scheduler.divide(len(batch), seconds, most=most)
        else:
            # How these are cut affects rounding, so threads may have no say in it. Of
            # d removals, k at a time measure d / k common and k own columns each.
            size = max(_FEWEST, math.isqrt(len(batch.base)))
            parts = blocks(len(batch), min(size, most))
        values, status = zip(*scheduler.map(run, parts, seconds), strict=True)
        return Predictions(np.concatenate(values), np.concatenate(status))

    def _solve_parent(self, columns: Array, scheduler: Scheduler) -> Array:
        """Return a subset's coefficients, which depend on no earlier batch."""
        if columns.tobytes() != self._parent[0]:
            task = Task.of(columns[None], self._zeros(), 0, chained=True)
            if len(columns):
                tol = max(self._data.tol, _PARENT_TOL)
                self._finish(self._data._replace(tol=tol), task, scheduler)
            self._parent = columns.tobytes(), task.initial
        return self._parent[1]

    def _finish(self, data: Data, task: Task, scheduler: Scheduler) -> None:
        with self._workspaces.lend(data, task, scheduler.threads.count) as workspace:
            while not advance(data, task, *workspace):
                scheduler.budget.check()

    def _zeros(self) -> Array:
        return np.zeros((len(self._classes), self._n_rows))
