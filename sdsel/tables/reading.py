"""Reading users' tables: arrays, lists, sparse matrices and data frames."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import filterfalse
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.messages import listing
from sdsel.core.types import Array, Table

NOT_NUMBERS = (str, bytes, date, time, timedelta, np.datetime64, np.timedelta64)
_WIDE = "Int128", "UInt128"


def is_frame(X: Table) -> bool:
    """Tell whether `X` is a data frame of any library."""
    if isinstance(X, np.ndarray):
        return False
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    return is_pandas or nw.dependencies.is_into_dataframe(X)


def column_labels(X: Table) -> list[Any] | None:
    """Return a frame's column labels, of whatever type, or None for other tables."""
    if not is_frame(X):
        return None
    if nw.dependencies.is_pandas_dataframe(X):
        return list(X.columns.tolist())
    return list(X.column_names if nw.dependencies.is_pyarrow_table(X) else X.columns)


def plain_label(label: object) -> Any:
    """Return a column label in a type that pickle and JSON always have."""
    return label if type(label) in (int, float) else str(label)


def as_table(X: Table) -> Table:
    """Check that `X` is a non-empty table, whatever its cells hold.

    Frames stay as they are, sparse input becomes CSR or CSC, and the rest an array.
    """
    labels = column_labels(X)
    if labels is not None:
        if len(set(labels)) < len(labels):
            repeated = [label for label, n in Counter(labels).items() if n > 1]
            raise ValueError(
                f"X has duplicate column names: {listing(repeated)}. Rename them."
            )
        if min(X.shape) > 0:
            return narrow_integers(X)
    elif nw.dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Pass X.collect().")
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list | tuple):
        # numpy would turn the numbers beside a text cell into text.
        array = np.asarray(X)
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X  # check_array would cost more than transforming a few rows
    return check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False
    )


def narrow_integers(X: Any) -> Any:
    """Recast the 128-bit integers of a polars frame or series, as numpy has none.

    They get the first type that keeps them apart, which for vast ids is text.
    """
    if nw.dependencies.is_polars_dataframe(X):
        wide = [name for name, dtype in X.schema.items() if str(dtype) in _WIDE]
        return X.with_columns(narrow_integers(X[name]) for name in wide) if wide else X
    if nw.dependencies.is_polars_series(X) and str(X.dtype) in _WIDE:
        pl = nw.dependencies.get_polars()
        for dtype in pl.Int64, pl.UInt64, pl.Float64, pl.String:
            cast = X.cast(dtype, strict=False)
            if (cast.null_count(), cast.n_unique()) == (X.null_count(), X.n_unique()):
                return cast
    return X


def as_numbers(X: Table, *, finite: bool = True, keep_sparse: bool = False) -> Table:
    """Convert a checked table to float64, or float32 if that is what it holds.

    The result may share memory with `X`, so it must not be written to. Missing
    values become NaN, which `finite` refuses.
    """
    labels = column_labels(X)
    if not sparse.issparse(X) and (labels is not None or X.dtype.kind not in "biuf"):
        X = _read_numbers(X, labels or range(X.shape[1]))
    elif not keep_sparse:
        X = densify(X)
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    if finite:
        require_finite(X, labels)
    return X


def plain_columns(X: Table) -> Array:
    """Mark the columns whose type says that they hold numbers or booleans."""
    if not is_frame(X):
        return np.full(X.shape[1], X.dtype.kind in "biuf")
    if nw.dependencies.is_pandas_dataframe(X):
        return np.array([dtype.kind in "biuf" for dtype in X.dtypes])
    dtypes = nw.from_native(X).schema.dtypes()
    return np.array([dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes])


def precision(X: Table) -> Array:
    """Return the relative rounding of each column of a checked table, as stored."""
    if nw.dependencies.is_pandas_dataframe(X):  # narwhals would inspect every object
        names = [str(getattr(dtype, "numpy_dtype", dtype)) for dtype in X.dtypes]
    elif is_frame(X):
        names = [str(dtype).lower() for dtype in nw.from_native(X).schema.dtypes()]
    else:
        names = [X.dtype.name]
    narrow = {name: np.finfo(name).eps for name in ("float16", "float32")}
    eps = [narrow.get(name, np.finfo(np.float64).eps) for name in names]
    return np.broadcast_to(np.array(eps, dtype=np.float64), X.shape[1])


