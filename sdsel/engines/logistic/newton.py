"""Minimising each candidate's objective, from its parent's optimum.

The method is BFGS, begun with the parent's Hessian. Where that is too slow for what
a Hessian costs, the candidate computes its own, and so it can become Newton's method.

Progress is measured by the Newton decrement ``sqrt(g' H^-1 g)``. Near the optimum, a
row's score is within ``decrement * sqrt(x' H^-1 x)`` of its final value.
"""

import math
from typing import Any

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.logistic.design import RIDGE, Design
from sdsel.engines.logistic.inverse import (
    add_coefficient,
    add_terms,
    clear,
    combine,
    dot,
    multiply,
    pin_coefficient,
)
from sdsel.engines.logistic.loss import add_loss, add_penalty, complete_hessian
from sdsel.engines.logistic.predict import write_classes, write_scores
from sdsel.engines.logistic.workspace import (
    MOST_UPDATES,
    Parent,
    Workspace,
    hessian_seconds,
    pass_seconds,
)

#: What is wanted of a subset: its scores, its classes, or to be a parent.
SCORES, CLASSES, PARENT = range(3)
#: How a subset's minimisation stands.
CONVERGED, UNDETERMINED, STALLED, _RUNNING = range(4)

_TOLERANCE = 2e-8
#: Classes are first looked at when the scores are this near to their final values.
_ROUGH = 1e-2
_MOST_PASSES = 400
#: A Hessian may cost this many passes: at once, or when it proves to be needed.
_CHEAP, _AFFORDABLE = 25, 300
#: The longest Hessian, and the time after which the kernel pauses, in seconds.
LONGEST_HESSIAN, _PAUSE = 0.7, 0.1
#: A probability below this may be on its way to zero.
_SATURATED = 1e-6


@kernel
def fit_subsets(
    design: Design,
    parent: Parent,
    added: Array,
    removed: Array,
    goal: int,
    work: Workspace,
    out: Array,
    outcomes: Array,
) -> bool:
    """Go on fitting the candidates, and tell whether all are done."""
    now = work.progress[0]
    now.seconds = 0.0
    while now.candidate < len(outcomes) and now.seconds < _PAUSE:
        c = now.candidate
        if now.passes == 0:
            _choose_columns(design, parent, added[c], goal, work)
            _inherit(design, parent, removed[c], work)
        outcome = _iterate(design, goal, work, out[c])
        if outcome != _RUNNING:
            outcomes[c] = outcome
            now.candidate, now.passes = c + 1, 0
    return bool(now.candidate == len(outcomes))


@inlined
def _choose_columns(
    design: Design, parent: Parent, added: Array, goal: int, work: Workspace
) -> None:
    """List the candidate's columns, and note what their penalties guarantee."""
    now, n_inherited = work.progress[0], len(parent.columns)
    now.n_columns, now.weak, leverage, penalty = 0, False, 0.0, 0.0
    for j in range(n_inherited + len(added)):
        column = parent.columns[j] if j < n_inherited else added[j - n_inherited] + 1
        if column or not j:
            work.columns[now.n_columns] = column
            now.n_columns += 1
            now.weak |= design.weak[column]
            leverage += design.leverages[column]
            penalty += design.penalties[column]
    now.reach, now.unpenalised = math.sqrt(leverage), now.weak and penalty == 0
    now.tolerance = max(_ROUGH / now.reach * (goal == CLASSES), _TOLERANCE)


@inlined
def _inherit(design: Design, parent: Parent, removed: Array, work: Workspace) -> None:
    """Start from the parent's coefficients and inverse, less the removed columns."""
    now, n_scores = work.progress[0], design.n_scores
    n_columns, size = now.n_columns, now.n_columns * n_scores
    n_known = len(parent.factors) // n_scores
    cheap = _costs_at_most(design, n_columns, n_known, _CHEAP)
    now.first = n_known if cheap else n_columns
    now.diagonal = not cheap
    now.start, now.stop, now.step_length = 0, len(parent.factors), 0.0
    clear(work.coefs, size)
    clear(work.free, size)
    clear(work.inverse.diagonal, size)
    for j in range(n_columns):
        curvature = (
            design.penalties[work.columns[j]] + design.total_weight / 4 / n_scores
        )
        for q in range(j * n_scores, (j + 1) * n_scores):
            work.coefs[q] = parent.coefs[q] if j < len(parent.columns) else 0.0
            work.free[q] = 1.0
            work.inverse.diagonal[q] = 0.0 if cheap or j < n_known else 1 / curvature
    for feature in removed:
        for j in range(1, n_columns):
            if work.columns[j] == feature + 1:
                for q in range(j * n_scores, (j + 1) * n_scores):
                    work.free[q] = 0.0
                    if n_known:
                        pin_coefficient(
                            work.inverse, now.stop, q, work.coefs, size, work.spare
                        )
                        now.stop += 1
    multiply(work.coefs, work.coefs, work.free, size)
    now.updates = now.stop


