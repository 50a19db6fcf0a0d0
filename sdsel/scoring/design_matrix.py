"""A linear model's columns on all rows, reduced to what least squares depends on.

The triangular factor R of ``[X, y] = Q R`` has the same products of columns, and so the
same fits and ranks, in a row for each column. Its columns are scaled to unit length, so
that neither depends on their units.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sdsel.core.batches import Additions, Batch
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import blocks
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.problem.problem import Problem

#: Columns of unit length are collinear if a combination is shorter than this, as in R.
COLLINEAR = 1e-7
#: A residual sum of squares under this share of the total is rounding: a perfect fit.
PERFECT_FIT = 1e-20
#: A column that varies by less than this share of its values is constant.
_CONSTANT = 1e-14
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class DesignMatrix:
    """Columns and a target of unit length, with the intercept taken out."""

    #: Each feature's columns are side by side, and orthonormal or a single zero one.
    columns: Array
    target: Array
    features: ColumnMap
    #: The logarithm of the target's total sum of squares.
    log_total: float
    #: R of the columns as they were given, in their own units but for one factor.
    unscaled: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Read a problem that scores on its training rows, or raise `Unsupported`."""
        result, inputs = problem.preprocess(0), problem.features_of(0)
        features, model = inputs.then(result.outputs), problem.stage.model
        X = result.values[: result.n_train].take(features.members, axis=1)
        if result.declined[inputs.members].any() or not np.isfinite(X).all():
            raise Unsupported("some column needs the estimator's own preprocessing")
        weights = problem.weights if problem.stage.wants_weights(model) else None
        y = problem.truths[0].y
        return cls.reduce(X, y, weights, features.widths, intercept=model.fit_intercept)

    @classmethod
    def reduce(
        cls,
        X: Array,
        y: Array,
        weights: Array | None,
        widths: Array,
        *,
        intercept: bool,
    ) -> Self:
        """Reduce features that have the first ``widths[0]`` columns, and so on."""
        factor, log_lengths = _factorise(np.vstack([X.T, y]).T, weights, intercept)
        columns = factor[:, :-1]
        unscaled = columns * np.exp(log_lengths[:-1] - log_lengths[:-1].max(initial=0))
        if (widths != 1).any():
            parts = np.hsplit(columns, np.cumsum(widths)[:-1])
            bases = [part if part.shape[1] == 1 else basis(part) for part in parts]
            columns, widths = np.hstack(bases), np.array([b.shape[1] for b in bases])
        features = ColumnMap(np.arange(widths.sum()), widths)
        return cls(columns, factor[:, -1], features, 2 * log_lengths[-1], unscaled)

    def ranks(self, batch: Batch) -> Array:
        """Count the identifiable coefficients of each subset, without the intercept."""
        batch = self.features.translate(batch)
        if not self._collinear.any():
            return batch.sizes()
        if isinstance(batch, Additions):
            known = basis(self.columns[:, batch.base])
            new = self.columns[:, batch.items]
            left = np.linalg.norm(new - known @ (known.T @ new), axis=0)
            return np.asarray(rank(known) + (left > COLLINEAR))
        # Only the collinear columns of a subset can lower its rank.
        parts = [np.sort(s[self._collinear[s]]).tobytes() for s in batch]
        lost = {}
        for part in set(parts):
            members = np.frombuffer(part, dtype=np.intp)
            lost[part] = len(members) - rank(self.columns[:, members])
        return np.asarray(batch.sizes() - [lost[part] for part in parts])

    @cached_property
    def _collinear(self) -> Array:
        """Mark the columns that are a combination of others."""
        n_rows, count = self.columns.shape
        if count <= n_rows and rank(self.columns) == count:
            return np.zeros(count, dtype=bool)
        leverages = np.square(basis(self.columns.T)).sum(axis=1)
        return np.asarray(leverages < 1 - COLLINEAR**2)


def rank(columns: Array) -> int:
    """Count the independent directions of columns of unit length."""
    return int(np.count_nonzero(np.linalg.svdvals(columns) > COLLINEAR))


def basis(columns: Array) -> Array:
    """Span columns of unit length by orthonormal ones, or by one of zeros."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    kept = left[:, singular > COLLINEAR]
    return kept if kept.size else np.zeros((len(columns), 1))


def _factorise(X: Array, weights: Array | None, intercept: bool) -> tuple[Array, Array]:
    """Return R with columns of length one or zero, and the logs of their lengths."""
    if weights is not None:
        X, weights = X[weights > 0], weights[weights > 0]
    # A power of two rounds nothing, and keeps the squares within range.
    powers = np.maximum(np.frexp(np.abs(X).max(axis=0))[1], -1000)
    X = X * np.ldexp(1.0, -powers)
    if intercept:
        for _ in range(2):  # the second pass removes the rounding of the first mean
            X -= np.average(X, axis=0, weights=weights)
        X[:, np.abs(X).max(axis=0) < _CONSTANT] = 0
    if weights is not None:
        X *= np.sqrt(weights)[:, None]
    parts = [np.linalg.qr(X[rows], "r") for rows in blocks(len(X), _BLOCK_ROWS)]
    factor = parts[0] if len(parts) == 1 else np.linalg.qr(np.vstack(parts), "r")
    lengths = np.linalg.norm(factor, axis=0)
    lengths[lengths == 0] = 1
    return factor / lengths, np.log(lengths) + powers * np.log(2)
