"""Reading a table of mixed types as floats, with codes in place of text."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from enum import Enum
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from sdsel.core.types import Array, Table
from sdsel.tables.reading import (
    as_numbers,
    column_labels,
    densify,
    is_frame,
    is_missing,
    take_columns,
)

_DATES = (date, time, timedelta, np.datetime64, np.timedelta64)


class Kind(Enum):
    """What a column holds, besides gaps."""

    NUMBERS = "numbers"
    #: Numbers in a column of the type ``category``.
    CODES = "codes"
    TEXT = "text"
    #: Dates, or a mixture of text with other values.
    OTHER = "other"


class Coded(NamedTuple):
    """The rows of some tables, one after another, as float64. A gap is NaN."""

    values: Array
    kinds: list[Kind]
    #: For each column that is coded, the cells that 0, 1, ... stand for, ascending.
    levels: dict[int, list[Any]]
    #: For each such column with gaps, how they were written: None, NaN or NA.
    gaps: dict[int, list[Any]]


def plain_columns(X: Table) -> Array:
    """Mark the columns whose type says that they hold numbers or booleans."""
    if not is_frame(X):
        return np.full(X.shape[1], X.dtype.kind in "biuf")
    if nw.dependencies.is_pandas_dataframe(X):
        return np.array([dtype.kind in "biuf" for dtype in X.dtypes])
    dtypes = nw.from_native(X).schema.dtypes()
    return np.array([dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes])


def categorical_columns(X: Table) -> Array:
    """Mark the columns of the type ``category``."""
    if not is_frame(X):
        return np.zeros(X.shape[1], dtype=bool)
    if nw.dependencies.is_pandas_dataframe(X):
        return np.array([dtype.name == "category" for dtype in X.dtypes])
    dtypes = nw.from_native(X).schema.dtypes()
    return np.array([dtype in (nw.Categorical, nw.Enum) for dtype in dtypes])


def code_tables(tables: Sequence[Table]) -> Coded:
    """Code tables with the same columns. The result may share memory with a table."""
    plain = np.logical_and.reduce([plain_columns(X) for X in tables])
    kinds = [Kind.NUMBERS] * len(plain)
    if plain.all():
        return Coded(_stack_numbers(tables), kinds, {}, {})
    values = np.empty((sum(X.shape[0] for X in tables), len(plain)))
    coded, categorical = Coded(values, kinds, {}, {}), categorical_columns(tables[0])
    if len(numbers := np.flatnonzero(plain)):
        values[:, numbers] = _stack_numbers([take_columns(X, numbers) for X in tables])
    for j in np.flatnonzero(~plain).tolist():
        cells: list[Any] = []
        positions = np.concatenate([_list_cells(X, j, cells) for X in tables])
        kinds[j] = _find_kind(cells, categorical[j])
        values[:, j] = _code_cells(cells, j, coded)[positions]
    return coded


def name_columns(X: Table) -> list[Any]:
    """Return the columns' labels, or else their positions, for a message."""
    return column_labels(X) or list(range(X.shape[1]))


def _stack_numbers(tables: Sequence[Table]) -> Array:
    arrays = [as_numbers(X, finite=False) for X in tables]
    stacked = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    return np.require(stacked, np.float64, ["C", "W", "A", "E"])


def _list_cells(X: Table, j: int, cells: list[Any]) -> Array:
    """Append a column's distinct cells to `cells`, and return each row's position."""
    start = len(cells)
    if nw.dependencies.is_pandas_dataframe(X):
        column = X.iloc[:, j]
        if column.dtype != object:  # in objects, it would merge None with NaN
            positions, distinct = column.array.factorize(use_na_sentinel=False)
            cells += distinct.tolist()
            return np.asarray(start + positions)
        every = column.tolist()
    elif is_frame(X):
        every = nw.from_native(X)[:, j].to_list()
    else:
        every = (densify(X[:, [j]])[:, 0] if sparse.issparse(X) else X[:, j]).tolist()
    try:
        position_of = {cell: i for i, cell in enumerate(dict.fromkeys(every), start)}
    except TypeError:  # lists, say, which only a user's own transformer can read
        cells += every
        return np.arange(start, len(cells))
    cells += position_of
    return np.fromiter(map(position_of.__getitem__, every), np.intp, len(every))


def _find_kind(cells: list[Any], categorical: bool) -> Kind:
    present = [cell for cell in cells if not is_missing(cell)]
    if present and all(isinstance(cell, str) for cell in present):
        return Kind.TEXT
    if all(hasattr(c, "__float__") and not isinstance(c, _DATES) for c in present):
        return Kind.CODES if categorical else Kind.NUMBERS
    return Kind.OTHER


def _code_cells(cells: list[Any], j: int, coded: Coded) -> Array:
    """Return the float of each cell, and note the column's levels and gaps."""
    if coded.kinds[j] in (Kind.NUMBERS, Kind.CODES):
        return np.array([np.nan if is_missing(c) else float(c) for c in cells])
    present = {str(cell): cell for cell in cells if not is_missing(cell)}
    code_of = {text: code for code, text in enumerate(sorted(present))}
    coded.levels[j] = [present[text] for text in code_of]
    if gaps := [cell for cell in cells if is_missing(cell)]:
        coded.gaps[j] = gaps
    return np.array([np.nan if is_missing(c) else code_of[str(c)] for c in cells])
