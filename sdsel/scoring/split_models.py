"""Preparing an engine's model of each split, and asking it what a metric needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdsel.core.batches import NOTHING, Batch, Subsets
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine, Predictions, SplitData, Status
from sdsel.preprocessing.stage import Preprocessed
from sdsel.problem.metrics import Metric, Needs, Truth
from sdsel.problem.problem import LeaveOneOutSplits, Problem
from sdsel.scoring.extremes import blank_extreme_columns

#: For each need, the methods that can meet it, the quickest first.
_METHODS = {
    Needs.COUNTS: ("count_predictions", "predict"),
    Needs.SQUARED_ERRORS: ("sum_squared_errors", "predict"),
    Needs.VALUES: ("predict",),
    Needs.LABELS: ("predict",),
    Needs.DECISIONS: ("decision_function",),
    Needs.RANKING: ("decision_function", "predict_proba"),
    Needs.PROBABILITIES: ("predict_proba",),
}
_SHORTCUTS = ("count_predictions", "sum_squared_errors")


@dataclass(frozen=True)
class PreparedSplit:
    """A split model, with what stands between it and a batch of features."""

    model: Any
    method: str
    metric: Metric
    truth: Truth
    n_classes: int
    #: The model's columns for each feature, and the features that it cannot take.
    columns: ColumnMap
    declined: Array
    #: Tells which other subsets the estimator would treat otherwise than the engine.
    declines: Callable[[Batch], Array] | None = None
    #: What turned the targets into those that the model learned, if anything did.
    target_transformer: Estimator = None

    def answer(self, batch: Batch, scheduler: Scheduler) -> Predictions | None:
        """Return what the metric needs, or None if every subset has to be refitted."""
        declined = self._find_declined(batch)
        if declined is None:
            return self._ask(self.columns.translate(batch), scheduler)
        if not len(kept := np.flatnonzero(~declined)):
            return None
        rest = batch[kept]
        if self.declined[batch.base].any():
            rest = Subsets.of(list(rest))
        some = self._ask(self.columns.translate(rest), scheduler)
        values = np.zeros((len(batch), *some.values.shape[1:]))
        status = np.full(len(batch), Status.REFIT, dtype=np.int8)
        values[kept], status[kept] = some
        return Predictions(values, status)

    def _find_declined(self, batch: Batch) -> Array | None:
        if not self.declined.any() and self.declines is None:
            return None
        declined = np.asarray(np.append(self.declined, False)[batch.table()].any(1))
        if self.declines is not None:
            declined |= self.declines(batch)
        return declined if declined.any() or self.declined[batch.base].any() else None

    def _ask(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        method = getattr(self.model, self.method)
        if self.method in _SHORTCUTS:
            return Predictions(*method(batch, scheduler, self.truth.y))
        values, status = method(batch, scheduler)
        if self.metric.needs is Needs.RANKING and self.method == "predict_proba":
            values = values[:, 1]
        elif self.metric.needs is Needs.LABELS and values.ndim == 3:
            # A row that is divided among tied classes has no one label.
            tied = (values.max(axis=1) < 1).any(axis=1)
            values, status = values.argmax(axis=1), np.maximum(status, tied)
        elif self.target_transformer is not None:
            values = np.array([self._to_original_scale(each) for each in values])
            status = np.maximum(status, ~np.isfinite(values).all(axis=1))
        if status.any():
            values = np.where(status.reshape(-1, *[1] * (values.ndim - 1)), 0, values)
        condensed = self.metric.condense(values, self.truth, self.n_classes)
        return Predictions(condensed, status)

    def _to_original_scale(self, predicted: Array) -> Array:
        invert = self.target_transformer.inverse_transform
        try:
            with np.errstate(all="ignore"):
                return np.ravel(invert(predicted[:, None]))
        except ValueError:  # a refit will say why
            return np.full(len(predicted), np.nan)


class SplitModels:
    """Prepares splits when they are asked for, and keeps as many as memory allows."""

    def __init__(self, problem: Problem, engine: Engine, metric: Metric) -> None:
        self._problem, self._engine, self._metric = problem, engine, metric
        self._weighted = problem.stage.wants_weights(problem.stage.model)
        self._kept: dict[int, PreparedSplit] = {}
        #: The table that all splits draw on, unless each learns its own.
        self._shared: tuple[Array, Array, Array] | None = None
        stage = problem.stage
        if not stage.steps and stage.wrapper is problem.projections is None:
            self._shared = self._share_table()
        self._one_pass = (
            engine.leaves_one_out
            and isinstance(problem.splits, LeaveOneOutSplits)
            and self._shared is not None
            and problem.rankings is None
        )
        #: The splits behind each of a subset's scores.
        self.pools = [range(1)] if self._one_pass else problem.pools
        self._kept[0] = first = self._prepare(0)
        # Keep a few copies of the data, and as many more as fit the budget.
        width = max(len(first.columns.members), problem.rows.X.shape[1])
        self._n_kept = 5 + MEMORY_BUDGET // (16 * len(problem.rows) * width)
        per_class = max(len(truth.y) for truth in problem.truths)
        if first.method in _SHORTCUTS:
            per_class = 2 * len(self.pools[0])
        n_classes = 1 if first.method == "decision_function" else first.n_classes or 1
        #: How many numbers one subset's predictions take at most.
        self.cells_per_subset = per_class * n_classes

    def __getitem__(self, index: int) -> PreparedSplit:
        prepared = self._kept.get(index) or self._prepare(index)
        if index < self._n_kept:
            self._kept[index] = prepared
        return prepared

    def _share_table(self) -> tuple[Array, Array, Array]:
        problem = self._problem
        if problem.coded.levels:
            raise Unsupported(f"{type(problem.stage.model).__name__} is given text")
        values, extreme = self._blank(problem.coded.values)
        if problem.held is problem.rows:
            return values, values, extreme
        return values[: len(problem.rows)], values[len(problem.rows) :], extreme

    def _blank(self, values: Array) -> tuple[Array, Array]:
        engine = self._engine
        return blank_extreme_columns(
            values, takes_missing=engine.takes_missing, scale_free=engine.scale_free
        )

    def _prepare(self, index: int) -> PreparedSplit:
        problem, declines, transformer = self._problem, None, None
        train, validation = problem.splits[index]
        if self._one_pass:
            train = validation = np.arange(len(problem.rows))
        columns, truth = problem.features_of(index), problem.truth_of(validation)
        y, weights = problem.rows.truth, problem.weights if self._weighted else None
        assert y is not None
        if self._shared is not None:
            table, held, extreme = self._shared
            split = SplitData(
                table,
                held,
                train,
                validation,
                y,
                weights,
                self._one_pass,
                problem.folds,
                columns,
            )
            declined = columns.add_up(extreme) > 0
        else:
            result = problem.preprocess(index)
            values, extreme = self._blank(result.values)
            transformer, y = result.target or (None, y[train])
            declined = columns.add_up(result.declined) > 0
            declines = _find_unlike(result, columns, self._engine.takes_sparse)
            columns = columns.then(result.outputs)
            split = SplitData(
                values[: len(train)],
                values[len(train) :],
                np.arange(len(train)),
                np.arange(len(validation)),
                y,
                None if weights is None else weights[train],
                features=columns,
            )
            declined |= (columns.add_up(extreme) > 0) | (columns.widths == 0)
        if not math.prod(split.table.shape) or not np.isfinite(y).all():
            raise Unsupported("preprocessing leaves no column, or no finite target")
        model = self._engine.prepare(split)
        by_row = truth.weights is not None or transformer is not None
        return PreparedSplit(
            model,
            self._choose_method(model, by_row),
            self._metric,
            truth,
            self._engine.outline.n_classes,
            columns,
            declined,
            declines,
            transformer,
        )

    def _choose_method(self, model: object, by_row: bool) -> str:
        for method in _METHODS[self._metric.needs]:
            if hasattr(model, method) and not (by_row and method in _SHORTCUTS):
                return method
        name = type(self._engine.model).__name__
        raise Unsupported(f"the engine of {name} has no {method}")


def _find_unlike(
    result: Preprocessed, features: ColumnMap, takes_sparse: bool
) -> Callable[[Batch], Array] | None:
    """Return a test for the subsets whose mixture of types or sparseness matters."""
    # Even a model that takes sparse matrices and gaps takes no gaps in a sparse one.
    upsetting: Array = np.zeros(len(result.density), dtype=bool)
    if not np.isnan(result.density).all():
        upsetting |= np.isnan(result.values).any(axis=0) | (not takes_sparse)
    if not (result.mixed or upsetting.any()):
        return None
    result = replace(result, values=NOTHING)  # the engine has its own copy

    def declines(batch: Batch) -> Array:
        table = features.translate(batch).table()
        declined = result.declines(table)
        if upsetting.any():
            declined |= result.are_sparse(table) & (result.add_up(upsetting, table) > 0)
        return declined

    return declines
