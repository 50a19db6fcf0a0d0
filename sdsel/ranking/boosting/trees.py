"""The kernel that grows boosted regression trees on binned columns.

A tree is grown on its *drawn* rows, and the *held* ones check each split. Both kinds
are on the first axis of `rows`, and a node is a span of each. Nodes wait on a stack:
a node's larger child takes its place, and the smaller goes on top. Only the smaller
is added up from its rows, since the larger is what that leaves of the parent.

`table` has a column for each row: its weight, then each residual times that weight.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import (
    add_up,
    bits,
    greatest,
    load,
    lowest_bit,
    minimum,
    spread,
    where,
)

#: The columns of a block, whose thresholds are tried side by side.
_WIDTH = 16
_LANES = np.arange(_WIDTH, dtype=np.float32)
_DRAWN, _HELD = 0, 1


class Settings(NamedTuple):
    """How a tree is grown."""

    depth: int
    rate: float
    #: The least weight of drawn rows in a leaf.
    least_leaf: float


class _Stack(NamedTuple):
    depths: Array
    #: By node and kind of row: the start and stop in `rows`, and the sums of `table`.
    spans: Array
    totals: Array
    #: By node, block and bin: the drawn rows' weight and pull, for each column.
    histograms: Array


def grow_trees(
    bins: Array,
    n_bins: int,
    table: Array,
    draws: Array,
    directions: Array,
    settings: Settings,
) -> Array:
    """Grow a tree on each mask of `draws`, and take its steps off `table`.

    Each tree chooses its splits for one weighted sum of the residuals, its *pull*,
    which `directions` gives. So many targets cost little more than one. Return each
    column's gain for all targets, on the drawn rows and on the held rows.
    """
    n_rows, n_columns = bins.shape
    n_blocks, height = count_blocks(n_columns, _WIDTH), settings.depth + 1
    padded = np.zeros((n_rows, n_blocks, _WIDTH), np.uint8)
    padded.reshape(n_rows, -1)[:, :n_columns] = bins
    stack = _Stack(
        np.empty(height, np.intp),
        np.empty((height, 2, 2), np.intp),
        np.empty((height, 2, len(table))),
        aligned((height, n_blocks, n_bins, 2, _WIDTH)),
    )
    rows, pulls = np.empty((2, n_rows), np.uint32), np.empty((n_rows, 2), np.float32)
    packed, gains = padded.transpose(1, 0, 2).copy(), np.zeros((2, n_columns))
    _grow_trees(packed, table, draws, directions, settings, rows, pulls, stack, gains)
    return gains


@kernel
def _grow_trees(
    bins: Array,
    table: Array,
    draws: Array,
    directions: Array,
    settings: Settings,
    rows: Array,
    pulls: Array,
    stack: _Stack,
    gains: Array,
) -> None:
    for tree in range(len(draws)):
        _plant(table, draws[tree], directions[tree], rows, pulls, stack)
        top, fresh, column = 0, True, -1
        while top >= 0:
            grows = stack.depths[top] < settings.depth
            if fresh:
                _add_up(table, rows, stack, top)
                if grows:
                    _fill_histograms(bins, rows, pulls, stack, top)
                if top:
                    _leave_the_rest(stack, top, grows)
                    _credit(stack.totals, top, gains[:, column])
            column, threshold = -1, 0
            if grows and stack.totals[top, _DRAWN, 0] >= 2 * settings.least_leaf:
                column, threshold = _best_split(stack, top, settings.least_leaf)
            fresh = column >= 0
            if fresh:
                cells = bins[column // _WIDTH, :, column % _WIDTH]
                _split(cells, threshold, rows, stack, top)
                top += 1
            else:
                _take_step(table, rows, stack, top, settings.rate)
                top -= 1


@inlined
def _plant(
    table: Array,
    drawn: Array,
    direction: Array,
    rows: Array,
    pulls: Array,
    stack: _Stack,
) -> None:
    """Put the root on the stack, and work out each row's weight and pull."""
    n_drawn = 0
    for row in range(len(drawn)):
        rows[_DRAWN, n_drawn] = rows[_HELD, row - n_drawn] = row
        n_drawn += drawn[row]
        pulls[row, 0], pulls[row, 1] = table[0, row], 0
    for target in range(len(direction)):
        for row in range(len(drawn)):
            pulls[row, 1] += direction[target] * table[1 + target, row]
    stack.depths[0] = stack.spans[0, _DRAWN, 0] = stack.spans[0, _HELD, 0] = 0
    stack.spans[0, _DRAWN, 1], stack.spans[0, _HELD, 1] = n_drawn, len(drawn) - n_drawn


@inlined
def _span(stack: _Stack, node: int, kind: int) -> slice:
    return slice(stack.spans[node, kind, 0], stack.spans[node, kind, 1])


@inlined
def _add_up(table: Array, rows: Array, stack: _Stack, node: int) -> None:
    for kind in range(2):
        members = rows[kind][_span(stack, node, kind)]
        for line in range(len(table)):
            total = 0.0
            for i in range(len(members)):
                total += table[line, members[i]]
            stack.totals[node, kind, line] = total


