"""What the models of the Gaussian and least-squares engines share, on one fold."""

from typing import ClassVar

import numpy as np
from scipy.special import log_softmax

from sdsel.core.batches import NOTHING, Additions, Batch, Removals, Subsets
from sdsel.core.limits import blocks
from sdsel.core.metrics import Needs
from sdsel.core.types import Array
from sdsel.engines.fast import DOUBTFUL, EXACT, WORK_CELLS, FastEngine, Tally
from sdsel.engines.linear.layout import (
    MOST_INFLATION,
    WIDTH,
    Condition,
    Model,
    Validation,
    in_chunks,
)
from sdsel.engines.linear.twins import tie_twins

#: From this many validation rows on, threads share the rows and not the subsets.
_MANY_ROWS = 512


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
    ignored : ndarray, optional
        The columns that add nothing to any output.
    """

    bias: ClassVar[float] = 0.0
    magnitude, skips_dependent = 1.0, False
    #: How many outputs' `Condition.grams` the `verdicts` need.
    n_grams = 0
    #: What a variance must be divided by to be that of one row.
    variance_scale = 1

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
        ignored: Array = NOTHING,
    ) -> None:
        from sdsel.engines.linear.solver import Solver

        self.engine, self._ignored = engine, ignored
        self._n_rows, self._n_columns = validation.shape
        # A variance of 0 leaves its column to a refit.
        variances = np.where(np.isfinite(variances), variances, 0.0)
        model = Model(
            covariances=np.empty((0, 0, 0)),
            slots=np.arange(self._n_columns),
            variances=variances,
            targets=np.empty((0, 0, WIDTH)) if targets is None else in_chunks(targets),
            bias=self.bias,
            skips_dependent=self.skips_dependent,
        )
        rows = Validation(
            rows=in_chunks(validation),
            centres=np.zeros_like(variances) if centres is None else centres,
            spreads=np.sqrt(variances[0] / self.variance_scale),
            truth=truth.astype(np.intp),
            intercepts=np.array(intercepts, dtype=np.float64),
            labels=labels,
            quadratic=targets is None,
            magnitude=self.magnitude,
        )
        self._chunks = rows.rows
        self.solver = Solver(engine, model, rows, residuals, self.n_grams)

    def ridges(self, table: Array) -> Array:
        """Return what each subset adds to its variances."""
        return np.zeros(len(table))

    def verdicts(self, table: Array, condition: Condition) -> Array:
        """Say for each subset whether the estimator would give these outputs."""
        return np.where(condition.inflation < MOST_INFLATION, EXACT, DOUBTFUL)

    def respond(self, outputs: Array, sizes: Array) -> Array:
        """Turn outputs, (subset, output, row), into what the metric needs."""
        if self.engine.metric.needs is Needs.PROBABILITIES:
            return np.asarray(np.exp(log_softmax(outputs, axis=1)))
        if self.engine.metric.needs is Needs.RANKING:
            return np.asarray(outputs[:, 1] - outputs[:, 0])
        return outputs[:, 0]

    def tally(self, batch: Batch) -> Tally:
        """Predict the validation rows from each subset."""
        size = int(batch.sizes().max())
        if size > self.solver.most_columns:
            return self._tally_those_that_fit(batch)
        parts = self._parts(batch, size)
        if len(parts) == 1:
            return self._tally(batch)
        tallies = self.engine.threads.map(
            lambda part: self._tally(batch[part]),
            parts,
            parallel=self.engine.worth_threads(len(batch)),
        )
        return Tally(*map(np.concatenate, zip(*tallies, strict=True)))

    def _parts(self, batch: Batch, size: int) -> list[slice]:
        """Cut a batch into parts that fit in memory, and that threads can share."""
        most = WORK_CELLS // size
        if isinstance(batch, Subsets) and self.solver.most_columns < self._n_columns:
            most = min(most, self.solver.most_columns // size)
        # Many rows are shared out instead, as each part factorises its start again.
        if self._n_rows < _MANY_ROWS and len(batch) > 2 * size:
            return self.engine.share_out(len(batch), most, len(batch))
        return blocks(len(batch), most)

    def _tally_those_that_fit(self, batch: Batch) -> Tally:
        """Leave to a refit the subsets whose covariances would not fit in memory."""
        fits = batch.sizes() <= self.solver.most_columns
        # The others' first columns give a tally of the right shape.
        table = batch.table()[:, : self.solver.most_columns if fits.any() else 1].copy()
        table[~fits, 1:] = -1
        values, verdicts = self.tally(Subsets(NOTHING, table))
        return Tally(values, np.where(fits, verdicts, DOUBTFUL))

    def _tally(self, batch: Batch) -> Tally:
        table = batch.table()
        ridges = self.ridges(table)
        if isinstance(batch, Removals):
            ridge = self.ridges(batch.base[None])
            values, condition = self.solver.score_removals(batch, table, ridge, ridges)
        else:
            stems = batch.base if isinstance(batch, Additions) else table[:, :-1]
            values, condition = self.solver.score(table, stems, ridges)
        if self.engine.metric.needs is not Needs.COUNTS:
            outputs = self._settle(values[..., : self._n_rows], batch)
            values = self.respond(outputs, batch.sizes())
        return Tally(values, self.verdicts(table, condition))

    def _settle(self, outputs: Array, batch: Batch) -> Array:
        """Make rows tie in a ranking wherever the subset cannot tell them apart."""
        ranking = self.engine.metric.needs is Needs.RANKING
        if not (ranking and isinstance(batch, Removals)):
            return outputs
        chunks = self._chunks.transpose(1, 0, 2).take(batch.base, axis=0)
        values = chunks.reshape(len(chunks), -1)[:, : self._n_rows]
        values[np.isin(batch.base, self._ignored)] = 0
        return tie_twins(outputs, values, batch.positions())


def over_subsets(reduce: np.ufunc, values: Array, table: Array) -> Array:
    """Add up, or take the maximum of, non-negative column values for each subset."""
    return np.asarray(reduce.reduce(np.concatenate([values, [0]]).take(table), axis=1))
