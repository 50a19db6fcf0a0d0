"""Ordering unrelated subsets, and their columns, so that neighbours start alike."""

import numpy as np

from sdsel.core.batches import NOTHING, Subsets
from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.core.vectors import count_bits, lowest_bit

#: Subsets are ordered this many at a time, so that an integer holds any set of them.
_BLOCK = 64


def line_up(batch: Subsets) -> tuple[Subsets, Array]:
    """Return the same subsets in a better order, and where each came from."""
    table, sizes = np.ascontiguousarray(batch.items), batch.sizes()
    lined, sources = np.full(table.shape, -1), np.empty(len(table), np.intp)
    holders = np.zeros(table.max() + 1, np.int64)
    sharers = np.empty(table.shape[1] + 1, np.int64)
    _line_up(table, sizes, holders, sharers, lined, sources)
    return Subsets(NOTHING, lined), sources


@kernel
def _line_up(
    table: Array,
    sizes: Array,
    holders: Array,
    sharers: Array,
    lined: Array,
    sources: Array,
) -> None:
    """Follow each subset with one that shares the longest start with it.

    Of the subsets still waiting, `holders` has those that hold each column, and
    `sharers` those that hold each start of the last one.
    """
    for first in range(0, len(table), _BLOCK):
        stop, waiting, depth = min(first + _BLOCK, len(table)), 0, 0
        for source in range(first, stop):
            waiting |= 1 << (source - first)
            for j in range(sizes[source]):
                holders[np.uintp(table[source, j])] |= 1 << (source - first)
        sharers[0] = waiting
        for at in range(first, stop):
            while not sharers[depth] & waiting:
                depth -= 1
            place = int(np.intp(lowest_bit(sharers[depth] & waiting)))
            own, source = 1 << place, first + place
            row, sources[at] = lined[at, : sizes[source]], source
            waiting ^= own
            for j in range(depth):
                row[j] = lined[at - 1, j]
                holders[np.uintp(row[j])] ^= own
            count = depth
            for column in table[source, : len(row)]:
                if holders[np.uintp(column)] & own:
                    holders[np.uintp(column)] ^= own
                    row[np.uintp(count)], count = column, count + 1
            while depth < len(row) and sharers[depth] & waiting:
                sharers[depth + 1] = _lead(
                    row[depth:], holders, sharers[depth] & waiting
                )
                depth += 1


@inlined
def _lead(columns: Array, holders: Array, subsets: int) -> int:
    """Move first the column that most of some subsets hold, and return those."""
    best, most = 0, 0
    for j in range(len(columns)):
        count = count_bits(holders[np.uintp(columns[j])] & subsets)
        if count > most:
            best, most = j, count
        if count == count_bits(subsets):
            break
    columns[0], columns[best] = columns[best], columns[0]
    return int(holders[np.uintp(columns[0])] & subsets)