@inlined
def _costs_at_most(design: Design, n_columns: int, first: int, n_passes: float) -> bool:
    allowed = min(n_passes * pass_seconds(design, n_columns), LONGEST_HESSIAN)
    return hessian_seconds(design, n_columns, first) <= allowed


@inlined
def _iterate(design: Design, goal: int, work: Workspace, out: Array) -> int:
    """Make one pass over the rows, and move the coefficients."""
    now = work.progress[0]
    size, fresh = now.n_columns * design.n_scores, now.first == 0
    of_any, of_own = _evaluate(design, work)
    if now.unpenalised and of_own > 0.5:
        return UNDETERMINED  # the classes are separated
    if now.passes > _MOST_PASSES:
        return STALLED
    if now.step_length and _backtrack(work, size):
        return _RUNNING
    previous = now.decrement if now.step_length else math.inf
    if not _find_step(design, work):
        return STALLED if fresh else _ask_for_hessian(design, goal, work, 0.0)

    converged = now.decrement < now.tolerance * (0.02 if now.diagonal else 1.0)
    # Only a Hessian from here shows whether some rows are being separated.
    unsure = now.weak and (now.diagonal or of_any < _SATURATED)
    if converged and not fresh and (unsure or goal == PARENT):
        return _ask_for_hessian(design, goal, work, 0.0)
    if now.weak and (converged or fresh) and not _is_determined(design, work):
        return UNDETERMINED
    if converged and goal == PARENT:
        return CONVERGED
    now.step_length, now.backtracks = 1.0, 0
    combine(work.coefs, work.coefs, -1.0, work.step, size)
    if converged and _write_answer(design, goal, work, out):
        return CONVERGED
    if _is_slow(design, work, previous):
        return _ask_for_hessian(design, goal, work, 1.0)
    return _RUNNING