def fits_dense(X: Table) -> bool:
    """Tell whether `X` is dense already or would fit the memory budget if it were."""
    return not sparse.issparse(X) or 8 * X.shape[0] * X.shape[1] <= MEMORY_BUDGET


def densify(X: Table) -> Any:
    """Return a sparse matrix as an array, within the memory budget."""
    if not fits_dense(X):
        raise ValueError(
            f"This sparse X of {X.shape[0]} x {X.shape[1]} would take more than "
            f"{MEMORY_BUDGET >> 20} MB as a dense array. Reduce it first, for "
            "example with TruncatedSVD, or pass X.toarray() if memory allows."
        )
    return X.toarray() if sparse.issparse(X) else X


def require_finite(X: Table, labels: Sequence[Any] | None = None) -> None:
    """Refuse NaN and infinity in a float table, and name their columns."""
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):
            return
    if sparse.issparse(X):
        cells = X.tocoo()
        columns = np.unique(cells.col[~np.isfinite(cells.data)])
    else:
        columns = np.flatnonzero(~np.isfinite(X).all(axis=0))
    if len(columns):
        raise ValueError(
            "Input contains NaN, missing values or infinity in column(s) "
            f"{listing(labels[j] if labels else j for j in columns)}. "
            "Impute or drop them first, for example with SimpleImputer."
        )


