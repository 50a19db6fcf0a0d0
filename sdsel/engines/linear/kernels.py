"""Growing and shrinking a Cholesky factor one column at a time.

A factor's leading rows depend only on the leading columns, so subsets that start
alike share that work: an addition or the next prefix costs one new row. Rows are never
changed in place, so no rounding builds up however long a search runs.
"""

import math

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.linear.layout import Model, Outcome, Stack

#: Outputs this close, relatively, are equal, and the lowest class wins.
_TIE = 1e-12
#: A pivot or a residual below this share of what it came from is rounding noise.
_SINGULAR = 1e-10
#: Subtracting a term this many times larger than the rest loses too many digits.
_CANCELLING = 1e4


@inlined
def _vanishes(model: Model, stack: Stack, depth: int) -> bool:
    """Tell whether earlier columns explain this one in the validation rows and targets.

    If they do so there as well as in training, a pseudo-inverse predicts the same with
    the column as without it.
    """
    size = residual = 0.0
    for row in range(stack.whitened.shape[2]):
        size = max(size, abs(model.validation[stack.columns[depth], row]))
        residual = max(residual, abs(stack.whitened[0, depth, row]))
        if row + 1 >= len(model.truth) and residual > _SINGULAR * size:
            return False
    return True


@inlined
def _whiten(model: Model, stack: Stack, group: int, depth: int, ridge: float) -> float:
    """Add a row to one group's factor. Return its pivot's share of the variance."""
    column, inverse, whitened = stack.columns[depth], stack.inverse, stack.whitened
    covariance, loading, coefficient = (
        stack.loadings[0],
        stack.loadings[1],
        stack.loadings[2],
    )
    n_coupled = depth if inverse.shape[1] else 0
    variance = model.variances[group, column]
    pivot = variance + ridge
    for j in range(inverse.shape[2]):
        covariance[j] = coefficient[j] = 0.0
    for i in range(n_coupled):
        covariance[i] = model.covariances[group, model.slots[stack.columns[i]], column]
    for i in range(n_coupled):
        total, width = 0.0, (i + 8) // 8 * 8  # whole vectors, as the rest is zero
        for j in range(width):
            total += inverse[group, i, j] * covariance[j]
        for j in range(width):
            coefficient[j] += total * inverse[group, i, j]
        loading[i] = total
        pivot -= total * total
    dependent = pivot <= _SINGULAR * (variance + abs(ridge))
    if dependent and not (model.skips_dependent and variance > 0):
        return float(pivot / (variance + abs(ridge) + 1e-300))
    stack.pivots[group, depth] = pivot

    scale, centre = (
        1.0 if dependent else 1 / math.sqrt(pivot),
        model.centres[group, column],
    )
    for row in range(whitened.shape[2]):
        whitened[group, depth, row] = (model.validation[column, row] - centre) * scale
    for i in range(0, n_coupled - 3, 4):
        a, b = loading[i] * scale, loading[i + 1] * scale
        c, d = loading[i + 2] * scale, loading[i + 3] * scale
        new, old = whitened[group, depth], whitened[group, i:]
        for row in range(len(new)):
            new[row] -= (
                a * old[0, row] + b * old[1, row] + c * old[2, row] + d * old[3, row]
            )
    for i in range(n_coupled - n_coupled % 4, n_coupled):
        a = loading[i] * scale
        for row in range(whitened.shape[2]):
            whitened[group, depth, row] -= a * whitened[group, i, row]

    if dependent:
        if not _vanishes(model, stack, depth):
            return 0.0
        scale = 0.0
        for row in range(whitened.shape[2]):
            whitened[group, depth, row] = 0.0
    stack.ranks[depth + 1] = stack.ranks[depth] + (not dependent)

    inflation, trace = (variance + ridge) * scale * scale, scale * scale
    if inverse.shape[1]:
        for j in range(depth):
            inverse[group, depth, j] = -scale * coefficient[j]
            square = (scale * coefficient[j]) ** 2
            inflation += square * (model.variances[group, stack.columns[j]] + ridge)
            trace += square
        inverse[group, depth, depth] = scale
    stack.traces[depth + 1, 0, group] = stack.traces[depth, 0, group] + inflation
    stack.traces[depth + 1, 1, group] = stack.traces[depth, 1, group] + trace
    return 1.0


