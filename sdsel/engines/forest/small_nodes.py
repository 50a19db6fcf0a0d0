"""Queueing small nodes, and growing all that wait level by level down to the leaves."""

from typing import Any

import numpy as np

from sdsel.core.types import Array, Record
from sdsel.engines.forest import packing
from sdsel.engines.forest.arrays import WIDTH, Forests, Rules, Table, Workspace
from sdsel.engines.forest.draws import CUTS, derive, halves
from sdsel.engines.forest.partition import goes_left, make_threshold
from sdsel.engines.forest.small_arrays import QUEUE_LENGTH, NodeLanes, Queue
from sdsel.engines.forest.small_splitter import choose_splits
from sdsel.engines.forest.sums import lanes_below
from sdsel.engines.forest.votes import add_vote
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import compress, gather, prefetch
from sdsel.kernels.vectors import load, where


@inlined
def enqueue(
    table: Table,
    rules: Rules,
    forests: Forests,
    work: Workspace,
    queue: Queue,
    node: Any,
) -> bool:
    """Tell whether a node is small, and if so queue it for as many subsets as fit."""
    if node.n_train > rules.most_small:
        return False
    state, entries = work.state[0], queue.entries[0]
    rows = work.rows[node.start : node.start + node.n_rows]
    packed = entries[state.n_entries : state.n_entries + node.n_train]
    label, place, total, most = table.labels[rows[0]], 0, 0, 0
    for position in range(len(packed)):
        row = np.uint32(rows[position])
        place += table.labels[row] != label
        label, weight = table.labels[row], int(work.weights[row])
        packed[position] = packing.make_entry(row, place, weight)
        total, most = total + weight, max(most, weight)
    too_heavy = total > packing.MOST_WEIGHT or most > packing.MOST_ROW_WEIGHT
    if too_heavy or place > packing.LAST_PLACE:
        return False
    while node.first < node.last and state.n_entries < QUEUE_LENGTH:
        small, member = queue.nodes[0, state.n_small], work.members[node.first]
        small.key, small.member, small.depth = node.key, member, node.depth
        small.start, small.n_train = state.n_entries, len(packed)
        copy = entries[state.n_entries :]
        for position in range(len(packed)):
            copy[position] = packed[position]
        end = state.n_entries + len(packed)
        undecided = forests.undecided[member]
        for position in range(len(packed), len(rows)):
            entries[np.uint64(end)] = row = rows[np.uint64(position)]
            end += undecided[np.uint64(row - len(table.labels))]
            prefetch(forests.votes[member, np.uint64(row - len(table.labels))])
        small.n_rows = end - state.n_entries
        if small.n_rows > len(packed):
            state.n_entries, state.n_small = end, state.n_small + 1
        node.first += 1
    return True


