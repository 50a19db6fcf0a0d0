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
    """What the nodes take up, and their sums of residuals."""

    n_positions: Any
    #: The classes' places. If leaves have a least size, place 0 counts the rows.
    first_place: int
    n_places: int
    n_tallies: int
    residuals: Vector
    squares: Vector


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
    weight, impurity = _measure(rules, lanes, totals)
    least_weight = rules.min_weight_fraction_leaf * sample_weight
    tie = impurity * rules.rounding
    width = _prioritise_columns(rules, forests.columns, lanes)
    n_wanted = gather(forests.max_features, load(lanes.held.member, (), WIDTH))

    priority = column = missing = n_left = spread(np.int32(-1), WIDTH)
    best_loss, best = impurity + np.inf, spread(np.float32(0), WIDTH)
    below = best
    all_constant, impure = n_wanted > 0, impurity > weight * EPSILON
    for draw in range(width):
        # No later column can beat a perfect split.
        drawing = impure & ((n_wanted > draw) | all_constant) & (best_loss > tie)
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
            loss, found = _best_cut(rules, lanes, totals, cut, least_weight)
            better = drawing & (loss < best_loss - tie)
            column, missing = where(better, drawn, column), where(better, side, missing)
            best_loss, best = where(better, loss, best_loss), where(better, found, best)
            count, highest = _look_left(lanes, totals.n_positions, found)
            n_left, below = where(better, count, n_left), where(better, highest, below)

    least_gain = (rules.min_impurity_decrease - EPSILON) * sample_weight - tie
    column = where(least_gain <= impurity - best_loss, column, -1)
    store(lanes.held.column, (), column)
    store(lanes.held.missing, (), missing)
    store(lanes.held.n_left, (), n_left)
    store(lanes.held.cut, (), best)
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
def _read_rows(
    targets: Array, rules: Rules, lanes: NodeLanes, entries: Array
) -> _Totals:
    """Lay the nodes' rows side by side. A shorter node repeats its last, weightless."""
    start, size = load(lanes.held.start, (), WIDTH), load(lanes.held.size, (), WIDTH)
    n_positions, first = np.int64(greatest(size)), int(rules.min_samples_leaf > 1)
    # The places are numbered anew, as a child lacks some of its parent's classes.
    place = before = size * 0 - 1
    for position in range(n_positions):
        entry = gather(entries, start + minimum(size - 1, position))
        place = where(packing.place_of(entry) == before, place, place + 1)
        before, weight = packing.place_of(entry), packing.weight_of(entry)
        store(lanes.rows, (position,), packing.row_of(entry))
        store(lanes.places, (position,), place + first)
        store(lanes.weights, (position,), where(size > position, weight, 0))
    n_places = greatest(place) + first + 1
    n_tallies = (n_places - 1) // packing.PER_TALLY + 1
    for index in range(n_tallies):
        _fill_tallies(lanes, index, n_positions, first * (index == 0))

    real = lanes.residuals.dtype.type
    residuals = squares = spread(real(0), WIDTH)
    if rules.regression:
        origin = gather(targets, load(lanes.rows, (0,), WIDTH))
        for position in range(n_positions):
            target = gather(targets, load(lanes.rows, (position,), WIDTH))
            residual = convert(target - origin, real)
            weight = load(lanes.weights, (position,), WIDTH)
            weighted = residual * convert(weight, real)
            store(lanes.residuals, (position,), weighted)
            residuals += weighted
            squares += weighted * residual
    return _Totals(n_positions, first, n_places, n_tallies, residuals, squares)


@inlined
def _fill_tallies(lanes: NodeLanes, index: int, n_positions: Any, count: int) -> None:
    """Write one of each row's tallies, with `count` added at its first place."""
    total, lowest = spread(np.int32(0), WIDTH), index * packing.PER_TALLY
    for position in range(n_positions):
        place = load(lanes.places, (position,), WIDTH)
        weight = load(lanes.weights, (position,), WIDTH)
        inside = (lowest <= place) & (place < lowest + packing.PER_TALLY)
        tally = where(inside, packing.make_tally(place, weight), 0)
        tally += minimum(weight, count)
        store(lanes.tallies, (index, position), tally)
        total += tally
    store(lanes.totals, (index,), total)


@inlined
def _add_tally(
    rules: Rules, totals: _Totals, index: int, tally: Vector, side: Side
) -> Side:
    start = index * packing.PER_TALLY
    stop = min(start + packing.PER_TALLY, totals.n_places)
    for place in range(max(start, totals.first_place), stop):
        weight = convert(packing.weight_at(tally, place), side.weight)
        side = add_class(rules.entropy, side, weight)
    return side


@inlined
def _measure(rules: Rules, lanes: NodeLanes, totals: _Totals) -> tuple[Vector, Vector]:
    """Return the weight and the impurity: the loss beside a pure side."""
    zero = totals.squares * 0
    whole = add_residuals(Side(zero, zero), totals.residuals)
    for index in range(totals.n_tallies):
        tally = load(lanes.totals, (index,), WIDTH)
        whole = _add_tally(rules, totals, index, tally, whole)
    pure = Side(zero + 1, zero)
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
) -> tuple[Vector, Vector]:
    """Try each row's value as the cut, or the given one. Return a loss and a cut."""
    best_loss, best, zero = totals.squares + np.inf, given, totals.squares * 0
    for position in range(1 if rules.random_cuts else totals.n_positions):
        cut = given if rules.random_cuts else load(lanes.values, (position,), WIDTH)
        left, right, residuals = Side(zero, zero), Side(zero, zero), zero
        fewer = spread(np.int32(1), WIDTH)
        for index in range(totals.n_tallies):
            tally = fewer * 0
            for other in range(totals.n_positions):
                beyond = cut <= load(lanes.values, (other,), WIDTH)
                own = load(lanes.tallies, (index, other), WIDTH)
                tally = where(beyond, tally + own, tally)
                if rules.regression:
                    residual = load(lanes.residuals, (other,), WIDTH)
                    residuals = where(beyond, residuals + residual, residuals)
            rest = load(lanes.totals, (index,), WIDTH) - tally
            left = _add_tally(rules, totals, index, rest, left)
            right = _add_tally(rules, totals, index, tally, right)
            if index < totals.first_place:
                fewer = minimum(packing.weight_at(rest, 0), packing.weight_at(tally, 0))
        left = add_residuals(left, totals.residuals - residuals)
        right = add_residuals(right, residuals)
        loss = split_loss(rules.entropy, left, right, least_weight) + totals.squares
        better = (loss < best_loss) | ((loss == best_loss) & (cut < best))
        better = better & (rules.min_samples_leaf <= fewer)
        best_loss, best = where(better, loss, best_loss), where(better, cut, best)
    return best_loss, best
