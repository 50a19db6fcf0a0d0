"""The gradient and Hessian of the objective, in one pass over the training rows.

With ``n_scores`` scores a row, the coefficient of a subset's column ``j`` in score
``k`` is at ``j * n_scores + k``. So added columns append to gradient and Hessian.
"""

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.logistic.design import RIDGE, TILE, Design
from sdsel.engines.logistic.workspace import Workspace
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import (
    absolute,
    add_up,
    expm1,
    least,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)


@inlined
def compute_scores(tile: Array, n_places: int, work: Workspace, scores: Array) -> None:
    """Multiply a tile's rows by the coefficients at the first places, in one order."""
    n_scores, columns, coefs = len(scores), work.columns, work.coefs
    for k in range(n_scores):
        score = spread(0.0, TILE)
        for place in range(n_places):
            j = work.places[place]
            score += coefs[np.uintp(j * n_scores + k)] * load(tile, (columns[j],), TILE)
        store(scores, (k,), score)


@inlined
def _softmax(scores: Array) -> None:
    """Turn scores into probabilities, for every class but the first."""
    if len(scores) == 1:  # one exponential serves two classes
        score = load(scores, (0,), TILE)
        likelier = 1.0 / (2.0 + expm1(0.0 - absolute(score)))
        store(scores, (0,), where(score > 0.0, likelier, 1.0 - likelier))
        return
    top = spread(0.0, TILE)
    for k in range(len(scores)):
        top = maximum(top, load(scores, (k,), TILE))
    total = 1.0 + expm1(0.0 - top)
    for k in range(len(scores)):
        odds = 1.0 + expm1(load(scores, (k,), TILE) - top)
        store(scores, (k,), odds)
        total += odds
    share = 1.0 / total
    for k in range(len(scores)):
        store(scores, (k,), share * load(scores, (k,), TILE))


@inlined
def add_loss(design: Design, columns: Array, work: Workspace, hessian: Array) -> None:
    """Add up the log loss's gradient, and the rows of its Hessian that are wanted."""
    now, n_scores, probabilities = work.progress[0], design.n_scores, work.scores
    now.least_of_any = now.least_of_own = 1.0
    n_common, rare = now.n_common, work.places[now.n_common : len(columns)]
    if len(rare):
        _compute_rare_scores(design, rare, work)
    for t in range(len(design.train)):
        tile, codes, weights = design.train[t], design.codes[t], design.weights[t]
        compute_scores(tile, n_common, work, probabilities)
        for k in range(n_scores if len(rare) else 0):
            offset = load(work.by_row, (t, k), TILE)
            store(probabilities, (k,), load(probabilities, (k,), TILE) + offset)
        _softmax(probabilities)
        for k in range(n_scores):
            probability = load(probabilities, (k,), TILE)
            if len(rare):
                store(work.by_row, (t, k), probability)
            own = load(codes, (), TILE) == k + 1
            errors = where(own, probability - 1.0, probability)
            residuals = load(weights, (), TILE) * errors
            for place in range(n_common):
                j = work.places[place]
                column = load(tile, (columns[j],), TILE)
                work.gradient[np.uintp(j * n_scores + k)] += add_up(residuals * column)
        if now.hessian_from < len(columns):
            _add_curvature(tile, weights, work, hessian)
        if now.weak:
            of_any, of_own = _least_probabilities(probabilities, codes)
            now.least_of_any = min(now.least_of_any, of_any)
            now.least_of_own = min(now.least_of_own, of_own)
    for place in range(n_common, len(columns)):
        _add_rare_loss(design, place, work, hessian)


@inlined
def _compute_rare_scores(design: Design, rare: Array, work: Workspace) -> None:
    n_scores, by_row, starts = design.n_scores, work.by_row, design.starts
    by_row[:] = 0
    for j in rare:
        for k in range(n_scores):
            coef, column = work.coefs[j * n_scores + k], work.columns[j]
            for entry in design.entries[starts[column] : starts[column + 1]]:
                by_row[entry.tile, k, entry.row] += coef * entry.value


