"""Telling candidates apart when each of them predicts only the largest class.

With classes of three to one, no single feature may move a logistic regression past a
probability of one half. All candidates then have a balanced accuracy of 0.5, and the
first column would win. Their ROC AUC still differs.
"""

from functools import cached_property

import numpy as np

from sdsel.core.batches import Additions, Removals
from sdsel.core.budget import Budget
from sdsel.objective.scores import Scores, tie_margin
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import Scorer
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.choose import choose_scorer


class Plateau:
    """Orders by ROC AUC the candidates of a step that tie with a constant."""

    def __init__(
        self, problem: Problem, engine: str, n_jobs: int | None, budget: Budget
    ) -> None:
        scoring = "roc_auc" if problem.n_classes == 2 else "roc_auc_ovr"
        self._problem = problem.vary(scoring=Scorer.of(scoring))
        self._settings = engine, n_jobs, budget

    @staticmethod
    def applies_to(problem: Problem) -> bool:
        """Tell whether a problem is scored by its classes, and could be by ROC AUC."""
        model = problem.estimator
        decides = problem.n_classes == 2 and hasattr(model, "decision_function")
        return problem.scoring.name == "balanced_accuracy" and (
            decides or hasattr(model, "predict_proba")
        )

    def reorder(self, scores: Scores, baseline: float, *, only_best: bool) -> Scores:
        """Put the better of such candidates first, where it wins the tie."""
        margin, problem = tie_margin(baseline, 0), self._problem
        if only_best and np.fmax.reduce(scores.mean) > baseline + margin:
            return scores
        (tied,) = (abs(scores.mean - baseline) <= margin).nonzero()
        is_step = isinstance(scores.batch, Additions | Removals)
        if len(tied) < 2 or not is_step or not problem.has_every_class_everywhere():
            return scores
        areas = self._scorer.score(scores.batch[tied]).mean(axis=1)
        order, tied = np.arange(len(scores)), tied[: len(areas)]
        order[tied] = tied[Scores(scores.batch[tied], areas, areas).ranking()]
        return scores[order]

    def close(self) -> None:
        """Release threads and workers."""
        if "_scorer" in vars(self):
            self._scorer.close()

    @cached_property
    def _scorer(self) -> BatchScorer:
        return choose_scorer(self._problem, *self._settings)
