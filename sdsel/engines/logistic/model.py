"""One split's model: it fits a batch's parent, and then the candidates in tasks."""

import numpy as np
from scipy.special import expit, softmax

from sdsel.core.batches import Batch, Changes, Subsets
from sdsel.core.limits import aligned
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions, Status
from sdsel.engines.logistic import newton
from sdsel.engines.logistic.design import TILE, Design
from sdsel.engines.logistic.workspace import (
    Parent,
    Workspace,
    allocate,
    hessian_seconds,
    pass_seconds,
)
from sdsel.engines.scheduler import Scheduler

_USUAL_PASSES = 10
_NO_CHANGE = np.empty((1, 0), np.intp)
_NO_TERMS = np.empty((0, 0)), np.empty(0)


class LogisticModel:
    """Predicts a split's validation rows, for the classes `present` in training."""

    def __init__(
        self, design: Design, present: Array, n_classes: int, n_rows: int
    ) -> None:
        self._design, self._present = design, present
        self._n_classes, self._n_rows = n_classes, n_rows
        self._root = Parent(np.zeros(1, np.intp), np.zeros(design.n_scores), *_NO_TERMS)
        self._parent = self._root

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        codes, status = self._fit(batch, newton.CLASSES, scheduler)
        classes = codes[:, 0].astype(np.intp)
        some_absent = len(self._present) < self._n_classes
        return Predictions(self._present[classes] if some_absent else classes, status)

    def decision_function(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        scores, status = self._fit(batch, newton.SCORES, scheduler)
        return Predictions(scores[:, 0], status)

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        scores, status = self._fit(batch, newton.SCORES, scheduler)
        values = np.zeros((len(batch), self._n_classes, self._n_rows))
        if len(self._present) == 2:
            second = expit(scores[:, 0])
            values[:, self._present[0]], values[:, self._present[1]] = (
                1 - second,
                second,
            )
        else:
            scores = np.concatenate([values[:, :1], scores], axis=1)
            values[:, self._present] = softmax(scores, axis=1)
        return Predictions(values, status)

    def _fit(self, batch: Batch, goal: int, scheduler: Scheduler) -> Predictions:
        """Return (subset, score, row), or classes in place of the one score."""
        design = self._design
        n_outputs = design.n_scores if goal == newton.SCORES else 1
        out = np.zeros((len(batch), n_outputs, len(design.validation), TILE))
        features, added, removed = batch.changes()
        parent, outcome = self._fit_parent(features, len(batch), scheduler)
        outcomes = np.full(len(batch), outcome, np.int8)
        if outcome != newton.CONVERGED:
            parent, added, removed = self._root, batch.table(), removed[:, :0]
        added, removed = (
            np.array(each, np.intp, order="C") for each in (added, removed)
        )

        def run(part: slice) -> None:
            self._solve(
                parent,
                added[part],
                removed[part],
                goal,
                out[part],
                outcomes[part],
                scheduler,
            )

        n_columns = len(parent.columns) + added.shape[1]
        seconds = len(batch) * _USUAL_PASSES * pass_seconds(design, n_columns)
        scheduler.map(run, scheduler.divide(len(batch), seconds), seconds)
        status = (outcomes != newton.CONVERGED) * np.int8(Status.REFIT)
        return Predictions(
            out.reshape(len(out), n_outputs, -1)[..., : self._n_rows], status
        )

    def _fit_parent(
        self, features: Array, n_candidates: int, scheduler: Scheduler
    ) -> tuple[Parent, int]:
        design, last = self._design, self._parent
        columns = np.zeros(len(features) + 1, np.intp)
        columns[1:] = features + 1
        known = np.zeros((len(design.penalties), design.n_scores))
        known[last.columns] = last.coefs.reshape(-1, design.n_scores)
        start = Parent(columns, known[columns].ravel(), *_NO_TERMS)
        budget = min(
            30 * n_candidates * pass_seconds(design, len(columns)),
            newton.LONGEST_HESSIAN,
        )
        invert = hessian_seconds(design, len(columns), 0) <= budget
        out = np.empty((1, design.n_scores, len(design.validation), TILE))
        outcomes = np.empty(1, np.int8)
        goal = newton.PARENT if invert else newton.SCORES
        work = self._solve(
            start, _NO_CHANGE, _NO_CHANGE, goal, out, outcomes, scheduler
        )
        size = len(start.coefs)
        terms = (
            (work.inverse.vectors[:size], work.inverse.factors[:size])
            if invert
            else _NO_TERMS
        )
        parent = Parent(columns, work.coefs[:size], *terms)
        if outcomes[0] == newton.CONVERGED:
            self._parent = parent
        return parent, outcomes[0]

    def _solve(
        self,
        parent: Parent,
        added: Array,
        removed: Array,
        goal: int,
        out: Array,
        outcomes: Array,
        scheduler: Scheduler,
    ) -> Workspace:
        design = self._design
        work = allocate(design, parent, added.shape[1])
        while not newton.fit_subsets(
            design, parent, added, removed, goal, work, out, outcomes
        ):
            scheduler.budget.check()
        return work
