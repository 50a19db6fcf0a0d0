"""Finding the columns that add nothing: constants, and copies of earlier ones."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np
from scipy import sparse

from sdsel.core.types import Array, Table

_SAMPLE_ROWS = 48


def find_redundant(X: Table) -> tuple[Array, Array]:
    """Return a mask of the constant columns, and the first column that equals each.

    `X` is an array or a sparse matrix of numbers. NaN equals NaN.
    """
    describe = _describe_sparse if sparse.issparse(X) else _describe_dense
    constant, contents = describe(X)
    original, first_with = np.arange(X.shape[1]), dict[Hashable, int]()
    for column, content in contents:
        original[column] = first_with.setdefault(content, column)
    return constant, original


def require_variation(constant: Array) -> None:
    """Refuse a table in which no column varies."""
    if constant.all():
        raise ValueError(
            f"All {len(constant)} column(s) of X are constant, so there is nothing to "
            "learn from."
        )


def _describe_dense(X: Table) -> tuple[Array, Iterable[tuple[int, Hashable]]]:
    # A few rows clear most columns, which saves reading the rest.
    sample = _bits(X[:: len(X) // _SAMPLE_ROWS + 1].T)
    constant = (sample == sample[:, :1]).all(axis=1)
    for column in np.flatnonzero(constant):
        constant[column] = (_bits(X[:, column]) == sample[column, 0]).all()
    keys = sample.view(f"V{sample[0].nbytes}")[:, 0].tolist()
    counts = Counter(keys)
    suspects = (j for j, key in enumerate(keys) if counts[key] > 1)
    return constant, ((j, _bits(X[:, j]).tobytes()) for j in suspects)


def _describe_sparse(X: Table) -> tuple[Array, Iterable[tuple[int, Hashable]]]:
    X = sparse.csc_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    rows, values = (np.split(a, X.indptr[1:-1]) for a in (X.indices, _bits(X.data)))
    constant = [
        not len(v) or (len(v) == X.shape[0] and (v == v[0]).all()) for v in values
    ]
    contents = ((r.tobytes(), v.tobytes()) for r, v in zip(rows, values, strict=True))
    return np.array(constant), enumerate(contents)


def _bits(values: Array) -> Array:
    """Return integers that are equal just where the values are, or both are NaN."""
    if values.dtype.kind != "f":
        return np.ascontiguousarray(values)
    # Adding zero merges -0.0 with 0.0.
    floats = np.ascontiguousarray(values, dtype=np.float64) + 0.0
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.int64)
