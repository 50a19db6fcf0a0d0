"""Taking subsets through the two linear kernels: factorise, and then predict."""

from collections.abc import Iterator

import numpy as np

from sdsel.core.batches import Removals
from sdsel.core.limits import aligned, blocks, count_blocks
from sdsel.core.metrics import Needs
from sdsel.core.types import Array
from sdsel.engines.fast import WORK_CELLS, FastEngine
from sdsel.engines.linear.factorise import SAME_RIDGE, plan_removals, plan_subsets
from sdsel.engines.linear.layout import (
    MOST_INFLATION,
    WIDTH,
    Condition,
    Factor,
    Model,
    Plan,
    Predictions,
    Validation,
)
from sdsel.engines.linear.predict import predict

#: The multiplications that are worth a second thread.
_SHARED_PRODUCTS = 10_000_000
#: The most multiplications, and the most chunks of rows, in one task.
_TASK_PRODUCTS, _TASK_CHUNKS = 4_000_000_000, 256

_NO_COUNTS, _NO_OUTPUTS = np.empty((0, 0, 0), dtype=np.intp), np.empty((0, 0, 0))


class Solver:
    """Gives subsets their *values*, confusion matrices or outputs, on one fold.

    `model` comes without covariances. Those follow from `residuals`: all at once if
    they take no more memory than a few copies of the data, or else as they are needed.
    """

    def __init__(
        self,
        engine: FastEngine,
        model: Model,
        validation: Validation,
        residuals: list[Array] | None,
        n_grams: int,
    ) -> None:
        self._engine, self._model, self._validation = engine, model, validation
        self._residuals, self._n_grams = residuals, n_grams
        self._counting = engine.metric.needs is Needs.COUNTS
        #: The most columns that the subsets of one call may have between them.
        self.most_columns = len(model.slots)
        if residuals and model.variances.size <= max(4 * sum(map(len, residuals)), 512):
            self._model, self._residuals = self._with_covariances(slice(None)), None
        elif residuals:
            self.most_columns = max(1, 4 * WORK_CELLS // model.variances.size)

    def score(
        self, table: Array, stems: Array, ridges: Array
    ) -> tuple[Array, Condition]:
        """Score a table of subsets. `stems` has every column that is not a last one."""
        condition = Condition.allocate(len(table), self._n_grams)
        values = self._no_values(len(table))
        for _, plan, count in self._plans(table, stems, ridges, condition):
            self._predict(plan, table.shape[1], count, values, condition)
        return values, condition

    def score_removals(
        self, batch: Removals, table: Array, ridge: Array, ridges: Array
    ) -> tuple[Array, Condition]:
        """Downdate the factor of the base, and factorise afresh where that fails."""
        base = Condition.allocate(1, self._n_grams)
        condition = Condition.allocate(len(batch), self._n_grams)
        values = self._no_values(len(batch))
        ((factor, plan, _),) = self._plans(batch.base[None], batch.base, ridge, base)
        if base.inflation[0] < MOST_INFLATION and not base.skipped[0]:
            plan_removals(self._model, batch.positions(), factor, plan, condition)
            self._predict(plan, len(batch.base), len(batch), values, condition)
        left = np.isinf(condition.inflation) | (
            abs(ridges - ridge) > SAME_RIDGE * ridge
        )
        if left.any():
            values[left], afresh = self.score(table[left], batch.base, ridges[left])
            for ours, theirs in zip(condition, afresh, strict=True):
                ours[left] = theirs
        return values, condition

    def breakdown(self, table: Array, ridge: float) -> Array:
        """Factorise without predicting, and return `Condition.breakdown`."""
        condition = Condition.allocate(len(table), self._n_grams)
        for _ in self._plans(
            table, table[:, :-1], np.full(len(table), ridge), condition
        ):
            pass
        return condition.breakdown

    def _plans(
        self, table: Array, stems: Array, ridges: Array, condition: Condition
    ) -> Iterator[tuple[Factor, Plan, int]]:
        """Factorise, and yield each full plan with its number of subsets."""
        model, table = self._model_for(stems), np.ascontiguousarray(table)
        factor = Factor.allocate(model, table.shape[1], self._n_grams)
        plan, start = Plan.allocate(factor, len(self._validation.intercepts)), 0
        while start < len(table):
            stop = plan_subsets(model, table, ridges, start, factor, plan, condition)
            yield factor, plan, stop - start
            start = stop

    def _predict(
        self, plan: Plan, size: int, count: int, values: Array, condition: Condition
    ) -> None:
        """Run a plan on all rows, on as many threads as help, and add to `values`."""
        validation, threads = self._validation, self._engine.threads
        n_chunks, n_outputs = len(validation.rows), len(validation.intercepts)

        def run(part: slice, own: Array) -> None:
            out = Predictions(
                counts=own if self._counting else _NO_COUNTS,
                outputs=_NO_OUTPUTS if self._counting else own,
                inflation=condition.inflation,
                whitened=aligned(
                    (1, len(validation.centres), size + 1, WIDTH), np.float64
                ),
                sums=aligned((size + 2, n_outputs, WIDTH), np.float64),
                winners=np.empty(WIDTH, dtype=np.intp),
            )
            predict(validation, plan, part.start, part.stop, out)
            self._engine.report(count * (part.stop - part.start) / n_chunks)

        n_steps, n_weights = plan.used.tolist()
        products = WIDTH * (n_weights + 8 * n_steps * n_outputs) + 1
        most = min(_TASK_PRODUCTS // products, _TASK_CHUNKS)
        if shared := products * n_chunks > _SHARED_PRODUCTS and threads.idle:
            most = min(most, count_blocks(n_chunks, threads.count))
        parts = blocks(n_chunks, most)
        threads.fill(values, run, parts, overlapping=self._counting, parallel=shared)

    def _no_values(self, count: int) -> Array:
        """Return empty confusion matrices, or outputs for whole chunks of rows."""
        n_classes, validation = self._engine.n_classes, self._validation
        if self._counting:
            return np.zeros((count, n_classes, n_classes), dtype=np.intp)
        return np.zeros(
            (count, len(validation.intercepts), len(validation.rows) * WIDTH)
        )

    def _model_for(self, columns: Array) -> Model:
        """Return the model with the covariance rows of some columns at hand."""
        if self._residuals is None:
            return self._model
        # Column 0 keeps the matrix from being empty, which would mean independence.
        needed = np.union1d(columns[columns >= 0], [0])
        slots = np.zeros_like(self._model.slots)
        slots[needed] = np.arange(len(needed))
        return self._with_covariances(needed)._replace(slots=slots)

    def _with_covariances(self, columns: Array | slice) -> Model:
        assert self._residuals is not None
        rows = [residual[:, columns].T @ residual for residual in self._residuals]
        return self._model._replace(covariances=np.array(rows))
