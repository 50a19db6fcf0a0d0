"""Growing the trees of many subsets at once, and collecting their votes.

Subsets go down a tree together for as long as they choose the same splits. No tree is
stored: the validation rows go down with the training rows, and vote at the leaves.
"""

from typing import Any

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.forest.draws import derive, draw_weights
from sdsel.engines.forest.layout import (
    ONE,
    SQUARED_ERROR,
    UNDECIDED,
    Candidates,
    Rules,
    Table,
    Workspace,
)
from sdsel.engines.forest.partition import divide_members, divide_rows
from sdsel.engines.forest.splitter import choose_columns
from sdsel.engines.forest.sums import Rows, Summary, summarise

_EPSILON = float(np.finfo(float).eps)


@kernel
def grow(
    table: Table, rules: Rules, candidates: Candidates, work: Workspace, effort: int
) -> bool:
    """Work on until about `effort` rows have been read. Tell whether all is done.

    A split depends only on the node's rows, its key and the columns drawn, and each
    sum of votes is taken in the order of the trees. So a subset's result is the same
    whichever subsets it is grown with.
    """
    state, n_columns = work.state[0], len(table.values)
    state.effort, n_nodes = 0, state.n_nodes
    while state.effort < effort:
        if n_nodes == 0:
            if state.n_started == rules.n_trees:
                return True
            n_nodes = _start_tree(table, rules, candidates, work)
            continue
        node = work.nodes[n_nodes - 1]
        if node.column == UNDECIDED or node.column == n_columns:
            if _settle(table, rules, candidates, work, node):
                n_nodes -= 1
                continue
            n_nodes = divide_members(work, n_nodes)
            if work.nodes[n_nodes - 1].column == n_columns:
                continue
        n_nodes = divide_rows(table, rules, work, n_nodes)
    state.n_nodes = n_nodes
    return False


@inlined
def _start_tree(
    table: Table, rules: Rules, candidates: Candidates, work: Workspace
) -> int:
    """Draw the next tree's sample and stack its root. Return the number of nodes."""
    state, root = work.state[0], work.nodes[0]
    key = derive(derive(rules.seed, 0), state.n_started)
    n_remaining = rules.n_trees - state.n_started
    if candidates.majority_only and n_remaining < state.n_started:
        _close_votes(candidates, n_remaining)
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
    state.effort += count + rules.n_draws + candidates.votes.size
    return 1


@inlined
def _close_votes(candidates: Candidates, n_remaining: int) -> None:
    """Mark the rows whose leading class the remaining trees cannot overtake."""
    votes, undecided = candidates.votes, candidates.undecided
    for member in range(len(votes)):
        for row in range(votes.shape[2]):
            if undecided[member, row]:
                most = second = 0.0
                for label in range(votes.shape[1]):
                    vote = votes[member, label, row]
                    most, second = max(most, vote), max(second, min(most, vote))
                undecided[member, row] = most - second < n_remaining + 0.5


@inlined
def _settle(
    table: Table, rules: Rules, candidates: Candidates, work: Workspace, node: Any
) -> bool:
    """Let a leaf vote and return True, or let the node's subsets choose their splits."""
    if node.was_shared and node.last - node.first == 1 and node.column == UNDECIDED:
        undecided = candidates.undecided[work.members[node.first]]
        _drop_decided(work.rows, node, undecided, len(table.labels))
        if node.n_rows == node.n_train:
            return True
    rows = Rows(work.rows[node.start :], node.n_train)
    target = table.targets[rows.numbers[0]]
    regression = rules.criterion == SQUARED_ERROR
    if target == table.targets[rows.numbers[rows.size - 1]]:
        label = table.labels[rows.numbers[0]]
        _vote(table, candidates, work, node, label, target if regression else 1.0)
        return True
    summary = summarise(table, rules, work, rows)
    if node.column == UNDECIDED and _may_split(rules, node, summary):
        choose_columns(table, rules, candidates, work, node, summary)
        alone = node.last - node.first == 1
        if not alone or work.choices[0, node.first] < len(table.values):
            return False
    for index in range(summary.n_classes):
        record = work.sums[index]
        vote = summary.mean if regression else record.total / summary.weight
        _vote(table, candidates, work, node, record.label, vote)
    return True


@inlined
def _may_split(rules: Rules, node: Any, summary: Summary) -> bool:
    return bool(
        node.depth < rules.max_depth
        and node.n_train >= rules.min_samples_split
        and summary.impurity > _EPSILON * summary.weight
    )


@inlined
def _drop_decided(rows: Array, node: Any, undecided: Array, n_train: int) -> None:
    end = node.start + node.n_train
    for position in range(end, node.start + node.n_rows):
        rows[end] = rows[position]
        end += undecided[rows[position] - n_train]
    node.n_rows = end - node.start


@inlined
def _vote(
    table: Table,
    candidates: Candidates,
    work: Workspace,
    node: Any,
    label: int,
    vote: float,
) -> None:
    rows = work.rows[node.start + node.n_train : node.start + node.n_rows]
    for place in range(node.first, node.last):
        votes = candidates.votes[work.members[place], label]
        for row in rows:
            votes[np.uint64(row - len(table.labels))] += vote
