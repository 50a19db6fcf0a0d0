"""Growing and shrinking a Cholesky factor one column at a time.

A factor's leading rows depend only on the leading columns, so subsets that start
alike share that work: an addition or the next prefix costs one new row. Rows are never
changed in place, so no rounding builds up however long a search runs.
"""

import math

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.linear.arrays import (
    ADD,
    LANES,
    REMOVE,
    REPORT,
    SKIP,
    WIDTH,
    Condition,
    Factor,
    TermPlan,
)
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import (
    Vector,
    absolute,
    add_up,
    bits,
    greatest,
    load,
    maximum,
    spread,
    store,
    where,
)

#: A pivot or a residual below this share of what it came from is rounding noise.
SINGULAR = 1e-10

_Index = tuple[int, ...]


@kernel
def plan_subsets(
    table: Array,
    ridges: Array,
    first: int,
    factor: Factor,
    plan: TermPlan,
    condition: Condition,
) -> int:
    """Plan the rows of a padded table from `first` on, each with its ridge.

    Stop when the plan is full, and return the first row that it lacks.
    """
    depth, ridge, breakdown = 0, ridges[first], 1.0
    size, plan.used[0], plan.used[1] = table.shape[1], 0, 0
    per_term = len(factor.pivots) * (1 + factor.inverse.shape[2])
    for index in range(first, len(table)):
        if ridges[index] != ridge:
            depth, ridge = 0, ridges[index]
        shared = 0
        while shared < depth and factor.columns[shared] == table[index, shared]:
            shared += 1
        # A subset that repeats all columns up to a breakdown breaks down too.
        if shared < depth or depth == 0:
            depth, breakdown = shared, 1.0
        n_weights = plan.used[1] + per_term * (size - depth) + WIDTH
        if n_weights > len(plan.weights) or plan.used[0] + size >= len(plan.steps):
            return index
        while breakdown == 1 and depth < size and table[index, depth] >= 0:
            factor.columns[depth] = table[index, depth]
            breakdown = _add_column(factor, depth, ridge, plan)
            depth += 1
        condition.breakdown[index] = breakdown
        if breakdown == 1:
            _report(factor, depth, depth, plan, condition, index)
    return len(table)


@kernel
def plan_removals(
    positions: Array, factor: Factor, plan: TermPlan, condition: Condition
) -> None:
    """Go on from the plan of one subset, to that subset less each row of `positions`.

    A column's term would be the last one if it had been added last, and the inverse
    factor gives that term directly. No subset is worse conditioned than the whole.
    """
    size = len(factor.columns)
    plan.used[0] -= 1  # the subset itself is not reported
    for index in range(len(positions)):
        removed, depth, first = positions[index], size, factor.inverse.shape[2]
        if factor.ranks[size] < size and _frees_a_skipped_column(factor, removed):
            continue
        for position in removed:
            first = min(first, position) if position >= 0 else first
        for position in removed:
            if position >= 0 and not _is_skipped(factor, position):
                _remove_column(factor, position, first, depth, plan)
                depth += 1
        _report(factor, depth, size, plan, condition, index)


@inlined
def combine(
    weights: Array, offset: int, matrices: Array, which: _Index, first: int, stop: int
) -> Vector:
    """Sum some rows of ``matrices[which]``, with the weights from `offset` on."""
    # Two sums under way keep the processor busy while each waits for its last term.
    even = odd = spread(0.0, WIDTH)
    shift, last = offset - first, stop - 1
    for i in range(first, last, 2):
        at = np.uintp(shift + i)
        even += weights[at] * load(matrices, (*which, i), WIDTH)
        odd += weights[at + np.uintp(1)] * load(matrices, (*which, i + 1), WIDTH)
    if (stop - first) % 2:
        at = np.uintp(shift + last)
        even += weights[at] * load(matrices, (*which, last), WIDTH)
    return even + odd


