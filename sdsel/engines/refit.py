"""The engine for any estimator and scorer: fit it again on every subset."""

import time
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Protocol

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.types import Array
from sdsel.engines.base import Engine
from sdsel.engines.workers import Workers

#: A task of about this many seconds hides its dispatch, and lets Ctrl-C through.
_TASK_SECONDS = 0.25
#: What it costs to reach worker processes that are running, and to start them.
_DISPATCH_SECONDS, _START_SECONDS = 0.03, 1.0

#: Pairs of a panel and a subset.
Task = list[tuple[int, Array]]


class Trials(Protocol):
    """A picklable way to score one subset at a time."""

    @property
    def n_panels(self) -> int:
        """How many scores a subset gets."""

    def judge(self, panel: int) -> Callable[[Array], float]:
        """Return a function that gives a subset one of its scores, or raises."""


class RefitEngine(Engine):
    """Runs trials one by one, on joblib's workers once that is quicker."""

    name = "refit"
    #: The seconds of this process that workers could have shared. Starting them only
    #: once this exceeds their cost loses at most that much.
    _shareable_seconds = 0.0

    def __init__(self, trials: Trials, n_jobs: int | None) -> None:
        super().__init__()
        self._trials = trials
        self._workers = Workers(trials, n_jobs)
        self._trial_seconds: float | None = None

    def score(self, batch: Batch) -> Array:
        n_panels, scores = self._trials.n_panels, list[float]()
        total = n_panels * len(batch)

        def task(start: int, stop: int) -> Task:
            pairs = (divmod(trial, len(batch)) for trial in range(start, stop))
            return [(panel, batch.subset(index)) for panel, index in pairs]

        while (done := len(scores)) < total:
            left, seconds = total - done, self._trial_seconds
            size = max(int(_TASK_SECONDS / seconds), 1) if seconds else 1
            if self._should_dispatch(left * (seconds or 0.0)):
                cuts = _taper(done, total, size, self._workers.count)
                results = self._workers.map(
                    _run, (task(*pair) for pair in pairwise(cuts))
                )
            else:
                results = iter(
                    [_run(self._trials, task(done, min(done + size, total)))]
                )
            for some, elapsed in results:
                scores += some
                self._trial_seconds = elapsed / len(some)
                self.tick(len(some) / n_panels)
                if self._workers.count > 1:
                    RefitEngine._shareable_seconds += elapsed
        return np.reshape(scores, (n_panels, len(batch))).T

    def explain(self, subset: Array) -> None:
        for panel in range(self._trials.n_panels):
            float(self._trials.judge(panel)(subset))

    def close(self) -> None:
        self._workers.close()

    def _should_dispatch(self, seconds: float) -> bool:
        return self._workers.remote or (
            self._workers.count > 1
            and seconds > _DISPATCH_SECONDS
            and seconds + RefitEngine._shareable_seconds > _START_SECONDS
        )


def _taper(start: int, stop: int, size: int, n_workers: int) -> Iterator[int]:
    """Cut trials into tasks that get shorter, so that the workers finish together."""
    least = max(min(size // 4, (stop - start) // n_workers), 1)
    yield start
    while start < stop:
        share = (stop - start) // (2 * n_workers)
        start = min(start + max(min(share, size), least), stop)
        yield start


def _run(trials: Trials, task: Task) -> tuple[list[float], float]:
    """Return the scores of a task, NaN where a trial failed, and the time taken."""
    start, scores = time.perf_counter(), []
    for panel, pairs in groupby(task, key=lambda pair: pair[0]):
        judge = trials.judge(panel)
        for _, subset in pairs:
            try:
                scores.append(float(judge(subset)))
            except Exception:
                scores.append(np.nan)
    return scores, time.perf_counter() - start
