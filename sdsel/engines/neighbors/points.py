"""The rows in float64, which decides, and in float32, which only rules rows out."""

from typing import NamedTuple, Self, TypeVar

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array, Index
from sdsel.kernels.compiled import inlined, kernel

#: The float32 values in a vector.
WIDTH = 16
FAR, ZERO = np.float32(np.inf), np.float32(0)
POSITIONS = np.arange(64, dtype=np.int32)

#: The float32 values are scaled to about 2**24 at most, unless some are over 2**50
#: times the typical one. Those are outliers, and are clipped so that sums stay finite.
_LARGEST_EXPONENT, _OUTLIER_EXPONENT, CLIP = 24, 50, 2.0**52
#: Where a column's outliers are all equal, as codes for missing values are, clipping
#: confuses no two rows. A lower clip then lets those rows set limits for each other.
_SAFE_CLIP = 2.0**40

_Real = TypeVar("_Real", float, np.float32)


class Points(NamedTuple):
    """The tables that splits pick their training rows and their queries from."""

    #: (row, column).
    train: Array
    queries: Array
    #: Centred, scaled and clipped, as (vector, row, lane) with a column in each lane.
    train32: Array
    queries32: Array
    #: A distance in float32 is about this many times the true one.
    scale: float
    #: Any further column stands for a whole block, as ``one_hot.py`` explains.
    n_numeric: int

    @classmethod
    def of(cls, train: Array, queries: Array) -> Self:
        """Make the float32 copies, once if both sides are one table."""
        tables = [train] if queries is train else [train, queries]
        exponent = int(np.frexp(max(max(X.max(), -X.min()) for X in tables))[1])
        if abs(exponent) > 30:
            # A power of two changes no digit, and keeps squares in range.
            tables, exponent = [np.ldexp(X, -exponent) for X in tables], 0
        # Read-only views, as kernels would compile again for writable arrays.
        tables = [np.broadcast_to(X, X.shape) for X in tables]
        # Medians ignore the outliers that would cost all other rows their precision.
        sample = np.sort(tables[0][:: len(train) // 15 + 1], axis=0)
        centre = sample[len(sample) // 2]
        gaps = np.sort(abs(sample - centre)[sample != centre])
        typical = int(np.frexp(gaps[len(gaps) // 2])[1]) if len(gaps) else exponent
        ordinary = min(exponent, max(typical, -450) + _OUTLIER_EXPONENT)
        factor, n_columns = 2.0 ** (_LARGEST_EXPONENT - ordinary), len(centre)
        clips = np.full(n_columns, CLIP)
        if ordinary < exponent:
            safe = _has_one_outlying_value(np.vstack(tables), centre, factor)
            clips[safe] = _SAFE_CLIP
        copies = [_empty_table(len(X), n_columns) for X in tables]
        for X, copy in zip(tables, copies, strict=True):
            _round(X, centre, factor, clips, copy)
        return cls(tables[0], tables[-1], copies[0], copies[-1], factor**2, n_columns)

    def take32(self, columns: Array) -> tuple[Array, Array]:
        """Copy some columns of the two float32 tables."""
        tables = [self.train32, self.queries32][: 1 + (self.queries is not self.train)]
        copies = [_empty_table(table.shape[1], len(columns)) for table in tables]
        for table, copy in zip(tables, copies, strict=True):
            _gather(table, columns, copy)
        return copies[0], copies[-1]


@inlined
def value32(table: Array, row: Index, column: Index) -> np.float32:
    """Read one value from a float32 table."""
    value: np.float32 = table[np.uintp(column // WIDTH), row, np.uintp(column % WIDTH)]
    return value


@inlined
def term(a: _Real, b: _Real, one_hot: bool) -> _Real:
    """Return what one column adds to the distance between two rows."""
    return (a + b) * (a != b) if one_hot else (a - b) * (a - b)


def _has_one_outlying_value(X: Array, centre: Array, factor: float) -> Array:
    far = abs(X - centre) * factor > _SAFE_CLIP / 2
    low = X.min(axis=0, where=far, initial=np.inf)
    return np.asarray(low == X.max(axis=0, where=far, initial=-np.inf))


def _empty_table(n_rows: int, n_columns: int) -> Array:
    table = aligned((count_blocks(n_columns, WIDTH), n_rows, WIDTH))
    table[-1] = 0  # idle lanes must hold numbers too
    return table


@kernel
def _round(
    rows: Array, centre: Array, factor: float, clips: Array, table: Array
) -> None:
    for row in range(len(rows)):
        for j in range(len(centre)):
            value = (rows[row, j] - centre[j]) * factor
            table[j // WIDTH, row, j % WIDTH] = min(max(value, -clips[j]), clips[j])


@kernel
def _gather(source: Array, columns: Array, target: Array) -> None:
    for row in range(source.shape[1]):
        for j in range(len(columns)):
            target[j // WIDTH, row, j % WIDTH] = value32(source, row, columns[j])
