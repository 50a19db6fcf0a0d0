"""Sequential minimal optimisation of the coefficients of a working set.

A solution is optimal if no coefficient that may rise has a larger residual than one
that may fall. Each step raises the coefficient with the largest residual and lowers
another by as much. The other is chosen to gain the most, as libsvm does (Fan, Chen and
Lin, 2005).
"""

import numpy as np

from sdsel.core.types import Array, Index
from sdsel.engines.svm.arrays import (
    BLOCKED,
    FALL,
    LARGEST,
    RISE,
    WIDTH,
    PairRows,
    WorkingSet,
)
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import (
    Vector,
    bits,
    convert,
    greatest,
    load,
    maximum,
    reinterpret,
    spread,
    store,
)

_POSITIONS = np.arange(LARGEST, dtype=np.int32)
#: Stands in for the curvature between two equal rows, which is zero.
_FLAT = 1e-12
#: Steps that go a little too far zigzag less. Any factor under 2 still gains.
_OVERSHOOT = 1.25
#: A coefficient that comes this near to a limit, relative to its size, has reached it.
_ROUNDING = 1e-11


@inlined
def _tagged(values: Vector, start: Index) -> Vector:
    """Put each value's position in its last bits, so that a maximum finds both."""
    patterns = reinterpret(convert(values, np.float32), np.int32)
    positions = load(_POSITIONS, (start,), WIDTH)
    return reinterpret(patterns & -LARGEST | positions, np.float32)


@inlined
def _position_of_greatest(tagged: Vector) -> Index:
    return np.uintp(np.float32(greatest(tagged)).view(np.int32) & LARGEST - 1)


@inlined
def _move_residuals(
    working: WorkingSet, size: Index, i: Index, j: Index, step: float
) -> Index:
    """Apply a step to the residuals, and find the largest of those that may rise."""
    matrix, residuals = working.matrix, working.residuals
    best = spread(np.float32(-np.inf), WIDTH)
    for start in range(0, size, WIDTH):
        rising = load(matrix, (i * size + np.uintp(start),), WIDTH)
        falling = load(matrix, (j * size + np.uintp(start),), WIDTH)
        moved = load(residuals, (start,), WIDTH) - (rising - falling) * step
        store(residuals, (start,), moved)
        allowed = moved - load(working.barriers, (RISE, start), WIDTH)
        best = maximum(_tagged(allowed, start), best)
    return _position_of_greatest(best)


@inlined
def _choose_partner(
    working: WorkingSet, size: Index, i: Index, tol: float
) -> tuple[Index, bool]:
    """Find the coefficient to lower, and whether any is over `tol` out of order."""
    matrix, residuals = working.matrix, working.residuals
    top = residuals[i] - working.barriers[RISE, i]
    best, widest = spread(np.float32(0), WIDTH), spread(matrix.dtype.type(0), WIDTH)
    for start in range(0, size, WIDTH):
        barriers = load(working.barriers, (FALL, start), WIDTH)
        gaps = maximum(top - (load(residuals, (start,), WIDTH) + barriers), 0)
        curvatures = _FLAT - load(matrix, (i * size + np.uintp(start),), WIDTH)
        best = maximum(_tagged(gaps * gaps / curvatures, start), best)
        widest = maximum(gaps, widest)
    return _position_of_greatest(best), bits(widest > tol) != 0


@inlined
def _move(coefficients: Array, row: Index, step: float, limit: float) -> bool:
    """Change a coefficient, and tell whether it has reached its limit."""
    old = coefficients[row]
    near = abs(limit - old) * (1 - _ROUNDING) - abs(old) * _ROUNDING
    reached = bool(abs(step) >= near)
    coefficients[row] = limit if reached else old + step
    return reached


@kernel
def optimise(
    working: WorkingSet, size: Index, rows: PairRows, tol: float, max_steps: int
) -> int:
    """Step until the working set is optimal to within `tol`. Count the steps."""
    coefficients, limits, barriers = rows.coefficients, rows.limits, working.barriers
    blocked, free = barriers.dtype.type(BLOCKED), barriers.dtype.type(0)
    i = j = np.uintp(0)
    step = 0.0
    for n_steps in range(max_steps):
        i = _move_residuals(working, size, i, j, step)
        j, violated = _choose_partner(working, size, i, tol)
        gap = working.residuals[i] - working.residuals[j]
        # Gains that are beyond float32's range can point to a partner that is no use.
        if not violated or gap <= barriers[FALL, j]:
            return n_steps
        rising, falling = working.members[i], working.members[j]
        high, low = limits[RISE, rising], limits[FALL, falling]
        step = _OVERSHOOT * gap / (2 * (_FLAT - working.matrix[i * size + j]))
        step = min(step, min(high - coefficients[rising], coefficients[falling] - low))
        at_high = _move(coefficients, rising, step, high)
        at_low = _move(coefficients, falling, -step, low)
        barriers[RISE, i], barriers[FALL, i] = blocked if at_high else free, free
        barriers[FALL, j], barriers[RISE, j] = blocked if at_low else free, free
    return max_steps
