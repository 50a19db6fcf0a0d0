"""Finding the columns that add nothing: constants, and copies of earlier ones."""

import numpy as np
from scipy import sparse

from sdsel.core.types import Array, Table
from sdsel.tables.fingerprints import (
    as_comparable,
    cell_bits,
    find_equals,
    fingerprints,
)

_SAMPLE_ROWS = 48


def find_redundant(X: Table) -> tuple[Array, Array]:
    """Return a mask of the constant columns, and the first column that equals each.

    `X` is an array or a sparse matrix of numbers. NaN equals NaN.
    """
    columns = as_comparable(X.T)
    if sparse.issparse(X):  # a constant column equals itself, moved down by a row
        constant = fingerprints(columns[:, 1:]) == fingerprints(columns[:, :-1])
    else:
        # A few rows clear most columns, which saves reading the rest.
        sample = cell_bits(columns[:, :: len(X) // _SAMPLE_ROWS + 1])
        constant = (sample == sample[:, :1]).all(axis=1)
        for j in np.flatnonzero(constant):
            constant[j] = (cell_bits(columns[j]) == sample[j, 0]).all()
    return constant, find_equals(columns, _SAMPLE_ROWS)


def require_variation(constant: Array) -> None:
    """Refuse a table in which no column varies."""
    if constant.all():
        raise ValueError(
            f"All {len(constant)} column(s) of X are constant, so there is nothing to "
            "learn from."
        )
