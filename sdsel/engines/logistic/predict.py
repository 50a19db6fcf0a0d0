"""What a candidate's coefficients say of the validation rows."""

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.logistic.design import TILE, Design
from sdsel.engines.logistic.loss import compute_scores
from sdsel.engines.logistic.workspace import Workspace
from sdsel.kernels import vectors
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import bits, count_bits, load, spread, store, where

#: Classes whose scores are this close are tied, and the first of them is predicted.
_TIED = 1e-10
_SPARE_BITS = 12


@inlined
def write_scores(design: Design, work: Workspace, out: Array) -> None:
    """Fill `out`, which is (score, tile, row).

    Two categories with the same counts have the same coefficient but for rounding
    errors. Those are dropped, so that their rows tie.
    """
    n_columns, coefs, scores = work.progress[0].n_columns, work.coefs, work.scores
    for q in range(n_columns * design.n_scores):
        bits = np.float64(coefs[q]).view(np.int64) + (1 << _SPARE_BITS - 1)
        coefs[q] = np.int64(bits >> _SPARE_BITS << _SPARE_BITS).view(np.float64)
    for t in range(len(design.validation)):
        compute_scores(design.validation[t], n_columns, work, scores)
        for k in range(design.n_scores):
            store(out, (k, t), load(scores, (k,), TILE))


@inlined
def write_classes(design: Design, work: Workspace, out: Array) -> float:
    """Fill `out`, which is (1, tile, row), and return the narrowest winning margin."""
    n_columns, scores, narrowest = work.progress[0].n_columns, work.scores, np.inf
    for t in range(len(design.validation)):
        compute_scores(design.validation[t], n_columns, work, scores)
        winner = best = spread(0.0, TILE)
        second = spread(-np.inf, TILE)
        for k in range(design.n_scores):
            score = load(scores, (k,), TILE)
            winner = where(score > best + _TIED, spread(k + 1.0, TILE), winner)
            second = vectors.maximum(second, vectors.minimum(best, score))
            best = vectors.maximum(best, score)
        store(out, (0, t), winner)
        narrowest = min(narrowest, vectors.least(best - second))
    return narrowest


@kernel
def count_classes(classes: Array, present: Array, truth: Array, counts: Array) -> None:
    """Count the rows that are wrongly, and rightly, predicted as each class."""
    for c in range(len(classes)):
        for t in range(len(truth)):
            predicted, actual = load(classes, (c, 0, t), TILE), load(truth, (t,), TILE)
            real = bits(actual > -1)
            for k in range(len(present)):
                chosen, right = bits(predicted == k) & real, bits(actual == present[k])
                counts[c, 0, present[k]] += count_bits(chosen & ~right)
                counts[c, 1, present[k]] += count_bits(chosen & right)
