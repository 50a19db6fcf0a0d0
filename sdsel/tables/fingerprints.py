"""Numbers that stand for the rows of any table, so that equal rows are found fast.

Rows with equal cells have equal fingerprints, and a gap equals a gap. Two other rows
share one with a chance of about 2**-64.
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from sdsel.core.limits import blocks
from sdsel.core.types import Array, Table
from sdsel.tables.reading import is_frame, is_missing

#: The cells hashed at a time, few enough to stay in cache.
_BLOCK_CELLS = 2**15


def as_comparable(X: Table) -> Table:
    """Return a 2d array or CSR matrix of numbers that are equal where the cells are."""
    if sparse.issparse(X):
        X = sparse.csr_array(X.real, dtype=np.float64, copy=True)
        X.sum_duplicates()
        return X
    if is_frame(X):
        return _frame_as_numbers(X)
    try:
        X = np.asarray(X)
    except ValueError:  # rows of unequal lengths
        return _codes(X)[:, None]
    X = X.reshape(len(X), -1)
    return X if X.dtype.kind in "biuf" else np.array([_codes(c) for c in X.T]).T


def fingerprints(X: Table, seed: int = 0) -> Array:
    """Return a 64-bit hash of each row of a table from `as_comparable`.

    Hashes of different columns, with different seeds, add up to a hash of them all.
    """
    salts = np.random.PCG64(seed).random_raw(X.shape[1]) | np.uint64(1)
    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, dtype=np.uint64)
        np.cumsum(_mix(X.data, salts[X.indices]), out=sums[1:])
        return np.asarray(np.diff(sums[X.indptr]))
    parts = blocks(len(X), _BLOCK_CELLS // max(X.shape[1], 1))
    hashes = [np.einsum("ij->i", _mix(X[rows], salts)) for rows in parts]
    return np.asarray(np.concatenate(hashes))


def _mix(values: Array, salts: Array) -> Array:
    """Scatter the bits of each cell. Zero stays zero, as a sparse matrix needs."""
    floats = np.add(values, 0.0, dtype=np.float64)  # merges -0.0 with 0.0
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    bits ^= bits >> 32
    bits *= salts
    bits ^= bits >> 32
    return np.asarray(bits)


def _frame_as_numbers(X: Table) -> Array:
    if nw.dependencies.is_pandas_dataframe(X):
        if all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(X.dtypes)):
            return np.asarray(X.to_numpy())
        columns = [_pandas_column(column) for _, column in X.items()]
    else:
        frame = nw.from_native(X, eager_only=True)
        if all(t.is_float() or t.is_integer() for t in set(frame.schema.dtypes())):
            return np.asarray(frame.to_numpy())
        columns = [_other_column(column) for column in frame.iter_columns()]
    return np.array(columns, dtype=np.float64).T


def _pandas_column(column: Any) -> Array:
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    with suppress(TypeError, NotImplementedError):  # cells such as lists have no hash
        return np.asarray(column.factorize()[0])
    return _codes(column)


def _other_column(column: nw.Series[Any]) -> Array:
    if column.dtype in (nw.String, nw.Categorical, nw.Enum):
        column = column.cast(nw.String).rank("dense")
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return np.asarray(column.cast(nw.Float64).to_numpy())
    return _codes(column.to_list())


def _codes(cells: Iterable[Any]) -> Array:
    """Give each different cell a number, in order of appearance."""
    codes: dict[Hashable, int] = {}

    def code(cell: Any) -> int:
        if not isinstance(cell, Hashable):
            cell = repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)
        return codes.setdefault(None if is_missing(cell) else cell, len(codes))

    return np.fromiter(map(code, cells), dtype=np.intp)