@inlined
def _evaluate(design: Design, work: Workspace) -> tuple[float, float]:
    """Compute the gradient, and any rows of the Hessian in place of their terms."""
    now, n_scores = work.progress[0], design.n_scores
    columns, size = work.columns[: now.n_columns], now.n_columns * n_scores
    hessian = work.inverse.vectors[now.start :]
    for q in range(now.first * n_scores, size):
        clear(hessian[q], (q // n_scores + 1) * n_scores)
    clear(work.gradient, size)
    extremes = add_loss(
        design, columns, work.coefs, work.scores, work.gradient, hessian, now.first
    )
    add_penalty(design, columns, work.coefs, work.gradient)
    complete_hessian(design, columns, hessian, now.first)
    multiply(work.gradient, work.gradient, work.free, size)
    now.passes += 1
    now.seconds += pass_seconds(design, len(columns))
    if now.first < len(columns):
        now.seconds += hessian_seconds(design, len(columns), now.first)
    return extremes


@inlined
def _backtrack(work: Workspace, size: int) -> bool:
    """Shorten the step if the objective, which is convex, rises steeply at its end."""
    now = work.progress[0]
    fall, rise = now.decrement**2, -dot(work.gradient, work.step, size)
    if rise <= (0.1 if fall > 1 else 0.5) * fall:
        return False
    # The slope would be zero here if it were linear. Repeats show that it is not.
    share = min(max(fall / (fall + rise), 0.1), 1 / (1 + now.backtracks))
    combine(work.coefs, work.coefs, (1 - share) * now.step_length, work.step, size)
    now.step_length *= share
    now.backtracks += 1
    return True


@inlined
def _find_step(design: Design, work: Workspace) -> bool:
    """Bring the inverse up to date and apply it. Tell whether it is still sound."""
    now, inverse = work.progress[0], work.inverse
    size = now.n_columns * design.n_scores
    sound, new = True, now.first < now.n_columns
    if new:
        for q in range(now.first * design.n_scores, size):
            sound &= (
                add_coefficient(inverse, now.start, now.start + q, q, work.spare)
                or not work.free[q]
            )
            inverse.factors[now.start + q] *= work.free[q]
        now.updates = now.stop = now.start + size
        now.first = now.n_columns
    multiply(work.spare, inverse.diagonal, work.gradient, size)
    add_terms(inverse, now.start, now.stop, work.gradient, work.spare)
    if now.step_length and not new:
        _update_bfgs(work, size)
    multiply(work.step, work.spare, work.free, size)
    square = dot(work.gradient, work.step, size)
    now.decrement = math.sqrt(abs(square))
    return sound and -1e-20 < square < 1e100


@inlined
def _update_bfgs(work: Workspace, size: int) -> None:
    """Add two terms, so that the inverse maps the gradient's change to the last step.

    For a step ``s`` and a change ``y``, with ``u = H^-1 y``, they are ``u`` and a mix
    of ``s`` and ``u``. `work.spare` is the inverse times the gradient, and stays so.
    """
    now, inverse = work.progress[0], work.inverse
    before, after = now.decrement**2, dot(work.gradient, work.step, size)
    sy = now.step_length * (before - after)
    yu = dot(work.gradient, work.spare, size) - 2 * after + before
    if sy <= 1e-8 * now.step_length * before or yu <= 0:
        return
    u, mix = inverse.vectors[now.stop], inverse.vectors[now.stop + 1]
    combine(u, work.spare, -1.0, work.step, size)
    combine(mix, u, now.step_length * (sy + yu) / sy, work.step, size)
    for i in range(2):
        inverse.factors[now.stop + i] = (2 * i - 1) / (sy + yu)
        inverse.lengths[now.stop + i] = size
    add_terms(inverse, now.stop, now.stop + 2, work.gradient, work.spare)
    now.stop += 2


@inlined
def _is_slow(design: Design, work: Workspace, previous: float) -> bool:
    """Tell whether a Hessian would cost less than going on at this rate.

    It must also cost little beside the passes since the last, as the rate may improve.
    """
    now = work.progress[0]
    n_updates = (now.stop - now.updates) // 2
    gain = max(math.log(previous / now.decrement), 1e-3)
    to_go = math.log(now.decrement / now.tolerance) / gain
    worth = min(to_go - 4, 2.0 * n_updates, _AFFORDABLE)
    return n_updates >= MOST_UPDATES or _costs_at_most(design, now.n_columns, 0, worth)


@inlined
def _ask_for_hessian(
    design: Design, goal: int, work: Workspace, step_length: float
) -> int:
    """Have the next pass compute a Hessian, whose terms follow the parent's."""
    now = work.progress[0]
    if not _costs_at_most(
        design, now.n_columns, 0, math.inf if goal == PARENT else _AFFORDABLE
    ):
        return STALLED
    now.first, now.step_length, now.diagonal = 0, step_length, False
    now.start = work.inherited
    clear(work.inverse.diagonal, now.n_columns * design.n_scores)
    return _RUNNING


@inlined
def _is_determined(design: Design, work: Workspace) -> bool:
    """Tell whether the data fix every row's score, with next to no penalty.

    They don't along a direction that separates some rows, or in which only validation
    rows vary. There the ridge is all the curvature, so it dominates ``x' H^-1 x``.
    """
    now, n_scores = work.progress[0], design.n_scores
    size = now.n_columns * n_scores
    row, image = work.gradient, work.spare
    for q in range(size):
        row[q] = (
            work.free[q]
            * design.probe[work.columns[q // n_scores]]
            * math.cos(q % n_scores)
        )
    clear(image, size)
    add_terms(work.inverse, now.start, now.updates, row, image)
    from_ridge = RIDGE * design.total_weight * dot(image, image, size)
    return from_ridge <= 0.01 * dot(row, image, size)


@inlined
def _write_answer(design: Design, goal: int, work: Workspace, out: Array) -> bool:
    """Predict the validation rows. Tell whether further steps would change nothing."""
    now = work.progress[0]
    columns = work.columns[: now.n_columns]
    if goal == SCORES:
        write_scores(design, columns, work.coefs, work.scores, out)
        return True
    margin = write_classes(design, columns, work.coefs, work.scores, out)
    now.tolerance = max(min(margin / now.reach, now.tolerance), _TOLERANCE)
    return bool(now.decrement < now.tolerance * (0.02 if now.diagonal else 1.0))