@inlined
def work_off(
    table: Table,
    rules: Rules,
    forests: Forests,
    state: Any,
    queue: Queue,
    lanes: NodeLanes,
) -> None:
    """Empty the queue. Nodes of like size share a vector, which wastes few lanes."""
    half, n_nodes, votes = 0, state.n_small, forests.votes
    while n_nodes:
        nodes, entries = queue.nodes[half], queue.entries[half]
        children, divided = queue.nodes[1 - half], queue.entries[1 - half]
        _sort_by_size(nodes[:n_nodes], queue)
        n_children, ends = 0, (0, len(divided) // 2)
        for first in range(0, n_nodes, WIDTH):
            chosen = queue.order[first : min(first + WIDTH, n_nodes)]
            _describe(nodes, chosen, rules, lanes.held)
            choose_splits(table, rules, forests, lanes, entries, state.sample_weight)
            for lane in range(len(chosen)):
                node = nodes[chosen[lane]]
                if lanes.held.column[lane] < 0:
                    _vote(table, rules, votes, node, entries)
                    continue
                starts, n_left = ends, lanes.held.n_left[lane]
                ends = _divide(
                    table.values, rules, lanes, lane, node, entries, divided, starts
                )
                for side in range(2):
                    child = children[np.uint64(n_children)]
                    child.start, child.n_rows = starts[side], ends[side] - starts[side]
                    child.n_train = node.n_train - n_left if side else n_left
                    child.member, child.depth = node.member, node.depth + 1
                    child.key = derive(node.key, side == 0)
                    if child.n_rows > child.n_train:
                        if _is_leaf(rules, child, divided):
                            _vote(table, rules, votes, child, divided)
                        else:
                            n_children += 1
        half, n_nodes = 1 - half, n_children
    state.effort += 8 * state.n_entries * len(forests.columns)
    state.n_small = state.n_entries = 0


@inlined
def _sort_by_size(nodes: Array, queue: Queue) -> None:
    """Put the largest first, so that the lanes left over are in the cheapest vector."""
    counts, total = queue.counts, 0
    for size in range(len(counts)):
        counts[size] = 0
    for index in range(len(nodes)):
        counts[nodes[index].n_train] += 1
    for size in range(len(counts)):
        counts[size], total = total, total + counts[size]
    for index in range(len(nodes)):
        n_train = nodes[index].n_train
        queue.order[np.uint64(len(nodes) - 1 - counts[n_train])] = index
        counts[n_train] += 1


@inlined
def _describe(nodes: Array, chosen: Array, rules: Rules, held: Record) -> None:
    """Put the chosen nodes in the lanes, and the last again in any that are left."""
    for lane in range(WIDTH):
        node = nodes[chosen[min(lane, len(chosen) - 1)]]
        held.start[lane], held.size[lane] = node.start, node.n_train
        held.member[lane] = node.member
        held.key[0, lane], held.key[1, lane] = halves(node.key)
        if rules.random_cuts:
            factor, offset = halves(derive(node.key, CUTS))
            held.cut_key[0, lane], held.cut_key[1, lane] = factor, offset


@inlined
def _divide(
    columns: Array,
    rules: Rules,
    lanes: NodeLanes,
    lane: int,
    node: Any,
    entries: Array,
    divided: Array,
    starts: tuple[int, int],
) -> tuple[int, int]:
    """Copy a node's entries to the starts of its two children. Return their ends."""
    values = columns[np.uint32(lanes.held.column[lane])]
    larger_is_left = 2 * lanes.held.n_left[lane] > node.n_train
    cut, below = lanes.held.cut[lane], lanes.held.below[lane]
    threshold = make_threshold(
        rules, below, cut, np.int64(lanes.held.missing[lane]), larger_is_left
    )
    left, right = starts
    for block in range(0, node.n_rows, WIDTH):
        entry = load(entries, (node.start + block,), WIDTH)
        inside = lanes_below(node.n_rows - block)
        to_left = inside & goes_left(
            gather(values, where(inside, packing.row_of(entry), 0)), threshold
        )
        left = compress(divided, left, entry, to_left)
        right = compress(divided, right, entry, inside != to_left)
    return left, right


@inlined
def _is_pure(rules: Rules, node: Any, entries: Array) -> bool:
    """Compare the first and the last row, since each class's rows are adjacent."""
    first, last = entries[node.start], entries[np.uint32(node.start + node.n_train - 1)]
    return not rules.regression and packing.place_of(first) == packing.place_of(last)


@inlined
def _is_leaf(rules: Rules, node: Any, entries: Array) -> bool:
    stops = (node.n_train < rules.min_samples_split) | (node.depth >= rules.max_depth)
    return bool(stops | _is_pure(rules, node, entries))


@inlined
def _vote(table: Table, rules: Rules, votes: Array, leaf: Any, entries: Array) -> None:
    """Add a leaf's mean target, or the share of each class, to its validation rows."""
    train = entries[leaf.start : leaf.start + leaf.n_train]
    rows = entries[leaf.start + leaf.n_train : leaf.start + leaf.n_rows]
    own, labels = votes[leaf.member], table.labels
    if _is_pure(rules, leaf, entries):
        add_vote(own, rows, len(labels), labels[packing.row_of(train[0])], 1.0)
        return
    total, weight, mean = 0, 0, 0.0
    for entry in train:
        total += packing.weight_of(entry)
    for position, entry in enumerate(train):
        row, after = np.uint32(packing.row_of(entry)), position + 1
        weight += packing.weight_of(entry)
        if rules.regression:
            mean += packing.weight_of(entry) / total * table.targets[row]
        if after == len(train) or labels[packing.row_of(train[after])] != labels[row]:
            vote = mean if rules.regression else weight / total
            add_vote(own, rows, len(labels), labels[row], vote)
            weight = 0
