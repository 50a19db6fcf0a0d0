"""Minimising each candidate's objective, from its parent's optimum.

Near the optimum, a row's score is within ``decrement * sqrt(x' H^-1 x)`` of its final
value, where the Newton decrement is ``sqrt(g' H^-1 g)``. The solver stops when that is
too little to change the answer.

The method is BFGS, begun with the parent's Hessian. Where that gains too little for
what a Hessian costs, the candidate computes its own, as in Newton's method.

Each turn of the kernel's loop makes one pass over the rows, and takes one way from it::

    pass ─┬─ the last step went too far ─────────► shorten it
          ├─ the inverse is no longer positive ──► ask the next pass for a Hessian
          └─ step ─┬─ slow, or near but in doubt ► ask the next pass for a Hessian
                   ├─ far from the optimum ──────► go on
                   └─ near, so predict ─┬────────► go on, if a class could still change
                                        └────────► CONVERGED

A candidate is UNDETERMINED as soon as its data show no optimum, and STALLED if a
Hessian is too dear or does not help. If it began at its parent's coefficients, it then
gets one more try from zero.
"""

import math

from sdsel.core.types import Array
from sdsel.engines.logistic.design import RIDGE, Design
from sdsel.engines.logistic.inverse import add_terms, clear, combine, dot
from sdsel.engines.logistic.predict import write_classes, write_scores
from sdsel.engines.logistic.start import inherit, list_columns, remove_columns
from sdsel.engines.logistic.steps import backtrack, differentiate, find_step
from sdsel.engines.logistic.workspace import (
    CLASSES,
    CONVERGED,
    INVERSE,
    MOST_UPDATES,
    RUNNING,
    SCORES,
    STALLED,
    UNDETERMINED,
    Fits,
    Parent,
    Workspace,
    hessian_fits,
    hessian_seconds,
    pass_seconds,
)
from sdsel.kernels.compiled import inlined, kernel

_TOLERANCE = 2e-8
#: Classes are first looked at when the scores are this near to their final values.
_ROUGH = 1e-2
_MOST_PASSES = 400
#: The passes that a Hessian may cost, if several are needed and if one is.
_MODEST, _AFFORDABLE = 80.0, 300.0
#: Passes of up to this many seconds take less than the estimator's own overhead.
_QUICK_PASS = 1e-4
#: The kernel pauses after this many seconds, to let Ctrl-C through.
_PAUSE = 0.1
#: A probability below this may be on its way to zero.
_SATURATED = 1e-6


@kernel
def fit_candidates(design: Design, parent: Parent, fits: Fits, work: Workspace) -> bool:
    """Go on fitting the candidates for a while, and tell whether all are done."""
    now, seconds = work.progress[0], 0.0
    while now.candidate < len(fits.outcomes) and seconds < _PAUSE:
        c, is_new = now.candidate, now.passes == 0
        if is_new:
            list_columns(design, parent, fits.added[c], work)
            inherit(design, parent, work)
            remove_columns(design, fits.removed[c], work)
            rough = _ROUGH / now.reach if fits.goal == CLASSES else 0.0
            now.tolerance = max(rough, _TOLERANCE)
        seconds += pass_seconds(design, now.n_columns)
        seconds += hessian_seconds(design, now.n_columns, now.hessian_from)
        if is_new and fits.goal != INVERSE and _is_too_large(design, work):
            outcome = STALLED
        else:
            outcome = _turn(design, fits.goal, work, fits.answers[c])
        if outcome != RUNNING:
            fits.outcomes[c] = outcome
            now.candidate, now.passes = c + 1, 0
    return bool(now.candidate == len(fits.outcomes))


@inlined
def _turn(design: Design, goal: int, work: Workspace, answer: Array) -> int:
    """Make a pass, move the coefficients, and say how the candidate stands."""
    differentiate(design, work)
    outcome = _advance(design, goal, work)
    if work.progress[0].warm and outcome in (UNDETERMINED, STALLED):
        return _start_from_zero(design, goal, work)
    if outcome == CONVERGED and not _answer(design, goal, work, answer):
        return RUNNING
    return outcome


@inlined
def _advance(design: Design, goal: int, work: Workspace) -> int:
    """Choose between shortening the last step, a new Hessian and a new step."""
    now = work.progress[0]
    fresh = now.hessian_from == 0  # whether this pass computed the whole Hessian
    if now.passes == _MOST_PASSES:
        return STALLED
    if now.unpenalised and now.least_of_own > 0.5 + _SATURATED:
        return UNDETERMINED  # the classes are separated
    if now.step_length and backtrack(work, now.n_columns * design.n_scores):
        return RUNNING
    previous = now.decrement if now.step_length else 0.0
    if not find_step(design, work):
        now.step_length = 0.0
        return STALLED if fresh else _ask_for_hessian(design, goal, work)
    return _step(design, goal, work, previous, fresh)


