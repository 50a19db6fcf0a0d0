"""Warnings about data that is valid, but very likely not what the user meant."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sdsel.core.messages import listing, warn
from sdsel.core.types import Array, Table
from sdsel.tables.reading import as_numbers, plain_columns, take_columns, take_rows

#: Two of the warnings, as patterns to mute.
ROW_COUNTER_WARNING = "(?s)Column .* looks like a row counter"
SAVED_INDEX_WARNING = "(?s)Column .* only numbers the rows"
#: In fewer rows, measurements can look like a count by chance.
_LEAST_ROWS = 20
_SAMPLE_ROWS = 500
#: A count that has lost rows, as to a split, still fills this share of its range.
_LEAST_FILL = 0.3
#: Classes are in blocks if they change at most this share as often as shuffled ones.
_MOST_CHANGES = 0.5


def find_saved_indices(values: Array, X: Table) -> Array:
    """Return the columns of `X`, as `values`, that count its rows from 0 or 1.

    Neighbouring rows are often alike, as the visits of one customer are. Random splits
    then make such a column look predictive. It may have lost rows to an earlier split,
    and it may be shuffled if the frame's index still shows the file's order.
    """
    if len(values) < _LEAST_ROWS:
        return np.empty(0, dtype=np.intp)
    head = np.sort(values[:_LEAST_ROWS], axis=0)
    likely = (head == head.round()).all(axis=0) & (head[1:] > head[:-1]).all(axis=0)
    index = np.asarray(X.index) if hasattr(X, "iloc") else None
    found = [j for j in np.flatnonzero(likely) if _counts_rows(values[:, j], index)]
    return np.array(found, dtype=np.intp)


def warn_of_saved_indices(columns: Array, names: Sequence[Any] | None) -> None:
    """Name the columns from `find_saved_indices` that were left out."""
    if len(columns):
        warn(
            f"Column {listing(j if names is None else names[j] for j in columns)} only "
            "numbers the rows, as a saved index does, so it was left out. To keep it, "
            "name it in fixed, or give cv the splits that suit such ordered rows."
        )


def warn_of_row_counters(
    X: Table, chosen_columns: Iterable[int], names: Sequence[Any] | None, y: Any
) -> None:
    """Name the chosen columns that only number the rows of a file sorted by `y`."""
    if counters := find_row_counters(X, chosen_columns, y):
        warn(
            f"Column {listing(j if names is None else names[j] for j in counters)} was "
            "chosen, but looks like a row counter or an id, in rows that were sorted "
            "by the target. If so, it says nothing about new rows: drop it."
        )


def find_row_counters(X: Table, columns: Iterable[int], y: Any) -> list[int]:
    """Return those of the columns that number the rows in the order of the target."""
    if y is None or len(y.shape) != 1 or X.shape[0] < _LEAST_ROWS:
        return []
    columns = np.fromiter(columns, dtype=np.intp)
    if not len(columns := columns[plain_columns(X)[columns]]):
        return []
    # Few columns have no ties and order the target, even in a sample of the rows.
    rows = slice(None, None, X.shape[0] // _SAMPLE_ROWS + 1)
    sample, codes = _numbers(take_rows(X, rows), columns), _code(np.asarray(y)[rows])
    untied = np.diff(np.sort(sample, axis=0), axis=0).all(axis=0)
    return [
        int(j)
        for j in columns[untied][_sorts(sample.T[untied].argsort(), codes)]
        if (order := _counting_order(_numbers(X, np.array([j]))[:, 0])) is not None
        and (every := _code(np.asarray(y))).any()
        and _sorts(order, every)
    ]


def warn_of_misaligned_index(X: Table, y: Any, name: str = "y") -> None:
    """Warn if `y` has the index labels of `X` in another order."""
    rows, own = getattr(X, "index", None), getattr(y, "index", None)
    if rows is None or own is None or callable(rows) or callable(own):
        return  # a list has a method of that name
    if len(rows) != len(own) or rows.equals(own) or rows.nlevels != own.nlevels:
        return
    # An index of another type may still have the same labels in the same order.
    if rows.isin(own).all() and own.isin(rows).all() and list(rows) != list(own):
        warn(
            f"{name} has the same index labels as X, but in another order. Rows are "
            f"matched by position. To match them by index, pass {name}.loc[X.index]."
        )


def _counts_rows(column: Array, index: Array | None) -> bool:
    ascending = np.sort(column)
    gaps = np.diff(ascending)
    fills = ascending[0] >= 0 and len(column) >= _LEAST_FILL * ascending[-1]
    if not (fills and gaps.min() == 1 and (gaps == gaps.round()).all()):
        return False
    numbered = index is not None and index.dtype.kind in "iu"
    if numbered and any((column - start == index).all() for start in (0, 1)):
        return True
    return bool((column == ascending).all() and column[0] < 2 * gaps.max())


def _numbers(X: Table, columns: Array) -> Array:
    return np.asarray(as_numbers(take_columns(X, columns), finite=False), np.float64)


def _counting_order(values: Array) -> Array | None:
    """Return the order in which some values count up, or None if they don't.

    Measurements tie, or crowd in the middle of their range. A count does neither,
    also when it has been rescaled, or its rows shuffled or sampled.
    """
    if not len(values) or not np.isfinite(values).all():
        return None
    order = np.argsort(values)
    with np.errstate(all="ignore"):
        gaps = np.diff(values[order])
        steps = gaps / gaps.min()
        if not np.isfinite(steps).all():
            return None
    # Ids often jump between batches, so a tenth of the gaps may be of any size.
    usual = np.sort(steps)[: len(steps) * 9 // 10]
    if np.abs(usual - usual.round()).max() < 0.01 and usual.mean() * _LEAST_FILL < 1:
        return order
    # Ids with wide gaps show only by being whole, in file order and evenly spread.
    if (values != values.round()).any() or (np.abs(np.diff(order)) != 1).any():
        return None
    even = np.corrcoef(steps.cumsum(), np.arange(len(steps)))[0, 1] > 0.995
    return order if even else None


def _code(y: Array) -> Array:
    sortable = y if y.dtype.kind in "biufV" else y.astype(str)
    return np.unique(sortable, return_inverse=True)[1]


def _sorts(orders: Array, codes: Array) -> Array:
    """Tell for each order whether it puts classes in blocks, or quantities in order."""
    counts, steps = np.bincount(codes), np.diff(codes[orders])
    if_shuffled = len(codes) - counts @ counts / len(codes)
    in_blocks = np.count_nonzero(steps, axis=-1) <= _MOST_CHANGES * if_shuffled
    return np.asarray(in_blocks | (steps >= 0).all(-1) | (steps <= 0).all(-1))
