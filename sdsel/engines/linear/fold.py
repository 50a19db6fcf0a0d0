"""Running batches through the factorisation kernels, for any model of one fold."""

from typing import ClassVar

import numpy as np
from scipy.special import log_softmax

from sdsel.core.batches import NOTHING, Batch, Removals, Subsets
from sdsel.core.limits import blocks
from sdsel.core.metrics import Needs
from sdsel.core.types import Array
from sdsel.engines.fast import WORK_CELLS, FastEngine, Tally, Verdict
from sdsel.engines.linear.layout import Model, Outcome, Stack

#: Rounding errors grow with the inflation, and here reach about 1e-9 of an output.
_MOST_INFLATION = 1e7
#: Validation rows in a block, few enough for their state to stay in cache.
_BLOCK_ROWS = 1024
#: The multiplications in one task, a fraction of a second.
_TASK_PRODUCTS = 2_000_000_000


class LinearFold:
    """One fold of a model that adds a term per whitened column.

    A subclass describes its estimator to this constructor, and overrides the hooks
    `ridges`, `verdicts` and `respond` where the estimator has rules of its own.

    Parameters
    ----------
    engine : FastEngine
        The engine that owns the fold.
    validation, truth : ndarray
        The validation rows, shifted as the training rows were, and their targets.
    intercepts, labels : ndarray
        Each output with no columns, and the code of its class.
    variances : ndarray of shape (n_groups, n_columns)
        The diagonal of each covariance.
    residuals : list of ndarray, optional
        For each group, a matrix ``R`` whose ``R.T @ R`` is the covariance off the
        diagonal. Without it, the columns are independent.
    targets : ndarray of shape (n_outputs, n_columns), optional
        The targets of a model with one covariance.
    centres : ndarray of shape (n_groups, n_columns), optional
        The class means of a model with one covariance per class.
    """

    bias: ClassVar[float] = 0.0
    unit, skips_dependent = 1.0, False

    def __init__(
        self,
        engine: FastEngine,
        validation: Array,
        truth: Array,
        *,
        intercepts: Array,
        labels: Array,
        variances: Array,
        residuals: list[Array] | None = None,
        targets: Array | None = None,
        centres: Array | None = None,
    ) -> None:
        self.engine, self.residuals = engine, residuals
        self.n_counted = engine.n_classes if engine.metric.needs is Needs.COUNTS else 0
        n_groups, n_columns = variances.shape
        # A variance of 0 leaves its column to a refit.
        variances = np.where(np.isfinite(variances), variances, 0.0)
        self.model = Model(
            covariances=np.empty((0, 0, 0)),
            slots=np.arange(n_columns),
            variances=variances,
            centres=np.zeros_like(variances) if centres is None else centres,
            validation=np.empty((n_columns, 0)),
            truth=NOTHING,
            intercepts=np.array(intercepts, dtype=np.float64),
            labels=labels,
            bias=self.bias,
            unit=self.unit,
            skips_dependent=self.skips_dependent,
        )
        if residuals and n_groups * n_columns <= max(4 * sum(map(len, residuals)), 512):
            self.model = self._with_covariances(slice(None))
            self.residuals = None
        #: How many rows of the covariances fit in memory at once.
        self.most_columns = n_columns
        if self.residuals:
            self.most_columns = max(1, 4 * WORK_CELLS // variances.size)
        state_per_row = (n_groups + len(intercepts)) * n_columns
        size = min(_BLOCK_ROWS, max(64, 4 * WORK_CELLS // state_per_row))
        extra = [] if targets is None else [targets]
        self.blocks = [
            (
                np.ascontiguousarray(np.concatenate([validation[rows], *extra]).T),
                truth[rows].astype(np.intp),
            )
            for rows in blocks(len(validation), size)
        ]

    def ridges(self, table: Array) -> Array:
        """Return what each subset adds to its variances."""
        return np.zeros(len(table))

    def verdicts(self, table: Array, outcome: Outcome) -> Array:
        """Say for each subset whether the estimator would give these outputs."""
        return np.where(
            outcome.inflation < _MOST_INFLATION, Verdict.EXACT, Verdict.DOUBTFUL
        )

    def respond(self, outputs: Array, sizes: Array) -> Array:
        """Turn outputs, (subset, output, row), into what the metric needs."""
        if self.engine.metric.needs is Needs.PROBABILITIES:
            return np.asarray(np.exp(log_softmax(outputs, axis=1)))
        if self.engine.metric.needs is Needs.RANKING:
            return np.asarray(outputs[:, 1] - outputs[:, 0])
        return outputs[:, 0]

    def tally(self, batch: Batch) -> Tally:
        """Predict the validation rows from each subset."""
        parts = blocks(len(batch), self._part_size(batch))
        if len(parts) == 1:
            return self._tally(batch)
        tallies = self.engine.threads.map(
            lambda part: self._tally(batch[part]),
            parts,
            parallel=self.engine.worth_threads(len(batch)),
        )
        return Tally(*map(np.concatenate, zip(*tallies, strict=True)))

    def breakdown(self, table: Array, ridge: float) -> Array:
        """Factorise without predicting, and return `Outcome.breakdown`."""
        model = self._model_for(table[:, :-1])
        return self._score(model, table, np.full(len(table), ridge))[1].breakdown

    def _part_size(self, batch: Batch) -> int:
        """Return how many subsets make a task that is short and fits in memory."""
        if isinstance(batch, Removals):
            return WORK_CELLS // len(batch.base)
        size = int(batch.sizes().max())
        n_rows = sum(len(truth) for _, truth in self.blocks)
        products = len(self.model.variances) * size * (size + n_rows)
        count = min(_TASK_PRODUCTS // products, WORK_CELLS // size)
        if isinstance(batch, Subsets):
            count //= size
            if self.most_columns < len(self.model.slots):
                count = min(count, self.most_columns // size)
        if len(self.blocks) == 1 and len(batch) > 2 * size and self.engine.threads.idle:
            count = min(count, -(-len(batch) // self.engine.threads.count))
        return count

    def _tally(self, batch: Batch) -> Tally:
        table = batch.table()
        too_large = batch.sizes() > self.most_columns
        if too_large.any():  # score only their start, and leave them to a refit
            batch = Subsets(
                NOTHING,
                table := table[:, : 1 if too_large.all() else self.most_columns],
            )
        ridges = self.ridges(table)
        whole = self._model_for(
            batch.base if isinstance(batch, Removals) else table[:, :-1]
        )

        def score(block: tuple[Array, Array]) -> Outcome:
            model = whole._replace(validation=block[0], truth=block[1])
            if isinstance(batch, Removals):
                outcome = self._score_removals(model, batch, table, ridges)
            else:
                outcome = self._score(model, table, ridges)[1]
            self.engine.report(len(batch) / len(self.blocks))
            return outcome

        parallel = self.engine.worth_threads(len(batch))
        outcomes = self.engine.threads.map(score, self.blocks, parallel=parallel)
        values = self.engine.metric.pool([outcome.values for outcome in outcomes])
        if not self.n_counted:
            values = self.respond(values, batch.sizes())
        # Whether a column can be skipped depends on the rows, so ask every block.
        inflation = np.max([outcome.inflation for outcome in outcomes], axis=0)
        verdicts = self.verdicts(table, outcomes[0]._replace(inflation=inflation))
        return Tally(values, np.where(too_large, Verdict.DOUBTFUL, verdicts))

    def _score(
        self, model: Model, table: Array, ridges: Array
    ) -> tuple[Stack, Outcome]:
        from sdsel.engines.linear.kernels import score_subsets

        stack = Stack.allocate(model, table.shape[1])
        outcome = Outcome.allocate(model, len(table), self.n_counted)
        score_subsets(model, np.ascontiguousarray(table), ridges, stack, outcome)
        return stack, outcome

    def _score_removals(
        self, model: Model, batch: Removals, table: Array, ridges: Array
    ) -> Outcome:
        """Downdate the factor of the base, and factorise afresh where that fails."""
        from sdsel.engines.linear.kernels import score_removals

        ridge = self.ridges(batch.base[None])
        stack, base = self._score(model, batch.base[None], ridge)
        outcome = Outcome.allocate(model, len(batch), self.n_counted)
        if base.inflation[0] < _MOST_INFLATION and not base.skipped[0]:
            score_removals(model, batch.positions(), stack, outcome)
        left = np.isinf(outcome.inflation) | (abs(ridges - ridge) > 1e-12 * ridge)
        if left.any():
            _, afresh = self._score(model, table[left], ridges[left])
            for ours, theirs in zip(outcome[1:], afresh[1:], strict=True):
                ours[left] = theirs
        return outcome

    def _model_for(self, columns: Array) -> Model:
        """Return the model with the covariance rows of some columns at hand."""
        if self.residuals is None:
            return self.model
        # Column 0 keeps the matrix from being empty, which would mean independence.
        needed = np.union1d(columns[columns >= 0], [0])
        slots = np.zeros_like(self.model.slots)
        slots[needed] = np.arange(len(needed))
        return self._with_covariances(needed)._replace(slots=slots)

    def _with_covariances(self, columns: Array | slice) -> Model:
        assert self.residuals is not None
        rows = [residual[:, columns].T @ residual for residual in self.residuals]
        return self.model._replace(covariances=np.array(rows))


def over_subsets(reduce: np.ufunc, values: Array, table: Array) -> Array:
    """Add up, or take the maximum of, non-negative column values for each subset."""
    return np.asarray(reduce.reduce(np.append(values, 0)[table], axis=1))