@inlined
def _add_term(model: Model, stack: Stack, depth: int, sign: float) -> None:
    """Make the next depth's outputs, from the column whitened at this depth."""
    whitened, outputs = stack.whitened, stack.outputs
    n_rows, n_targets = outputs.shape[2], stack.grams.shape[1]
    for k in range(outputs.shape[1]):
        if n_targets:
            target = whitened[0, depth, n_rows + k]
            group, square, slope, constant = (
                0,
                0.0,
                target,
                model.bias * target * target,
            )
            for other in range(n_targets):
                product = sign * target * whitened[0, depth, n_rows + other]
                stack.grams[depth + 1, k, other] = (
                    stack.grams[depth, k, other] + product
                )
        else:
            group, square, slope = k, -0.5, 0.0
            constant = -0.5 * math.log(stack.pivots[k, depth])
        before, after, values = (
            outputs[depth, k],
            outputs[depth + 1, k],
            whitened[group, depth],
        )
        for row in range(n_rows):
            z = values[row]
            after[row] = before[row] + sign * (constant + z * (slope + square * z))


@inlined
def _report(
    model: Model, stack: Stack, depth: int, size: int, outcome: Outcome, index: int
) -> None:
    """Write the outputs at `depth`, with the conditioning of `size` columns."""
    outputs, values = stack.outputs, outcome.values
    best, winner = stack.leader[0], stack.leader[1]
    if outcome.counting:
        for row in range(len(best)):
            best[row], winner[row] = outputs[depth, 0, row], model.labels[0]
        for k in range(1, outputs.shape[1]):
            label = float(model.labels[k])
            for row in range(len(best)):
                output, leading = outputs[depth, k, row], best[row]
                wins = output - leading > _TIE * (model.unit + abs(output))
                best[row] = output if wins else leading
                winner[row] += wins * (label - winner[row])
        for row in range(len(best)):
            values[index, np.uintp(model.truth[row]), np.uintp(winner[row])] += 1
    else:
        for k in range(outputs.shape[1]):
            for row in range(len(best)):
                values[index, k, row] = outputs[depth, k, row]
    for k in range(stack.grams.shape[1]):
        for other in range(stack.grams.shape[1]):
            outcome.grams[index, k, other] = stack.grams[depth, k, other]
    inflation = trace = 0.0
    for group in range(stack.traces.shape[2]):
        inflation = max(inflation, stack.traces[size, 0, group])
        trace = max(trace, stack.traces[size, 1, group])
    outcome.inflation[index], outcome.inverse_trace[index] = inflation, trace
    outcome.skipped[index] = size - stack.ranks[size]


@kernel
def score_subsets(
    model: Model, table: Array, ridges: Array, stack: Stack, outcome: Outcome
) -> None:
    """Score each row of a padded table, with its ridge added to the variances."""
    depth, ridge, breakdown = 0, ridges[0], 1.0
    for index in range(len(table)):
        if abs(ridges[index] - ridge) > _TIE * abs(ridge):
            depth, ridge = 0, ridges[index]
        shared = 0
        while shared < depth and stack.columns[shared] == table[index, shared]:
            shared += 1
        # A subset that repeats all columns up to a breakdown breaks down too.
        if shared < depth or depth == 0:
            depth, breakdown = shared, 1.0
        while breakdown == 1 and depth < table.shape[1] and table[index, depth] >= 0:
            stack.columns[depth] = table[index, depth]
            for group in range(len(model.variances)):
                breakdown = min(breakdown, _whiten(model, stack, group, depth, ridge))
            if breakdown == 1:
                _add_term(model, stack, depth, 1.0)
            depth += 1
        outcome.breakdown[index] = breakdown
        if breakdown == 1:
            _report(model, stack, depth, depth, outcome, index)


@kernel
def score_removals(
    model: Model, positions: Array, stack: Stack, outcome: Outcome
) -> None:
    """Score the subset that fills the stack, without each position in turn.

    A column's term would be the last one if it had been added last, and the inverse
    factor gives that term directly. Where it would cancel, nothing is reported.
    """
    size, inverse, whitened = len(stack.columns), stack.inverse, stack.whitened
    for index, position in enumerate(positions):
        for group in range(len(whitened)):
            last = whitened[group, size]
            if inverse.shape[1]:
                precision = 0.0
                for i in range(position, size):
                    precision += inverse[group, i, position] ** 2
                stack.pivots[group, size] = 1 / precision
                for row in range(len(last)):
                    last[row] = 0.0
                for i in range(position, size):
                    weight = inverse[group, i, position] / math.sqrt(precision)
                    for row in range(len(last)):
                        last[row] += weight * whitened[group, i, row]
            else:
                stack.pivots[group, size] = stack.pivots[group, position]
                for row in range(len(last)):
                    last[row] = whitened[group, position, row]
        _add_term(model, stack, size, -1.0)
        n_cancelled = 0
        for k in range(stack.outputs.shape[1]):
            for row in range(stack.outputs.shape[2]):
                whole, rest = (
                    stack.outputs[size, k, row],
                    stack.outputs[size + 1, k, row],
                )
                n_cancelled += abs(whole) > _CANCELLING * (model.unit + abs(rest))
        if n_cancelled == 0:
            _report(model, stack, size + 1, size, outcome, index)
