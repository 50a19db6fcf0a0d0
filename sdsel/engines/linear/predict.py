"""Running a plan on the validation rows."""

import math
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from sdsel.core.limits import aligned
from sdsel.core.types import Array
from sdsel.engines.linear.arrays import (
    LANES,
    REMOVE,
    REPORT,
    SKIP,
    STEP,
    WIDTH,
    Model,
    TermPlan,
)
from sdsel.engines.linear.factorise import SINGULAR, combine
from sdsel.engines.linear.request import COUNTS, LABELS, OUTPUTS, Request
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import absolute, bits, load, spread, store, where

#: A chunk goes through a plan with this many outputs at a time.
_OUTPUT_BLOCK = 64
#: About how long the kernel takes for one multiplication.
_SECONDS_PER_PRODUCT = 4e-11
#: Taking away terms this many times larger than the rest loses too many digits.
_CANCELLING = 1e4
_NOWHERE = 2**31


class _Workspace(NamedTuple):
    """All that one thread reads and writes while it takes rows through a plan."""

    #: As in `Request`. The chunks are (chunk, column, row).
    response: int
    chunks: Array
    n_rows: int
    codes: Array
    #: The response, seen as each type that it may have. It is (subset, output, row)
    #: where it has no other shape.
    integers: Array
    floats: Array
    #: `Condition.inflation`, made infinite where the rows show that digits were lost.
    inflation: Array
    #: For one block of outputs: (covariance, depth, row) and (depth, output, row).
    whitened: Array
    sums: Array
    #: (subset, row): the highest output of the blocks so far, and its class.
    highest: Array
    winners: Array


def predict(
    model: Model, plan: TermPlan, request: Request, values: Array, inflation: Array
) -> None:
    """Run a plan on all rows, on as many threads as help, and add to `values`."""
    response, _, scheduler, chunks, n_rows, _ = request
    n_outputs, adding = len(model.intercepts), Lock()
    block = min(n_outputs, _OUTPUT_BLOCK)

    def run(part: slice) -> None:
        own = np.zeros_like(values) if response == COUNTS else values
        work = _allocate(model, request, own, inflation, plan.deepest, block)
        _run(model, plan, part.start, part.stop, work)
        if response == COUNTS:
            with adding:
                np.add(values, own, out=values)

    n_steps, n_weights = plan.used.tolist()
    seconds = n_rows * (n_weights + 8 * n_steps * n_outputs) * _SECONDS_PER_PRODUCT
    scheduler.map(run, scheduler.divide(len(chunks), seconds), seconds)


def report(
    model: Model, outputs: Array, subsets: Array, request: Request, values: Array
) -> None:
    """Set some subsets' `values` from outputs that no plan made."""
    padded = np.zeros((*outputs.shape[:2], len(request.rows) * WIDTH))
    padded[..., : request.n_rows] = outputs
    steps = np.zeros(len(subsets), STEP)
    steps["item"], values[subsets] = subsets, 0
    work = _allocate(model, request, values, np.empty(0), 0, outputs.shape[1])
    _report_given(model, steps, padded, work)


def _allocate(
    model: Model, request: Request, values: Array, inflation: Array, depth: int, n: int
) -> _Workspace:
    """Make room for `n` outputs at a time."""
    response, _, _, chunks, n_rows, codes = request
    out = values.view(np.int64), values.view(np.float64), inflation
    whitened = aligned((min(n, len(model.variances)), depth, WIDTH), np.float64)
    sums = aligned((depth + 1, n, WIDTH), np.float64)
    kept = len(values) if n < len(model.intercepts) else 1
    best = np.empty((kept, WIDTH)), np.empty((kept, WIDTH), np.intp)
    return _Workspace(response, chunks, n_rows, codes, *out, whitened, sums, *best)


@kernel
def _report_given(model: Model, steps: Array, outputs: Array, work: _Workspace) -> None:
    n = outputs.shape[1]
    for index, step in enumerate(steps):
        for chunk in range(len(work.chunks)):
            for k in range(n):
                store(
                    work.sums, (0, k), load(outputs, (index, k, chunk * WIDTH), WIDTH)
                )
            _report(model, step, chunk, 0, n, work)