def take_rows(X: Table, rows: Array | slice) -> Table:
    """Return some rows of a checked table or series, in one of the same kind."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    if hasattr(X, "iloc"):  # narwhals would turn the positions into a list
        return X.take(np.arange(len(X))[rows])
    return nw.from_native(X, allow_series=True)[rows].to_native()


def take_metadata(params: dict[str, Any], index: Array, n_rows: int) -> dict[str, Any]:
    """Index the parameters that have a value per row, and keep the others."""

    def take(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
        return np.asarray(value)[index] if shape[:1] == (n_rows,) else value

    return {name: take(value) for name, value in params.items()}


def stack_rows(top: Table, bottom: Table) -> Table:
    """Join two checked tables of one kind that have the same columns."""
    if is_frame(top):
        frames = [nw.from_native(X, eager_only=True) for X in (top, bottom)]
        return nw.concat(frames).to_native()
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    return np.concatenate([top, bottom])


def take_columns(X: Table, columns: Array) -> Table:
    """Return some columns of a checked table, in a table of the same kind."""
    if hasattr(X, "iloc"):
        return X.take(columns, axis=1)
    if is_frame(X):
        return nw.from_native(X)[:, columns.tolist()].to_native()
    return X[:, columns]


def shuffle_columns(X: Table, columns: Array, order: Array) -> Table:
    """Return a copy of a table in which some columns have their rows in `order`."""
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy()
        for j in columns:
            X.isetitem(j, X.iloc[:, j].array.take(order))
        return X
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        shuffled = (frame[:, j][order] for j in columns.tolist())
        return frame.with_columns(*shuffled).to_native()
    moved = np.isin(np.arange(X.shape[1]), columns)
    if sparse.issparse(X):
        return X.multiply(~moved).tocsr() + X[order].multiply(moved)
    return np.where(moved, X[order], X)


def read_as_floats(
    tables: Sequence[Table], convert: Callable[[int, list[Any]], Iterable[float]]
) -> Array:
    """Read tables with the same columns, one after another, as one array.

    `plain_columns` are read whole. For each other, `convert` gets its position and its
    distinct cells, and gives their floats. The result may share memory with a table.
    """
    plain = np.logical_and.reduce([plain_columns(X) for X in tables])
    if plain.all():
        arrays = [frame_cells(X) if is_frame(X) else densify(X) for X in tables]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    values = np.empty((sum(X.shape[0] for X in tables), len(plain)))
    if len(numbers := np.flatnonzero(plain)):
        parts = [take_columns(X, numbers) for X in tables]
        values[:, numbers] = read_as_floats(parts, convert)
    for j in np.flatnonzero(~plain).tolist():
        cells, positions = distinct_cells(tables, j)
        values[:, j] = np.fromiter(convert(j, cells), np.float64)[positions]
    return values


def frame_cells(X: Table) -> Array:
    """Return a frame of `plain_columns` as an array, with NaN for its gaps."""
    pandas = nw.dependencies.is_pandas_dataframe(X)
    dtypes = set(X.dtypes if pandas else nw.from_native(X).schema.dtypes())
    if pandas and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in dtypes):
        return np.asarray(X.to_numpy())
    frame = nw.from_native(X, eager_only=True)
    if not pandas and all(t.is_float() or t.is_integer() for t in dtypes):
        return np.asarray(frame.to_numpy())
    return np.array(list(map(_column_cells, frame.iter_columns()))).T


def _column_cells(column: nw.Series[Any]) -> Array:
    cells = np.asarray(column.to_numpy())
    if cells.dtype == object:  # decimals, or booleans with gaps
        cells = np.where(column.is_null().to_numpy(), np.nan, cells)
    return cells if cells.dtype.kind in "iuf" else cells.astype(np.float64)


def distinct_cells(tables: Sequence[Table], j: int) -> tuple[list[Any], Array]:
    """List a column's cells with few repeats, and each row's place in that list."""
    cells: list[Any] = []
    positions = []
    for distinct, codes in (_factorise(X, j) for X in tables):
        positions.append(len(cells) + codes)
        cells += distinct
    return cells, np.concatenate(positions)


def _factorise(X: Table, j: int) -> tuple[list[Any], Array]:
    if nw.dependencies.is_pandas_dataframe(X):
        column = X.iloc[:, j]
        if column.dtype != object:  # in objects, it would merge None with NaN
            with suppress(NotImplementedError):  # for Arrow's lists
                codes, distinct = column.array.factorize(use_na_sentinel=False)
                return distinct.tolist(), codes.astype(np.intp)
        cells = column.tolist()
    elif is_frame(X):
        cells = nw.from_native(X)[:, j].to_list()
    else:
        column = densify(X[:, [j]])[:, 0]
        # tolist would turn fine times into integers.
        cells = list(column) if column.dtype.kind in "mM" else column.tolist()
    # Floats seldom repeat, and cells such as lists have no hash.
    if set(map(type, cells)) != {float}:
        with suppress(TypeError):
            code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
            return list(code_of), np.fromiter(map(code_of.get, cells), np.intp)
    return cells, np.arange(len(cells))


def _read_numbers(X: Table, labels: Sequence[Any]) -> Array:
    text = {}

    def convert(j: int, cells: list[Any]) -> list[float]:
        if any(isinstance(c, NOT_NUMBERS) and not is_missing(c) for c in cells):
            text[labels[j]] = cells
            return [np.nan] * len(cells)
        try:
            return to_floats(cells)
        except TypeError as error:
            raise TypeError(f"{error}, in column {labels[j]!r}.") from None

    values = read_as_floats([X], convert)
    refuse_text(text)
    return values


def to_floats(cells: list[Any]) -> list[float]:
    """Convert cells that are numbers or gaps."""
    return [np.nan if is_missing(cell) else float(cell) for cell in cells]


def refuse_text(columns: Mapping[Any, Iterable[Any]]) -> None:
    """Refuse in one error all the columns given, by label, as not being numbers."""
    if faults := [
        f"Column {label!r} holds text or dates, such as "
        f"{listing([cell_at_fault(cells)])}."
        for label, cells in columns.items()
    ]:
        raise ValueError(
            f"{' '.join(faults)} Numbers are needed here: convert or encode these, or "
            "leave them out with ManualSelector."
        )


def cell_at_fault(cells: Iterable[Any]) -> Any:
    """Return a cell that cannot be read as a number, or else the first one."""
    present = [cell for cell in cells if not is_missing(cell)]
    return next(filterfalse(reads_as_number, present), present[0])


def reads_as_number(cell: Any) -> bool:
    """Tell whether a cell is a number, or text that spells one."""
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return not isinstance(cell, np.datetime64 | np.timedelta64)


def is_missing(cell: Any) -> bool:
    """Tell whether a cell is None, NaN, NaT or pandas' NA."""
    # NA compares as NA, which is neither True nor False.
    return cell is None or not (
        (same := cell == cell) is True or same is np.True_ or np.ndim(same)
    )
