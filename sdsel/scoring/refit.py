"""Scoring subsets one at a time, on joblib's workers once that is quicker."""

import time
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple, Protocol

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.budget import Budget
from sdsel.core.types import Array
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.workers import Workers

#: A task of about this many seconds hides its dispatch, and lets Ctrl-C through.
_TASK_SECONDS = 0.25
#: What it costs to reach worker processes that are running, and to start them.
_DISPATCH_SECONDS, _START_SECONDS = 0.03, 2.0

#: Pairs of a subset, and which of its scores is wanted.
Task = list[tuple[Array, int]]


class Fits(Protocol):
    """A picklable way to score one subset at a time."""

    #: What the user reads in ``engine_``.
    name: str

    @property
    def n_scores(self) -> int:
        """How many scores a subset gets."""

    def score(self, subset: Array, which: int) -> float:
        """Return one of a subset's scores, or raise."""


class _Outcome(NamedTuple):
    scores: list[float]
    seconds: float
    error: str | None


class Refitter(BatchScorer):
    """Runs any `Fits` on a batch."""

    def __init__(self, fits: Fits, n_jobs: int | None, budget: Budget) -> None:
        super().__init__()
        self.name, self._fits, self._budget = fits.name, fits, budget
        self._workers = Workers(fits, n_jobs)
        self._seconds_each: float | None = None
        self._seconds_spent = 0.0

    def score(self, batch: Batch) -> Array:
        n_scores, scores = self._fits.n_scores, list[float]()
        total = n_scores * len(batch)

        def in_time(start: int) -> bool:
            return start < n_scores or self._budget.seconds_left > 0

        while (done := len(scores)) < total and in_time(done):
            if self._should_dispatch(total - done):
                spans = takewhile(lambda span: in_time(span[0]), self._cut(done, total))
                tasks = (self._task(batch, *span) for span in spans)
                outcomes = self._workers.map(_run, tasks)
            else:
                task = self._task(batch, done, min(done + self._task_size(), total))
                outcomes = iter([_run(self._fits, task)])
            for outcome in outcomes:
                scores += outcome.scores
                self._note(outcome)
                if self._workers.remote and not in_time(len(scores)):
                    break  # a cluster was sent all its tasks at once
        n_whole = len(scores) // n_scores
        return np.reshape(scores[: n_whole * n_scores], (n_whole, n_scores))

    def explain(self, subset: Array) -> None:
        for which in range(self._fits.n_scores):
            float(self._fits.score(subset, which))

    def close(self) -> None:
        self._workers.close()

    def _task(self, batch: Batch, start: int, stop: int) -> Task:
        pairs = (divmod(number, self._fits.n_scores) for number in range(start, stop))
        return [(batch.subset(index), which) for index, which in pairs]

    def _task_size(self) -> int:
        seconds = self._seconds_each
        return max(int(_TASK_SECONDS / seconds), 1) if seconds else 1

    def _cut(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Cut work into tasks that get shorter, so that workers finish together."""
        n_workers = self._workers.count
        fair_share = (stop - start) // n_workers
        while start < stop:
            size = self._task_size()  # which is known once the first task is back
            least = max(min(size // 4, fair_share), 1)
            size = max(min((stop - start) // (2 * n_workers), size), least)
            yield start, (start := min(start + size, stop))

    def _should_dispatch(self, n_left: int) -> bool:
        workers, seconds = self._workers, self._seconds_each
        if workers.remote or workers.count == 1 or n_left == 1:
            return workers.remote
        if seconds is None:
            return workers.are_running
        if n_left * seconds < _DISPATCH_SECONDS:
            return False
        return workers.are_running or self._would_repay_starting(n_left, seconds)

    def _would_repay_starting(self, n_left: int, seconds: float) -> bool:
        """Go by the search's forecast, unless it has long been running anyway."""
        if self._seconds_spent == seconds < _START_SECONDS:
            return False  # a first fit's time is mostly imports
        n_left = max(n_left, self.count_left() * self._fits.n_scores)
        saved = n_left * seconds * (1 - 1 / self._workers.count)
        return max(saved, self._seconds_spent / 5) > _START_SECONDS

    def _note(self, outcome: _Outcome) -> None:
        self._seconds_each = outcome.seconds / len(outcome.scores)
        self._seconds_spent += outcome.seconds
        self.last_error = outcome.error or self.last_error
        self.tick(len(outcome.scores) / self._fits.n_scores)


def _run(fits: Fits, task: Task) -> _Outcome:
    """Score a task, with NaN where a fit raises."""
    start, scores, last_error = time.perf_counter(), [], None
    for subset, which in task:
        try:
            scores.append(float(fits.score(subset, which)))
        except Exception as error:
            scores.append(np.nan)
            last_error = f"{type(error).__name__}: {error}"
    return _Outcome(scores, time.perf_counter() - start, last_error)
