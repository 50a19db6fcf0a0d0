"""The parts of an iteration: a pass over the rows, a line search, and the next step."""

import math

from sdsel.engines.logistic.design import Design
from sdsel.engines.logistic.inverse import (
    add_coefficient,
    add_terms,
    clear,
    combine,
    dot,
    multiply,
)
from sdsel.engines.logistic.loss import add_loss, add_penalty, complete_hessian
from sdsel.engines.logistic.workspace import Workspace
from sdsel.kernels.compiled import inlined


@inlined
def differentiate(design: Design, work: Workspace) -> None:
    """Compute the gradient, and any rows of the Hessian in place of their terms."""
    now, n_scores = work.progress[0], design.n_scores
    columns, size = work.columns[: now.n_columns], now.n_columns * n_scores
    hessian = work.inverse.vectors[now.first_term :]
    for q in range(now.hessian_from * n_scores, size):
        clear(hessian[q], q + n_scores - q % n_scores)
    clear(work.gradient, size)
    add_loss(design, columns, work, hessian)
    add_penalty(design, columns, work.coefs, work.gradient)
    complete_hessian(design, columns, hessian, now.hessian_from)
    multiply(work.gradient, work.gradient, work.free, size)
    now.passes += 1


@inlined
def backtrack(work: Workspace, size: int) -> bool:
    """Shorten the last step if the objective rises steeply at its end, and say so.

    The objective is convex, so its slopes are guide enough, and they need no logarithm.
    """
    now = work.progress[0]
    fall, rise = now.decrement**2, -dot(work.gradient, work.step, size)
    if rise <= (0.5 if fall > 1 else 0.9) * fall:
        return False
    # A linear slope would be zero at the first share. Each repeat belies that more.
    share = min(max(fall / (fall + rise), 0.1), 1 / (1 + now.backtracks))
    combine(work.coefs, work.coefs, (1 - share) * now.step_length, work.step, size)
    now.step_length *= share
    now.backtracks += 1
    return True


@inlined
def find_step(design: Design, work: Workspace) -> bool:
    """Bring the inverse up to date and apply it. Tell whether it is still positive."""
    now, inverse = work.progress[0], work.inverse
    size = now.n_columns * design.n_scores
    positive, new_rows = True, now.hessian_from < now.n_columns
    if new_rows:
        for q in range(now.hessian_from * design.n_scores, size):
            term = now.first_term + q
            pivot = add_coefficient(inverse, now.first_term, term, q, work.spare)
            positive &= pivot > 0 or not work.free[q]
            inverse.factors[term] = 1 / pivot if pivot > 0 and work.free[q] else 0.0
        now.first_update = now.end_term = now.first_term + size
        now.hessian_from = now.n_columns
    clear(work.spare, size)
    if now.diagonal:
        _apply_diagonal(design, work)
    add_terms(inverse, now.first_term, now.end_term, work.gradient, work.spare)
    if now.step_length and not new_rows:
        _update_bfgs(work, size)
    multiply(work.step, work.spare, work.free, size)
    square = dot(work.gradient, work.step, size)
    now.decrement = math.sqrt(abs(square))
    return positive and -1e-20 < square < 1e100


@inlined
def _apply_diagonal(design: Design, work: Workspace) -> None:
    """Multiply the gradient by a guess: the inverse for uncorrelated columns."""
    n_scores = design.n_scores
    for j in range(work.progress[0].n_columns):
        # All scores are measured from the first class's, which couples them.
        shared = 0.0
        for q in range(j * n_scores, (j + 1) * n_scores):
            shared += work.gradient[q] if n_scores > 1 else 0.0
        factor = work.progress[0].scale / design.curvatures[work.columns[j]]
        for q in range(j * n_scores, (j + 1) * n_scores):
            work.spare[q] = factor * (work.gradient[q] + shared)


@inlined
def _update_bfgs(work: Workspace, size: int) -> None:
    """Add two terms, so that the inverse maps the gradient's change to the last step.

    For a step ``s`` and a change ``y``, let ``u = H^-1 y``. The terms are ``u`` and a
    mix of ``u`` and ``s``. `work.spare` stays the inverse times the gradient.
    """
    now, inverse = work.progress[0], work.inverse
    before, after = now.decrement**2, dot(work.gradient, work.step, size)
    sy = now.step_length * (before - after)
    yu = dot(work.gradient, work.spare, size) - 2 * after + before
    if sy <= 1e-8 * now.step_length * before or yu <= 0:
        return  # the change is lost in rounding
    if now.end_term + 2 > len(inverse.factors):
        return
    if now.diagonal and (sy > yu or now.end_term == now.first_update):
        # A guessed diagonal has the wrong scale, and BFGS is slow to enlarge it.
        _rescale(work, sy / yu, size)
        yu = sy
    u, mix = inverse.vectors[now.end_term], inverse.vectors[now.end_term + 1]
    combine(u, work.spare, -1.0, work.step, size)
    combine(mix, u, now.step_length * (sy + yu) / sy, work.step, size)
    inverse.factors[now.end_term] = -1 / (sy + yu)
    inverse.factors[now.end_term + 1] = 1 / (sy + yu)
    inverse.lengths[now.end_term] = inverse.lengths[now.end_term + 1] = size
    add_terms(inverse, now.end_term, now.end_term + 2, work.gradient, work.spare)
    now.end_term += 2


@inlined
def _rescale(work: Workspace, factor: float, size: int) -> None:
    """Multiply the inverse, and with it the vectors that it has produced."""
    now = work.progress[0]
    now.scale *= factor
    for term in range(now.first_term, now.end_term):
        work.inverse.factors[term] *= factor
    combine(work.spare, work.spare, factor - 1, work.spare, size)
    combine(work.step, work.step, factor - 1, work.step, size)
    now.step_length /= factor
