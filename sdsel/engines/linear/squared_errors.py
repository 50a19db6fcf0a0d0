"""Running a plan on the validation rows' cross-products, and not on the rows.

With the target as a last column of coefficient -1, the squared error of coefficients
``b`` is ``b @ products @ b``. Its rounding is a few last digits of
``(abs(b) @ norms)**2``, where ``norms`` are the columns' lengths, so it stands only
where that bound is not far above it.
"""

import math
from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.linear.arrays import LANES, REMOVE, REPORT, SKIP, WIDTH, TermPlan
from sdsel.engines.linear.factorise import combine
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import absolute, add_up, load, maximum, spread, store, where

#: A squared error of at least this share of its bound has ten good digits.
_LEAST_SHARE = 1e-6
#: A sum of squares below this share of its bound is zero but for rounding.
_ZERO_SHARE = 1e-14
_NOWHERE = 2**31


class _Subset(NamedTuple):
    """The current subset, with its columns in the order of their depths."""

    columns: Array
    #: Their products with each other, (chunk, depth, depth), and with the target.
    products: Array
    with_target: Array
    norms: Array
    #: Each whitened column as a combination of them, (chunk, depth, depth).
    directions: Array
    #: Their coefficients after each step, (depth, depth), and a spare row.
    coefficients: Array


def sum_squared_errors(
    plan: TermPlan, products: Array, errors: Array, inflation: Array
) -> None:
    """Write each subset's error, or else make its inflation infinite."""
    deepest = plan.deepest
    n_chunks = count_blocks(deepest, WIDTH)
    matrices = aligned((2, n_chunks, deepest, WIDTH), np.float64)
    vectors = aligned((deepest + 4, n_chunks * WIDTH), np.float64)
    matrices.fill(0)
    vectors.fill(0)
    columns = np.empty(deepest, dtype=np.intp)
    subset = _Subset(
        columns, matrices[0], vectors[0], vectors[1], matrices[1], vectors[2:]
    )
    _run(plan, products, subset, errors, inflation)


@kernel
def _run(
    plan: TermPlan, products: Array, subset: _Subset, errors: Array, inflation: Array
) -> None:
    target, spoilt_from = products[-1, -1], _NOWHERE
    for index in range(plan.used[0]):
        step = plan.steps[index]
        if step.kind == REPORT:
            square, cross, bound = _measure(subset, step.depth, step.base, step.base)
            error = errors[step.item] = square - 2 * cross + target
            bound += math.sqrt(target)
            if step.depth > spoilt_from or error < _LEAST_SHARE * bound**2:
                inflation[step.item] = np.inf
            continue
        if step.kind != REMOVE:
            _gather(products, subset, step.depth, step.item)
        _take_step(plan, index, subset)
        if step.depth <= spoilt_from:
            spoilt_from = _NOWHERE
            if step.kind == SKIP:
                # The validation rows must hold the relation that training found.
                spare = len(subset.coefficients) - 1
                square, _, bound = _measure(subset, spare, spare, step.depth + 1)
                spoilt_from = (
                    step.depth if square > _ZERO_SHARE * bound**2 else _NOWHERE
                )


@inlined
def _gather(products: Array, subset: _Subset, depth: int, column: int) -> None:
    subset.columns[depth] = column
    subset.with_target[depth] = products[-1, column]
    subset.norms[depth] = math.sqrt(products[column, column])
    for i in range(depth + 1):
        product = products[np.uintp(subset.columns[i]), np.uintp(column)]
        subset.products[depth // WIDTH, i, depth % WIDTH] = product
        subset.products[i // WIDTH, depth, i % WIDTH] = product


@inlined
def _take_step(plan: TermPlan, index: int, subset: _Subset) -> None:
    """Add a step's direction to the coefficients, and leave it in their spare row."""
    step, coefficients = plan.steps[index], subset.coefficients
    for chunk in range(len(subset.directions)):
        # No direction involves a later column.
        at = chunk * WIDTH
        first = min(max(step.first, at), step.stop)
        offset = step.offset + 1 + first - step.first
        own = spread(plan.weights[step.offset], WIDTH)
        direction = where(load(LANES, (), WIDTH) == step.depth - at, own, 0) + combine(
            plan.weights, offset, subset.directions, (chunk,), first, step.stop
        )
        store(coefficients, (len(coefficients) - 1, at), direction)
        direction *= 0.0 if step.kind == SKIP else 1.0
        store(subset.directions, (chunk, step.depth), direction)
        before = load(coefficients, (step.depth, at), WIDTH)
        after = before + plan.terms[index, 0, 0] * direction
        store(coefficients, (step.depth + 1, at), after)


@inlined
def _measure(
    subset: _Subset, row: int, base: int, size: int
) -> tuple[float, float, float]:
    """Return a combination's square, its product with the target, and a bound.

    The bound is on its length, and on that of the row `base` that it came from.
    """
    square = cross = bound = spread(0.0, WIDTH)
    for at in range(0, size, WIDTH):
        some = load(subset.coefficients, (row, at), WIDTH)
        square += some * combine(
            subset.coefficients[row], 0, subset.products, (at // WIDTH,), 0, size
        )
        cross += some * load(subset.with_target, (at,), WIDTH)
        whole = absolute(load(subset.coefficients, (base, at), WIDTH))
        bound += maximum(absolute(some), whole) * load(subset.norms, (at,), WIDTH)
    return add_up(square), add_up(cross), add_up(bound)
