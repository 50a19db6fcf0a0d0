"""Taking subsets through the two linear kernels: factorise, and then predict."""

from functools import partial

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.linear.arrays import (
    MOST_INFLATION,
    Condition,
    Factor,
    Model,
    TermPlan,
)
from sdsel.engines.linear.request import LABELS, SQUARES, Request


def solve(
    model: Model, table: Array, ridges: Array, n_grams: int, request: Request
) -> tuple[Array, Condition]:
    """Answer a request for a padded table of subsets, a full plan at a time."""
    from sdsel.engines.linear.factorise import plan_subsets

    table, (count, size), start = np.ascontiguousarray(table), table.shape, 0
    values, condition = request.allocate(count), Condition.allocate(count, n_grams)
    factor = Factor.allocate(model, size, 0, n_grams)
    plan = TermPlan.allocate(factor, 2 * size)
    while start < count:
        stop = plan_subsets(table, ridges, start, factor, plan, condition)
        part = request.part((stop - start) / count)
        _run(model, plan, part, values, condition.inflation)
        start = stop
    return values, condition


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
    plan = TermPlan.allocate(factor, len(base) + int(np.count_nonzero(removed >= 0)))
    plan_subsets(np.array([base]), ridge, 0, factor, plan, whole)
    if whole.inflation[0] < MOST_INFLATION:
        positions = np.full(base.max() + 2, -1)  # padding stays -1
        positions[base] = np.arange(len(base))
        plan_removals(positions.take(removed), factor, plan, condition)
        _run(model, plan, request, values, condition.inflation)
    return values, condition


def find_breakdowns(model: Model, table: Array, ridge: float) -> Array:
    """Factorise with no rows to predict, and return `Condition.breakdown`."""
    ridges, request = np.full(len(table), ridge), Request(LABELS, (), Scheduler())
    return solve(model, table, ridges, 0, request)[1].breakdown


def _run(
    model: Model, plan: TermPlan, request: Request, values: Array, inflation: Array
) -> None:
    """Run a plan on the rows, or on their cross-products."""
    if request.response == SQUARES:
        from sdsel.engines.linear.squared_errors import sum_squared_errors

        task = partial(sum_squared_errors, plan, request.rows, values)
        request.scheduler.map(task, [inflation])
    else:
        from sdsel.engines.linear.predict import predict

        predict(model, plan, request, values, inflation)
