"""Reading a node's rows: their values in a column, and the sums that judge a split."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import (
    LANES,
    ONE,
    RESIDUAL,
    WEIGHT,
    WIDTH,
    Rules,
    Table,
    Workspace,
)
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import gather
from sdsel.kernels.vectors import (
    Vector,
    add_up,
    bits,
    convert,
    count_bits,
    load,
    spread,
    store,
    where,
)


class RowList(NamedTuple):
    """The first `size` of some row numbers. A vector may reach into the others."""

    numbers: Array
    size: int


class Summary(NamedTuple):
    """A node's totals. `Workspace.sums` has a weight per class, then any other sums."""

    n_classes: int
    n_sums: int
    weight: float
    #: The criterion times the weight. A split's loss is its children's sum of this.
    impurity: float
    #: In a regression, the sum of squared residuals and the mean target.
    squares: float
    mean: float


@inlined
def lanes_below(count: int) -> Vector:
    """Flag the first lanes."""
    return load(LANES, (0,), WIDTH) < count


@inlined
def read(column: Array, rows: RowList, block: int) -> Vector:
    """Look up a vector of rows. Past their end, the first one is repeated."""
    inside = lanes_below(rows.size - block)
    numbers = load(rows.numbers, (block,), WIDTH)
    return gather(column, where(inside, numbers, rows.numbers[0]))


@inlined
def summarise(table: Table, rules: Rules, work: Workspace, rows: RowList) -> Summary:
    """Fill the workspace's amounts and sums for a node's training rows."""
    for block in range(0, rows.size, WIDTH):
        inside = lanes_below(rows.size - block)
        weights = where(inside, read(work.weights, rows, block), 0)
        store(work.amounts, (WEIGHT, block), weights)
    n_sums = n_classes = _sum_classes(table, work, rows)
    weight = pairs = logs = squares = mean = 0.0
    for index in range(n_classes):
        total = work.sums[index].total
        pairs += weight * total
        weight += total
        if rules.entropy:
            logs += total * math.log2(total)
    if rules.regression:
        median = table.targets[rows.numbers[rows.size // 2]]
        total, squares = _sum_residuals(table, work, rows, median)
        _set_sum(work.sums[n_sums], RESIDUAL, 0, rows.size, total)
        n_sums += 1
        impurity, mean = squares - total * total / weight, median + total / weight
    elif rules.entropy:
        impurity = weight * math.log2(weight) - logs
    else:
        impurity = 2 * pairs / weight
    if rules.min_samples_leaf > 1:
        _set_sum(work.sums[n_sums], ONE, 0, rows.size, rows.size)
        n_sums += 1
    return Summary(n_classes, n_sums, weight, impurity, squares, mean)


@inlined
def _set_sum(record: Any, kind: int, start: int, stop: int, total: float) -> None:
    record.kind, record.start, record.stop, record.total = kind, start, stop, total


@inlined
def _sum_classes(table: Table, work: Workspace, rows: RowList) -> int:
    """Add up the weights of each class, whose rows are adjacent. Count the classes."""
    start = n_classes = 0
    while start < rows.size:
        label = table.labels[rows.numbers[start]]
        total = spread(work.amounts.dtype.type(0), WIDTH)
        stop, block = start, start & -WIDTH
        while stop >= block:
            ahead = load(LANES, (0,), WIDTH) > start - block - 1
            inside = load(rows.numbers, (block,), WIDTH) < table.class_ends[label]
            inside = inside & ahead & lanes_below(rows.size - block)
            total += where(inside, load(work.amounts, (WEIGHT, block), WIDTH), 0)
            owners = load(work.sum_of_row, (block,), WIDTH)
            store(work.sum_of_row, (block,), where(ahead, n_classes, owners))
            stop += count_bits(bits(inside))
            block += WIDTH
        _set_sum(work.sums[n_classes], WEIGHT, start, stop, add_up(total))
        work.sums[n_classes].label = label
        start, n_classes = stop, n_classes + 1
    return n_classes


@inlined
def _sum_residuals(
    table: Table, work: Workspace, rows: RowList, median: float
) -> tuple[float, float]:
    """Add up the weighted residuals and their squares.

    They are taken from the node's median, so that little cancels when they are used.
    """
    real = work.amounts.dtype.type
    total = squares = spread(real(0), WIDTH)
    for block in range(0, rows.size, WIDTH):
        residuals = convert(read(table.targets, rows, block) - median, real)
        weighted = residuals * load(work.amounts, (WEIGHT, block), WIDTH)
        store(work.amounts, (RESIDUAL, block), weighted)
        total += weighted
        squares += weighted * residuals
    return np.float64(add_up(total)), np.float64(add_up(squares))
