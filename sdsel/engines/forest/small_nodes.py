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
    label, place, total = table.labels[rows[0]], 0, 0
    for position in range(len(packed)):
        row = np.uint32(rows[position])
        place += table.labels[row] != label
        label, weight = table.labels[row], int(work.weights[row])
        packed[position] = packing.make_entry(row, place, weight)
        total += weight
    last_place = packing.COUNT - (rules.min_samples_leaf > 1)
    if total > packing.MOST_WEIGHT or place > last_place:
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
                    tally = np.int64(lanes.held.tally[lane])
                    _vote(table, rules, votes, node, entries, tally)
                    continue
                starts = ends
                ends = _divide(
                    table.values, rules, lanes, lane, node, entries, divided, starts
                )
                for side in range(2):
                    child = children[np.uint64(n_children)]
                    child.start, child.n_rows = starts[side], ends[side] - starts[side]
                    tally = _make_child(node, child, lanes.held, lane, side)
                    if child.n_rows > child.n_train:
                        if _is_leaf(rules, child, tally):
                            _vote(table, rules, votes, child, divided, tally)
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
def _make_child(node: Any, child: Any, held: Record, lane: int, side: int) -> Any:
    """Describe the left (0) or right (1) child, and return its tally."""
    n_left, right_tally = held.n_left[lane], held.right_tally[lane]
    child.member, child.depth = node.member, node.depth + 1
    child.n_train = node.n_train - n_left if side else n_left
    child.key = derive(node.key, side == 0)
    return np.int64(right_tally if side else held.tally[lane] - right_tally)


@inlined
def _is_leaf(rules: Rules, node: Any, tally: int) -> bool:
    pure = not rules.regression and packing.is_pure(tally)
    too_small = node.n_train < rules.min_samples_split
    return bool(pure | too_small | (node.depth >= rules.max_depth))


@inlined
def _vote(
    table: Table, rules: Rules, votes: Array, leaf: Any, entries: Array, tally: Any
) -> None:
    """Add a leaf's mean target, or the share of each class, to its validation rows."""
    total = packing.total_weight(tally)
    rows = entries[leaf.start + leaf.n_train : leaf.start + leaf.n_rows]
    position = np.int64(leaf.start)
    while tally:  # the first entry of each class votes for it, and clears its place
        entry = entries[np.uint64(position)]
        position += 1
        place = packing.place_of(entry)
        weight = packing.weight_at(tally, place)
        if not weight:
            continue
        tally -= packing.make_tally(place, weight)
        vote = weight / total
        if rules.regression:
            vote = 0.0
            for other in range(leaf.start, leaf.start + leaf.n_train):
                share = packing.weight_of(entries[other]) / total
                vote += share * table.targets[np.uint32(packing.row_of(entries[other]))]
        label = table.labels[packing.row_of(entry)]
        add_vote(votes[leaf.member], rows, len(table.labels), label, vote)
