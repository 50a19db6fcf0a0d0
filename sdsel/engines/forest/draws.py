"""A forest's random choices: bootstrap samples, and the columns and cuts of a node.

Each is a hash of the seed, the tree, the path to the node and the column. None
depends on the other columns in a subset, or on the order in which work is done.
"""

from typing import Any

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import WIDTH, Rules, Table
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import compress
from sdsel.kernels.vectors import (
    Vector,
    absolute,
    bits,
    convert,
    least,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)

#: A priority after those of all columns.
EXHAUSTED = 2**31 - 1
#: A node derives key 0 for its right child, 1 for its left, and this for its cuts.
CUTS = 2


@inlined
def derive(key: Any, index: int) -> Any:
    """Return the key that SplitMix64 makes in `index` + 1 steps from another."""
    mixed = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@inlined
def uniform(key: Any) -> Any:
    """Turn a key into a number in [0, 1)."""
    return np.int64(key >> np.uint64(11)) * 2.0**-53


@inlined
def draw_weights(table: Table, rules: Rules, key: Any, weights: Array) -> None:
    """Set each training row's weight in one tree."""
    n_train, cumulative = len(weights), table.cumulative_weights
    for row in range(n_train):
        weights[row] = 0 if rules.n_draws else table.weights[row]
    for draw in range(rules.n_draws):
        share = uniform(derive(key, draw))
        row = _locate(cumulative, share) if len(cumulative) else int(share * n_train)
        weights[row] += 1
    if rules.balance_each_sample:
        start = 0
        for stop in table.class_ends:
            total = 0.0
            for row in range(start, stop):
                total += weights[row]
            for row in range(start, stop):
                weights[row] *= rules.n_draws / max(total, 1.0)
            start = stop


@inlined
def _locate(cumulative: Array, share: float) -> int:
    """Find the first running sum above `share`, by bisection without branches."""
    row, count = 0, len(cumulative)
    while count > 1:
        half = count >> 1
        row += half * (cumulative[row + half - 1] <= share)
        count -= half
    return row


@inlined
def halves(key: Any) -> tuple[Any, Any]:
    """Turn a key into the factor and the offset of a multiplicative hash."""
    return np.int32(key | np.uint64(1)), np.int32(key >> np.uint64(32))


@inlined
def prioritise(column_keys: Vector, factor: Any, offset: Any, mask: int) -> Vector:
    """Give columns their priorities at a node, which draws them from the lowest up.

    The high bits of a priority are random, and those under `mask` name the column.
    """
    random = (column_keys * factor + offset) & (EXHAUSTED - mask)
    return where(column_keys > -1, random | (column_keys & mask), EXHAUSTED)


@inlined
def next_priority(
    column_keys: Array, node_key: Any, mask: int, after: Any, window: Array
) -> int:
    """Return the lowest priority above `after` that a node gives to some columns.

    Start with -1. A pass over thousands of columns is too dear for one draw, so it
    lists the next hundred or so in `window`, behind their upper limit and their end.
    """
    if after < 0:
        window[0], window[1] = -1, WIDTH
    while True:
        lowest = spread(np.int32(EXHAUSTED), WIDTH)
        for block in range(WIDTH, window[1], WIDTH):
            listed = load(window, (block,), WIDTH)
            lowest = minimum(lowest, where(listed > after, listed, EXHAUSTED))
        if least(lowest) < EXHAUSTED or window[0] == EXHAUSTED - 1:
            return int(least(lowest))
        (factor, offset), low, end = halves(node_key), window[0], WIDTH
        high = min(low + 2**31 // (len(column_keys) // 128 + 1), EXHAUSTED - 1)
        for block in range(0, len(column_keys), WIDTH):
            keys = load(column_keys, (block,), WIDTH)
            priorities = prioritise(keys, factor, offset, mask)
            end = compress(
                window, end, priorities, (priorities > low) & (priorities <= high)
            )
        store(window, (end,), spread(np.int32(EXHAUSTED), WIDTH))
        window[0], window[1] = high, end


@inlined
def draw_cuts(low: Vector, high: Vector, noise: Vector) -> Vector:
    """Draw cuts in (low, high] from 32 random bits, or just above an empty range."""
    start, end = convert(low, np.float64), convert(high, np.float64)
    share = convert(noise >> 8, np.float64) * 2.0**-24
    cuts = convert(start + share * (end - start), np.float32)
    above = high + maximum(absolute(high) * 2.0**-23, 1e-37)
    return where(low < high, where(cuts > low, cuts, high), above)


@inlined
def holds(column_keys: Array, mask: int, column: int) -> bool:
    """Tell whether a column is among some keys."""
    found = 0
    for block in range(0, len(column_keys), WIDTH):
        found |= bits((load(column_keys, (block,), WIDTH) & mask) == column)
    return found != 0