@inlined
def _fill_histograms(
    bins: Array, rows: Array, pulls: Array, stack: _Stack, node: int
) -> None:
    members = rows[_DRAWN][_span(stack, node, _DRAWN)]
    for block in range(len(bins)):
        # Flat, so that the compiler knows the strides.
        cells, sums = bins[block].reshape(-1), stack.histograms[node, block].reshape(-1)
        for i in range(len(sums)):
            sums[i] = 0
        for row in members:
            weight, pull = pulls[row, 0], pulls[row, 1]
            for lane in range(_WIDTH):
                place = cells[row * _WIDTH + lane] * 2 * _WIDTH + lane
                sums[place] += weight
                sums[place + _WIDTH] += pull


@inlined
def _leave_the_rest(stack: _Stack, node: int, grows: bool) -> None:
    """Take a smaller child's sums off its parent's, which become its sibling's."""
    _subtract(stack.totals[node - 1].reshape(-1), stack.totals[node].reshape(-1))
    if grows:
        histograms = stack.histograms
        _subtract(histograms[node - 1].reshape(-1), histograms[node].reshape(-1))


@inlined
def _subtract(whole: Array, part: Array) -> None:
    for i in range(len(whole)):
        whole[i] -= part[i]


@inlined
def _best_split(stack: _Stack, node: int, least_leaf: float) -> tuple[int, int]:
    """Find the column and last bin on the left that explain most of the pull, or -1."""
    histograms, zero = stack.histograms, spread(np.float32(0), _WIDTH)
    weight = pull = zero
    for code in range(histograms.shape[2]):
        weight += load(histograms, (node, 0, code, 0), _WIDTH)
        pull += load(histograms, (node, 0, code, 1), _WIDTH)
    mean, most, column, threshold = pull / weight, np.float32(0), -1, 0
    for block in range(histograms.shape[1]):
        left = left_pull = best = best_code = zero
        for code in range(histograms.shape[2] - 1):
            left += load(histograms, (node, block, code, 0), _WIDTH)
            left_pull += load(histograms, (node, block, code, 1), _WIDTH)
            right, excess = weight - left, left_pull - left * mean
            allowed = least_leaf <= minimum(left, right)
            gain = where(allowed, excess * excess, 0) / where(allowed, left * right, 1)
            best_code = where(gain > best, code, best_code)
            best = where(gain > best, gain, best)
        if greatest(best) > most:
            most = greatest(best)
            lane = int(lowest_bit(bits(best == most)))
            column = block * _WIDTH + lane
            is_winner = load(_LANES, (0,), _WIDTH) == lane
            threshold = int(add_up(where(is_winner, best_code, 0)))
    return column, threshold


@inlined
def _split(cells: Array, threshold: int, rows: Array, stack: _Stack, node: int) -> None:
    """Replace a node with its two children, the one with fewer drawn rows on top."""
    spans, left_on_top = stack.spans, False
    for kind in range(2):
        members, n_left = rows[kind][_span(stack, node, kind)], 0
        for i in range(len(members)):  # with no branch, which would be a coin toss
            row = members[i]
            members[i], members[n_left] = members[n_left], row
            n_left += cells[row] <= threshold
        if kind == _DRAWN:
            left_on_top = 2 * n_left < len(members)
        start, stop = spans[node, kind, 0], spans[node, kind, 1]
        left, right = node + left_on_top, node + 1 - left_on_top
        spans[left, kind, 0], spans[left, kind, 1] = start, start + n_left
        spans[right, kind, 0], spans[right, kind, 1] = start + n_left, stop
    stack.depths[node] = stack.depths[node + 1] = stack.depths[node] + 1


@inlined
def _credit(totals: Array, node: int, gains: Array) -> None:
    """Add, for each kind of row, the split's steps times the centred residuals.

    On the drawn rows, that is the fall in squared error. On the held rows, it is as
    often negative as positive if the split is noise.
    """
    one, other = totals[node], totals[node - 1]
    for line in range(1, totals.shape[2]):
        step = one[_DRAWN, line] / one[_DRAWN, 0]
        step -= other[_DRAWN, line] / other[_DRAWN, 0]
        for kind in range(2):
            weight = one[kind, 0] + other[kind, 0]
            if weight > 1e-9:
                mean = (one[kind, line] + other[kind, line]) / weight
                gains[kind] += step * (one[kind, line] - one[kind, 0] * mean)


@inlined
def _take_step(
    table: Array, rows: Array, stack: _Stack, node: int, rate: float
) -> None:
    """Move the residuals of all a leaf's rows by part of its drawn rows' mean."""
    totals = stack.totals[node, _DRAWN]
    for line in range(1, len(table)):
        step = rate * totals[line] / max(totals[0], 1e-9)
        for kind in range(2):
            for row in rows[kind][_span(stack, node, kind)]:
                table[line, row] -= step * table[0, row]