@inlined
def _add_rare_loss(design: Design, place: int, work: Workspace, hessian: Array) -> None:
    """Add a rare column's gradient, and its curvature with those up to its place."""
    now, n_scores, j = work.progress[0], design.n_scores, work.places[place]
    column, probabilities = work.columns[j], work.by_row
    entries = design.entries[design.starts[column] : design.starts[column + 1]]
    for k in range(n_scores):
        total = 0.0
        for entry in entries:
            t, row = entry.tile, entry.row
            error = probabilities[t, k, row] - (design.codes[t, row] == k + 1)
            total += design.weights[t, row] * entry.value * error
        work.gradient[j * n_scores + k] += total
    for other in range(place + 1 if now.hessian_from < now.n_columns else 0):
        i = work.places[other]
        if max(i, j) < now.hessian_from:
            if other >= now.n_common:  # the rare ones descend, so no new one follows
                break
            continue
        block = hessian[max(i, j) * n_scores :, min(i, j) * n_scores :]
        for entry in entries:
            t, row = entry.tile, entry.row
            product = entry.value * design.train[t, work.columns[i], row]
            for k in range(n_scores if product else 0):
                weighted = product * design.weights[t, row] * probabilities[t, k, row]
                for c in range(k + 1):
                    block[k, c] += weighted * ((c == k) - probabilities[t, c, row])


@inlined
def _least_probabilities(probabilities: Array, codes: Array) -> tuple[float, float]:
    """Return the least probability that a row gives to any class, and to its own."""
    first = of_any = of_own = spread(1.0, TILE)
    for k in range(len(probabilities)):
        probability = load(probabilities, (k,), TILE)
        first, of_any = first - probability, minimum(of_any, probability)
        of_own = where(load(codes, (), TILE) == k + 1, probability, of_own)
    of_own = where(load(codes, (), TILE) == 0, first, of_own)
    return least(minimum(of_any, first)), least(of_own)


@inlined
def _add_curvature(tile: Array, weights: Array, work: Workspace, out: Array) -> None:
    """Add to the lower triangle of each block that a pair of common columns has."""
    now, columns, probabilities = work.progress[0], work.columns, work.scores
    n_scores, common = len(probabilities), work.places[: now.n_common]
    first = np.searchsorted(common, now.hessian_from)
    for k in range(n_scores):
        weighted = load(weights, (), TILE) * load(probabilities, (k,), TILE)
        for c in range(k + 1):
            curvatures = weighted * (1.0 * (c == k) - load(probabilities, (c,), TILE))
            for place in range(first, len(common)):
                j = common[place]
                left = curvatures * load(tile, (columns[j],), TILE)
                row = out[np.uintp(j * n_scores + k)]
                for other in range(place + 1):
                    i = common[other]
                    right = load(tile, (columns[i],), TILE)
                    row[np.uintp(i * n_scores + c)] += add_up(left * right)


@inlined
def _coupling(n_scores: int) -> float:
    """Say how much of the sum of a column's coefficients is taken from each.

    With three or more classes scikit-learn penalises a coefficient for every class.
    At the optimum those sum to zero, so they are ours less their mean over classes.
    """
    return 0.0 if n_scores == 1 else 1 / (n_scores + 1)


@inlined
def add_penalty(design: Design, columns: Array, coefs: Array, gradient: Array) -> None:
    """Add the penalty's gradient."""
    n_scores = design.n_scores
    for j in range(len(columns)):
        mean = 0.0
        for q in range(j * n_scores, (j + 1) * n_scores):
            mean += _coupling(n_scores) * coefs[q]
        for q in range(j * n_scores, (j + 1) * n_scores):
            gradient[q] += design.penalties[columns[j]] * (coefs[q] - mean)


@inlined
def complete_hessian(
    design: Design, columns: Array, hessian: Array, first: int
) -> None:
    """Mirror the blocks that `add_loss` began, and add the penalty and the ridge."""
    n_scores = design.n_scores
    for j in range(first, len(columns)):
        penalty, top = design.penalties[columns[j]], j * n_scores
        for k in range(n_scores):
            for c in range(k + 1):
                hessian[top + k, top + c] -= penalty * _coupling(n_scores)
                for left in range(0, top, n_scores):
                    hessian[top + c, left + k] = hessian[top + k, left + c]
            hessian[top + k, top + k] += penalty + RIDGE * design.total_weight
