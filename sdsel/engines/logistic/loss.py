"""The gradient and Hessian of the objective, in one pass over the training rows.

With ``n_scores`` scores a row, the coefficient of a subset's column ``j`` in score
``k`` is at ``j * n_scores + k``. So added columns append to gradient and Hessian.
"""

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
def compute_scores(tile: Array, columns: Array, coefs: Array, scores: Array) -> None:
    """Multiply a tile's rows by the coefficients, every row in the same order."""
    n_scores = len(scores)
    for k in range(n_scores):
        score = spread(0.0, TILE)
        for j in range(len(columns)):
            score += coefs[j * n_scores + k] * load(tile, (columns[j],), TILE)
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
    for t in range(len(design.train)):
        tile, codes, weights = design.train[t], design.codes[t], design.weights[t]
        compute_scores(tile, columns, work.coefs, probabilities)
        _softmax(probabilities)
        for k in range(n_scores):
            probability = load(probabilities, (k,), TILE)
            own = load(codes, (), TILE) == k + 1
            errors = where(own, probability - 1.0, probability)
            residuals = load(weights, (), TILE) * errors
            for j in range(len(columns)):
                column = load(tile, (columns[j],), TILE)
                work.gradient[j * n_scores + k] += add_up(residuals * column)
        if now.hessian_from < len(columns):
            _add_curvature(
                tile, columns, weights, probabilities, hessian, now.hessian_from
            )
        if now.weak:
            of_any, of_own = _least_probabilities(probabilities, codes)
            now.least_of_any = min(now.least_of_any, of_any)
            now.least_of_own = min(now.least_of_own, of_own)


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
def _add_curvature(
    tile: Array,
    columns: Array,
    weights: Array,
    probabilities: Array,
    hessian: Array,
    first: int,
) -> None:
    """Add to the lower triangle of each block that a pair of columns has."""
    n_scores = len(probabilities)
    for k in range(n_scores):
        weighted = load(weights, (), TILE) * load(probabilities, (k,), TILE)
        for c in range(k + 1):
            curvatures = weighted * (1.0 * (c == k) - load(probabilities, (c,), TILE))
            for j in range(first, len(columns)):
                left = curvatures * load(tile, (columns[j],), TILE)
                row = hessian[j * n_scores + k]
                for i in range(j + 1):
                    right = load(tile, (columns[i],), TILE)
                    row[i * n_scores + c] += add_up(left * right)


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
