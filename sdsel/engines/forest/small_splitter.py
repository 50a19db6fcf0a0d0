"""Choosing the splits of small nodes, with one node in each lane of a vector.

The nodes may belong to different subsets. They follow the rules of `splitter.py`, but
with no branch that depends on one node and no sum across lanes, which is where a small
node spends most of its time there. Arrays here are (position in the node, lane).
"""

from typing import Any, NamedTuple

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest import packing
from sdsel.engines.forest.arrays import (
    EPSILON,
    LEFT,
    RIGHT,
    UNSEEN,
    WIDTH,
    Forests,
    Rules,
    Table,
)
from sdsel.engines.forest.criteria import Side, add_class, add_residuals, split_loss
from sdsel.engines.forest.draws import EXHAUSTED, draw_cuts, prioritise
from sdsel.engines.forest.small_arrays import NodeLanes
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import gather
from sdsel.kernels.vectors import (
    Vector,
    bits,
    convert,
    greatest,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)


class _Totals(NamedTuple):
    """The nodes' tallies, and their sums of residuals."""

    n_positions: Any
    n_classes: int
    tally: Vector
    residuals: Vector
    squares: Vector


class _Cut(NamedTuple):
    loss: Vector
    value: Vector
    right_tally: Vector


@inlined
def choose_splits(
    table: Table,
    rules: Rules,
    forests: Forests,
    lanes: NodeLanes,
    entries: Array,
    sample_weight: float,
) -> None:
    """Write the splits of the nodes in `lanes.held`. A leaf gets column -1."""
    totals = _read_rows(table.targets, rules, lanes, entries)
    weight, impurity = _measure(rules, totals)
    least_weight = rules.min_weight_fraction_leaf * sample_weight
    tie = impurity * rules.rounding
    width = _prioritise_columns(rules, forests.columns, lanes)
    n_wanted = gather(forests.max_features, load(lanes.held.member, (), WIDTH))

    priority = column = missing = n_left = spread(np.int32(-1), WIDTH)
    best = _Cut(impurity + np.inf, spread(np.float32(0), WIDTH), priority)
    below = best.value
    all_constant, impure = n_wanted > 0, impurity > weight * EPSILON
    for draw in range(width):
        # No later column can beat a perfect split.
        drawing = impure & ((n_wanted > draw) | all_constant) & (best.loss > tie)
        if not bits(drawing):
            break
        priority = _next_priority(lanes.priorities, priority)
        drawing = drawing & (priority < EXHAUSTED)
        drawn = where(drawing, priority & rules.column_mask, 0)
        low, high = _read_values(table.values, lanes, totals.n_positions, drawn)
        all_constant = all_constant & (low == high)
        drawing = drawing & (low < high)
        if not bits(drawing):
            continue
        gaps = drawing & (high == np.inf)
        side, cut = where(gaps, RIGHT, drawn * 0 + UNSEEN), low
        # Missing values are tried on the right and then on the left, unless drawn.
        n_attempts = 2 if bits(gaps) else 1
        if rules.random_cuts:
            cut, side = _draw(lanes, totals.n_positions, priority, low, high, side)
            n_attempts = 1
        for attempt in range(n_attempts):
            if attempt:
                side = where(gaps, LEFT, side)
                _move_missing(lanes.values, totals.n_positions, gaps)
            found = _best_cut(rules, lanes, totals, cut, least_weight)
            better = drawing & (found.loss < best.loss - tie)
            column, missing = where(better, drawn, column), where(better, side, missing)
            best = _pick(better, found, best)
            count, highest = _look_left(lanes, totals.n_positions, found.value)
            n_left, below = where(better, count, n_left), where(better, highest, below)

    least_gain = (rules.min_impurity_decrease - EPSILON) * sample_weight - tie
    column = where(least_gain <= impurity - best.loss, column, -1)
    store(lanes.held.column, (), column)
    store(lanes.held.missing, (), missing)
    store(lanes.held.tally, (), packing.without_count(rules, totals.tally))
    store(lanes.held.right_tally, (), packing.without_count(rules, best.right_tally))
    store(lanes.held.n_left, (), n_left)
    store(lanes.held.cut, (), best.value)
    store(lanes.held.below, (), below)


@inlined
def _draw(
    lanes: NodeLanes,
    n_positions: int,
    priority: Vector,
    low: Vector,
    high: Vector,
    side: Vector,
) -> tuple[Vector, Vector]:
    """Draw the cuts of extra trees, and the side for any missing values."""
    key = lanes.held.cut_key
    noise = priority * load(key, (0,), WIDTH) + load(key, (1,), WIDTH)
    if bits(side == RIGHT):
        side = where((side == RIGHT) & ((noise & 128) == 0), LEFT, side)
        high = _move_missing(lanes.values, n_positions, side == LEFT)
    return draw_cuts(low, high, noise), side


@inlined
def _pick(flags: Vector, a: _Cut, b: _Cut) -> _Cut:
    return _Cut(
        where(flags, a.loss, b.loss),
        where(flags, a.value, b.value),
        where(flags, a.right_tally, b.right_tally),
    )


