"""Where a candidate starts: at its parent's coefficients and inverse Hessian."""

import math

from sdsel.core.types import Array
from sdsel.engines.logistic.design import Design
from sdsel.engines.logistic.inverse import clear, dot, multiply, pin_coefficient
from sdsel.engines.logistic.workspace import Parent, Workspace, hessian_fits
from sdsel.kernels.compiled import inlined

#: Added columns get their rows of the Hessian if those cost at most this many passes.
_CHEAP = 25.0


@inlined
def list_columns(design: Design, parent: Parent, added: Array, work: Workspace) -> None:
    """Put the added columns behind the parent's, and note what the penalty ensures."""
    now, n_old = work.progress[0], len(parent.columns)
    now.n_columns, now.weak, leverage, penalty = 0, False, 0.0, 0.0
    for j in range(n_old + len(added)):
        column = parent.columns[j] if j < n_old else added[j - n_old] + 1
        if j < n_old or column > 0:
            work.columns[now.n_columns] = column
            now.n_columns += 1
            now.weak |= design.weak[column]
            leverage += design.leverages[column]
            penalty += design.penalties[column]
    now.reach, now.unpenalised = math.sqrt(leverage), now.weak and penalty == 0
    now.n_common = 0
    for j in range(now.n_columns):
        if design.starts[work.columns[j]] < design.starts[work.columns[j] + 1]:
            work.places[now.n_columns - 1 - j + now.n_common] = j
        else:
            work.places[now.n_common] = j
            now.n_common += 1


@inlined
def inherit(design: Design, parent: Parent, work: Workspace) -> None:
    """Take the parent's coefficients and terms, and give new columns zeros.

    The first pass adds their terms. If that is dear, a diagonal stands in for all.
    """
    now = work.progress[0]
    n_known, size = work.n_inherited // design.n_scores, now.n_columns * design.n_scores
    now.diagonal = not hessian_fits(design, now.n_columns, n_known, _CHEAP)
    now.hessian_from = now.n_columns if now.diagonal else n_known
    now.first_term = work.n_inherited if now.diagonal else 0
    now.first_update = now.end_term = work.n_inherited
    now.step_length, now.scale = 0.0, 1.0
    clear(work.coefs, size)
    clear(work.free, size)
    for q in range(size):
        work.coefs[q] = parent.coefs[q] if q < len(parent.coefs) else 0.0
        work.free[q] = 1.0
    now.warm = dot(work.coefs, work.coefs, size) > 0


@inlined
def remove_columns(design: Design, removed: Array, work: Workspace) -> None:
    """Fix the coefficients of these features at zero."""
    now, n_scores = work.progress[0], design.n_scores
    size = now.n_columns * n_scores
    for feature in removed:
        for j in range(1, now.n_columns):
            if work.columns[j] != feature + 1:
                continue
            for q in range(j * n_scores, (j + 1) * n_scores):
                work.free[q] = 0.0
                if work.n_inherited:
                    pin_coefficient(
                        work.inverse, now.end_term, q, work.coefs, size, work.spare
                    )
                    now.first_update = now.end_term = now.end_term + 1
    multiply(work.coefs, work.coefs, work.free, size)
