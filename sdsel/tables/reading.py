"""Reading users' tables: arrays, lists, sparse matrices and data frames."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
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

_NOT_NUMBERS = (str, bytes, date, time, timedelta, np.datetime64, np.timedelta64)


def is_frame(X: Table) -> bool:
    """Tell whether `X` is a data frame of any library."""
    if isinstance(X, np.ndarray):
        return False
    return nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_into_dataframe(
        X
    )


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
            return X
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


def as_numbers(X: Table, *, finite: bool = True, keep_sparse: bool = False) -> Table:
    """Convert a checked table to float64, or float32 if that is what it holds.

    The result may share memory with `X`, so it must not be written to. Missing
    values become NaN, which `finite` refuses.
    """
    labels = column_labels(X)
    if labels is not None:
        X = _frame_to_array(X)
    elif sparse.issparse(X):
        X = X if keep_sparse else densify(X)
    elif X.dtype.kind not in "biuf":
        X = _columns_to_floats(dict(enumerate(X.T)))
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    if finite:
        require_finite(X, labels)
    return X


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


def with_plain_names(X: Table) -> Table:
    """Return a frame whose columns are named ``x0, x1, ...``."""
    names = [f"x{j}" for j in range(X.shape[1])]
    if nw.dependencies.is_pandas_dataframe(X):
        return X.set_axis(names, axis=1)
    frame = nw.from_native(X, eager_only=True)
    return frame.rename(dict(zip(frame.columns, names, strict=True))).to_native()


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


def frame_cells(X: Table) -> Array:
    """Return a frame of numbers and booleans as an array."""
    frame = nw.from_native(X, eager_only=True)
    if all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return np.asarray(frame.to_numpy())
    return _frame_to_array(X)


def _frame_to_array(X: Table) -> Array:
    if nw.dependencies.is_pandas_dataframe(X):
        plain = all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(X.dtypes))
    else:
        dtypes = set(nw.from_native(X).schema.dtypes())
        plain = all(dtype.is_float() or dtype.is_integer() for dtype in dtypes)
    frame = nw.from_native(X, eager_only=True)
    if plain:
        return np.asarray(X.to_numpy() if hasattr(X, "to_numpy") else frame.to_numpy())
    return _columns_to_floats({c.name: _cells(c) for c in frame.iter_columns()})


def _cells(column: nw.Series[Any]) -> Array:
    if column.dtype.is_temporal():
        return np.fromiter(column.to_list(), dtype=object)
    cells = np.asarray(column.to_numpy())
    if cells.dtype.kind in "biuf":
        return cells
    return np.where(column.is_null().to_numpy(), np.nan, cells.astype(object))


def _columns_to_floats(columns: dict[Any, Array]) -> Array:
    refuse_text(
        {
            label: cells
            for label, cells in columns.items()
            if cells.dtype.kind not in "biuf"
            and any(isinstance(cell, _NOT_NUMBERS) for cell in cells)
        }
    )
    return np.array([_to_floats(cells, label) for label, cells in columns.items()]).T


def _to_floats(cells: Array, label: object) -> Array:
    if cells.dtype.kind in "biuf":
        return cells if cells.dtype == np.float32 else cells.astype(np.float64)
    try:
        return np.array([np.nan if is_missing(c) else float(c) for c in cells])
    except TypeError as error:
        raise TypeError(f"{error}, in column {label!r}.") from None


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