@inlined
def _read_rows(
    targets: Array, rules: Rules, lanes: NodeLanes, entries: Array
) -> _Totals:
    """Lay the nodes' rows side by side. A shorter node repeats its last, weightless."""
    start, size = load(lanes.held.start, (), WIDTH), load(lanes.held.size, (), WIDTH)
    n_positions, tally = np.int64(greatest(size)), size * 0
    count = packing.make_tally(packing.COUNT, int(rules.min_samples_leaf > 1))
    for position in range(n_positions):
        entry = gather(entries, start + minimum(size - 1, position))
        own = packing.make_tally(packing.place_of(entry), packing.weight_of(entry))
        own = where(size > position, own + count, 0)
        store(lanes.rows, (position,), packing.row_of(entry))
        store(lanes.tallies, (position,), own)
        tally += own
    present, n_classes = greatest(packing.without_count(rules, tally)), 1
    while present >= packing.make_tally(n_classes, 1):
        n_classes += 1

    real = lanes.residuals.dtype.type
    residuals = squares = spread(real(0), WIDTH)
    if rules.regression:
        origin = gather(targets, load(lanes.rows, (0,), WIDTH))
        for position in range(n_positions):
            target = gather(targets, load(lanes.rows, (position,), WIDTH))
            residual = convert(target - origin, real)
            weight = packing.weight_at(load(lanes.tallies, (position,), WIDTH), 0)
            weighted = residual * convert(weight, real)
            store(lanes.residuals, (position,), weighted)
            residuals += weighted
            squares += weighted * residual
    return _Totals(n_positions, n_classes, tally, residuals, squares)


@inlined
def _side(rules: Rules, totals: _Totals, tally: Vector, residuals: Vector) -> Side:
    side = add_residuals(Side(residuals * 0, residuals * 0), residuals)
    for place in range(totals.n_classes):
        weight = convert(packing.weight_at(tally, place), residuals)
        side = add_class(rules.entropy, side, weight)
    return side


@inlined
def _measure(rules: Rules, totals: _Totals) -> tuple[Vector, Vector]:
    """Return the weight and the impurity: the loss beside a pure side."""
    whole = _side(rules, totals, totals.tally, totals.residuals)
    pure = Side(whole.weight * 0 + 1, whole.weight * 0)
    return whole.weight, split_loss(rules.entropy, whole, pure, 0.0) + totals.squares


@inlined
def _prioritise_columns(rules: Rules, columns: Array, lanes: NodeLanes) -> int:
    """Note the priority of each column of each node's subset. Count the columns."""
    key = lanes.held.key
    factor, offset = load(key, (0,), WIDTH), load(key, (1,), WIDTH)
    for index in range(len(columns)):
        keys = gather(columns[index], load(lanes.held.member, (), WIDTH))
        priorities = prioritise(keys, factor, offset, rules.column_mask)
        store(lanes.priorities, (index,), priorities)
    return len(columns)


@inlined
def _next_priority(all_priorities: Array, after: Vector) -> Vector:
    lowest = spread(np.int32(EXHAUSTED), WIDTH)
    for index in range(len(all_priorities)):
        priorities = load(all_priorities, (index,), WIDTH)
        lowest = minimum(lowest, where(priorities > after, priorities, EXHAUSTED))
    return lowest


@inlined
def _read_values(
    values: Array, lanes: NodeLanes, n_positions: int, columns: Vector
) -> tuple[Vector, Vector]:
    """Look up each node's rows in its own column, and return their range."""
    starts = columns * values.shape[1]
    low, high = spread(np.float32(np.inf), WIDTH), spread(np.float32(-np.inf), WIDTH)
    for position in range(n_positions):
        value = gather(values, starts + load(lanes.rows, (position,), WIDTH))
        store(lanes.values, (position,), value)
        low, high = minimum(low, value), maximum(high, value)
    return low, high


@inlined
def _move_missing(values: Array, n_positions: int, to_left: Vector) -> Vector:
    """Make missing values the lowest in some lanes. Return the highest other value."""
    high = spread(np.float32(-np.inf), WIDTH)
    for position in range(n_positions):
        value = load(values, (position,), WIDTH)
        missing = value == np.inf
        high = where(missing, high, maximum(high, value))
        store(values, (position,), where(missing & to_left, -np.inf, value))
    return high


@inlined
def _look_left(
    lanes: NodeLanes, n_positions: int, cut: Vector
) -> tuple[Vector, Vector]:
    """Count the rows below a cut, and find their highest value."""
    size = load(lanes.held.size, (), WIDTH)
    count, highest = size * 0, spread(np.float32(-np.inf), WIDTH)
    for position in range(n_positions):
        value = load(lanes.values, (position,), WIDTH)
        left = (value < cut) & (size > position)
        count = where(left, count + 1, count)
        highest = where(left, maximum(highest, value), highest)
    return count, highest


@inlined
def _best_cut(
    rules: Rules, lanes: NodeLanes, totals: _Totals, given: Vector, least_weight: float
) -> _Cut:
    """Try each row's value as the cut, or for extra trees the given one."""
    best = _Cut(totals.squares + np.inf, given, totals.tally)
    for position in range(1 if rules.random_cuts else totals.n_positions):
        cut = given if rules.random_cuts else load(lanes.values, (position,), WIDTH)
        tally, residuals = totals.tally * 0, totals.squares * 0
        for other in range(totals.n_positions):
            beyond = cut <= load(lanes.values, (other,), WIDTH)
            own = load(lanes.tallies, (other,), WIDTH)
            tally = where(beyond, tally + own, tally)
            if rules.regression:
                residual = load(lanes.residuals, (other,), WIDTH)
                residuals = where(beyond, residuals + residual, residuals)
        rest = totals.tally - tally
        left = _side(rules, totals, rest, totals.residuals - residuals)
        right = _side(rules, totals, tally, residuals)
        loss = split_loss(rules.entropy, left, right, least_weight) + totals.squares
        better = (loss < best.loss) | ((loss == best.loss) & (cut < best.value))
        if rules.min_samples_leaf > 1:
            # The count is the top byte, so the lesser tally has the lesser count.
            fewer = packing.weight_at(minimum(rest, tally), packing.COUNT)
            better = better & (rules.min_samples_leaf <= fewer)
        best = _pick(better, _Cut(loss, cut, tally), best)
    return best
