"""Scoring subsets one at a time, on joblib's workers once that is quicker."""

import time
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple, Protocol

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.budget import Budget
from sdsel.core.types import Array
from sdsel.engines.scorer import BatchScorer
from sdsel.engines.workers import Workers

#: A task of about this many seconds hides its dispatch, and lets Ctrl-C through.
_TASK_SECONDS = 0.25
#: What it costs to reach worker processes that are running, and to start them.
_DISPATCH_SECONDS, _START_SECONDS = 0.03, 1.0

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

        def in_time(start: int) -> bool:
            return start < n_scores or self._budget.seconds_left > 0

        while len(scores) < n_scores * len(batch) and in_time(len(scores)):
            cuts = self._cut(len(scores), n_scores * len(batch))
            spans = takewhile(lambda span: in_time(span[0]), pairwise(cuts))
            tasks = (self._task(batch, *span) for span in spans)
            if len(cuts) > 2 or self._workers.remote:
                outcomes = self._workers.map(_run, tasks)
            else:
                outcomes = (_run(self._fits, task) for task in tasks)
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

    def _cut(self, start: int, stop: int) -> list[int]:
        """Return the bounds of tasks for the workers, or of one to run here."""
        seconds = self._seconds_each
        size = max(int(_TASK_SECONDS / seconds), 1) if seconds else 1
        left = (stop - start) * (seconds or 0.0)
        if self._workers.remote or (
            self._workers.count > 1
            and left > _DISPATCH_SECONDS
            and (self._workers.are_running or self._would_repay_starting(left))
        ):
            return list(_taper(start, stop, size, self._workers.count))
        return [start, min(start + size, stop)]

    def _would_repay_starting(self, left_in_batch: float) -> bool:
        """Go by the search's forecast, unless it has long been running anyway."""
        seconds = self._seconds_each or 0.0
        if self._seconds_spent == seconds < _START_SECONDS:
            return False  # a first fit's time is mostly imports
        forecast = self.count_left() * self._fits.n_scores * seconds
        saved = max(left_in_batch, forecast) * (1 - 1 / self._workers.count)
        return max(saved, self._seconds_spent / 5) > _START_SECONDS

    def _note(self, outcome: _Outcome) -> None:
        self._seconds_each = outcome.seconds / len(outcome.scores)
        self._seconds_spent += outcome.seconds
        self.last_error = outcome.error or self.last_error
        self.tick(len(outcome.scores) / self._fits.n_scores)


def _taper(start: int, stop: int, size: int, n_workers: int) -> Iterator[int]:
    """Cut work into tasks that get shorter, so that the workers finish together."""
    least = max(min(size // 4, (stop - start) // n_workers), 1)
    yield start
    while start < stop:
        share = (stop - start) // (2 * n_workers)
        start = min(start + max(min(share, size), least), stop)
        yield start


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
