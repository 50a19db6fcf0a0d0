"""The one thing that a search talks to."""

from collections.abc import Callable
from functools import cache
from typing import NoReturn

import numpy as np
from sklearn.exceptions import FitFailedWarning

from sdsel.core.batches import Additions, Batch, Prefixes, Removals
from sdsel.core.budget import Budget
from sdsel.core.messages import warn
from sdsel.core.types import Array
from sdsel.objective.baseline import score_a_constant
from sdsel.objective.memo import Memo
from sdsel.objective.plateau import Plateau
from sdsel.objective.progress import Progress
from sdsel.objective.scores import Scores, tie_margin
from sdsel.problem.problem import Problem
from sdsel.scoring.batch_scorer import BatchScorer


class Objective:
    """Scores batches of features, and keeps track of the best subset of each size."""

    def __init__(
        self,
        problem: Problem,
        scorer: BatchScorer,
        budget: Budget,
        progress: Progress,
        before_batch: Callable[[], None],
        plateau: Plateau | None = None,
        find_places: Callable[[], Array] | None = None,
    ) -> None:
        self.problem, self.scorer, self._plateau = problem, scorer, plateau
        self.budget, self.progress, self._before_batch = budget, progress, before_batch
        self._find_places = find_places and cache(find_places)
        #: What a constant prediction scores, or NaN.
        self.baseline = score_a_constant(problem)
        self._scale = abs(self.baseline) if np.isfinite(self.baseline) else 0.0
        #: Everything that was scored, in order.
        self.evaluations: list[Scores] = []
        self.n_scored = self.n_failed = self.n_splits = 0
        #: Whether the time limit has cut a batch short.
        self.cut_short = False
        self._memo: Memo | None = None
        self._leading_scores = np.full(len(problem.features) + 1, -np.inf)
        self._leaders: dict[int, tuple[Scores, int]] = {}
        self._last_failure = np.zeros(1, dtype=np.intp)

    def remember(self) -> None:
        """Keep scores from now on, for a search that comes back to subsets."""
        self._memo = self._memo or Memo(len(self.problem.features), self._scale)

    def score(self, batch: Batch, *, contend: bool = True) -> Scores:
        """Score a batch. Unless its subsets `contend`, none can become the result.

        When time runs out, this returns the part that was scored. After that it raises
        ``BudgetSpent``, which ends the search.
        """
        self.budget.check()
        self._before_batch()
        batch = self._promising_first(batch)
        if self._memo is None:
            scores = self._lowest_first(self._evaluate(batch))
        else:
            scores = self._lowest_first(self._memo.complete(batch, self._evaluate))
        if self._plateau is not None and not self.cut_short:
            scores = self._plateau.reorder(scores, self.baseline, only_best=contend)
        if contend:
            self.put_forward(scores)
        self.progress.finish_batch(len(scores), self._leading_scores.max())
        return scores

    def put_forward(self, scores: Scores) -> None:
        """Let some scored subsets contend for the result."""
        sizes, mean = scores.batch.sizes(), scores.mean
        top = self._leading_scores.copy()
        np.fmax.at(top, sizes, mean)
        least = top[sizes] - tie_margin(top[sizes], self._scale)
        (winners,) = ((least > self._leading_scores[sizes]) & (mean >= least)).nonzero()
        winners = winners[::-1]  # the first of equals comes last
        firsts = dict(zip(sizes[winners].tolist(), winners.tolist(), strict=True))
        for size, index in firsts.items():
            self._leaders[size] = scores, index
            self._leading_scores[size] = mean[index]
        self.budget.has_result = bool(self._leaders)

    def leading_score(self, size: int) -> float:
        """Return the best score known at a size, or minus infinity."""
        return float(self._leading_scores[size])

    def choose(self, sizes: range, parsimony: float | str = 0.0) -> Scores | None:
        """Return the smallest subset within `parsimony` of the best of these sizes."""
        leading = self._leading_scores[sizes.start : sizes.stop]
        if (top := leading.max()) == -np.inf:
            return None
        if parsimony == "auto":  # a ranking applies it, and puts forward one size
            parsimony = 0.0
        elif parsimony == "1se":
            best = self.choose(sizes)
            assert best is not None
            parsimony = best.std[0] / np.sqrt(self.n_splits - 1)
        least = top - float(parsimony) - tie_margin(top, self._scale)
        good = (leading >= least) & (leading > -np.inf)
        scores, index = self._leaders[sizes[good.argmax()]]
        return scores[index : index + 1]

    def raise_failure(self) -> NoReturn:
        """Raise the estimator's own error, from the latest subset that failed."""
        try:
            self.scorer.explain(self._last_failure)
        except Exception as error:
            error.add_note(
                f"This was raised on a subset of {len(self._last_failure)} feature(s) "
                "of X. The estimator and the scorer are given only those columns."
            )
            raise
        raise ValueError(
            "No candidate could be scored: each got a score of NaN or minus infinity. "
            "Check that the scoring suits y and the size of the validation sets."
        )

    def warn_of_failures(self) -> None:
        """Count the failed candidates in one warning, with one of their errors."""
        if not self.n_failed:
            return
        error = self.scorer.last_error
        if error is None:  # an engine may have foreseen the failure, with no fit
            try:
                self.scorer.explain(self._last_failure)
            except Exception as raised:
                error = f"{type(raised).__name__}: {raised}"
        cause = "Their score was NaN." if error is None else f"One raised {error}"
        warn(
            f"{self.n_failed} of {self.n_failed + self.n_scored} candidate subsets "
            f"failed and were passed over. {cause}",
            FitFailedWarning,
        )

    def _promising_first(self, batch: Batch) -> Batch:
        if not (self._find_places and isinstance(batch, Additions | Removals)):
            return batch
        places = self._find_places()[batch.items]
        return batch[np.argsort(places if isinstance(batch, Additions) else -places)]

    def _lowest_first(self, scores: Scores) -> Scores:
        """Undo `_promising_first`, so that a time limit decides no tie."""
        if not (self._find_places and isinstance(scores.batch, Additions | Removals)):
            return scores
        return scores[scores.batch.items.argsort()]

    def _evaluate(self, batch: Batch) -> Scores:
        per_split = self.scorer.score(batch)
        if len(per_split) < len(batch):
            batch, self.cut_short = batch[: len(per_split)], True
        self.n_splits = per_split.shape[1]
        with np.errstate(invalid="ignore"):
            mean = per_split.sum(axis=1) / self.n_splits
            deviations = per_split - mean[:, None]
            std = np.sqrt(np.vecdot(deviations, deviations) / self.n_splits)
        (failed,) = np.isnan(mean).nonzero()
        if len(failed):
            self._last_failure = batch.subset(failed[0])
        self.n_failed += len(failed)
        self.n_scored += len(batch) - len(failed)
        by_split = per_split if isinstance(batch, Prefixes) else None
        scores = Scores(batch, mean, std, self._scale, by_split)
        self.evaluations.append(self._lowest_first(scores))
        return scores
