"""Columns as a tree sees them: in float32, with nearly equal values tied, and ranked."""

import numpy as np

from sdsel.core.types import Array

#: scikit-learn never cuts between neighbouring values that are this close.
_RESOLUTION = np.float32(1e-7)
#: The largest share of a column that may lie in chains of close values.
_MOST_CHAINED = 0.01


def round_columns(block: Array) -> tuple[Array, Array]:
    """Return (column, row) values, infinite where missing, and which columns overflow."""
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(block.T, dtype=np.float32)
    overflows = np.isinf(values).any(axis=1)
    values[~np.isfinite(values)] = np.inf
    return values, overflows


def rank_columns(values: Array) -> tuple[Array, Array, Array]:
    """Tie close values to the lowest of them. Return values, ranks and doubtful columns.

    In a chain of close values, the ends need not be close. A refit can cut between
    them in a node that lacks the links, so a column with many of those is doubtful.
    """
    n_columns, n_rows = values.shape
    order = values.argsort(axis=1) + n_rows * np.arange(n_columns)[:, None]
    ascending = values.take(order)
    rises = np.ones(values.shape, dtype=bool)
    rises[:, 1:] = ascending[:, 1:] > ascending[:, :-1] + _RESOLUTION
    tied = np.maximum.accumulate(np.where(rises, ascending, -np.inf), axis=1)
    n_chained = (ascending > tied + _RESOLUTION).sum(axis=1)
    levels = np.where(tied == np.inf, n_rows, rises.cumsum(axis=1, dtype=np.int32) - 1)
    result, ranks = np.empty(values.size, np.float32), np.empty(values.size, np.int32)
    result[order], ranks[order] = tied, levels
    doubtful = n_chained > _MOST_CHAINED * n_rows
    return result.reshape(values.shape), ranks.reshape(values.shape), doubtful
