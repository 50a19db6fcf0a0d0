"""A large node's sums for each rank of a column, which take the place of a sort."""

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import LANES, WEIGHT, WIDTH, Table, Workspace
from sdsel.engines.forest.sums import RowList, Summary, lanes_below, read
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import compress
from sdsel.kernels.vectors import (
    bits,
    count_bits,
    greatest,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    spread,
    store,
    where,
)


@inlined
def list_ranks(
    ranks: Array, rows: RowList, missing_left: bool, work: Workspace
) -> tuple[int, int, int]:
    """List the rows that a cut can send right. Return their count and range of ranks.

    The rows at a column's lowest value always go left.
    """
    missing, floor = len(ranks), -1 if missing_left else 0
    low, high = spread(np.int32(missing), WIDTH), spread(np.int32(0), WIDTH)
    count = 0
    for block in range(0, rows.size, WIDTH):
        rank = read(ranks, rows, block)
        rank = where(rank == missing, -1 if missing_left else missing, rank)
        listed = (rank > floor) & lanes_below(rows.size - block)
        low, high = where(listed, minimum(low, rank), low), maximum(high, rank)
        compress(work.positions, count, load(LANES, (0,), WIDTH) + block, listed)
        count = compress(work.bins, count, rank, listed)
    return count, int(least(low)), int(greatest(high))


@inlined
def list_rare_ranks(
    table: Table, column: int, rows: RowList, work: Workspace
) -> tuple[int, int, int]:
    """Do the same by looking for a rare column's few rows in the node."""
    state, count, low, high = work.state[0], 0, len(table.labels), 0
    if state.located != state.visit:
        state.located = state.visit
        for position in range(rows.size):
            work.position_of[np.uint32(rows.numbers[position])] = position
    for index in range(table.n_rare[column]):
        row = table.rare_rows[column, index]
        position = min(work.position_of[row], rows.size - 1)
        if rows.numbers[position] == row:
            rank = table.ranks[column, row]
            work.positions[count], work.bins[count] = position, rank
            count, low, high = count + 1, min(low, rank), max(high, rank)
    return count, low, high


@inlined
def close_gaps(work: Workspace, count: int, low: int, high: int) -> int:
    """Renumber the bins from 0, leaving out the empty ones. Return the last."""
    for index in range(count):
        work.occurs[work.bins[index]] = 1
    n_bins = 0
    for word in range(low >> 6, (high >> 6) + 1):
        work.words[word] = bits(load(work.occurs, (64 * word,), 64) != 0)
        store(work.occurs, (64 * word,), spread(np.uint8(0), 64))
        work.before[word] = n_bins
        n_bins += count_bits(work.words[word])
    for index in range(count):
        own, bit = np.uint32(work.bins[index] >> 6), work.bins[index] & 63
        lower = work.words[own] & ((1 << bit) - 1)
        work.bins[index] = work.before[own] + count_bits(lower)
    return n_bins - 1


@inlined
def fill_histogram(work: Workspace, summary: Summary, count: int) -> None:
    """Add the listed rows to the histogram, which its reader leaves at zero."""
    for index in range(count):
        position = work.positions[index]
        weight = work.amounts[WEIGHT, position]
        work.histogram[work.sum_of_row[position], work.bins[index]] += weight
    for other in range(summary.n_classes, summary.n_sums):
        amounts, histogram = work.amounts[work.sums[other].kind], work.histogram[other]
        for index in range(count):
            histogram[work.bins[index]] += amounts[work.positions[index]]
    for index in range(summary.n_sums):
        work.above[index] = 0


@inlined
def find_position(bins: Array, positions: Array, wanted: int) -> int:
    """Return the position of a row in a bin that is not empty."""
    for block in range(0, len(bins), WIDTH):
        found = bits(load(bins, (block,), WIDTH) == wanted)
        if found:
            return int(positions[block + np.int64(lowest_bit(found))])
    return 0
