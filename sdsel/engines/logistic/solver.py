"""Minimising each candidate's objective, from its parent's optimum.

Near the optimum, a row's score is within ``decrement * sqrt(x' H^-1 x)`` of its final
value, where the Newton decrement is ``sqrt(g' H^-1 g)``. The solver stops when that is
too little to change the answer.

The method is BFGS, begun with the parent's Hessian. Where that gains too little for
what a Hessian costs, the candidate computes its own, as in Newton's method.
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
    Candidates,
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
def fit_candidates(
    design: Design, parent: Parent, candidates: Candidates, work: Workspace
) -> bool:
    """Go on fitting the candidates for a while, and tell whether all are done."""
    now, goal, seconds = work.progress[0], candidates.goal, 0.0
    while now.candidate < len(candidates.outcomes) and seconds < _PAUSE:
        c = now.candidate
        if now.passes == 0:
            list_columns(design, parent, candidates.added[c], work)
            inherit(design, parent, work)
            remove_columns(design, candidates.removed[c], work)
            now.tolerance = max(_ROUGH / now.reach * (goal == CLASSES), _TOLERANCE)
        seconds += pass_seconds(design, now.n_columns)
        seconds += hessian_seconds(design, now.n_columns, now.first)
        outcome = STALLED
        if now.passes or goal == INVERSE or not _is_too_large(design, work):
            differentiate(design, work)
            outcome = _advance(design, goal, work)
            if now.warm and outcome in (UNDETERMINED, STALLED):
                outcome = _start_from_zero(design, goal, work)
        if outcome == CONVERGED and not _answer(
            design, goal, work, candidates.answers[c]
        ):
            outcome = RUNNING
        if outcome != RUNNING:
            candidates.outcomes[c] = outcome
            now.candidate, now.passes = c + 1, 0
    return bool(now.candidate == len(candidates.outcomes))


@inlined
def _advance(design: Design, goal: int, work: Workspace) -> int:
    """Move the coefficients after a pass, and decide what comes next."""
    now = work.progress[0]
    size, fresh = now.n_columns * design.n_scores, now.first == 0
    if now.passes == _MOST_PASSES:
        return STALLED
    if now.unpenalised and now.least_of_own > 0.5 + _SATURATED:
        return UNDETERMINED  # the classes are separated
    if now.step_length and backtrack(work, size):
        return RUNNING
    previous = now.decrement if now.step_length else 0.0
    if not find_step(design, work):
        now.step_length = 0.0
        return STALLED if fresh else _ask_for_hessian(design, goal, work)

    now.error = _estimate_error(work, previous)
    converged = now.error < now.tolerance
    # Only a Hessian from here shows whether some rows are being separated.
    unsure = now.weak and (now.diagonal or now.least_of_any < _SATURATED)
    testable = fresh or (converged and not unsure)
    if now.weak and testable and not _is_determined(design, work):
        return UNDETERMINED
    if converged and fresh and goal == INVERSE:
        return CONVERGED  # with no last step, as the Hessian is that of this very point
    now.step_length, now.backtracks = 1.0, 0
    combine(work.coefs, work.coefs, -1.0, work.step, size)
    if converged and (fresh or not (unsure or goal == INVERSE)):
        return CONVERGED
    if converged or _is_slow(design, work, previous):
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
    n_updates: int = (now.stop - now.updates) // 2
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
    now.first, now.start, now.diagonal = 0, work.n_inherited, False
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
    add_terms(work.inverse, now.start, now.updates, row, image)
    from_ridge = RIDGE * design.total_weight * dot(image, image, size)
    return bool(from_ridge <= 0.01 * dot(row, image, size))


@inlined
def _answer(design: Design, goal: int, work: Workspace, answer: Array) -> bool:
    """Predict the validation rows, and tell whether more steps would be wasted."""
    now = work.progress[0]
    columns = work.columns[: now.n_columns]
    if goal == SCORES:
        write_scores(design, columns, work.coefs, work.scores, answer)
    elif goal == CLASSES:
        margin = write_classes(design, columns, work.coefs, work.scores, answer)
        now.tolerance = max(min(margin / now.reach, now.tolerance), _TOLERANCE)
    return bool(now.error < now.tolerance)
