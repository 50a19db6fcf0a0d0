"""Dividing a node: its subsets by the splits that they chose, and its rows by one."""

from typing import Any, NamedTuple

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import (
    LEFT,
    UNDECIDED,
    UNSEEN,
    WIDTH,
    Rules,
    Table,
    Workspace,
)
from sdsel.engines.forest.draws import derive
from sdsel.engines.forest.sums import RowList, lanes_below, read
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import compress
from sdsel.kernels.vectors import (
    Vector,
    bits,
    convert,
    count_bits,
    greatest,
    load,
    maximum,
    spread,
    store,
    where,
)


class Threshold(NamedTuple):
    """How a split divides any row, including one between the two sides' values."""

    cut: Any
    middle: Any
    missing_as: Any


@inlined
def make_threshold(
    rules: Rules, below: Any, cut: Any, missing: Any, larger_is_left: bool
) -> Threshold:
    """Put the threshold halfway between the two sides, unless the cut was drawn."""
    middle = np.float64(below) / 2 + np.float64(cut) / 2
    missing_left = (missing == LEFT) | ((missing == UNSEEN) & larger_is_left)
    missing_as = np.float32(-np.inf) if missing_left else np.float32(np.inf)
    return Threshold(cut, np.float64(cut) if rules.random_cuts else middle, missing_as)


@inlined
def goes_left(values: Vector, threshold: Threshold) -> Vector:
    """Flag what goes left. The cut counts too, as the middle may be infinite."""
    values = where(values == np.inf, threshold.missing_as, values)
    return (values < threshold.cut) & (convert(values, np.float64) <= threshold.middle)


@inlined
def divide_members(work: Workspace, n_nodes: int) -> int:
    """Replace the top node by one for each chosen split. Return the number of nodes.

    The split with the most subsets is made last, and may overwrite the rows.
    """
    node = work.nodes[n_nodes - 1]
    first, last = node.first, node.last
    choices, columns, members = work.choices[0], work.choices[1], work.choices[2]
    node.was_shared, node.keep_rows = last - first > 1, False
    if last - first == 1:
        _set_split(node, work.splits, choices[first])
        return n_nodes
    n_columns = 0
    for place in range(first, last):
        split = work.splits[choices[place]]
        columns[n_columns] = choices[place]
        n_columns += split.n_members == 0
        split.n_members += 1
        members[place] = work.members[place]
    for index in range(1, n_columns):
        if work.splits[columns[index]].n_members > work.splits[columns[0]].n_members:
            columns[0], columns[index] = columns[index], columns[0]
    end = first
    for index in range(n_columns):
        part, split = work.nodes[n_nodes - 1 + index], work.splits[columns[index]]
        work.nodes[n_nodes - 1 + index] = node
        _set_split(part, work.splits, columns[index])
        part.first, part.last, part.keep_rows = end, end + split.n_members, index > 0
        end, split.n_members = part.last, part.first  # now where the next one goes
    for place in range(first, last):
        split = work.splits[choices[place]]
        work.members[split.n_members] = members[place]
        split.n_members += 1
    for index in range(n_columns):
        work.splits[columns[index]].n_members = 0
    return n_nodes - 1 + n_columns


@inlined
def _set_split(node: Any, splits: Array, column: int) -> None:
    split = splits[column]
    node.column, node.cut, node.missing = column, split.cut, split.missing


@inlined
def divide_rows(table: Table, rules: Rules, work: Workspace, n_nodes: int) -> int:
    """Replace the top node by its children. Return the number of nodes.

    The rows keep their order, and a child with no validation row is never grown.
    The child with fewer training rows goes on top, which keeps the stack low.
    """
    node = work.nodes[n_nodes - 1]
    rows = RowList(work.rows[node.start :], node.n_rows)
    n_right, below = _count_right(table.values[node.column], rows, node, work.values)
    n_left = node.n_train - n_right
    larger_is_left = n_left > n_right
    threshold = make_threshold(rules, below, node.cut, node.missing, larger_is_left)

    room = rows.size + WIDTH
    larger = node.start + room if node.keep_rows else node.start
    smaller = larger + room
    left = left_start = larger if larger_is_left else smaller
    right = right_start = smaller if larger_is_left else larger
    for block in range(0, rows.size, WIDTH):
        row = load(rows.numbers, (block,), WIDTH)
        inside = lanes_below(rows.size - block)
        to_left = inside & goes_left(load(work.values, (block,), WIDTH), threshold)
        left = compress(work.rows, left, row, to_left)
        right = compress(work.rows, right, row, inside != to_left)

    first, last, depth, key = node.first, node.last, node.depth, node.key
    was_shared = node.was_shared
    n_nodes -= 1
    for is_left in (larger_is_left, not larger_is_left):
        child = work.nodes[n_nodes]
        child.start = left_start if is_left else right_start
        child.n_rows = (left if is_left else right) - child.start
        child.n_train = n_left if is_left else n_right
        child.first, child.last, child.was_shared = first, last, was_shared
        child.depth, child.key = depth + 1, derive(key, is_left)
        child.column = UNDECIDED
        n_nodes += child.n_rows > child.n_train
    return n_nodes


@inlined
def _count_right(
    values: Array, rows: RowList, node: Any, out: Array
) -> tuple[int, Any]:
    """Copy all rows' values. Count the training rows right; find the highest left."""
    missing_as = -np.inf if node.missing == LEFT else np.inf
    below, count = spread(np.float32(-np.inf), WIDTH), 0
    for block in range(0, rows.size, WIDTH):
        value = read(values, rows, block)
        value = where(value == np.inf, missing_as, value)
        store(out, (block,), value)
        trains = lanes_below(node.n_train - block)
        count += count_bits(bits(trains & (node.cut <= value)))
        below = where(trains & (value < node.cut), maximum(below, value), below)
    return count, greatest(below)
