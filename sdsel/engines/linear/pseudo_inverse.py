"""The coefficients of an estimator that drops the small singular values of its rows.

They are ``f(A.T @ A) @ targets``, where ``f`` is ``1 / x`` above a cut-off and 0 below.
One SVD gives them for one subset. But ``f`` is also very nearly a short sum of
``weight / (x - pole)``, and an inverse is easy to update for one more or one fewer
column. So the SVD of a parent serves all subsets that differ from it in one column.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.types import Array

#: The sum is good to ten digits for eigenvalues at least this far from the cut-off.
_GAP = 2e-5
#: Rounding could put an eigenvalue this near to the cut-off on either side of it.
_UNDECIDED = 1e-6
#: The step and the number of the widths in `_partial_fractions`, which derives both.
_STEP, _N_WIDTHS = 0.2, 74


class Solutions(NamedTuple):
    """The coefficients of some subsets, (subset, output, column), 0 outside each."""

    columns: Array
    coefficients: Array
    #: How many singular values each subset keeps, or 0 where that is unclear.
    ranks: Array


class PseudoInverse:
    """Solves for subsets of the columns of `rows`.

    `targets` is (output, column). Singular values up to `tol` are dropped, or if it is
    `relative`, those up to `tol` times the largest.
    """

    def __init__(
        self, rows: Array, targets: Array, tol: float, *, relative: bool
    ) -> None:
        self.rows, self.targets, self.tol, self.relative = rows, targets, tol, relative

    def compressed(self, columns: Array) -> "PseudoInverse":
        """Return an equivalent for some columns that has few rows."""
        if 4 * len(columns) > self.rows.shape[1]:
            rows = self._triangle
        else:
            few = _compress(self.rows[:, columns])
            rows = np.zeros((len(few), self.rows.shape[1]))
            rows[:, columns] = few
        return PseudoInverse(rows, self.targets, self.tol, relative=self.relative)

    def solve(self, columns: Array) -> Solutions:
        """Solve for one subset."""
        _, values, axes = np.linalg.svd(self.rows[:, columns], full_matrices=False)
        cutoff = self.tol * (values[0] if self.relative else 1)
        rank = np.count_nonzero(values > cutoff)
        along = self.targets[:, columns] @ axes[:rank].T / values[:rank] ** 2
        clear = (abs(values - cutoff) > _UNDECIDED * cutoff).all()
        return Solutions(columns, (along @ axes[:rank])[None], np.array([rank * clear]))

    @cached_property
    def _triangle(self) -> Array:
        return _compress(self.rows)


class Neighbourhood:
    """Solves for the subsets that have one column more, or one fewer, than `parent`."""

    def __init__(self, problem: PseudoInverse, parent: Array, *, adding: bool) -> None:
        self._problem, self._parent, self._adding = problem, parent, adding
        rows = problem.rows[:, parent]
        wide = len(rows) < len(parent)
        self._scores, self._values, self._axes = np.linalg.svd(rows, full_matrices=wide)
        self._eigenvalues = np.zeros(len(parent))
        self._eigenvalues[: len(self._values)] = self._values**2
        self._targets = problem.targets[:, parent] @ self._axes.T

    def solve(self, changed: Array) -> Solutions:
        """Solve for the parent with each of some columns added, or removed."""
        each, parent = np.arange(len(changed)), self._parent
        positions = (changed[:, None] == parent).argmax(axis=1)
        if self._adding:
            border, pivots = self._additions(changed)
        else:
            border = self._axes.T[positions]
            pivots = _Pivots(self._eigenvalues, border**2, None)
        cutoff, ranks = self._choose_cutoff(pivots, changed)
        poles, weights = _partial_fractions()
        inverses = 1 / (self._eigenvalues - cutoff * poles[:, None])

        # For each pole, eliminate the parent's columns, and then substitute back.
        # The large part that they share is summed once, so that its rounding cancels.
        kept, terms = self._eigenvalues > cutoff, border[:, None] * self._targets
        shared = np.divide(1, self._eigenvalues, out=np.zeros(len(kept)), where=kept)
        start = self._problem.targets.T[changed] * self._adding - terms @ shared
        rest = inverses * np.where(kept, cutoff * poles[:, None] * shared, 1)
        own = start[..., None] - _product(terms, rest.T)
        own *= weights / pivots.at_all(cutoff * poles, inverses)[:, None]
        through = _product(own.real, inverses.real) - _product(own.imag, inverses.imag)
        along = (weights @ inverses).real * self._targets - border[:, None] * through
        coefficients = _product(along, self._axes)

        if not self._adding:
            coefficients[each, :, positions] = 0
            return Solutions(parent, coefficients, ranks)
        added = np.zeros((*own.shape[:2], len(changed)))
        added[each, :, each] = own.real.sum(axis=2)
        coefficients = np.concatenate([coefficients, added], axis=2)
        return Solutions(np.concatenate([parent, changed]), coefficients, ranks)

    def _additions(self, added: Array) -> tuple[Array, "_Pivots"]:
        """Return the new columns' products with the parent's axes, and their pivots."""
        new = self._problem.rows[:, added]
        inside = new.T @ self._scores
        outside = np.square(new - self._scores @ inside.T).sum(axis=0)
        border, squares = np.zeros((2, len(added), len(self._parent)))
        border[:, : len(self._values)] = inside * self._values
        squares[:, : len(self._values)] = inside**2
        return border, _Pivots(self._eigenvalues, squares, outside)

    def _choose_cutoff(self, pivots: "_Pivots", changed: Array) -> tuple[float, Array]:
        """Return one cut-off, and the rank of each subset for which it is as good.

        It is so unless an eigenvalue lies near it, or between it and the subset's own.
        """
        low = high = np.full(len(changed), self._problem.tol**2)
        if self._problem.relative:
            low, high = low * np.array(pivots.bracket_largest())
        cutoff = float(np.median(high)) or 1.0
        ranks = pivots.count_above(np.minimum(low, cutoff) * (1 - _GAP))
        clear = ranks == pivots.count_above(np.maximum(high, cutoff) * (1 + _GAP))
        return cutoff, ranks * clear


class _Pivots(NamedTuple):
    """The pivot that each changed column has when a number is taken off the diagonal.

    For a number ``s``, let ``S`` be the sum of ``squares / (eigenvalues - s)``. An
    added column's pivot is its Schur complement, ``outside - s * (1 + S)``. A removed
    one has ``-S``, where ``S`` is its entry on the diagonal of the parent's inverse.
    The roots are the subset's eigenvalues, which interlace with the parent's.
    """

    eigenvalues: Array
    #: (subset, axis): the squared parts of the column along the parent's axes.
    squares: Array
    #: What is left of an added column outside them. None for removals.
    outside: Array | None

    def at_all(self, shifts: Array, inverses: Array) -> Array:
        """Return (subset, shift), given ``1 / (eigenvalues - shift)`` for each."""
        return self._finish(shifts, _product(self.squares, inverses.T))

    def count_above(self, shifts: Array) -> Array:
        """Count each subset's eigenvalues above a number of its own.

        Elimination keeps the count of positive eigenvalues (Sylvester's law of
        inertia), so it is the parent's count, changed by the sign of the pivot.
        """
        gaps = self.eigenvalues - shifts[:, None]
        with np.errstate(all="ignore"):
            sums = (self.squares / gaps).sum(axis=1, keepdims=True)
            positive = self._finish(shifts[:, None], sums)[:, 0] > 0
        return np.asarray((gaps > 0).sum(axis=1) + positive - (self.outside is None))

    def bracket_largest(self) -> tuple[Array, Array]:
        """Return close bounds on each subset's largest eigenvalue."""
        low = high = np.full(len(self.squares), self.eigenvalues[0])
        if self.outside is None:
            low = np.maximum(self.eigenvalues[1], high * 1e-32)
        else:
            high = high + self.outside + self.squares.sum(axis=1)
        for _ in range(14):  # narrows a ratio of 1e32 to half a percent
            middle = np.sqrt(low) * np.sqrt(high)
            above = self.count_above(middle) > 0
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        return low, high

    def _finish(self, shifts: Array, sums: Array) -> Array:
        if self.outside is None:
            return -sums
        return np.asarray(self.outside[:, None] - shifts * (1 + sums))