@inlined
def _step(
    design: Design, goal: int, work: Workspace, previous: float, fresh: bool
) -> int:
    """Take the step that was found. `previous` is the decrement before the last."""
    now = work.progress[0]
    now.error = _estimate_error(work, previous)
    near = now.error < now.tolerance
    # Only a Hessian from here shows whether some rows are being separated.
    may_separate = now.weak and (now.diagonal or now.least_of_any < _SATURATED)
    in_doubt = may_separate and not fresh
    testable = fresh or (near and not in_doubt)
    if now.weak and testable and not _is_determined(design, work):
        return UNDETERMINED
    if near and fresh and goal == INVERSE:
        return CONVERGED  # with no last step, as the Hessian is that of this very point
    now.step_length, now.backtracks = 1.0, 0
    combine(work.coefs, work.coefs, -1.0, work.step, now.n_columns * design.n_scores)
    if near and not in_doubt and goal != INVERSE:
        return CONVERGED
    if near or _is_slow(design, work, previous):
        return _ask_for_hessian(design, goal, work)
    return RUNNING


@inlined
def _is_too_large(design: Design, work: Workspace) -> bool:
    """Tell whether a candidate with no Hessian to start from is quicker to refit.

    It needs several times the passes of the estimator's solver, which stops earlier.
    """
    now = work.progress[0]
    if not now.diagonal or hessian_fits(design, now.n_columns, 0, _MODEST):
        return False
    # With a weak penalty, only a Hessian can show that there is an optimum.
    in_doubt = now.weak and not hessian_fits(design, now.n_columns, 0, _AFFORDABLE)
    return in_doubt or pass_seconds(design, now.n_columns) > _QUICK_PASS


@inlined
def _estimate_error(work: Workspace, previous: float) -> float:
    """Estimate, generously, the decrement that the next step will leave."""
    now = work.progress[0]
    decrement: float = now.decrement
    if now.diagonal:  # which overrates the curvature along correlated columns
        return 50 * decrement
    if now.weak or 10 * decrement >= previous:
        return decrement
    return 10 * decrement**2 / previous


@inlined
def _is_slow(design: Design, work: Workspace, previous: float) -> bool:
    """Tell whether a Hessian would cost less than going on at the present rate.

    It must also cost little beside the passes since the last, as the rate may improve.
    """
    now = work.progress[0]
    n_updates: int = (now.end_term - now.first_update) // 2
    if n_updates == 0 or now.decrement < now.tolerance:
        return n_updates >= MOST_UPDATES
    gain = max(math.log(previous / now.decrement), 1e-3)
    to_go = math.log(now.decrement / now.tolerance) / gain
    worth = min(to_go - 4, 2.0 * n_updates, _AFFORDABLE)
    return n_updates >= MOST_UPDATES or hessian_fits(design, now.n_columns, 0, worth)


@inlined
def _ask_for_hessian(design: Design, goal: int, work: Workspace) -> int:
    """Have the next pass compute a Hessian, whose terms replace all others."""
    now = work.progress[0]
    now.hessian_from, now.first_term, now.diagonal = 0, work.n_inherited, False
    affordable = goal == INVERSE or hessian_fits(design, now.n_columns, 0, _AFFORDABLE)
    return RUNNING if affordable else STALLED


@inlined
def _start_from_zero(design: Design, goal: int, work: Workspace) -> int:
    """Try again: far from an optimum, the objective is as flat as with none."""
    now = work.progress[0]
    clear(work.coefs, now.n_columns * design.n_scores)
    now.warm, now.passes, now.step_length = False, 1, 0.0
    return _ask_for_hessian(design, goal, work)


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
        # The cosines mix the scores, so that no difference between classes is missed.
        mix = work.free[q] * math.cos(q % n_scores)
        row[q] = mix * design.probe[work.columns[q // n_scores]]
    clear(image, size)
    add_terms(work.inverse, now.first_term, now.first_update, row, image)
    from_ridge = RIDGE * design.total_weight * dot(image, image, size)
    return bool(from_ridge <= 0.01 * dot(row, image, size))


@inlined
def _answer(design: Design, goal: int, work: Workspace, answer: Array) -> bool:
    """Predict the validation rows, and tell whether more steps would be wasted."""
    now = work.progress[0]
    if goal == SCORES:
        write_scores(design, work, answer)
    elif goal == CLASSES:
        margin = write_classes(design, work, answer)
        now.tolerance = max(min(margin / now.reach, now.tolerance), _TOLERANCE)
    return bool(now.error < now.tolerance)
