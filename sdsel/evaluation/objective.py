"""The one thing that a search talks to."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

import numpy as np
from sklearn.exceptions import FitFailedWarning

from sdsel.core.batches import Batch
from sdsel.core.messages import warn
from sdsel.core.types import Array, Estimator
from sdsel.engines.base import Engine
from sdsel.evaluation.callbacks import Tasks
from sdsel.evaluation.memo import Memo
from sdsel.evaluation.progress import Progress, show_progress
from sdsel.evaluation.scores import TIE, Scores
from sdsel.evaluation.units import Units


class Objective:
    """Scores batches of units, and keeps track of the best subset of each size."""

    def __init__(
        self,
        engine: Engine,
        units: Units,
        progress: Progress,
        before_batch: Callable[[], None],
    ) -> None:
        self._before_batch = before_batch
        self.engine, self.units, self.progress = engine, units, progress
        #: Everything that the engine scored, in order.
        self.evaluations: list[Scores] = []
        self.n_scored = self.n_failed = self.n_splits = 0
        self._memo: Memo | None = None
        self._leading_scores = np.full(len(units) + 1, -np.inf)
        self._leaders: dict[int, tuple[Scores, int]] = {}
        self._last_failure = np.zeros(1, dtype=np.intp)

    def remember(self) -> None:
        """Keep scores from now on, for a search that comes back to subsets."""
        self._memo = self._memo or Memo(len(self.units))

    def score(self, batch: Batch, *, contend: bool = True) -> Scores:
        """Score a batch. Unless its subsets `contend`, none can become the result."""
        self._before_batch()
        if self._memo is None:
            scores = self._evaluate(batch)
        else:
            scores = self._memo.complete(batch, self._evaluate)
        if contend:
            self._update_leaders(scores)
        self.progress.finish_batch(len(batch), self._leading_scores.max())
        return scores

    def leading_score(self, size: int) -> float:
        """Return the best score known at a size, or minus infinity."""
        return float(self._leading_scores[size])

    def choose(self, sizes: range, parsimony: float | str = 0.0) -> Scores | None:
        """Return the smallest subset within `parsimony` of the best of these sizes."""
        leading = self._leading_scores[sizes.start : sizes.stop]
        if (top := leading.max()) == -np.inf:
            return None
        if parsimony == "1se":
            best = self.choose(sizes)
            assert best is not None
            parsimony = best.std[0] / np.sqrt(self.n_splits - 1)
        good = (leading >= top - float(parsimony) - TIE) & (leading > -np.inf)
        scores, index = self._leaders[sizes[good.argmax()]]
        return scores[index : index + 1]

    def raise_failure(self) -> NoReturn:
        """Raise the estimator's own error, from the latest subset that failed."""
        self.engine.explain(self.units.columns(self._last_failure))
        raise ValueError(
            "No candidate could be scored: each got a score of NaN or minus infinity. "
            "Check that the scoring suits y and the size of the validation sets."
        )

    def warn_of_failures(self) -> None:
        """Count the failed candidates in one warning, with one of their errors."""
        if not self.n_failed:
            return
        try:
            self.engine.explain(self.units.columns(self._last_failure))
            cause = "Their score was NaN."
        except Exception as error:
            cause = f"One raised {type(error).__name__}: {error}"
        warn(
            f"{self.n_failed} of {self.n_failed + self.n_scored} candidate subsets "
            f"failed and were passed over. {cause}",
            FitFailedWarning,
        )

    def _evaluate(self, batch: Batch) -> Scores:
        per_split = self.engine.score(self.units.translate(batch))
        self.n_splits = per_split.shape[1]
        mean, std = _mean_and_spread(per_split)
        (failed,) = np.isnan(mean).nonzero()
        if len(failed):
            self._last_failure = batch.subset(failed[0])
        self.n_failed += len(failed)
        self.n_scored += len(batch) - len(failed)
        self.evaluations.append(Scores(batch, mean, std))
        return self.evaluations[-1]

    def _update_leaders(self, scores: Scores) -> None:
        sizes, mean = scores.batch.sizes(), scores.mean
        top = self._leading_scores.copy()
        np.fmax.at(top, sizes, mean)
        improved = top > self._leading_scores + TIE
        (winners,) = (improved[sizes] & (mean >= top[sizes] - TIE)).nonzero()
        winners = winners[::-1]  # the first of equals comes last
        firsts = dict(zip(sizes[winners].tolist(), winners.tolist(), strict=True))
        for size, index in firsts.items():
            self._leaders[size] = scores, index
            self._leading_scores[size] = mean[index]


def _mean_and_spread(per_split: Array) -> tuple[Array, Array]:
    n_splits = per_split.shape[1]
    if n_splits == 1:  # the same result, and a small step notices the saving
        return per_split[:, 0], np.where(np.isfinite(per_split[:, 0]), 0.0, np.nan)
    with np.errstate(invalid="ignore"):
        mean = per_split.sum(axis=1) / n_splits
        deviations = per_split - mean[:, None]
        return mean, np.sqrt(np.vecdot(deviations, deviations) / n_splits)


@contextmanager
def open_objective(
    engine: Engine, units: Units, owner: Estimator, tasks: Tasks
) -> Iterator[Objective]:
    """Provide an objective for a ``fit``, and release what it holds afterwards."""
    title = type(owner).__name__
    with closing(engine), show_progress(title, engine, owner.verbose) as progress:
        objective = Objective(engine, units, progress, tasks.begin_step)
        yield objective
    objective.warn_of_failures()
