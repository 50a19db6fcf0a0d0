"""What the models of the Gaussian and least-squares engines share, on one split."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sdsel.core.batches import NOTHING, REMOVALS, Batch, Subsets
from sdsel.core.limits import blocks
from sdsel.core.linalg import Mean
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.engines.engine import Engine, Outline, Predictions, SplitData, Status
from sdsel.engines.linear.arrays import (
    LANES,
    MOST_INFLATION,
    WIDTH,
    WORK_CELLS,
    Condition,
    Model,
    in_chunks,
)
from sdsel.engines.linear.request import COUNTS, DIFFERENCE, LABELS, OUTPUTS, Request
from sdsel.engines.linear.solver import find_breakdowns, solve, solve_removals
from sdsel.tables.fingerprints import hash_cells

#: Subsets of this size are solved sooner than they are sorted.
_FEW_COLUMNS = 8
#: If the data's variance is under this share of a penalty, all outputs look tied.
FAINT = 1e-5


class LinearModel:
    """One split's model, which adds a term per whitened column.

    A subclass describes its estimator to this constructor, and overrides `ridges` and
    `status` where the estimator has rules of its own.

    Parameters
    ----------
    engine : Engine
        The engine that prepared the split.
    split : SplitData
        The split.
    mean : Mean
        The point from which the training rows were measured.
    varying : ndarray of bool
        False for the columns that add the same to every output, which could drown
        the rest.
    model : Model
        The terms. Its `slots` and `narrowest` are filled in here.
    residuals : sequence of ndarray, optional
        For each covariance that `model` lacks, a matrix whose cross-products equal it
        off the diagonal. They are multiplied out at once if that takes no more memory
        than a few copies of the data, or else as they are needed.
    """

    #: What `ridges` gives every subset, unless it is overridden.
    ridge = 0.0

    def __init__(
        self,
        engine: Engine,
        split: SplitData,
        mean: Mean,
        varying: Array,
        model: Model,
        residuals: Sequence[Array] = (),
    ) -> None:
        self.estimator, self.n_classes = engine.model, engine.outline.n_classes
        self.split, self.mean, self.varying = split, mean, varying
        slots, narrowest = np.arange(len(varying)), model.variances.argmin(axis=0)
        #: The most columns that the subsets of one call may have between them.
        self.most_columns = len(varying)
        if residuals and is_narrow(model.variances.size, sum(map(len, residuals))):
            covariances = np.array([rows.T @ rows for rows in residuals])
            model, residuals = model._replace(covariances=covariances), ()
        elif residuals:
            self.most_columns = max(1, 4 * WORK_CELLS // model.variances.size)
        self.model = model._replace(slots=slots, narrowest=narrowest)
        self._residuals = residuals

    def holding(self, columns: Array) -> Model:
        """Return the model with the covariance rows of some columns at hand."""
        if not self._residuals:
            return self.model
        wanted = np.zeros(len(self.varying) + 1, dtype=bool)  # the last is for padding
        # Column 0 keeps the matrix from being empty, which would mean independence.
        wanted[columns] = wanted[0] = True
        needed = np.flatnonzero(wanted[:-1])
        slots = np.zeros_like(self.model.slots)
        slots[needed] = np.arange(len(needed))
        covariances = np.array([rows[:, needed].T @ rows for rows in self._residuals])
        return self.model._replace(covariances=covariances, slots=slots)

    def validation(self) -> Array:
        """Return the rows to predict, measured from where the training rows were."""
        split = self.split
        rows = self.mean.subtract_from(split.validation_table.take(split.validation, 0))
        rows[:, ~self.varying] = 0
        return rows

    def ridges(self, table: Array) -> Array:
        """Return what each subset adds to its variances."""
        return np.full(len(table), self.ridge)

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
    def chunks(self) -> Array:
        """The validation rows, as the kernels take them."""
        return in_chunks(self.validation())

    def by_row(self, response: int, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return a response as (subset, output, row)."""
        n_outputs = len(self.model.intercepts) if response == OUTPUTS else 1
        n_rows = len(self.split.validation)
        shape = n_outputs, len(self.chunks) * WIDTH
        request = Request(response, shape, scheduler, self.chunks, n_rows)
        values, status = self.answer(batch, request)
        if self.n_classes and response != LABELS and isinstance(batch, REMOVALS):
            from sdsel.engines.linear.equal_rows import tie_equal_rows

            tie_equal_rows(values, self._hashes, batch.base, batch.changes().removed)
        return Predictions(values[..., :n_rows], status)

    def answer(self, batch: Batch, request: Request) -> Predictions:
        """Answer a request for any batch, in parts that fit in memory."""
        size, most_columns = int(batch.sizes().max()), self.most_columns
        if size > most_columns:
            return self._answer_those_that_fit(batch, request)
        most = WORK_CELLS // (size + self.count_grams(size) ** 2)
        if most_columns < len(self.varying) and batch.items.ndim > 1:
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
        fits = batch.sizes() <= self.most_columns
        values = request.allocate(len(batch))
        status = np.full(len(batch), Status.REFIT, dtype=np.int8)
        if fits.any():
            table = batch.table()[fits, : self.most_columns]
            values[fits], status[fits] = self.answer(Subsets(NOTHING, table), request)
        return Predictions(values, status)

    def solve(self, batch: Batch, request: Request) -> Predictions:
        """Answer a request for a batch that fits in memory."""
        table = batch.table()
        ridges, n_grams = self.ridges(table), self.count_grams(table.shape[1])
        if not isinstance(batch, REMOVALS):
            model = self.holding(table[:, :-1])
            values, condition = solve(model, table, ridges, n_grams, request)
            return Predictions(values, self.status(batch, table, condition))
        model, ridge = self.holding(batch.base), self.ridges(batch.base[None])
        values, condition = solve_removals(model, batch, ridge, n_grams, request)
        left = np.isinf(condition.inflation) | (ridges != ridge)
        if left.any() and self.factorises_afresh(table.shape[1]):
            values[left], afresh = solve(
                model, table[left], ridges[left], n_grams, request.part(0)
            )
            for ours, theirs in zip(condition, afresh, strict=True):
                ours[left] = theirs
        return Predictions(values, self.status(batch, table, condition))

    def breakdown(self, batch: Batch, table: Array, floor: float) -> Array:
        """Return 1 for each subset in `table` whose eigenvalues all exceed `floor`.

        They do just if the covariance less `floor` factorises. The others get the
        failing pivot as a share of its variance.
        """
        if not isinstance(batch, REMOVALS):
            return find_breakdowns(self.holding(table[:, :-1]), table, -floor)
        model = self.holding(batch.base)
        # Removing a column never lowers the least eigenvalue.
        if find_breakdowns(model, np.array([batch.base]), -floor) == 1:
            return np.ones(len(table))
        return find_breakdowns(model, table, -floor)

    @cached_property
    def _hashes(self) -> Array:
        return np.ascontiguousarray(hash_cells(self.validation()).T)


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
        shape = 2, self.n_classes
        request = Request(COUNTS, shape, scheduler, self.chunks, len(truth), codes)
        return self.answer(batch, request)

    def differences(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return the second class's output less the first's."""
        values, status = self.by_row(DIFFERENCE, batch, scheduler)
        return Predictions(values[:, 0], status)

    def for_every_class(self, probabilities: Array) -> Array:
        """Give the classes that training lacked a probability of 0."""
        if len(self.model.labels) == self.n_classes:
            return probabilities
        count, _, n_rows = probabilities.shape
        padded = np.zeros((count, self.n_classes, n_rows))
        padded[:, self.model.labels] = probabilities
        return padded


def require_two_classes(outline: Outline) -> None:
    """Leave splits with one class, or one row a class, to the estimator."""
    if outline.fewest_classes < 2 or outline.fewest_rows <= outline.n_classes:
        raise Unsupported("a split trains on too few classes or rows")


def is_narrow(n_columns: int, n_rows: int) -> bool:
    """Tell whether all cross-products fit in a few copies of the rows."""
    return n_columns <= max(4 * n_rows, 512)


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