@inlined
def _add_column(factor: Factor, depth: int, ridge: float, plan: TermPlan) -> float:
    """Add a row to each covariance's factor. Return 1, or a failing pivot's share."""
    model, column = factor.model, np.uintp(factor.columns[depth])
    n_coupled = min(depth, factor.inverse.shape[2])
    offset, dependent = plan.used[1], False
    for k in range(len(model.variances)):
        variance = model.variances[k, column]
        factor.variances[k, depth] = variance + ridge
        pivot = factor.pivots[k, depth] = _find_pivot(factor, k, depth)
        dependent = pivot <= SINGULAR * (variance + abs(ridge))
        if dependent and not (model.skips_dependent and variance > 0 and ridge == 0):
            return float(pivot / (variance + abs(ridge) + 1e-300))
        scale = 1.0 if dependent else 1 / math.sqrt(pivot)
        start = offset + k * (1 + n_coupled)
        plan.weights[start] = scale
        for at in range(0, n_coupled, WIDTH):
            loadings = load(factor.loadings, (1, at), WIDTH)
            store(plan.weights, (start + 1 + at,), loadings * -scale)
        _invert(factor, k, depth, 0.0 if dependent else scale)

    size = residual = spread(0.0, WIDTH)
    for chunk in range(len(model.targets)):
        own = load(model.targets, (chunk, column), WIDTH) * plan.weights[offset]
        rest = own + combine(
            plan.weights, offset + 1, factor.targets, (chunk,), 0, n_coupled
        )
        store(factor.targets, (chunk, depth), rest * (0.0 if dependent else 1.0))
        size, residual = maximum(size, absolute(own)), maximum(residual, absolute(rest))
    # A pseudo-inverse predicts the same without a column that the others explain in
    # the targets and the validation rows too.
    if dependent:
        length = math.sqrt(model.variances[0, column] * model.variance_scale)
        noise = SINGULAR * max(greatest(size), model.magnitude * length)
        if greatest(residual) > noise:
            return 0.0
    factor.ranks[depth + 1] = factor.ranks[depth] + (not dependent)
    kind = SKIP if dependent else ADD
    _add_step(factor, plan, kind, depth, depth, 0)
    return 1.0


