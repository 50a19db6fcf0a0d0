"""Growing and shrinking a Cholesky factor one column at a time.

A factor's leading rows depend only on the leading columns, so subsets that start
alike share that work: an addition or the next prefix costs one new row. Rows are never
changed in place, so no rounding builds up however long a search runs.
"""

import math

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.core.vectors import (
    Vector,
    absolute,
    add_up,
    greatest,
    load,
    maximum,
    spread,
    store,
    where,
)
from sdsel.engines.linear.layout import (
    ADD,
    POSITIONS,
    REMOVE,
    REPORT,
    SKIP,
    WIDTH,
    Condition,
    Factor,
    Model,
    Plan,
)

#: A pivot or a residual below this share of what it came from is rounding noise.
SINGULAR = 1e-10
#: Ridges this close, relatively, are the same.
SAME_RIDGE = 1e-12


@kernel
def plan_subsets(
    model: Model,
    table: Array,
    ridges: Array,
    first: int,
    factor: Factor,
    plan: Plan,
    condition: Condition,
) -> int:
    """Plan the rows of a padded table from `first` on, each with its ridge.

    Stop when the plan is full, and return the first row that it lacks.
    """
    depth, ridge, breakdown = 0, ridges[first], 1.0
    size, plan.used[0], plan.used[1] = table.shape[1], 0, 0
    for index in range(first, len(table)):
        if abs(ridges[index] - ridge) > SAME_RIDGE * abs(ridge):
            depth, ridge = 0, ridges[index]
        shared = 0
        while shared < depth and factor.columns[shared] == table[index, shared]:
            shared += 1
        # A subset that repeats all columns up to a breakdown breaks down too.
        if shared < depth or depth == 0:
            depth, breakdown = shared, 1.0
        n_weights = (
            len(model.variances) * (size - depth) * (factor.inverse.shape[2] + 1)
        )
        n_free = len(plan.weights) - WIDTH - plan.used[1]
        if n_weights > n_free or plan.used[0] + size >= len(plan.steps):
            return index
        while breakdown == 1 and depth < size and table[index, depth] >= 0:
            factor.columns[depth] = table[index, depth]
            breakdown = _add_column(model, factor, depth, ridge, plan)
            depth += 1
        condition.breakdown[index] = breakdown
        if breakdown == 1:
            _report(factor, depth, depth, plan, condition, index)
    return len(table)


