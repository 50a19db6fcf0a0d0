"""Choosing a subset's split at a node. What is learned of a column serves them all."""

from typing import Any

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import (
    EPSILON,
    LEFT,
    RIGHT,
    UNSEEN,
    WIDTH,
    Forests,
    Rules,
    Table,
    Workspace,
)
from sdsel.engines.forest.cuts import HISTOGRAM, ONE_CUT, PAIRWISE, best_cut
from sdsel.engines.forest.draws import (
    CUTS,
    EXHAUSTED,
    derive,
    draw_cuts,
    halves,
    holds,
    next_priority,
)
from sdsel.engines.forest.histogram import (
    close_gaps,
    fill_histogram,
    find_position,
    list_ranks,
    list_rare_ranks,
)
from sdsel.engines.forest.sums import RowList, Summary, read
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import (
    first_lane,
    greatest,
    least,
    maximum,
    minimum,
    spread,
    store,
    where,
)


@inlined
def choose_columns(
    table: Table,
    rules: Rules,
    forests: Forests,
    work: Workspace,
    node: Any,
    summary: Summary,
) -> None:
    """Note the column that each of the node's subsets splits on, or the spare one.

    A subset draws `max_features` columns, and more while all of those are constant.
    Its order of drawing is a merge of the parent's columns with its own.
    """
    state, mask, key = work.state[0], rules.column_mask, node.key
    rows = RowList(work.rows[node.start :], node.n_train)
    tie = rules.rounding * summary.impurity
    least_gain = (rules.min_impurity_decrease - EPSILON) * state.sample_weight - tie
    state.visit += 1
    parent, windows, n_ordered = forests.parent, work.windows, 0
    for place in range(node.first, node.last):
        member = work.members[place]
        added, removed = forests.added[member], forests.removed[member]
        own, position = next_priority(added, key, mask, np.int32(-1), windows[1]), 0
        choice, loss = len(table.values), np.inf
        n_wanted, all_constant = forests.max_features[member], True
        # No later column can beat a perfect split.
        while (n_wanted > 0 or all_constant) and loss > tie:
            if position == n_ordered:
                last = work.order[position - 1] if position else np.int32(-1)
                work.order[position] = next_priority(
                    parent, key, mask, last, windows[0]
                )
                n_ordered += 1
            priority = min(own, work.order[position])
            column = priority & mask
            if priority == EXHAUSTED:
                break
            if priority == own:
                own = next_priority(added, key, mask, own, windows[1])
            else:
                position += 1
                if holds(removed, mask, column):
                    continue
            split = work.splits[column]
            if split.visit != state.visit:
                split.visit = state.visit
                state.effort += rows.size + WIDTH
                _search(table, rules, work, summary, rows, priority, key)
            n_wanted, all_constant = n_wanted - 1, all_constant and split.constant
            if split.loss < loss - tie:
                choice, loss = column, split.loss
        state.effort += position
        worthwhile = summary.impurity - loss >= least_gain
        work.choices[0, place] = choice if worthwhile else len(table.values)


@inlined
def _search(
    table: Table,
    rules: Rules,
    work: Workspace,
    summary: Summary,
    rows: RowList,
    priority: int,
    node_key: Any,
) -> None:
    """Find a column's best split, with any missing values right and then left."""
    column = priority & rules.column_mask
    split, values = work.splits[column], table.values[column]
    split.loss, split.constant = np.inf, True
    side, given = RIGHT, np.float32(0)
    rare, ranks = 0 <= table.n_rare[column] <= 8 * rows.size, table.ranks[column]
    while True:
        if (rare or rows.size > rules.most_pairwise) and not rules.random_cuts:
            if rare:
                count, low, high = list_rare_ranks(table, column, rows, work)
            else:
                count, low, high = list_ranks(ranks, rows, side == LEFT, work)
            if count == 0 or (count == rows.size and low == high):
                return
            any_missing = high == len(table.labels)
            if high - low > 2 * count + 4 * WIDTH:
                low, high = 0, close_gaps(work, count, low, high)
            fill_histogram(work, summary, count)
            method, span = HISTOGRAM, (low, high)
            lowest = np.float32(low if count == rows.size else -1)
        else:
            lowest, highest = _list_values(values, rows, side == LEFT, work.values)
            if lowest == highest:
                return
            any_missing = highest == np.inf
            method, span = PAIRWISE, (0, rows.size - 1)
            if rules.random_cuts:
                method, span = ONE_CUT, (0, 0)
                factor, offset = halves(derive(node_key, CUTS))
                noise = np.int32(priority * factor + offset)
                if any_missing:
                    side = RIGHT if noise & 128 else LEFT
                    highest = _list_values(values, rows, True, work.values)[1]
                    _list_values(values, rows, side == LEFT, work.values)
                given = first_lane(
                    draw_cuts(
                        spread(lowest, WIDTH),
                        spread(highest, WIDTH),
                        spread(noise, WIDTH),
                    )
                )
                lowest = np.float32(-np.inf)
        split.constant = False
        loss, cut = best_cut(rules, work, summary, method, span, lowest, given)
        if loss < split.loss - rules.rounding * summary.impurity:
            if method == HISTOGRAM:
                cut = values[
                    rows.numbers[find_position(work.bins, work.positions, int(cut))]
                ]
            split.loss, split.cut = loss, cut
            split.missing = side if any_missing or side == LEFT else UNSEEN
        if not any_missing or rules.random_cuts:
            return
        side = LEFT


@inlined
def _list_values(
    values: Array, rows: RowList, missing_left: bool, out: Array
) -> tuple[Any, Any]:
    """Copy the rows' values, and return their range."""
    low, high = spread(np.float32(np.inf), WIDTH), spread(np.float32(-np.inf), WIDTH)
    for block in range(0, rows.size, WIDTH):
        value = read(values, rows, block)
        if missing_left:
            value = where(value == np.inf, -np.inf, value)
        store(out, (block,), value)
        low, high = minimum(low, value), maximum(high, value)
    return least(low), greatest(high)