@cache
def _partial_fractions() -> tuple[Array, Array]:
    """Return the poles and weights of ``f`` for a cut-off of 1. Take the real part.

    Put ``t = (1 - x) / (1 + x)``, which is positive just below the cut-off, and let
    ``B`` be the product of ``(w - t) / (w + t)`` over some *widths* ``w`` in (0, 1].
    Then ``B(-t) = 1 / B(t)``. So if ``B`` is tiny for positive ``t``, ``B / (B + 1)``
    is a step from 0 to 1, and ``f`` is that step over ``x``.

    A factor is ``tanh(u / 2)``, where ``u = log(w / t)``, and the logarithm of its size
    has the integral ``-pi**2 / 2``. So widths whose logarithms are ``h`` apart make
    ``|B|`` about ``exp(-pi**2 / 2 / h)``, which is 2e-11 for ``h = 0.2``. They must
    reach ten times nearer to 0 than the least ``t``, ``_GAP / 2``, and that takes 74.

    The poles are where ``B = -1``. On the unit circle of ``x``, ``|B| = 1``, so they
    are where its phase is an odd multiple of pi. Each weighs the reciprocal of the
    phase's slope, and twice that to stand for its conjugate too.
    """
    # The secant crowds the widths towards 1, to make up for there being none beyond.
    # Two widths of 1 make f exactly 0 at 0.
    widths = np.append(1 / np.cosh(_STEP * (np.arange(_N_WIDTHS) + 0.5)), [1, 1])
    phases = np.pi * np.arange(1, len(widths), 2)
    tangents = np.ones(len(phases))  # of half each pole's angle
    for step in 0.5 ** np.arange(-4, 56):  # bisect their logarithms
        reached = 2 * np.arctan(tangents[:, None] / widths).sum(axis=1) > phases
        tangents *= np.exp(np.where(reached, -step, step))
    squares = tangents[:, None] ** 2
    slopes = (widths * (1 + squares) / (widths**2 + squares)).sum(axis=1)
    return (1 + 1j * tangents) / (1 - 1j * tangents), 2 / slopes


def _product(stack: Array, matrix: Array) -> Array:
    """Multiply real rows by a real or complex matrix, in one real product."""
    flat = np.ascontiguousarray(stack).reshape(-1, stack.shape[-1])
    product = flat @ np.ascontiguousarray(matrix).view(np.float64)
    return np.asarray(product.view(matrix.dtype).reshape(*stack.shape[:-1], -1))


def _compress(rows: Array) -> Array:
    """Return few rows with the same cross-products, without squaring their rounding."""
    n_columns, triangle = rows.shape[1], rows[:0]
    if len(rows) <= n_columns:
        return rows
    for part in blocks(len(rows), max(8 * n_columns, 1024)):
        triangle = np.asarray(np.linalg.qr(np.concatenate([triangle, rows[part]]), "r"))
    return triangle
