"""Scoring a selection without each feature, with each other one, and with swaps."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from sdsel.core.batches import Additions, Batch, Removals, Subsets
from sdsel.core.types import Array
from sdsel.inspection.explanation import CLEAR
from sdsel.objective.baseline import score_a_constant
from sdsel.objective.scores import tie_margin
from sdsel.problem.problem import Problem
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.choose import choose_scorer
from sdsel.scoring.shortfall import solver_falls_short

#: How many stand-ins are tried for each kept feature, by an engine and by refits.
_TRIED_BY_ENGINE, _TRIED_BY_REFITS = 20, 3
#: The standard errors of loss that show a kept feature to be more than luck, if it
#: visibly bears on the target and if not.
_LOSS_IF_RELATED, _LOSS_IF_NOT = 1, 4
#: With less likeness, a swap that only just recovers enough is probably chance.
_CLOSE = 0.25


@contextmanager
def run_trials(
    problem: Problem, kept: Array, engine: str, n_jobs: int | None
) -> Iterator["Trials"]:
    """Score the single changes, by refits if the engine beats the user's own solver."""
    with closing(choose_scorer(problem, engine, n_jobs)) as scorer:
        trials = Trials(problem, scorer, kept)
        if not trials.overclaims():
            yield trials
            return
    with run_trials(problem.vary(trusts_solver=False), kept, engine, n_jobs) as trials:
        yield trials


class Trials:
    """The score of the kept features, and what each single change does to it."""

    def __init__(self, problem: Problem, scorer: BatchScorer, kept: Array) -> None:
        self._problem, self._scorer, self._kept = problem, scorer, kept
        #: Whether the other splits are only parts of the first one's validation rows.
        self.is_one_split = problem.splits[0][0] is problem.splits[1][0]
        self._base = self._score(Subsets.of([kept]))
        self.score = float(self._pool(self._base)[0][0])
        if len(kept) and np.isnan(self.score):
            scorer.explain(kept)
            raise ValueError(
                f"The kept features' {problem.scoring.name} is NaN on some split. Does "
                "each class have enough rows?"
            )
        dropped = np.setdiff1d(np.arange(len(problem.features)), kept)
        self._gains = np.empty((len(problem.features), len(problem.splits)))
        self._gains[kept] = 0 - self._change(Removals(kept, kept))  # no -0.0
        self._gains[dropped] = self._change(Additions(kept, dropped))
        self.gains, self.errors = self._pool(self._gains)

    def overclaims(self) -> bool:
        """Tell whether the user's solver falls short, with the best addition if any."""
        if self._scorer.name != "logistic":
            return False
        gains = np.nan_to_num(self.gains).clip(0)
        gains[self._kept] = 0
        subset = np.append(self._kept, gains.argmax()) if gains.any() else self._kept
        claim, baseline = self.score + gains.max(), score_a_constant(self._problem)
        return len(subset) > 0 and solver_falls_short(
            self._problem, subset, claim, baseline
        )

    def find_stand_ins(self, likeness: Array, related: Array) -> tuple[Array, Array]:
        """Return each feature's best partner in a swap, or -1, and what that loses.

        `likeness` has a row for each kept feature, and `related` marks those that bear
        on the target. Each is tried with the features most like it, and each dropped
        one with the kept one that it is most like.
        """
        kept, n_features = self._kept, len(self.gains)
        least = np.where(related, _LOSS_IF_RELATED, _LOSS_IF_NOT) * self.errors[kept]
        likeness = likeness * (self.gains[kept] > least)[:, None]
        count = _TRIED_BY_REFITS if self._scorer.name == "refit" else _TRIED_BY_ENGINE
        partners, losses = np.full(n_features, -1), np.full(n_features, np.inf)
        for row, (feature, alike) in enumerate(zip(kept, likeness, strict=True)):
            tried = likeness.argmax(axis=0) == row
            tried[np.argsort(-alike, kind="stable")[:count]] = True
            others = np.flatnonzero(tried & (alike > 0))
            for other, loss in self._swap(feature, others, alike[others] > _CLOSE):
                for one, partner in ((feature, other), (other, feature)):
                    if loss < losses[one]:
                        partners[one], losses[one] = partner, loss
        return partners, np.where(partners < 0, np.nan, losses)

    def _swap(
        self, feature: int, others: Array, close: Array
    ) -> list[tuple[int, float]]:
        """List those of the others that stand in for a feature, with their losses."""
        changes = self._change(Additions(self._kept[self._kept != feature], others))
        recovered, errors = self._pool(changes + self._gains[feature])
        # What a feature surely adds beside the kept one is no replacement of it.
        recovered -= (self.gains - self.errors)[others].clip(0)
        good = recovered - np.where(close, 0, CLEAR * errors) > self.gains[feature] / 2
        return list(zip(others[good], self._pool(0 - changes)[0][good], strict=True))

    def _change(self, batch: Batch) -> Array:
        """Return by how much each subset beats the kept features, on each split."""
        changes = self._score(batch) - self._base
        return np.where(abs(changes) <= tie_margin(self._base, 0), 0, changes)

    def _score(self, batch: Batch) -> Array:
        problem = self._problem
        if not len(batch):
            return np.empty((0, len(problem.splits)))
        if len(batch.subset(0)):
            return self._scorer.score(batch)
        dummy = DummyRegressor() if problem.classes is None else DummyClassifier()
        rows = problem.rows
        if rows.fit_params:
            rows = replace(rows, fit_params={"sample_weight": problem.row_weights})
        constant = problem.vary(estimator=dummy, rows=rows)
        with closing(choose_scorer(constant, "refit")) as scorer:
            return scorer.score(Subsets.of([np.arange(len(problem.features))]))

    def _pool(self, figures: Array) -> tuple[Array, Array]:
        """Turn rows with a figure for each split into estimates and standard errors."""
        splits = self._problem.splits
        if self.is_one_split:  # the jackknife's
            variance = figures[:, 1:].var(axis=1) * (len(splits) - 2)
            return figures[:, 0].copy(), np.sqrt(variance)
        # Nadeau and Bengio's correction, as the splits share training rows.
        ratio = np.mean([len(held) / len(train) for train, held in splits])
        variance = figures.var(axis=1, ddof=1) * (1 / len(splits) + ratio)
        return figures.mean(axis=1), np.sqrt(variance)