@kernel
def _run(model: Model, plan: TermPlan, first: int, last: int, work: _Workspace) -> None:
    """Take some chunks of rows through every step.

    The sums at a depth stand while every skipped column before it was a combination
    of the others in these rows too, and no removal cancelled most of them.
    """
    for chunk in range(first, last):
        real = load(LANES, (), WIDTH) < work.n_rows - chunk * WIDTH
        for low in range(0, len(model.intercepts), _OUTPUT_BLOCK):
            n, spoilt_from = min(_OUTPUT_BLOCK, len(model.intercepts) - low), _NOWHERE
            for k in range(n):
                store(work.sums, (0, k), spread(model.intercepts[low + k], WIDTH))
            for index in range(plan.used[0]):
                step = plan.steps[index]
                if step.kind != REPORT:
                    lost = _take_step(model, plan, index, chunk, low, n, work)
                    if step.depth <= spoilt_from:
                        spoilt_from = step.depth if lost & bits(real) else _NOWHERE
                elif step.depth > spoilt_from:
                    work.inflation[step.item] = np.inf
                else:
                    _report(model, step, chunk, low, n, work)


@inlined
def _take_step(
    model: Model,
    plan: TermPlan,
    index: int,
    chunk: int,
    low: int,
    n: int,
    work: _Workspace,
) -> int:
    """Make the next depth's sums of `n` outputs. Return a bit for each spoilt row."""
    step, whitened, lost = plan.steps[index], work.whitened, 0
    depth, first, stop = step.depth, step.first, step.stop
    quadratic, column = len(model.means) > 0, np.uintp(step.item)
    values = load(work.chunks, (chunk, step.item), WIDTH)
    for k in range(n if quadratic else 1):
        covariance = low + k if quadratic else 0
        offset = step.offset + covariance * (1 + stop - first)
        mean = model.means[np.uintp(covariance), column] if quadratic else 0.0
        z = (values - mean) * plan.weights[np.uintp(offset)]
        z += combine(plan.weights, offset + 1, whitened, (k,), first, stop)
        if step.kind == SKIP:
            # Noise is judged against the column's standard deviation in training.
            deviation = math.sqrt(model.variances[0, column] / model.variance_scale)
            size = absolute(values) + deviation
            lost, z = bits(absolute(z) > SINGULAR * size), spread(0.0, WIDTH)
        store(whitened, (k, depth), z)
    for k in range(n):
        z = load(whitened, (k if quadratic else 0, depth), WIDTH)
        output = np.uintp(low + k)
        slope, constant = plan.terms[index, output, 0], plan.terms[index, output, 1]
        before = load(work.sums, (depth, k), WIDTH)
        after = before + (constant + slope * (z * z if quadratic else z))
        store(work.sums, (depth + 1, k), after)
        if step.kind == REMOVE:
            whole = absolute(load(work.sums, (step.base, k), WIDTH))
            lost |= bits(whole > _CANCELLING * (model.magnitude + absolute(after)))
    return lost


@inlined
def _classify(
    model: Model, step: Any, chunk: int, low: int, n: int, work: _Workspace
) -> None:
    """Find each row's highest output, and record its class after the last block."""
    subset = np.uintp(step.item)
    slot = subset if len(work.winners) > 1 else np.uintp(0)
    highest = load(work.sums, (step.depth, 0), WIDTH)
    winners = spread(model.labels[0], WIDTH)
    if low:
        highest = load(work.highest, (slot,), WIDTH)
        winners = load(work.winners, (slot,), WIDTH)
    for k in range(low == 0, n):
        output = load(work.sums, (step.depth, k), WIDTH)
        size = model.magnitude + absolute(load(work.sums, (step.base, k), WIDTH))
        wins = output - highest > model.tie * size
        highest = where(wins, output, highest)
        winners = where(wins, model.labels[np.uintp(low + k)], winners)
    store(work.winners, (slot,), winners)
    if low + n < len(model.intercepts):
        store(work.highest, (slot,), highest)
    elif work.response == LABELS:
        store(work.integers, (subset, 0, chunk * WIDTH), winners)
    else:
        right = bits(winners == load(work.codes, (chunk * WIDTH,), WIDTH))
        counts, classes = work.integers[subset], work.winners[slot]
        for i in range(min(work.n_rows - chunk * WIDTH, WIDTH)):
            counts[np.uintp(right >> i & 1), np.uintp(classes[i])] += 1


@inlined
def _report(
    model: Model, step: Any, chunk: int, low: int, n: int, work: _Workspace
) -> None:
    """Record the response that a subset's outputs come to."""
    sums, subset, depth, row = work.sums, step.item, step.depth, chunk * WIDTH
    if work.response in (COUNTS, LABELS):
        _classify(model, step, chunk, low, n, work)
    elif work.response == OUTPUTS:
        for k in range(n):
            store(work.floats, (subset, low + k, row), load(sums, (depth, k), WIDTH))
    else:
        lead = load(sums, (depth, 1), WIDTH) - load(sums, (depth, 0), WIDTH)
        store(work.floats, (subset, 0, row), lead)
