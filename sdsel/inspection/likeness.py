"""Which columns are enough alike that one might stand in for another."""

import numpy as np
from scipy import sparse, stats

from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.types import Array, Table
from sdsel.tables.categories import Kind, code_tables
from sdsel.tables.reading import take_rows

_MOST_ROWS = 2000
_N_BINS, _MOST_LEVELS = 8, 100
#: The chance that any of a table's unrelated pairs is taken for alike.
_FALSE_ALARM = 0.05


def rate_likeness(
    X: Table, truth: Array | None, features: ColumnMap, kept: Array, seed: int
) -> tuple[Array, Array]:
    """Rate each kept feature's likeness to each dropped one, from 0 to 1.

    It is 0 unless they share more than chance would give. Also mark the kept features
    that are related to the target in that sense.
    """
    if not len(kept):
        return np.zeros((0, len(features))), np.zeros(0, dtype=bool)
    n_rows = min(X.shape[0], _MOST_ROWS, MEMORY_BUDGET // (32 * X.shape[1]))
    rows = np.sort(np.random.default_rng(seed).choice(X.shape[0], n_rows, False))
    coded = code_tables([take_rows(X, rows)])
    target = np.zeros(n_rows) if truth is None else truth[rows]
    is_number = np.array([*(kind is Kind.NUMBERS for kind in coded.kinds), True])
    values = np.column_stack([coded.values, target])
    pairs = _rate_columns(values, is_number, features.columns(kept))
    likeness = pairs[:, np.append(features.members, -1)]
    widths_by_axis = features.widths[kept], np.append(features.widths, 1)
    for axis, widths in enumerate(widths_by_axis):
        likeness = np.maximum.reduceat(likeness, np.cumsum(widths) - widths, axis)
    likeness[:, kept] = 0
    return likeness[:, :-1], likeness[:, -1] > 0


def _rate_columns(values: Array, is_number: Array, kept: Array) -> Array:
    values = np.where(np.isfinite(values), values, np.nan)
    ranks = np.nan_to_num(stats.rankdata(values, axis=0, nan_policy="omit"))
    bins = np.where(is_number, np.ceil(ranks * _N_BINS / len(ranks)), ranks)
    level = _FALSE_ALARM / (3 * len(kept) * values.shape[1])
    measures = [
        _correlate(ranks, kept, level, partial=False),
        _correlate(values, kept, level, partial=True),  # a total and its parts
        _cross_tabulate(bins, kept, level),  # categories, gaps and curves
    ]
    return np.asarray(np.max(measures, axis=0))


def _correlate(values: Array, kept: Array, level: float, *, partial: bool) -> Array:
    """Return squared correlations, if `partial` given the other kept columns."""
    known = ~np.isnan(values)
    values = np.nan_to_num(values)
    values = known * (values - values.sum(axis=0) / known.sum(axis=0).clip(1))
    values /= np.linalg.norm(values, axis=0).clip(1e-300)
    own, n_free = values[:, kept], len(values) - 2
    if partial and n_free > 2 * len(kept):
        # Column i of this is what only kept column i has, but for its length.
        unique = np.linalg.pinv(own, 1e-8).T
        unexplained = np.square(values - own @ (unique.T @ values)).sum(axis=0)
        unique /= np.linalg.norm(unique, axis=0).clip(1e-300)
        shared = np.square(unique.T @ values)
        shares, n_free = shared / (shared + unexplained + 1e-12), n_free - len(kept)
    else:
        shares = np.square(own.T @ values)
    return np.where(shares > stats.beta.isf(level, 0.5, n_free / 2), shares, 0)


def _cross_tabulate(bins: Array, kept: Array, level: float) -> Array:
    """Return the square of Cramér's V, less what chance gives."""
    codes = (stats.rankdata(bins, "dense", axis=0).astype(int) - 1) % _MOST_LEVELS
    n_rows, widths = len(codes), codes.max(axis=0) + 1
    starts = np.cumsum(widths) - widths
    rows = np.repeat(np.arange(n_rows), len(widths))
    cells = sparse.csc_array((np.ones(codes.size), (rows, (codes + starts).ravel())))
    # Scaled so, the squares of a cross table add up to 1 + chi-squared / n.
    cells = (cells / np.sqrt(cells.sum(axis=0))).tocsc()
    squares = [
        (cells.T @ cells[:, starts[i] : starts[i] + widths[i]]).power(2).sum(axis=1)
        for i in kept
    ]
    chi2 = n_rows * (np.add.reduceat(squares, starts, axis=1) - 1)
    n_free = np.outer(widths[kept] - 1, widths - 1)
    most = n_rows * (np.minimum.outer(widths[kept], widths) - 1).clip(1)
    return np.where(stats.chi2.sf(chi2, n_free) < level, (chi2 - n_free) / most, 0)
