"""One split's model: it fits a batch's parent, and then the candidates in tasks."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from sdsel.core.batches import Batch
from sdsel.core.limits import count_blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions, Status
from sdsel.engines.logistic.design import TILE, Design, tile_vector
from sdsel.engines.logistic.predict import count_classes
from sdsel.engines.logistic.solver import fit_candidates
from sdsel.engines.logistic.workspace import (
    CLASSES,
    CONVERGED,
    INVERSE,
    SCORES,
    UNDETERMINED,
    Fits,
    Parent,
    Workspace,
    allocate,
    hessian_fits,
    pass_seconds,
)

#: The passes that a candidate needs with its parent's Hessian, and without it.
_FEW_PASSES, _MANY_PASSES = 8, 40
#: The most scores that a task holds before it turns them into predictions.
_TASK_CELLS = 2**19
_NO_CHANGE = np.empty((1, 0), np.intp)


class LogisticModel:
    """Predicts a split's `n_rows` validation rows, from the classes `present`."""

    def __init__(
        self, design: Design, present: Array, n_classes: int, n_rows: int
    ) -> None:
        self._design, self._present = design, present
        self._n_classes, self._n_rows = n_classes, n_rows
        self._root = Parent(np.zeros(1, np.intp), np.zeros(design.n_scores))
        #: The latest parent that converged. The next one starts from it.
        self._last = self._root
        self._truth: Array | None = None

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        def label(classes: Array) -> Array:
            return self._present[self._untile(classes)[:, 0].astype(np.intp)]

        return self._fit(batch, scheduler, CLASSES, label)

    def count_predictions(
        self, batch: Batch, scheduler: Scheduler, truth: Array
    ) -> Predictions:
        if self._truth is None:
            self._truth = tile_vector(truth, padding=-1)
        tiles = self._truth

        def count(classes: Array) -> Array:
            counts = np.zeros((len(classes), 2, self._n_classes))
            count_classes(classes, self._present, tiles, counts)
            return counts

        return self._fit(batch, scheduler, CLASSES, count)

    def decision_function(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        return self._fit(
            batch, scheduler, SCORES, lambda scores: self._untile(scores)[:, 0]
        )

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        return self._fit(batch, scheduler, SCORES, self._to_probabilities)

    def _untile(self, answers: Array) -> Array:
        return answers.reshape(*answers.shape[:2], -1)[..., : self._n_rows]

    def _to_probabilities(self, answers: Array) -> Array:
        scores, present = self._untile(answers), self._present
        values = np.zeros((len(scores), self._n_classes, self._n_rows))
        if len(present) == 2:
            values[:, present[1]] = second = expit(scores[:, 0])
            values[:, present[0]] = 1 - second
        else:
            with_first = np.concatenate([values[:, :1], scores], axis=1)
            values[:, present] = softmax(with_first, axis=1)
        return values

    def _fit(
        self,
        batch: Batch,
        scheduler: Scheduler,
        goal: int,
        finish: Callable[[Array], Array],
    ) -> Predictions:
        """Fit every subset, and let `finish` turn the kernel's answers into values."""
        features, added, removed = batch.changes()
        parent, outcome = self._fit_parent(features, len(batch), scheduler)
        # More columns cannot settle what the parent's leave open, but fewer may.
        hopeless = outcome == UNDETERMINED and not removed.size
        if outcome != CONVERGED:
            parent, added, removed = self._root, batch.table(), removed[:, :0]

        def run(part: slice) -> tuple[Array, Array]:
            fits = self._list_candidates(added[part], removed[part], goal)
            if not hopeless:
                self._solve(parent, fits, scheduler)
            return finish(fits.answers), fits.outcomes

        seconds = len(batch) * self._guess_seconds(parent, added.shape[1])
        most = count_blocks(_TASK_CELLS, self._n_rows * self._design.n_scores)
        parts = scheduler.divide(len(batch), seconds, most=most)
        results = scheduler.map(run, parts, seconds)
        values, outcomes = map(np.concatenate, zip(*results, strict=True))
        return Predictions(values, (outcomes != CONVERGED) * np.int8(Status.REFIT))

    def _guess_seconds(self, parent: Parent, n_added: int) -> float:
        n_passes = _MANY_PASSES if n_added > len(parent.factors) + 1 else _FEW_PASSES
        return n_passes * pass_seconds(self._design, len(parent.columns) + n_added)

    def _fit_parent(
        self, features: Array, n_candidates: int, scheduler: Scheduler
    ) -> tuple[Parent, int]:
        """Fit what a batch's subsets start from, with its inverse if that pays."""
        design, last = self._design, self._last
        columns = np.concatenate([self._root.columns, features + 1])
        if len(last.factors) and np.array_equal(columns, last.columns):
            return last, CONVERGED
        invert = hessian_fits(design, len(columns), 0, _MANY_PASSES * n_candidates)
        itself = self._list_candidates(
            _NO_CHANGE, _NO_CHANGE, INVERSE if invert else SCORES
        )
        known = np.zeros((len(design.penalties), design.n_scores))
        known[last.columns] = last.coefs.reshape(-1, design.n_scores)
        coefs = known[columns].ravel()
        work = self._solve(Parent(columns, coefs), itself, scheduler)
        if itself.outcomes[0] == CONVERGED:
            terms = slice(len(coefs) if invert else 0)
            self._last = Parent(
                columns,
                work.coefs[: len(coefs)].copy(),
                work.inverse.vectors[terms].copy(),
                work.inverse.factors[terms].copy(),
            )
        return self._last, itself.outcomes[0]

    def _list_candidates(self, added: Array, removed: Array, goal: int) -> Fits:
        design = self._design
        n_outputs = design.n_scores if goal == SCORES else 1
        return Fits(
            # With one type of array for every batch, the kernel compiles once.
            np.array(added, np.intp, order="C"),
            np.array(removed, np.intp, order="C"),
            goal,
            np.zeros((len(added), n_outputs, len(design.validation), TILE)),
            np.full(len(added), UNDETERMINED, np.int8),
        )

    def _solve(self, parent: Parent, fits: Fits, scheduler: Scheduler) -> Workspace:
        work = allocate(self._design, parent, fits.added.shape[1])
        while not fit_candidates(self._design, parent, fits, work):
            scheduler.budget.check()
        return work
