"""Taking subsets through the two linear kernels: factorise, and then predict."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.types import Array
from sdsel.engines.linear.arrays import (
    COUNTS,
    LABELS,
    MOST_INFLATION,
    OUTPUTS,
    SQUARES,
    WIDTH,
    WORK_CELLS,
    Condition,
    Factor,
    Model,
    Plan,
    Results,
    Rows,
    Workspace,
)
from sdsel.engines.scheduler import Scheduler

#: About how long the kernels take for one multiplication.
_SECONDS_PER_PRODUCT = 4e-11
#: From this many validation rows on, threads share the rows and not the subsets.
_MANY_ROWS = 512
_NO_INTEGERS, _NO_FLOATS = np.empty((0, 0, 0), dtype=np.intp), np.empty((0, 0, 0))


class Request(NamedTuple):
    """A response to compute for some rows."""

    response: int
    rows: Rows
    scheduler: Scheduler
    #: The class codes, and how many there are, for `COUNTS`.
    codes: Array = NOTHING
    n_classes: int = 0
    #: The cross-products that stand for the rows, for `SQUARES`.
    products: Array = NOTHING

    def allocate(self, count: int) -> Array:
        """Return zeros for the response of some subsets."""
        if self.response == SQUARES:
            return np.zeros(count)
        shape = 1, len(self.rows.chunks) * WIDTH
        if self.response == COUNTS:
            shape = 2, self.n_classes
        elif self.response == OUTPUTS:
            shape = len(self.rows.intercepts), shape[1]
        whole = self.response in (COUNTS, LABELS)
        return np.zeros((count, *shape), dtype=np.intp if whole else np.float64)

    def part(self, share: float) -> "Request":
        """Return the request for some share of the subsets, as progress counts it."""
        if share == 1:
            return self
        report = self.scheduler.report
        scheduler = replace(self.scheduler, report=lambda done: report(done * share))
        return self._replace(scheduler=scheduler)


class Solver:
    """Factorises the subsets of one model, and runs their plans.

    If `model` comes without covariances, those follow from `residuals`: all at once if
    they take no more memory than a few copies of the data, or else as they are needed.
    """

    def __init__(self, model: Model, residuals: list[Array], n_outputs: int) -> None:
        self.model, self._residuals, self._n_outputs = model, residuals, n_outputs
        #: The most columns that the subsets of one call may have between them.
        self.most_columns = len(model.slots)
        if residuals and is_narrow(model.variances.size, sum(map(len, residuals))):
            self.model, self._residuals = self._with_covariances(slice(None)), []
        elif residuals:
            self.most_columns = max(1, 4 * WORK_CELLS // model.variances.size)

    def holding(self, columns: Array) -> "Solver":
        """Return a solver with the covariance rows of some columns at hand."""
        if not self._residuals:
            return self
        # Column 0 keeps the matrix from being empty, which would mean independence.
        needed = np.union1d(columns[columns >= 0], [0])
        slots = np.zeros_like(self.model.slots)
        slots[needed] = np.arange(len(needed))
        model = self._with_covariances(needed)._replace(slots=slots)
        return Solver(model, [], self._n_outputs)

    def solve(
        self, table: Array, ridges: Array, n_grams: int, request: Request
    ) -> tuple[Array, Condition]:
        """Answer a request for a padded table of subsets."""
        (count, size), n_rows, scheduler = (
            table.shape,
            request.rows.n_rows,
            request.scheduler,
        )
        # Each thread's share of the subsets factorises their start again.
        if n_rows >= _MANY_ROWS or count <= 2 * size or not scheduler.threads.idle:
            return self._solve(table, ridges, n_grams, request)
        products = count * (n_rows + 4 * size) * (size + 8 * self._n_outputs)
        seconds, quiet = products * _SECONDS_PER_PRODUCT, request.part(0)
        answers = scheduler.map(
            lambda part: self._solve(table[part], ridges[part], n_grams, quiet),
            scheduler.divide(count, seconds),
            seconds,
        )
        values, conditions = zip(*answers, strict=True)
        fields = zip(*conditions, strict=True)
        return np.concatenate(values), Condition(*map(np.concatenate, fields))

    def solve_removals(
        self, base: Array, removed: Array, ridge: Array, n_grams: int, request: Request
    ) -> tuple[Array, Condition]:
        """Downdate the factor of `base`. A failure makes the inflation infinite."""
        from sdsel.engines.linear.factorise import plan_removals, plan_subsets

        whole = Condition.allocate(1, n_grams)
        condition = Condition.allocate(len(removed), n_grams)
        values = request.allocate(len(removed))
        n_terms = len(base) + int(np.count_nonzero(removed >= 0))
        factor = Factor.allocate(self.model, len(base), removed.shape[1], n_grams)
        plan = Plan.allocate(factor, self._n_outputs, n_terms)
        plan_subsets(self.model, np.array([base]), ridge, 0, factor, plan, whole)
        if whole.inflation[0] < MOST_INFLATION:
            plan_removals(
                self.model, _positions(base, removed), factor, plan, condition
            )
            _run(plan, len(base) + removed.shape[1], request, values, condition)
        return values, condition

    def breakdown(self, table: Array, ridge: float) -> Array:
        """Factorise without predicting, and return `Condition.breakdown`."""
        condition = Condition.allocate(len(table), 0)
        for _ in self._plans(table, np.full(len(table), ridge), condition):
            pass
        return condition.breakdown

    def _solve(
        self, table: Array, ridges: Array, n_grams: int, request: Request
    ) -> tuple[Array, Condition]:
        condition = Condition.allocate(len(table), n_grams)
        values = request.allocate(len(table))
        for plan, count in self._plans(table, ridges, condition):
            part = request.part(count / len(table))
            _run(plan, table.shape[1], part, values, condition)
        return values, condition

    def _plans(
        self, table: Array, ridges: Array, condition: Condition
    ) -> Iterator[tuple[Plan, int]]:
        """Factorise, and yield each full plan with its number of subsets."""
        from sdsel.engines.linear.factorise import plan_subsets

        table, size, start = np.ascontiguousarray(table), table.shape[1], 0
        factor = Factor.allocate(self.model, size, 0, condition.grams.shape[1])
        plan = Plan.allocate(factor, self._n_outputs, 2 * size)
        while start < len(table):
            stop = plan_subsets(
                self.model, table, ridges, start, factor, plan, condition
            )
            yield plan, stop - start
            start = stop

    def _with_covariances(self, columns: Array | slice) -> Model:
        rows = [residual[:, columns].T @ residual for residual in self._residuals]
        return self.model._replace(covariances=np.array(rows))


def is_narrow(n_columns: int, n_rows: int) -> bool:
    """Tell whether all cross-products fit in a few copies of the rows."""
    return n_columns <= max(4 * n_rows, 512)


def _positions(base: Array, columns: Array) -> Array:
    """Return where some columns stand in `base`. Padding stays -1."""
    lookup = np.full(base.max() + 2, -1)
    lookup[base] = np.arange(len(base))
    return lookup.take(columns)


def _run(
    plan: Plan, deepest: int, request: Request, values: Array, condition: Condition
) -> None:
    """Run a plan on all rows, on as many threads as help, and add to `values`."""
    from sdsel.engines.linear.predict import predict

    response, rows, scheduler, codes, _, products = request
    if response == SQUARES:
        from sdsel.engines.linear.squared_errors import sum_squared_errors

        task = partial(sum_squared_errors, plan, deepest, products, values)
        scheduler.map(task, [condition.inflation])
        return

    def run(part: slice) -> None:
        own = np.zeros_like(values) if response == COUNTS else values
        integers, floats = (own, _NO_FLOATS) if whole else (_NO_INTEGERS, own)
        out = Results(response, codes, integers, floats, condition.inflation)
        work = Workspace.allocate(rows, deepest, len(values))
        predict(rows, plan, part.start, part.stop, work, out)
        if response == COUNTS:
            with adding:
                np.add(values, own, out=values)

    whole, adding = response in (COUNTS, LABELS), Lock()
    n_steps, n_weights = plan.used.tolist()
    per_row = n_weights + 8 * n_steps * len(rows.intercepts)
    seconds = rows.n_rows * per_row * _SECONDS_PER_PRODUCT
    scheduler.map(run, scheduler.divide(len(rows.chunks), seconds), seconds)
