"""The one driver above all fast engines: metrics, threads, progress and fallback."""

import math
import time
import traceback
from functools import cached_property

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.budget import Budget, BudgetSpent
from sdsel.core.limits import MEMORY_BUDGET, blocks
from sdsel.core.messages import warn
from sdsel.core.scheduler import WORTH_A_THREAD, Scheduler
from sdsel.core.supported import Unsupported
from sdsel.core.threads import Threads
from sdsel.core.types import Array
from sdsel.engines.engine import Engine, Predictions, Status
from sdsel.problem.metrics import Metric
from sdsel.problem.problem import Problem
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.fitting import EstimatorFits
from sdsel.scoring.refit import Refitter
from sdsel.scoring.split_models import SplitModels

#: The most numbers in a chunk's predictions. Several such arrays live on each thread.
_CHUNK_CELLS = MEMORY_BUDGET // 8 // 16
#: Under a time limit: a chunk's seconds, and the subsets that it takes to share work.
_CHUNK_SECONDS, _FEWEST_SUBSETS = 2.0, 16
#: A verbose user is told of refits once there have been this many.
_MANY_REFITS = 20


class Driver(BatchScorer):
    """Scores subsets from an engine's predictions, and refits those that it declines.

    The constructor raises `Unsupported` if the engine cannot take the first split.
    """

    compiles = True

    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        metric: Metric,
        n_jobs: int | None,
        budget: Budget,
    ) -> None:
        super().__init__()
        self.name = engine.name
        self._problem, self._metric = problem, metric
        self._n_jobs, self._budget = n_jobs, budget
        self._models = SplitModels(problem, engine, metric)
        self._threads = Threads(n_jobs)
        #: What one subset took on one thread and all splits, in the latest chunk.
        self._seconds_each = math.inf
        self._n_refitted = 0
        #: What the compiler raised, if it has failed on one of the engine's kernels.
        self._broken: Exception | None = None

    def score(self, batch: Batch) -> Array:
        chunks: list[Array] = []
        done = 0
        while done < len(batch):
            size = blocks(len(batch) - done, self._chunk_size())[0].stop
            try:
                chunks.append(self._score_chunk(batch[done : done + size]))
            except BudgetSpent:
                if not done:
                    raise
                break
            done += len(chunks[-1])
            if self._budget.seconds_left < 0:
                break
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def explain(self, subset: Array) -> None:
        self._fallback.explain(subset)

    def close(self) -> None:
        vars(self).pop("_models", None)  # a finished run may be kept for its scores
        self._threads.close()
        if "_fallback" in vars(self):
            self._fallback.close()

    @cached_property
    def _fallback(self) -> Refitter:
        return Refitter(EstimatorFits(self._problem), self._n_jobs, self._budget)

    def _chunk_size(self) -> int:
        size = _CHUNK_CELLS // self._models.cells_per_subset
        if self._budget.seconds_left == math.inf:
            return size
        # Until the search has a result, the time limit cannot interrupt a chunk.
        fewest = _FEWEST_SUBSETS if self._budget.has_result else 1
        return min(size, max(int(_CHUNK_SECONDS / self._seconds_each), fewest))

    def _score_chunk(self, batch: Batch) -> Array:
        if self.name == "refit":
            return self._refit_all(batch)
        n_pools = len(self._models.pools)
        scores, status = np.empty((2, len(batch), n_pools))
        seconds = np.empty(n_pools)

        def score_pool(pool: int) -> None:
            start = time.perf_counter()
            scores[:, pool], status[:, pool] = self._score_pool(batch, pool)
            seconds[pool] = time.perf_counter() - start

        worthwhile = self._seconds_each * len(batch) >= 2 * WORTH_A_THREAD * n_pools
        self._threads.map(score_pool, range(n_pools), parallel=worthwhile)
        self._seconds_each = seconds.sum() / len(batch)
        if self._broken is not None:
            warn_of_compiler(self._broken)
            self.name = "refit"
            return self._refit_all(batch)
        if status.any():
            return self._refit(batch, scores, status.max(axis=1))
        return scores

    def _score_pool(self, batch: Batch, pool: int) -> tuple[Array | float, Array | int]:
        answers = []
        for index in self._models.pools[pool]:
            if (answer := self._answer(batch, index)) is None:
                return np.nan, Status.REFIT
            answers.append(answer)
        values, statuses = zip(*answers, strict=True)
        status, pooled = np.max(statuses, axis=0), self._metric.pool(values)
        scores = np.full(len(batch), np.nan)
        sound = np.flatnonzero(status == Status.OK) if status.any() else slice(None)
        if len(pooled := pooled[sound]):
            with np.errstate(all="ignore"):
                scores[sound] = self._metric.score(pooled, self._problem.truths[pool])
        return scores, status

    def _answer(self, batch: Batch, index: int) -> Predictions | None:
        """Ask one split's model, and report its work as that split's share."""
        self._budget.check()
        pools, left = self._models.pools, 1.0
        n_subsets = len(batch) / (len(pools) * len(pools[0]))

        def report(share: float) -> None:
            nonlocal left
            share, left = min(share, left), max(left - share, 0)
            self.tick(n_subsets * share)

        try:
            scheduler = Scheduler(self._threads, self._budget, report)
            return self._models[index].answer(batch, scheduler)
        except Unsupported:
            return None
        except Exception as error:
            if not is_from_compiler(error):
                raise
            self._broken = error
            return None
        finally:
            report(1.0)

    def _refit(self, batch: Batch, scores: Array, status: Array) -> Array:
        """Fill in the declined subsets. Drop those from the first that time forbids."""
        scores[status == Status.FAILED] = np.nan
        if not len(declined := np.flatnonzero(status == Status.REFIT)):
            return scores
        if self._n_refitted < _MANY_REFITS <= self._n_refitted + len(declined):
            self.tell(
                f"Refitting many subsets that the {self.name} engine cannot vouch for. "
                "The usual causes are nearly collinear columns, more columns than "
                "rows, missing or vast values, no convergence and sparse output."
            )
        self._n_refitted += len(declined)
        refitted = self._refit_all(batch[declined])
        scores[declined[: len(refitted)]] = refitted
        return scores[: np.append(declined, len(batch))[len(refitted)]]

    def _refit_all(self, batch: Batch) -> Array:
        scores = self._fallback.score(batch)
        self.last_error = self._fallback.last_error
        return scores


def is_from_compiler(error: Exception) -> bool:
    """Tell whether an error came of importing or compiling a kernel."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = (frame.f_globals.get("__name__", "") for frame in frames)
    packages = {module.partition(".")[0] for module in modules}
    return isinstance(error, ImportError) or bool(packages & {"numba", "llvmlite"})


def warn_of_compiler(error: Exception) -> None:
    """Say that an engine is lost, as it may be with a numba newer than sdsel."""
    warn(
        "Refitting every subset, because numba cannot compile the fast engine. A "
        f"newer sdsel or an older numba may be faster. It raised {error!r:.300}"
    )
