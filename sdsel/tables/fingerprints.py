"""Comparing cells, and finding equal rows fast by numbers that stand for them.

A gap equals a gap, and -0.0 equals 0.0. Equal rows have equal fingerprints, and two
others share one with a chance of about 2**-64.
"""

from collections.abc import Hashable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from sdsel.core.limits import blocks, count_blocks
from sdsel.core.types import Array, Table
from sdsel.tables.reading import (
    distinct_cells,
    is_frame,
    is_missing,
    narrow_integers,
    read_as_floats,
    to_floats,
)

#: The cells hashed at a time, few enough to stay in cache.
_BLOCK_CELLS = 2**15
#: Remainders by this are exact as floats, and equal for no two ids that are near.
_PRIME = 2**53 - 111


def as_comparable(X: Table) -> Table:
    """Return a 2d array or CSR matrix of numbers that are equal where the cells are."""
    if sparse.issparse(X):
        X = sparse.csr_array(X.real, copy=True)
        X.sum_duplicates()
        return X
    if not is_frame(X := narrow_integers(X)):
        try:
            X = np.asarray(X).reshape(len(X), -1)
        except ValueError:  # rows of unequal lengths
            X = np.fromiter(X, object)[:, None]
        if X.dtype.kind in "biuf":
            return X
    return keep_apart(read_as_floats([X], _number_cells), X)


def keep_apart(values: Array, *tables: Table) -> Array:
    """Mend the floats of tables where they merged vast integers. Only for comparing."""
    X = tables[0]
    if values.dtype.kind != "f" or not (is_frame(X) or X.dtype.kind in "iuO"):
        return values
    extents = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
    if len(vast := np.flatnonzero(extents >= _PRIME)):
        values = values.astype(np.float64)
    for j in vast.tolist():
        cells, positions = distinct_cells(tables, j)
        cells = [int(c) % _PRIME if isinstance(c, Integral) else c for c in cells]
        values[:, j] = np.array(to_floats(cells))[positions]
    return values


def cell_bits(values: Array) -> Array:
    """Return a new array of 64-bit words that are equal just where the values are."""
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    floats = np.add(values, 0.0, dtype=np.float64)  # merges -0.0 with 0.0
    floats[np.isnan(floats)] = np.nan
    return np.asarray(floats.view(np.uint64))


def hash_cells(X: Array) -> Array:
    """Return for each cell its part of its row's fingerprint, which is their sum."""
    return _mix(X, _draw_salts(X, 0))


def fingerprints(X: Table, seed: int = 0) -> Array:
    """Return a 64-bit hash of each row of a table from `as_comparable`.

    Hashes of different columns, with different seeds, add up to a hash of them all.
    """
    salts = _draw_salts(X, seed)
    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, dtype=np.uint64)
        np.cumsum(_mix(X.data, salts[X.indices]), out=sums[1:])
        return np.asarray(np.diff(sums[X.indptr]))
    parts = blocks(len(X), _BLOCK_CELLS // max(X.shape[1], 1))
    hashes = [np.einsum("ij->i", _mix(X[rows], salts)) for rows in parts]
    return np.asarray(np.concatenate(hashes))


def find_equals(X: Table, n_glanced: int = 8) -> Array:
    """Return for each row of a table from `as_comparable` the first that equals it.

    A glance at so many columns tells most rows apart, which saves reading the rest.
    """
    firsts = suspects = np.arange(X.shape[0])
    if not sparse.issparse(X):
        glanced = X[:, :: count_blocks(X.shape[1], n_glanced)]
        keys = fingerprints(np.asfortranarray(glanced))
        if not len(suspects := np.flatnonzero(np.isin(keys, repeats(keys)))):
            return firsts
    keys = fingerprints(X if len(suspects) == len(firsts) else X[suspects])
    if len(repeats(keys)):  # which is far quicker to tell than where they are
        _, first, labels = np.unique(keys, return_index=True, return_inverse=True)
        firsts[suspects] = suspects[first[labels]]
    return firsts


def repeats(keys: Array) -> Array:
    """Return the keys that are left if one of each value is taken away."""
    keys = np.sort(keys)
    return np.asarray(keys[1:][keys[1:] == keys[:-1]])


def _number_cells(j: int, cells: list[Any]) -> Iterator[int]:
    """Give each different cell a number, in order of appearance."""
    codes: dict[Hashable, int] = {}
    for cell in cells:
        if cell.__hash__ is None:
            cell = repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)
        yield codes.setdefault(None if is_missing(cell) else cell, len(codes))


def _draw_salts(X: Table, seed: int) -> Array:
    return np.asarray(np.random.PCG64(seed).random_raw(X.shape[1]) | np.uint64(1))


def _mix(values: Array, salts: Array) -> Array:
    """Scatter the bits of each cell. Zero stays zero, as a sparse matrix needs."""
    bits = cell_bits(values)
    bits ^= bits >> 32
    bits *= salts
    bits ^= bits >> 32
    return bits
