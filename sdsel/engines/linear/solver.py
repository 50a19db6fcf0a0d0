"""Taking subsets through the two linear kernels: factorise, and then predict."""

from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from sdsel.core.batches import NOTHING, Batch
from sdsel.core.limits import aligned
from sdsel.core.types import Array
from sdsel.engines.linear.arrays import (
    COUNTS,
    LABELS,
    MOST_INFLATION,
    OUTPUT_BLOCK,
    SQUARES,
    WIDTH,
    Condition,
    Factor,
    Model,
    Plan,
    Workspace,
)
from sdsel.engines.scheduler import Scheduler

#: About how long the kernels take for one multiplication.
_SECONDS_PER_PRODUCT = 4e-11
#: From this many validation rows on, threads share the rows and not the subsets.
_MANY_ROWS = 512


class Request(NamedTuple):
    """A response to compute for some rows."""

    response: int
    #: That of one subset's response.
    shape: tuple[int, ...]
    scheduler: Scheduler
    #: The rows in chunks, or for `SQUARES` the cross-products that stand for them.
    rows: Array = NOTHING
    n_rows: int = 0
    #: As in `Workspace`.
    codes: Array = NOTHING

    def allocate(self, count: int) -> Array:
        """Return zeros for the response of some subsets."""
        whole = self.response in (COUNTS, LABELS)
        return np.zeros((count, *self.shape), dtype=np.int64 if whole else np.float64)

    def part(self, share: float) -> "Request":
        """Return the request for some share of the subsets, as progress counts it."""
        if share == 1:
            return self
        report = self.scheduler.report
        scheduler = replace(self.scheduler, report=lambda done: report(done * share))
        return self._replace(scheduler=scheduler)


def solve(
    model: Model, table: Array, ridges: Array, n_grams: int, request: Request
) -> tuple[Array, Condition]:
    """Answer a request for a padded table of subsets."""
    count, size = table.shape
    n_rows, scheduler = request.n_rows, request.scheduler
    # Each thread's share of the subsets factorises their start again.
    if n_rows >= _MANY_ROWS or count <= 2 * size or not scheduler.threads.idle:
        return _solve(model, table, ridges, n_grams, request)
    products = count * (n_rows + 4 * size) * (size + 8 * len(model.intercepts))
    seconds, quiet = products * _SECONDS_PER_PRODUCT, request.part(0)
    answers = scheduler.map(
        lambda part: _solve(model, table[part], ridges[part], n_grams, quiet),
        scheduler.divide(count, seconds),
        seconds,
    )
    values, conditions = zip(*answers, strict=True)
    fields = zip(*conditions, strict=True)
    return np.concatenate(values), Condition(*map(np.concatenate, fields))


def solve_removals(
    model: Model, batch: Batch, ridge: Array, n_grams: int, request: Request
) -> tuple[Array, Condition]:
    """Downdate the factor of a batch's base. A failure makes the inflation infinite."""
    from sdsel.engines.linear.factorise import plan_removals, plan_subsets

    base, _, removed = batch.changes()
    whole = Condition.allocate(1, n_grams)
    condition = Condition.allocate(len(batch), n_grams)
    values = request.allocate(len(batch))
    factor = Factor.allocate(model, len(base), removed.shape[1], n_grams)
    plan = Plan.allocate(factor, len(base) + int(np.count_nonzero(removed >= 0)))
    plan_subsets(np.array([base]), ridge, 0, factor, plan, whole)
    if whole.inflation[0] < MOST_INFLATION:
        positions = np.full(base.max() + 2, -1)  # padding stays -1
        positions[base] = np.arange(len(base))
        plan_removals(positions.take(removed), factor, plan, condition)
        _run(factor, plan, request, values, condition.inflation)
    return values, condition


def find_breakdowns(model: Model, table: Array, ridge: float) -> Array:
    """Factorise with no rows to predict, and return `Condition.breakdown`."""
    ridges, request = np.full(len(table), ridge), Request(LABELS, (), Scheduler())
    return _solve(model, table, ridges, 0, request)[1].breakdown


def _solve(
    model: Model, table: Array, ridges: Array, n_grams: int, request: Request
) -> tuple[Array, Condition]:
    """Fill a plan and run it, until all subsets are done."""
    from sdsel.engines.linear.factorise import plan_subsets

    table, (count, size), start = np.ascontiguousarray(table), table.shape, 0
    values, condition = request.allocate(count), Condition.allocate(count, n_grams)
    factor = Factor.allocate(model, size, 0, n_grams)
    plan = Plan.allocate(factor, 2 * size)
    while start < count:
        stop = plan_subsets(table, ridges, start, factor, plan, condition)
        part = request.part((stop - start) / count)
        _run(factor, plan, part, values, condition.inflation)
        start = stop
    return values, condition


def _run(
    factor: Factor, plan: Plan, request: Request, values: Array, inflation: Array
) -> None:
    """Run a plan on all rows, on as many threads as help, and add to `values`."""
    from sdsel.engines.linear.predict import predict

    response, _, scheduler, rows, n_rows, codes = request
    model, deepest = factor.model, factor.pivots.shape[1]
    if response == SQUARES:
        from sdsel.engines.linear.squared_errors import sum_squared_errors

        task = partial(sum_squared_errors, plan, deepest, rows, values)
        scheduler.map(task, [inflation])
        return

    def run(part: slice) -> None:
        own = np.zeros_like(values) if response == COUNTS else values
        out = own.view(np.int64), own.view(np.float64), inflation
        room = _make_room(model, deepest, len(values))
        work = Workspace(response, rows, n_rows, codes, *out, *room)
        predict(model, plan, part.start, part.stop, work)
        if response == COUNTS:
            with adding:
                np.add(values, own, out=values)

    n_outputs, adding = len(model.intercepts), Lock()
    n_steps, n_weights = plan.used.tolist()
    seconds = n_rows * (n_weights + 8 * n_steps * n_outputs) * _SECONDS_PER_PRODUCT
    scheduler.map(run, scheduler.divide(len(rows), seconds), seconds)


def _make_room(
    model: Model, deepest: int, count: int
) -> tuple[Array, Array, Array, Array]:
    """Return the arrays in which a `Workspace` works on up to `deepest` terms."""
    block = min(len(model.intercepts), OUTPUT_BLOCK)
    kept = count if block < len(model.intercepts) else 1
    whitened = aligned((min(block, len(model.variances)), deepest, WIDTH), np.float64)
    sums = aligned((deepest + 1, block, WIDTH), np.float64)
    return whitened, sums, np.empty((kept, WIDTH)), np.empty((kept, WIDTH), np.intp)
