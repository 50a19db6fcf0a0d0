"""Running a plan on the validation rows."""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.vectors import absolute, bits, load, spread, store, where
from sdsel.engines.linear.arrays import (
    COUNTS,
    LABELS,
    LANES,
    OUTPUT_BLOCK,
    OUTPUTS,
    REMOVE,
    REPORT,
    SKIP,
    WIDTH,
    Plan,
    Results,
    Rows,
    Workspace,
)
from sdsel.engines.linear.factorise import SINGULAR, combine

#: Taking away terms this many times larger than the rest loses too many digits.
_CANCELLING = 1e4
_NOWHERE = 2**31


@kernel
def predict(
    rows: Rows, plan: Plan, first: int, last: int, work: Workspace, out: Results
) -> None:
    """Take some chunks of rows through every step.

    The sums at a depth stand while every skipped column before it was a combination
    of the others in these rows too, and no removal cancelled most of them.
    """
    for chunk in range(first, last):
        real = load(LANES, (), WIDTH) < rows.n_rows - chunk * WIDTH
        for low in range(0, len(rows.intercepts), OUTPUT_BLOCK):
            n, spoilt_from = min(OUTPUT_BLOCK, len(rows.intercepts) - low), _NOWHERE
            for k in range(n):
                store(work.sums, (0, k), spread(rows.intercepts[low + k], WIDTH))
            for index in range(plan.used[0]):
                step = plan.steps[index]
                if step.kind != REPORT:
                    lost = _take_step(rows, plan, index, chunk, low, n, work)
                    if step.depth <= spoilt_from:
                        spoilt_from = step.depth if lost & bits(real) else _NOWHERE
                elif step.depth > spoilt_from:
                    out.inflation[step.item] = np.inf
                elif out.response in (COUNTS, LABELS):
                    _classify(rows, plan, index, chunk, low, n, work, out)
                else:
                    _write(step.item, step.depth, chunk, low, n, work, out)


@inlined
def _take_step(
    rows: Rows, plan: Plan, index: int, chunk: int, low: int, n: int, work: Workspace
) -> int:
    """Make the next depth's sums of `n` outputs. Return a bit for each spoilt row."""
    step, whitened, lost = plan.steps[index], work.whitened, 0
    depth, first, stop = step.depth, step.first, step.stop
    values = load(rows.chunks, (chunk, step.item), WIDTH)
    for k in range(n if rows.quadratic else 1):
        covariance = low + k if rows.quadratic else 0
        offset = step.offset + covariance * (1 + stop - first)
        mean = rows.means[np.uintp(covariance), np.uintp(step.item)]
        z = (values - mean) * plan.weights[np.uintp(offset)]
        z += combine(plan.weights, offset + 1, whitened, 0, k, first, stop)
        if step.kind == SKIP:
            size = absolute(values) + rows.spreads[np.uintp(step.item)]
            lost, z = bits(absolute(z) > SINGULAR * size), spread(0.0, WIDTH)
        store(whitened, (0, k, depth), z)
    for k in range(n):
        z = load(whitened, (0, k if rows.quadratic else 0, depth), WIDTH)
        output = np.uintp(low + k)
        slope, constant = plan.terms[index, output, 0], plan.terms[index, output, 1]
        before = load(work.sums, (depth, k), WIDTH)
        after = before + (constant + slope * (z * z if rows.quadratic else z))
        store(work.sums, (depth + 1, k), after)
        if step.kind == REMOVE:
            whole = absolute(load(work.sums, (step.base, k), WIDTH))
            lost |= bits(whole > _CANCELLING * (rows.magnitude + absolute(after)))
    return lost


@inlined
def _classify(
    rows: Rows,
    plan: Plan,
    index: int,
    chunk: int,
    low: int,
    n: int,
    work: Workspace,
    out: Results,
) -> None:
    """Find each row's highest output, and record its class after the last block."""
    step = plan.steps[index]
    subset = np.uintp(step.item)
    slot = subset if len(work.winners) > 1 else np.uintp(0)
    highest = load(work.sums, (step.depth, 0), WIDTH)
    winners = spread(rows.labels[0], WIDTH)
    if low:
        highest = load(work.highest, (slot,), WIDTH)
        winners = load(work.winners, (slot,), WIDTH)
    for k in range(low == 0, n):
        output = load(work.sums, (step.depth, k), WIDTH)
        size = rows.magnitude + absolute(load(work.sums, (step.base, k), WIDTH))
        wins = output - highest > rows.tie * size
        highest = where(wins, output, highest)
        winners = where(wins, rows.labels[np.uintp(low + k)], winners)
    store(work.winners, (slot,), winners)
    if low + n < len(rows.intercepts):
        store(work.highest, (slot,), highest)
    elif out.response == LABELS:
        store(out.integers, (subset, 0, chunk * WIDTH), winners)
    else:
        right = bits(winners == load(out.codes, (chunk * WIDTH,), WIDTH))
        counts, classes = out.integers[subset], work.winners[slot]
        for i in range(min(rows.n_rows - chunk * WIDTH, WIDTH)):
            counts[np.uintp(right >> i & 1), np.uintp(classes[i])] += 1


@inlined
def _write(
    subset: int, depth: int, chunk: int, low: int, n: int, work: Workspace, out: Results
) -> None:
    """Record a response that is made of the outputs themselves."""
    sums, row = work.sums, chunk * WIDTH
    if out.response == OUTPUTS:
        for k in range(n):
            store(out.floats, (subset, low + k, row), load(sums, (depth, k), WIDTH))
    else:
        lead = load(sums, (depth, 1), WIDTH) - load(sums, (depth, 0), WIDTH)
        store(out.floats, (subset, 0, row), lead)
