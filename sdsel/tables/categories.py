"""Reading a table of mixed types as floats, with codes in place of text."""

from collections.abc import Sequence
from enum import Enum
from itertools import filterfalse
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sdsel.core.types import Array, Table
from sdsel.tables.reading import (
    NOT_NUMBERS,
    column_labels,
    is_frame,
    is_missing,
    read_as_floats,
    to_floats,
)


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
    #: How the gaps of each column that is not plain were written: None, NaN or NA.
    gaps: dict[int, list[Any]]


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
    typed = categorical_columns(tables[0])
    coded = Coded(np.empty(0), [Kind.NUMBERS] * len(typed), {}, {})

    def convert(j: int, cells: list[Any]) -> list[float]:
        coded.kinds[j] = kind = _find_kind(cells, typed[j])
        if gaps := list(filter(is_missing, cells)):
            coded.gaps[j] = gaps
        if kind is Kind.NUMBERS or (kind is Kind.CODES and _floats_differ(cells)):
            return to_floats(cells)
        return _code_cells(cells, j, coded)

    values = read_as_floats(tables, convert)
    return coded._replace(values=np.require(values, np.float64, ["C", "W", "A", "E"]))


def name_columns(X: Table) -> list[Any]:
    """Return the columns' labels, or else their positions, for a message."""
    return column_labels(X) or list(range(X.shape[1]))


def _find_kind(cells: list[Any], categorical: bool) -> Kind:
    present = [cell for cell in cells if not is_missing(cell)]
    if present and all(isinstance(cell, str) for cell in present):
        return Kind.TEXT
    if all(hasattr(c, "__float__") and not isinstance(c, NOT_NUMBERS) for c in present):
        return Kind.CODES if categorical else Kind.NUMBERS
    return Kind.OTHER


def _floats_differ(cells: list[Any]) -> bool:
    """Tell whether different numbers stay so as floats, which vast ids may not."""
    present = set(filterfalse(is_missing, cells))
    return len(set(map(float, present))) == len(present)


def _code_cells(cells: list[Any], j: int, coded: Coded) -> list[float]:
    """Return the code of each cell, and note the column's levels."""
    texts = [None if is_missing(cell) else str(cell) for cell in cells]
    cell_of = dict(zip(texts, cells, strict=True))
    code_of = {t: i for i, t in enumerate(sorted(t for t in cell_of if t is not None))}
    coded.levels[j] = [cell_of[text] for text in code_of]
    return [np.nan if text is None else code_of[text] for text in texts]
