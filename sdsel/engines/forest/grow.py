"""Growing the trees of many subsets at once, and collecting their votes.

Subsets go down a tree together for as long as they choose the same splits. No tree is
stored: the validation rows go down with the training rows, and vote at the leaves.
Nodes wait on a stack until they are small, and then in the queue of `small_nodes.py`.
"""

from typing import Any

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import (
    EPSILON,
    ONE,
    UNDECIDED,
    Forests,
    Rules,
    Table,
    Workspace,
)
from sdsel.engines.forest.draws import derive, draw_weights
from sdsel.engines.forest.partition import divide_members, divide_rows
from sdsel.engines.forest.small_arrays import QUEUE_LENGTH, NodeLanes, Queue
from sdsel.engines.forest.small_nodes import enqueue, work_off
from sdsel.engines.forest.splitter import choose_columns
from sdsel.engines.forest.sums import RowList, Summary, summarise
from sdsel.engines.forest.votes import add_vote, close_votes
from sdsel.kernels.compiled import inlined, kernel


@kernel
def grow(
    table: Table,
    rules: Rules,
    forests: Forests,
    work: Workspace,
    queue: Queue,
    lanes: NodeLanes,
    effort: int,
) -> bool:
    """Work on until about `effort` rows have been read. Tell whether all is done.

    A split depends only on the node's rows, its key and the columns drawn, and each
    sum of votes is taken in the order of the trees. So a subset's result is the same
    whichever subsets it is grown with.
    """
    state, leaf = work.state[0], len(table.values)
    state.effort = 0
    while state.effort < effort:
        if state.n_entries >= QUEUE_LENGTH or (state.n_small and not state.n_nodes):
            work_off(table, rules, forests, state, queue, lanes)
        if not state.n_nodes:
            if state.n_started == rules.n_trees:
                return True
            _start_tree(table, rules, forests, work)
        node = work.nodes[state.n_nodes - 1]
        if node.column == UNDECIDED or node.column == leaf:
            rows = RowList(work.rows[node.start :], node.n_train)
            grows = node.column != leaf and _may_split(table.targets, rules, rows, node)
            if grows and enqueue(table, rules, forests, work, queue, node):
                state.n_nodes -= node.first == node.last
                continue
            if _ends_at_once(table, rules, forests, work, node):
                state.n_nodes -= 1
                continue
            summary = summarise(table, rules, work, rows)
            if not grows or summary.impurity <= EPSILON * summary.weight:
                _vote_shares(rules, forests.votes, work, node, summary)
                state.n_nodes -= 1
                continue
            choose_columns(table, rules, forests, work, node, summary)
            state.n_nodes = divide_members(work, state.n_nodes)
        if work.nodes[state.n_nodes - 1].column != leaf:
            state.n_nodes = divide_rows(table, rules, work, state.n_nodes)
    return False


@inlined
def _start_tree(table: Table, rules: Rules, forests: Forests, work: Workspace) -> None:
    """Draw the next tree's sample, and put its root on the stack."""
    state, root = work.state[0], work.nodes[0]
    key = derive(derive(rules.seed, 0), state.n_started)
    n_remaining = rules.n_trees - state.n_started
    # A look at the votes costs more with each class, so it is taken less often.
    due = n_remaining % (len(table.class_ends) // 4 + 1) == 0
    if forests.majority_only and due and n_remaining < state.n_started:
        close_votes(forests.votes, forests.undecided, n_remaining)
    draw_weights(table, rules, derive(key, 0), work.weights)
    count, total = 0, 0.0
    for row in range(len(work.weights)):
        work.rows[count] = row
        work.amounts[ONE, row] = 1
        count += work.weights[row] > 0
        total += work.weights[row]
    root.n_train = count
    for row in range(len(work.weights), table.values.shape[1]):
        work.rows[count] = row
        count += 1
    root.start, root.n_rows, root.depth, root.key = 0, count, 0, derive(key, 1)
    root.first, root.last, root.was_shared = 0, len(work.members), True
    root.column = UNDECIDED
    state.n_started, state.sample_weight = state.n_started + 1, total
    state.effort += count + rules.n_draws + forests.votes.size
    state.n_nodes = 1


@inlined
def _is_pure(targets: Array, rows: RowList) -> bool:
    """Compare the first and the last row, since rows are in the order of targets."""
    return bool(targets[rows.numbers[0]] == targets[rows.numbers[rows.size - 1]])


@inlined
def _may_split(targets: Array, rules: Rules, rows: RowList, node: Any) -> bool:
    allowed = node.depth < rules.max_depth and rows.size >= rules.min_samples_split
    return allowed and not _is_pure(targets, rows)


@inlined
def _ends_at_once(
    table: Table, rules: Rules, forests: Forests, work: Workspace, node: Any
) -> bool:
    """Tell whether a node needs no sums: it is pure and has voted, or is not needed."""
    if _is_pure(table.targets, RowList(work.rows[node.start :], node.n_train)):
        row = work.rows[node.start]
        vote = table.targets[row] if rules.regression else 1.0
        _vote(forests.votes, work, node, table.labels[row], vote)
        return True
    # Until its subsets have chosen, no other node uses these rows.
    if node.was_shared and node.last - node.first == 1 and node.column == UNDECIDED:
        undecided = forests.undecided[work.members[node.first]]
        _drop_decided(work.rows, node, undecided, len(table.labels))
    return bool(node.n_rows == node.n_train)


@inlined
def _vote_shares(
    rules: Rules, votes: Array, work: Workspace, node: Any, summary: Summary
) -> None:
    for index in range(summary.n_classes):
        record = work.sums[index]
        vote = summary.mean if rules.regression else record.total / summary.weight
        _vote(votes, work, node, record.label, vote)


@inlined
def _drop_decided(rows: Array, node: Any, undecided: Array, n_train: int) -> None:
    end = node.start + node.n_train
    for position in range(end, node.start + node.n_rows):
        rows[end] = rows[position]
        end += undecided[rows[position] - n_train]
    node.n_rows = end - node.start


@inlined
def _vote(votes: Array, work: Workspace, node: Any, label: int, vote: float) -> None:
    rows = work.rows[node.start + node.n_train : node.start + node.n_rows]
    for place in range(node.first, node.last):
        add_vote(votes[work.members[place]], rows, len(work.weights), label, vote)
