"""What the models of the Gaussian and least-squares engines share, on one split."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from sdsel.core.batches import NOTHING, Batch, GroupRemovals, Removals, Subsets
from sdsel.core.limits import blocks
from sdsel.core.linalg import Mean
from sdsel.core.types import Array
from sdsel.engines.engine import Engine, Outline, Predictions, SplitData, Status
from sdsel.engines.linear.arrays import (
    COUNTS,
    DIFFERENCE,
    LABELS,
    LANES,
    MOST_INFLATION,
    WIDTH,
    WORK_CELLS,
    Condition,
    Model,
    Rows,
    in_chunks,
)
from sdsel.engines.linear.solver import Request, Solver
from sdsel.engines.scheduler import Scheduler
from sdsel.engines.supported import Unsupported

#: Subsets of this size are solved sooner than they are sorted.
_FEW_COLUMNS = 8
#: If the data's variance is under this share of a penalty, all outputs look tied.
FAINT = 1e-5


class LinearModel:
    """One split's model, which adds a term per whitened column.

    A subclass sets `split` and `mean`, describes its estimator to this constructor,
    and overrides `ridges` and
    `status` where the estimator has rules of its own.

    Parameters
    ----------
    engine : Engine
        The engine that prepared the split.
    intercepts, labels : ndarray
        Each output with no columns, and the code of its class.
    variances : ndarray of shape (n_covariances, n_columns)
        The diagonal of each covariance.
    residuals : list of ndarray, optional
        For each covariance, a matrix whose cross-products equal it off the diagonal.
    covariances : ndarray of shape (n_covariances, n_columns, n_columns), optional
        Those products. With neither, the columns are independent.
    targets : ndarray of shape (n_outputs, n_columns), optional
        The targets of a model with one covariance.
    means : ndarray of shape (n_covariances, n_columns), optional
        The class means of a model with one covariance per class.
    ignored : ndarray
        The columns that add the same to every output, which could drown the rest.
    """

    split: SplitData
    #: The point from which the training rows were measured.
    mean: Mean
    bias: ClassVar[float] = 0.0
    #: As in `Rows` and `Model`.
    magnitude, tie, target_scale, skips_dependent = 1.0, 1e-12, 1.0, False
    #: What a variance must be divided by to be that of one row.
    variance_scale = 1.0

    def __init__(
        self,
        engine: Engine,
        *,
        intercepts: Array,
        labels: Array,
        variances: Array,
        residuals: list[Array] | None = None,
        covariances: Array | None = None,
        targets: Array | None = None,
        means: Array | None = None,
        ignored: Array,
    ) -> None:
        self.estimator, self.n_classes = engine.model, engine.outline.n_classes
        self.intercepts, self.labels, self.ignored = intercepts, labels, ignored
        self.variances = variances
        self.means = np.zeros_like(variances) if means is None else means
        model = Model(
            covariances=np.empty((0, 0, 0)) if covariances is None else covariances,
            slots=np.arange(variances.shape[1]),
            variances=variances,
            narrowest=variances.argmin(axis=0),
            targets=np.empty((0, 0, WIDTH)) if targets is None else in_chunks(targets),
            target_scale=self.target_scale,
            bias=self.bias,
            skips_dependent=self.skips_dependent,
        )
        self.solver = Solver(model, residuals or [], len(intercepts))

    def validation(self) -> Array:
        """Return the rows to predict, measured from where the training rows were."""
        split = self.split
        rows = self.mean.subtract_from(split.validation_table.take(split.validation, 0))
        rows[:, self.ignored] = 0
        return rows

    def ridges(self, table: Array) -> Array:
        """Return what each subset adds to its variances."""
        return np.zeros(len(table))

    def count_grams(self, size: int) -> int:
        """Return how many outputs' `Condition.grams` the `status` needs."""
        return 0

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        """Say for each subset whether the estimator would give these outputs."""
        return (condition.inflation >= MOST_INFLATION).astype(np.int8)

    def factorises_afresh(self, size: int) -> bool:
        """Tell whether to do so for the removals that downdating cannot answer."""
        return True

    @cached_property
    def rows(self) -> Rows:
        """The validation rows, as the kernels take them."""
        return self.as_rows(self.validation())

    def as_rows(self, X: Array) -> Rows:
        """Lay out some rows for the kernels."""
        return Rows(
            chunks=in_chunks(X),
            n_rows=len(X),
            means=self.means,
            spreads=np.sqrt(self.variances[0] / self.variance_scale),
            intercepts=self.intercepts,
            labels=self.labels,
            quadratic=not len(self.solver.model.targets),
            magnitude=self.magnitude,
            tie=self.tie,
        )

    def by_row(self, response: int, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return a response as (subset, output, row)."""
        values, status = self.answer(batch, Request(response, self.rows, scheduler))
        if self.n_classes and response != LABELS and _is_removal(batch):
            from sdsel.engines.linear.equal_rows import tie_equal_rows

            tie_equal_rows(values, self._hashes, batch.base, batch.changes().removed)
        return Predictions(values[..., : self.rows.n_rows], status)

    def answer(self, batch: Batch, request: Request) -> Predictions:
        """Answer a request for any batch, in parts that fit in memory."""
        size, most_columns = int(batch.sizes().max()), self.solver.most_columns
        if size > most_columns:
            return self._answer_those_that_fit(batch, request)
        most = WORK_CELLS // (size + self.count_grams(size) ** 2)
        if most_columns < self.variances.shape[1] and batch.items.ndim > 1:
            most = min(most, most_columns // batch.items.shape[1])
        if len(batch) > max(most, 1):
            parts = [batch[part] for part in blocks(len(batch), most)]
            answers = [self.answer(p, request.part(len(p) / len(batch))) for p in parts]
            return Predictions(*map(np.concatenate, zip(*answers, strict=True)))
        if isinstance(batch, Subsets) and size > _FEW_COLUMNS:
            table, order = _share_starts(batch.items)
            answer = self.solve(Subsets(NOTHING, table), request)
            return Predictions(*(each[order.argsort()] for each in answer))
        return self.solve(batch, request)

    def _answer_those_that_fit(self, batch: Batch, request: Request) -> Predictions:
        """Leave to a refit the subsets whose covariances would not fit in memory."""
        fits = batch.sizes() <= self.solver.most_columns
        values = request.allocate(len(batch))
        status = np.full(len(batch), Status.REFIT, dtype=np.int8)
        if fits.any():
            table = batch.table()[fits, : self.solver.most_columns]
            values[fits], status[fits] = self.answer(Subsets(NOTHING, table), request)
        return Predictions(values, status)

    def solve(self, batch: Batch, request: Request) -> Predictions:
        """Answer a request for a batch that fits in memory."""
        table = batch.table()
        ridges, n_grams = self.ridges(table), self.count_grams(table.shape[1])
        solver = self._solver_for(batch, table)
        if not _is_removal(batch):
            values, condition = solver.solve(table, ridges, n_grams, request)
            return Predictions(values, self.status(batch, table, condition))
        ridge, removed = self.ridges(batch.base[None]), batch.changes().removed
        values, condition = solver.solve_removals(
            batch.base, removed, ridge, n_grams, request
        )
        left = np.isinf(condition.inflation) | (ridges != ridge)
        if left.any() and self.factorises_afresh(table.shape[1]):
            values[left], afresh = solver.solve(
                table[left], ridges[left], n_grams, request.part(0)
            )
            for ours, theirs in zip(condition, afresh, strict=True):
                ours[left] = theirs
        return Predictions(values, self.status(batch, table, condition))

    def _solver_for(self, batch: Batch, table: Array) -> Solver:
        """Return a solver that can take any of a batch's subsets."""
        return self.solver.holding(batch.base if _is_removal(batch) else table[:, :-1])

    def breakdown(self, batch: Batch, table: Array, floor: float) -> Array:
        """Return 1 for each subset in `table` whose eigenvalues all exceed `floor`.

        They do just if the covariance less `floor` factorises. The others get the
        failing pivot as a share of its variance.
        """
        solver = self._solver_for(batch, table)
        # Removing a column never lowers the least eigenvalue.
        if _is_removal(batch) and solver.breakdown(np.array([batch.base]), -floor) == 1:
            return np.ones(len(table))
        return solver.breakdown(table, -floor)

    @cached_property
    def _hashes(self) -> Array:
        from sdsel.engines.linear.equal_rows import hash_cells

        return hash_cells(self.validation().T)


class LinearClassifier(LinearModel):
    """A model that predicts the class with the highest output."""

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return each row's class code."""
        values, status = self.by_row(LABELS, batch, scheduler)
        return Predictions(values[:, 0], status)

    def count_predictions(
        self, batch: Batch, scheduler: Scheduler, truth: Array
    ) -> Predictions:
        """Count the wrong and the right predictions of each class."""
        codes = np.concatenate([truth, LANES], dtype=np.intp)
        request = Request(COUNTS, self.rows, scheduler, codes, self.n_classes)
        return self.answer(batch, request)

    def differences(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return the second class's output less the first's."""
        values, status = self.by_row(DIFFERENCE, batch, scheduler)
        return Predictions(values[:, 0], status)

    def for_every_class(self, probabilities: Array) -> Array:
        """Give the classes that training lacked a probability of 0."""
        if len(self.labels) == self.n_classes:
            return probabilities
        count, _, n_rows = probabilities.shape
        padded = np.zeros((count, self.n_classes, n_rows))
        padded[:, self.labels] = probabilities
        return padded


def require_two_classes(outline: Outline) -> None:
    """Leave splits with one class, or one row a class, to the estimator."""
    if outline.fewest_classes < 2 or outline.fewest_rows <= outline.n_classes:
        raise Unsupported("a split trains on too few classes or rows")


def _is_removal(batch: Batch) -> bool:
    """Tell whether a batch's subsets all lie within its base."""
    return isinstance(batch, Removals | GroupRemovals)


def over_subsets(
    reduce: np.ufunc, values: Array, table: Array, padding: float = 0
) -> Array:
    """Reduce the values of each subset's columns."""
    padded = np.concatenate([values, [padding]])
    return np.asarray(reduce.reduce(padded.take(table), axis=1))


def _share_starts(table: Array) -> tuple[Array, Array]:
    """Put common columns first, and sort the subsets, so that many start alike."""
    columns = np.append(np.argsort(-np.bincount(table[table >= 0]), kind="stable"), -1)
    ranks = np.sort(np.argsort(columns).take(table + 1), axis=1)
    order = np.lexsort(ranks.T[::-1])
    return columns.take(ranks[order]), order
