"""The arrays and records that the forest's kernel works on."""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks, record_type
from sdsel.core.types import Array

#: The lanes of a vector. A list that vectors pass over has this much room behind it.
WIDTH = 16
LANES = np.arange(WIDTH, dtype=np.int32)
#: Where a split sends missing values. It has `UNSEEN` if the node trained on none.
LEFT, RIGHT, UNSEEN = range(3)
#: The rows of `Workspace.amounts`: what a training row adds to the sums of its side.
WEIGHT, RESIDUAL, ONE = range(3)
#: A node's `column`, until its subsets have chosen one.
UNDECIDED = -1
EPSILON = float(np.finfo(float).eps)


class Table(NamedTuple):
    """One split. The training rows come first, in the order of their targets."""

    #: (column, row) in float32, with infinity for a missing value.
    values: Array
    #: (column, training row): how many distinct values are lower. A missing value
    #: has the number of training rows.
    ranks: Array
    #: A column is *rare* if few training rows are above its lowest value, and none is
    #: missing. These are those rows and their count, which is -1 in other columns.
    rare_rows: Array
    n_rare: Array
    #: Of each training row: its class code (0 in a regression), target and weight.
    labels: Array
    targets: Array
    weights: Array
    #: The running sum of the weights if they steer the bootstrap, or else empty.
    cumulative_weights: Array
    #: Where the training rows of each class end.
    class_ends: Array


class Rules(NamedTuple):
    """The estimator's settings, resolved for one split."""

    seed: int
    n_trees: int
    #: The size of a bootstrap sample, or 0 to train on every row.
    n_draws: int
    balance_each_sample: bool
    regression: bool
    #: None rather than False, so that the kernel is compiled without logarithms.
    entropy: bool | None
    random_cuts: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    #: Splits are tied if they differ by less than this share of the node's impurity.
    rounding: float
    #: A node of more rows than this is searched through a histogram.
    most_pairwise: int
    #: A node of more rows than this is not small. With 0, none is.
    most_small: int
    #: The low bits of a column's key or priority, which hold the column's number.
    column_mask: int


class Forests(NamedTuple):
    """A forest for each subset. Subsets are rows of column keys, padded with -1."""

    parent: Array
    added: Array
    removed: Array
    #: (place, subset): all the keys of each subset, if small nodes are queued.
    columns: Array
    max_features: Array
    #: (subset, validation row, class): the sum of the trees' predictions so far.
    votes: Array
    #: (subset, validation row): whether further trees can still matter.
    undecided: Array
    #: Whether only the class with the most votes is wanted.
    majority_only: bool


#: A node has `Workspace.rows` from `start` on, and `Workspace.members[first:last]`.
NODE = record_type(
    start=np.int64,
    n_train=np.int64,
    n_rows=np.int64,
    first=np.int64,
    last=np.int64,
    depth=np.int64,
    key=np.uint64,
    #: Whether other subsets came along, whose validation rows may be decided here.
    was_shared=np.bool_,
    #: The split to make, and whether another split needs the rows afterwards.
    column=np.int64,
    cut=np.float32,
    missing=np.int64,
    keep_rows=np.bool_,
)
#: A column's best split at the node numbered `visit`. Values from `cut` up go right.
SPLIT = record_type(
    visit=np.int64,
    loss=np.float64,
    cut=np.float32,
    missing=np.int8,
    constant=np.bool_,
    n_members=np.int64,
)
#: One of the sums that judge a split: ``Workspace.amounts[kind, start:stop]``.
SUM = record_type(
    kind=np.int64,
    start=np.int64,
    stop=np.int64,
    label=np.uint32,
    total=np.float64,
)
#: Where the kernel stands, so that it can pause and resume.
STATE = record_type(
    n_started=np.int64,
    n_nodes=np.int64,
    n_small=np.int64,
    n_entries=np.int64,
    visit=np.int64,
    #: The visit at which `Workspace.position_of` was written.
    located=np.int64,
    effort=np.int64,
    sample_weight=np.float64,
)


class Workspace(NamedTuple):
    """The memory of one task."""

    state: Array
    #: The stack of nodes, their rows, and the subsets that they belong to.
    nodes: Array
    rows: Array
    members: Array
    #: Each training row's weight in the current tree.
    weights: Array
    #: Where each training row is in the current node. The others' entries are stale.
    position_of: Array
    #: The current node: its sums, and by position its amounts, sums and values.
    sums: Array
    amounts: Array
    sum_of_row: Array
    values: Array
    #: The parent's priorities in order, each column's split, and each subset's choice.
    order: Array
    splits: Array
    choices: Array
    #: The priorities that come next: of the parent's columns, and of a subset's own.
    windows: Array
    #: The histogram of a column, and the positions and bins of the rows in it.
    histogram: Array
    above: Array
    positions: Array
    bins: Array
    #: Which ranks occur: as bytes, as bits, and how many come before each word.
    occurs: Array
    words: Array
    before: Array


def padded(count: int) -> int:
    """Round a length up to whole vectors."""
    return count_blocks(count, WIDTH) * WIDTH


def make_workspace(table: Table, n_subsets: int) -> Workspace:
    """Allocate for the worst case, most of which is never touched."""
    (n_columns, n_rows), n_train = table.values.shape, len(table.labels)
    real, n_sums = table.weights.dtype, len(table.class_ends) + 2
    # Rows are copied only for at most half of a node's subsets, and a child is stacked
    # above its sibling only with at most half of the training rows.
    copies, halvings = n_subsets.bit_length(), n_train.bit_length()
    n_val = n_rows - n_train + 2 * WIDTH
    room = (copies + 2) * n_train + (2 * copies + halvings + 2) * n_val
    length, n_words = padded(n_train + 1) + WIDTH, n_train // 64 + 1
    return Workspace(
        state=np.zeros(1, STATE),
        nodes=np.empty(n_subsets + halvings + 2, NODE),
        rows=np.empty(room, np.int32),
        members=np.arange(n_subsets),
        weights=np.empty(n_train, real),
        position_of=np.zeros(n_train, np.uint32),
        sums=np.empty(n_sums, SUM),
        amounts=aligned((3, length), real),
        sum_of_row=np.empty(length, np.uint32),
        values=aligned((padded(n_rows),)),
        order=np.empty(n_columns + 1, np.int32),
        splits=np.zeros(n_columns + 1, SPLIT),
        choices=np.empty((3, n_subsets), np.int64),
        windows=aligned((2, padded(n_columns) + 3 * WIDTH), np.int32),
        histogram=np.zeros((n_sums, length), real),
        above=np.empty(n_sums, real),
        positions=np.empty(length, np.uint32),
        bins=np.empty(length, np.uint32),
        occurs=np.zeros(64 * n_words, np.uint8),
        words=np.empty(n_words, np.int64),
        before=np.empty(n_words, np.uint32),
    )