@inlined
def _find_pivot(factor: Factor, k: int, depth: int) -> float:
    """Find a new column's loadings on the others, and the variance that they leave."""
    covariance, column = factor.loadings[0], np.uintp(factor.columns[depth])
    n_coupled, explained = min(depth, factor.inverse.shape[2]), spread(0.0, WIDTH)
    for i in range(n_coupled):
        slot = np.uintp(factor.model.slots[np.uintp(factor.columns[i])])
        covariance[i] = factor.model.covariances[k, slot, column]
    for at in range(0, n_coupled, WIDTH):
        stop = min(at + WIDTH, depth)
        some = combine(covariance, 0, factor.transposed, (k, at // WIDTH), 0, stop)
        some = where(load(LANES, (), WIDTH) < depth - at, some, 0)
        store(factor.loadings, (1, at), some)
        explained += some * some
    pivot: float = factor.variances[k, depth] - add_up(explained)
    return pivot


@inlined
def _invert(factor: Factor, k: int, depth: int, scale: float) -> None:
    """Add a row to the inverse factor, and its share to the traces."""
    inverse, traces = factor.inverse, factor.traces
    variance = factor.variances[k, depth]
    inflation = trace = spread(0.0, WIDTH)
    if inverse.shape[2]:
        for at in range(0, depth, WIDTH):
            chunk = at // WIDTH
            slopes = combine(factor.loadings[1], at, inverse, (k, chunk), at, depth)
            store(inverse, (k, chunk, depth), slopes * -scale)
            shares = slopes * slopes * load(factor.variances, (k, at), WIDTH)
            inflation += shares
            trace += slopes * slopes
            if scale == 0:
                needed = shares > SINGULAR**2 * variance
                factor.sources[depth, chunk] = bits(needed)
        last, lane = np.uintp(depth // WIDTH), np.uintp(depth % WIDTH)
        inverse[k, last, depth, lane] = scale
        for i in range(depth + 1):
            factor.transposed[k, last, i, lane] = inverse[
                k, i // WIDTH, depth, i % WIDTH
            ]
    precision = scale * scale
    traces[depth + 1, 0, k] = traces[depth, 0, k] + precision * (
        variance + add_up(inflation)
    )
    traces[depth + 1, 1, k] = traces[depth, 1, k] + precision * (1 + add_up(trace))


@inlined
def _is_skipped(factor: Factor, position: int) -> bool:
    return bool(factor.ranks[position + 1] == factor.ranks[position])


@inlined
def _frees_a_skipped_column(factor: Factor, removed: Array) -> bool:
    """Tell whether a skipped column stays, while one that it depends on goes."""
    for skipped in range(len(factor.columns)):
        stays, needed = _is_skipped(factor, skipped), 0
        for position in removed:
            stays &= position != skipped
            if stays and 0 <= position < skipped:
                needed |= factor.sources[skipped, position // WIDTH] >> position % WIDTH
        if stays and needed & 1:
            return True
    return False


@inlined
def _remove_column(
    factor: Factor, position: int, first: int, depth: int, plan: TermPlan
) -> None:
    """Take away the direction that only this column adds to those that remain.

    Among the whitened columns, that is its column of the inverse factor, made
    orthogonal to the directions that were just taken away.
    """
    size, weights, offset = len(factor.columns), plan.weights, plan.used[1]
    count, n = len(factor.pivots), factor.inverse.shape[2] - first
    for k in range(count):
        start = offset + k * (1 + n) + 1
        if n == 0:
            factor.pivots[k, depth] = factor.pivots[k, position]
            weights[start - 1] = 1 / math.sqrt(factor.pivots[k, position])
            continue
        own, weights[start - 1] = weights[start : start + n], 0
        for i in range(first, size):
            own[i - first] = factor.transposed[k, i // WIDTH, position, i % WIDTH]
        for back in range(depth - size, 0, -1):
            other = weights[start - back * count * (1 + n) :]
            overlap = _dot(own, other)
            for i in range(n):
                own[i] -= overlap * other[i]
        pivot = factor.pivots[k, depth] = 1 / _dot(own, own)
        for i in range(n):
            own[i] *= math.sqrt(pivot)
    for chunk in range(len(factor.targets)):
        term = combine(weights, offset + 1, factor.targets, (chunk,), first, size)
        store(factor.targets, (chunk, depth), term)
    _add_step(factor, plan, REMOVE, depth, position, first)


@inlined
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def _add_step(
    factor: Factor, plan: TermPlan, kind: int, depth: int, position: int, first: int
) -> None:
    """Close the step whose weights have been written, with its term for each output."""
    model, targets, grams = factor.model, factor.targets, factor.grams
    index, stop = plan.used[0], min(depth, factor.inverse.shape[2])
    step, sign = plan.steps[index], -1.0 if kind == REMOVE else 1.0
    step.kind, step.depth, step.item = kind, depth, factor.columns[position]
    step.first, step.stop, step.offset = first, stop, plan.used[1]
    step.base = len(factor.columns)
    plan.used[0] += 1
    plan.used[1] += len(model.variances) * (1 + stop - first)
    for k in range(plan.terms.shape[1]):
        if len(model.targets):
            slope = targets[k // WIDTH, depth, k % WIDTH]
            constant = model.bias * slope * slope
        elif factor.inverse.shape[2]:
            slope, constant = -0.5, -0.5 * math.log(factor.pivots[k, depth])
        else:
            # The part that all classes share could drown their differences.
            least = model.narrowest[step.item]
            excess = model.variances[k, step.item] - model.variances[least, step.item]
            ratio = excess / factor.variances[least, position]
            slope, constant = -0.5, -0.5 * math.log1p(ratio)
        plan.terms[index, k, 0], plan.terms[index, k, 1] = sign * slope, sign * constant
        for other in range(grams.shape[1]):
            product = sign * slope * targets[other // WIDTH, depth, other % WIDTH]
            grams[depth + 1, k, other] = grams[depth, k, other] + product


@inlined
def _report(
    factor: Factor,
    depth: int,
    size: int,
    plan: TermPlan,
    condition: Condition,
    index: int,
) -> None:
    """Report the outputs at `depth`, with the condition of `size` columns."""
    step = plan.steps[plan.used[0]]
    step.kind, step.depth, step.item, step.base = REPORT, depth, index, size
    plan.used[0] += 1
    for k in range(factor.grams.shape[1]):
        for other in range(factor.grams.shape[1]):
            condition.grams[index, k, other] = factor.grams[depth, k, other]
    inflation = trace = 0.0
    for k in range(factor.traces.shape[2]):
        inflation = max(inflation, factor.traces[size, 0, k])
        trace = max(trace, factor.traces[size, 1, k])
    condition.inflation[index], condition.inverse_trace[index] = inflation, trace
    condition.ranks[index] = factor.ranks[size] - (depth - size)