@kernel
def plan_removals(
    model: Model, positions: Array, factor: Factor, plan: Plan, condition: Condition
) -> None:
    """Go on from the plan of one subset, to that subset without each position in turn.

    A column's term would be the last one if it had been added last, and the inverse
    factor gives that term directly.
    """
    size, coupled, weights = len(factor.columns), factor.inverse.shape[2], plan.weights
    plan.used[0] -= 1  # the subset itself is not reported
    for index, position in enumerate(positions):
        stop, offset = size if coupled else position + 1, plan.used[1]
        for group in range(len(model.variances)):
            start = offset + group * (1 + stop - position)
            pivot = factor.pivots[group, position]
            weights[start], weights[start + 1] = 0, 1
            if coupled:
                precision = 0.0
                for i in range(position, size):
                    weight = factor.transposed[group, i // WIDTH, position, i % WIDTH]
                    weights[start + 1 + i - position] = weight
                    precision += weight * weight
                pivot = 1 / precision
                for i in range(size - position):
                    weights[start + 1 + i] *= math.sqrt(pivot)
            factor.pivots[group, size] = pivot
        for chunk in range(len(model.targets)):
            store(
                factor.targets,
                (0, chunk, size),
                combine(weights, offset + 1, factor.targets, 0, chunk, position, stop),
            )
        _add_step(
            model, factor, plan, REMOVE, size, factor.columns[position], position, stop
        )
        _report(factor, size + 1, size, plan, condition, index)


@inlined
def combine(
    weights: Array,
    offset: int,
    matrix: Array,
    group: int,
    chunk: int,
    first: int,
    stop: int,
) -> Vector:
    """Sum some of a matrix's rows in one chunk, with the weights from `offset` on."""
    # Two sums under way keep the processor busy while each waits for its last term.
    even = odd = spread(0.0, WIDTH)
    shift, last = offset - first, stop - 1
    for i in range(first, last, 2):
        even += weights[np.uintp(shift + i)] * load(matrix, (group, chunk, i), WIDTH)
        odd += weights[np.uintp(shift + i + 1)] * load(
            matrix, (group, chunk, i + 1), WIDTH
        )
    if (stop - first) % 2:
        even += weights[np.uintp(shift + last)] * load(
            matrix, (group, chunk, last), WIDTH
        )
    return even + odd


@inlined
def _add_column(
    model: Model, factor: Factor, depth: int, ridge: float, plan: Plan
) -> float:
    """Add a row to each group's factor. Return 1, or a failing pivot's share."""
    column = np.uintp(factor.columns[depth])
    n_coupled = min(depth, factor.inverse.shape[2])
    offset, dependent = plan.used[1], False
    for group in range(len(model.variances)):
        variance = model.variances[group, column]
        factor.variances[group, depth] = variance + ridge
        pivot = factor.pivots[group, depth] = _find_pivot(model, factor, group, depth)
        dependent = pivot <= SINGULAR * (variance + abs(ridge))
        if dependent and not (model.skips_dependent and variance > 0):
            return float(pivot / (variance + abs(ridge) + 1e-300))
        scale = 1.0 if dependent else 1 / math.sqrt(pivot)
        start = offset + group * (1 + n_coupled)
        plan.weights[start] = scale
        for at in range(0, n_coupled, WIDTH):
            store(
                plan.weights,
                (start + 1 + at,),
                load(factor.loadings, (1, at), WIDTH) * -scale,
            )
        _invert(factor, group, depth, 0.0 if dependent else scale)

    size = residual = spread(0.0, WIDTH)
    for chunk in range(len(model.targets)):
        own = load(model.targets, (chunk, column), WIDTH) * plan.weights[offset]
        rest = own + combine(
            plan.weights, offset + 1, factor.targets, 0, chunk, 0, n_coupled
        )
        store(factor.targets, (0, chunk, depth), rest * (0.0 if dependent else 1.0))
        size, residual = maximum(size, absolute(own)), maximum(residual, absolute(rest))
    # A pseudo-inverse predicts the same without a column that the others explain in
    # the targets and the validation rows too.
    if dependent and greatest(residual) > SINGULAR * max(
        greatest(size), math.sqrt(model.variances[0, column])
    ):
        return 0.0
    factor.ranks[depth + 1] = factor.ranks[depth] + (not dependent)
    _add_step(
        model,
        factor,
        plan,
        SKIP if dependent else ADD,
        depth,
        factor.columns[depth],
        0,
        n_coupled,
    )
    return 1.0


@inlined
def _find_pivot(model: Model, factor: Factor, group: int, depth: int) -> float:
    """Find a new column's loadings on the others, and the variance that they leave."""
    covariance, column = factor.loadings[0], np.uintp(factor.columns[depth])
    n_coupled, explained = min(depth, factor.inverse.shape[2]), spread(0.0, WIDTH)
    for i in range(n_coupled):
        slot = np.uintp(model.slots[np.uintp(factor.columns[i])])
        covariance[i] = model.covariances[group, slot, column]
    for at in range(0, n_coupled, WIDTH):
        some = combine(
            covariance,
            0,
            factor.transposed,
            group,
            at // WIDTH,
            0,
            min(at + WIDTH, depth),
        )
        some = where(load(POSITIONS, (), WIDTH) < depth - at, some, 0)
        store(factor.loadings, (1, at), some)
        explained += some * some
    pivot: float = factor.variances[group, depth] - add_up(explained)
    return pivot


@inlined
def _invert(factor: Factor, group: int, depth: int, scale: float) -> None:
    """Add a row to the inverse factor, and its share to the traces."""
    inverse, traces = factor.inverse, factor.traces
    inflation = trace = spread(0.0, WIDTH)
    if inverse.shape[2]:
        for at in range(0, depth, WIDTH):
            some = (
                combine(factor.loadings[1], at, inverse, group, at // WIDTH, at, depth)
                * -scale
            )
            store(inverse, (group, at // WIDTH, depth), some)
            inflation += some * some * load(factor.variances, (group, at), WIDTH)
            trace += some * some
        chunk, place = np.uintp(depth // WIDTH), np.uintp(depth % WIDTH)
        inverse[group, chunk, depth, place] = scale
        for i in range(depth + 1):
            factor.transposed[group, chunk, i, place] = inverse[
                group, i // WIDTH, depth, i % WIDTH
            ]
    own_inflation = scale * scale * factor.variances[group, depth] + add_up(inflation)
    traces[depth + 1, 0, group] = traces[depth, 0, group] + own_inflation
    traces[depth + 1, 1, group] = (
        traces[depth, 1, group] + scale * scale + add_up(trace)
    )


@inlined
def _add_step(
    model: Model,
    factor: Factor,
    plan: Plan,
    kind: int,
    depth: int,
    column: int,
    first: int,
    stop: int,
) -> None:
    """Close the step whose weights have been written, with its term for each output."""
    index, targets, grams = plan.used[0], factor.targets, factor.grams
    step, sign = plan.steps[index], -1.0 if kind == REMOVE else 1.0
    step.kind, step.depth, step.item = kind, depth, column
    step.first, step.stop, step.offset = first, stop, plan.used[1]
    plan.used[0] += 1
    plan.used[1] += len(model.variances) * (1 + stop - first)
    for k in range(plan.terms.shape[1]):
        if len(model.targets):
            slope = targets[0, k // WIDTH, depth, k % WIDTH]
            constant = model.bias * slope * slope
        else:
            slope, constant = -0.5, -0.5 * math.log(factor.pivots[k, depth])
        plan.terms[index, k, 0], plan.terms[index, k, 1] = sign * slope, sign * constant
        for other in range(grams.shape[1]):
            product = sign * slope * targets[0, other // WIDTH, depth, other % WIDTH]
            grams[depth + 1, k, other] = grams[depth, k, other] + product


@inlined
def _report(
    factor: Factor, depth: int, size: int, plan: Plan, condition: Condition, index: int
) -> None:
    """Report the outputs at `depth`, with the condition of `size` columns."""
    step = plan.steps[plan.used[0]]
    step.kind, step.depth, step.item = REPORT, depth, index
    plan.used[0] += 1
    for k in range(factor.grams.shape[1]):
        for other in range(factor.grams.shape[1]):
            condition.grams[index, k, other] = factor.grams[depth, k, other]
    inflation = trace = 0.0
    for group in range(factor.traces.shape[2]):
        inflation = max(inflation, factor.traces[size, 0, group])
        trace = max(trace, factor.traces[size, 1, group])
    condition.inflation[index], condition.inverse_trace[index] = inflation, trace
    condition.skipped[index] = size - factor.ranks[size]
