"""Running a plan on the validation rows."""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.core.vectors import Vector, absolute, bits, load, spread, store, where
from sdsel.engines.linear.factorise import SINGULAR, combine
from sdsel.engines.linear.layout import (
    POSITIONS,
    REMOVE,
    REPORT,
    SKIP,
    WIDTH,
    Plan,
    Predictions,
    Validation,
)

#: Outputs this close, relatively, are equal, and the lowest class wins.
_TIE = 1e-12
#: Subtracting a term this many times larger than the rest loses too many digits.
_CANCELLING = 1e4
_NOWHERE = 2**31


@kernel
def predict(
    validation: Validation, plan: Plan, first: int, last: int, out: Predictions
) -> None:
    """Take some chunks of rows through every step."""
    for k in range(len(validation.intercepts)):
        store(out.sums, (0, k), spread(validation.intercepts[k], WIDTH))
    for chunk in range(first, last):
        n_rows = min(len(validation.truth) - chunk * WIDTH, WIDTH)
        real, spoilt_from = load(POSITIONS, (), WIDTH) < n_rows, _NOWHERE
        for index in range(plan.used[0]):
            step = plan.steps[index]
            if step.kind != REPORT:
                sound = _take_step(validation, plan, index, chunk, real, out)
                if step.depth <= spoilt_from:
                    spoilt_from = _NOWHERE if sound else step.depth
            elif step.depth > spoilt_from:
                out.inflation[step.item] = np.inf
            elif out.counts.size:
                _count(
                    validation, step.depth, chunk, n_rows, out, out.counts[step.item]
                )
            else:
                for k in range(len(validation.intercepts)):
                    store(
                        out.outputs,
                        (step.item, k, chunk * WIDTH),
                        load(out.sums, (step.depth, k), WIDTH),
                    )


@inlined
def _take_step(
    validation: Validation,
    plan: Plan,
    index: int,
    chunk: int,
    real: Vector,
    out: Predictions,
) -> bool:
    """Make the next depth's sums, and tell whether they can be trusted."""
    step, whitened, lost = plan.steps[index], out.whitened, 0
    depth, first, stop = step.depth, step.first, step.stop
    values = load(validation.rows, (chunk, step.item), WIDTH)
    for group in range(whitened.shape[1]):
        offset = step.offset + group * (1 + stop - first)
        centre = validation.centres[group, np.uintp(step.item)]
        z = (values - centre) * plan.weights[np.uintp(offset)]
        z += combine(plan.weights, offset + 1, whitened, 0, group, first, stop)
        if step.kind == SKIP:
            spread_out = validation.spreads[np.uintp(step.item)]
            lost = bits(absolute(z) > SINGULAR * (absolute(values) + spread_out))
            z = spread(0.0, WIDTH)
        store(whitened, (0, group, depth), z)
    for k in range(len(validation.intercepts)):
        z = load(whitened, (0, k if validation.quadratic else 0, depth), WIDTH)
        slope, constant = plan.terms[index, k, 0], plan.terms[index, k, 1]
        before = load(out.sums, (depth, k), WIDTH)
        after = before + (constant + slope * (z * z if validation.quadratic else z))
        store(out.sums, (depth + 1, k), after)
        if step.kind == REMOVE:
            rest = validation.magnitude + absolute(after)
            lost |= bits(real & (absolute(before) > _CANCELLING * rest))
    return lost == 0


@inlined
def _count(
    validation: Validation,
    depth: int,
    chunk: int,
    n_rows: int,
    out: Predictions,
    counts: Array,
) -> None:
    """Add a chunk's winners to a confusion matrix."""
    best = load(out.sums, (depth, 0), WIDTH)
    winners = spread(validation.labels[0], WIDTH)
    for k in range(1, len(validation.intercepts)):
        output = load(out.sums, (depth, k), WIDTH)
        wins = output - best > _TIE * (validation.magnitude + absolute(output))
        best = where(wins, output, best)
        winners = where(wins, validation.labels[k], winners)
    store(out.winners, (), winners)
    for i in range(n_rows):
        truth = validation.truth[np.uintp(chunk * WIDTH + i)]
        counts[np.uintp(truth), np.uintp(out.winners[i])] += 1
