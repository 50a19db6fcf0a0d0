"""What the engines that avoid refitting share: folds, threads, metrics, fallback."""

import math
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.limits import MEMORY_BUDGET, blocks, count_blocks
from sdsel.core.metrics import Metric, Needs
from sdsel.core.tables import dense_floats
from sdsel.core.threads import Threads
from sdsel.core.types import Array, Table
from sdsel.engines.base import Engine, Job, Unsupported
from sdsel.engines.recipes import Recipes, apply_scalers, split_scalers
from sdsel.engines.refit import RefitEngine
from sdsel.engines.trials import EstimatorTrials
from sdsel.engines.wild import blank_wild_columns

#: The most numbers in one work array. Several are alive on each thread.
WORK_CELLS = MEMORY_BUDGET // 8 // 16
#: Below this many validation rows times subsets, waking a thread costs more than
#: it saves.
_PARALLEL_CELLS = 10_000
#: Long work is cut into this many parts a thread, so that they finish together.
_MOST_PARTS = 4
#: The *verdicts* on how far a tally can be trusted. The highest over the folds holds.
EXACT, DOUBTFUL, FAILED = range(3)


class Tally(NamedTuple):
    """What the metric needs for each subset, and a verdict on each."""

    values: Array
    verdicts: Array


class FoldModel(Protocol):
    """Whatever an engine keeps about one fold to score any subset on it."""

    def tally(self, batch: Batch) -> Tally:
        """Predict the validation rows from each subset."""


class FoldArrays(NamedTuple):
    """One fold, scaled, as float64 arrays, with codes for classes."""

    train: Array
    train_truth: Array
    validation: Array
    validation_truth: Array


class FastEngine(Engine):
    """An engine that reproduces some estimators, and refits where it is in doubt.

    A subclass lists its `recipes` and builds a `FoldModel` in `prepare`. Its
    constructor may raise ``Unsupported``.
    """

    recipes: ClassVar[Recipes]

    def __init__(self, job: Job, metric: Metric) -> None:
        super().__init__()
        self.folds, self.metric = job.folds, metric
        self.scalers, self.model = split_scalers(job.estimator)
        self.n_classes = 0 if job.folds.classes is None else len(job.folds.classes)
        self.panels = job.folds.panels
        self.threads = Threads(job.n_jobs)
        self._job = job
        self._refit: RefitEngine | None = None
        self._wild: set[int] = set()
        self._kept: dict[int, FoldModel] = {}
        # Keep a few copies of the data, and as many more as fit the budget.
        self._n_kept = 5 + MEMORY_BUDGET // (16 * math.prod(job.folds.rows.X.shape))

    def prepare(self, index: int) -> FoldModel:
        """Build the model of one fold."""
        raise NotImplementedError

    def fold_arrays(self, index: int) -> FoldArrays:
        """Return one fold as the final estimator would see it."""
        train, validation = self.folds[index]
        X, X_val = self.tame(train.X, validation.X)
        if self.scalers:
            X, X_val = self.tame(*apply_scalers(self.scalers, X, X_val))
        return FoldArrays(X, train.truth, X_val, validation.truth)

    def tame(self, train: Table, validation: Table) -> tuple[Array, Array]:
        """Return arrays that kernels can take, and leave wild columns to a refit."""
        X = dense_floats(train)
        X_val = X if validation is train else dense_floats(validation)
        X, X_val, wild = blank_wild_columns(X, X_val)
        self._wild.update(wild.nonzero()[0].tolist())
        return X, X_val

    def require_two_classes(self) -> None:
        """Leave splits with one class, or one row a class, to the estimator."""
        if (
            self.folds.fewest_classes < 2
            or self.folds.smallest_training <= self.n_classes
        ):
            raise Unsupported("a split trains on too few classes or rows")

    def report(self, count: float) -> None:
        """Tell the progress bar that some subsets were scored on one fold."""
        self.tick(count / (len(self.panels) * len(self.panels[0])))

    def worth_threads(self, n_subsets: int) -> bool:
        """Tell whether one fold's share of a batch is long enough for a thread."""
        return self._weigh(n_subsets) >= 1

    def share_out(self, count: int, most: int, n_subsets: int) -> list[slice]:
        """Cut the work on some subsets into parts, enough to keep idle threads busy."""
        if self.threads.idle and (weight := self._weigh(n_subsets)) >= 1:
            n_parts = self.threads.count * min(1 + int(weight / 4), _MOST_PARTS)
            most = min(most, count_blocks(count, n_parts))
        return blocks(count, most)

    def score(self, batch: Batch) -> Array:
        scores = np.empty((len(batch), len(self.panels)))
        verdicts = np.empty(scores.shape, dtype=np.int8)
        parts = blocks(len(batch), WORK_CELLS // self._cells_per_subset())

        def score_panel(panel: int) -> None:
            truth = self.folds.truths[panel]
            for part in parts:
                values, verdicts[part, panel] = self._tally(batch[part], panel)
                scores[part, panel] = self.metric.score(values, truth)

        panels = range(len(self.panels))
        self.threads.map(score_panel, panels, parallel=self.worth_threads(len(batch)))
        if self._wild:
            verdicts[np.isin(batch.table(), list(self._wild)).any(axis=1)] = DOUBTFUL
        if verdicts.any():
            worst = verdicts.max(axis=1)
            scores[worst == FAILED] = np.nan
            doubtful = np.flatnonzero(worst == DOUBTFUL)
            scores[doubtful] = self._fallback().score(batch[doubtful])
        return scores

    def explain(self, subset: Array) -> None:
        self._fallback().explain(subset)

    def close(self) -> None:
        self.threads.close()
        if self._refit:
            self._refit.close()

    def _fallback(self) -> RefitEngine:
        if self._refit is None:
            trials = EstimatorTrials(self._job, self.metric, dense_floats)
            self._refit = RefitEngine(trials, self._job.n_jobs)
        return self._refit

    def _weigh(self, n_subsets: int) -> float:
        n_rows = len(self.folds.truths[0]) // len(self.panels[0])
        return n_rows * (n_subsets + 8) / _PARALLEL_CELLS

    def _cells_per_subset(self) -> int:
        if self.metric.needs is Needs.COUNTS:
            return self.n_classes**2 * len(self.panels[0])
        return max(self.n_classes, 1) * max(map(len, self.folds.truths))

    def _tally(self, batch: Batch, panel: int) -> Tally:
        tallies = [self._fold_model(i).tally(batch) for i in self.panels[panel]]
        if len(tallies) == 1:
            return tallies[0]
        values, verdicts = zip(*tallies, strict=True)
        return Tally(self.metric.pool(values), np.max(verdicts, axis=0))

    def _fold_model(self, index: int) -> FoldModel:
        model = self._kept.get(index) or self.prepare(index)
        if index < self._n_kept:
            self._kept[index] = model
        return model
