"""The arrays that the neighbour kernels work on.

The validation rows are the *queries*. A *lane* is one candidate subset: lanes are the
innermost axis, so that the processor handles many at once. A *rough* value is a
float32 copy, centred and scaled, which serves to rule rows out.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sdsel.core.types import Array

#: Rows in a leaf, and leaves in a branch.
LEAF, BRANCH = 128, 64
#: Rows that are measured in all lanes together.
GROUP = 4
#: How the lanes relate to the tree's columns.
ADD, REMOVE, PREFIX = range(3)


def padded(count: int, multiple: int) -> int:
    """Round up to whole vectors, which spares a loop its slow last rounds."""
    return -(-count // multiple) * multiple


#: A kernel's index. Unsigned ones spare numba a test for negative values.
Index: TypeAlias = int | np.integer[Any]


class Points(NamedTuple):
    """A fold's rows, (row, column), exact and rough."""

    train: Array
    queries: Array
    rough_train: Array
    rough_queries: Array
    #: A rough squared distance is about this many times the exact one.
    scale: float


class Tree(NamedTuple):
    """The training rows and the queries, ordered by the leaf that they fall in."""

    columns: Array
    #: The leading columns that bound every lane's distance, and that boxes cover.
    n_shared: int
    order: Array
    starts: Array
    query_order: Array
    #: Rough values, (leaf, column, row).
    leaves: Array
    #: Rough boxes, (branch, low or high, column, leaf) and (1, ..., branch).
    boxes: Array
    branch_boxes: Array


class Lanes(NamedTuple):
    """The candidates of one pass."""

    mode: int
    #: Each lane's column to add or remove, or the size of its prefix.
    items: Array
    #: The rough values of those columns, (row in tree order, lane), or for prefixes
    #: those of the columns that are not shared.
    rough: Array


class Piles(NamedTuple):
    """Each pile's rows as weighted entries, ascending by added value, (lane, entry).

    A pile's entries start where its rows do, and end at ``stops[lane, leaf]``. Lanes
    that add no column all use the first list.
    """

    values: Array
    labels: Array
    weights: Array
    stops: Array


class Ballot(NamedTuple):
    """How neighbours vote, where votes add up, and one thread's room to count them."""

    k: int
    #: The class of each training row, in tree order if there is a tree.
    labels: Array
    #: The class of each query. It is only a guess at the outcome, to save work.
    truth: Array
    #: Whether a query's majority takes all, rather than each class its share.
    majority: bool
    #: For each query, the first index of `tally` that it adds to.
    slots: Array
    #: One query's whole vote. Integers make a sum independent of its order.
    unit: float
    #: (slot, class, lane).
    tally: Array
    #: The voters in one lane: their distances, and (class, weight or index; voter).
    distances: Array
    voters: Array
    smallest: Array
    votes: Array


class Sieve(NamedTuple):
    """One thread's room to find the rows near one query."""

    query: Array
    #: The keys of the branches, and of one branch's leaves. There are 2**n of each.
    branches: Array
    leaves: Array
    #: Shared distances to boxes and to a leaf's rows, and the largest differences,
    #: which removals spare.
    boxes: Array
    rows: Array
    #: The rows that passed, in tree order, with the same two figures.
    passed: Array
    shared: Array
    spared: Array
    #: Their exact figures so far: (row, sum or largest or columns done).
    exact: Array
    #: For each lane: the query's value, the k smallest distances after a group
    #: of zeros, the margin for rounding, the limit, and a group's sorted distances.
    values: Array
    nearest: Array
    slack: Array
    limits: Array
    ranked: Array
    #: For prefixes, each passed row's distance beyond the shared columns.
    extras: Array
    #: One bit for each passed row that may be among a lane's nearest, (word, lane).
    masks: Array
    #: For each lane, how many of them are not of the query's class.
    others: Array
    #: The pile entries that may be too: (entry, lane, distance or class or weight).
    entries: Array
    n_entries: Array

    @classmethod
    def allocate(cls, tree: Tree, lanes: Lanes, piles: Piles, k: int) -> Self:
        """Make room for the worst case. Only the part that is used takes memory."""
        n_rows, width = len(tree.order) + 8, padded(len(lanes.items), 16)
        rough = np.float32
        return cls(
            query=np.zeros(tree.leaves.shape[1], rough),
            branches=np.empty(tree.branch_boxes.shape[-1], np.uint32),
            leaves=np.empty(BRANCH, np.uint32),
            boxes=np.empty((2, max(BRANCH, tree.branch_boxes.shape[-1])), rough),
            rows=np.empty((2, LEAF), rough),
            passed=np.empty(n_rows, np.uint32),
            shared=np.empty(n_rows, rough),
            spared=np.empty(n_rows, rough),
            exact=np.empty((n_rows, 3)),
            values=np.zeros(width, rough),
            nearest=np.zeros((GROUP + k, width), rough),
            slack=np.zeros(width, rough),
            limits=np.empty(width, rough),
            ranked=np.empty((GROUP, width), rough),
            extras=np.zeros((n_rows * (lanes.mode == PREFIX), width), rough),
            masks=np.empty((n_rows // 32 + 1, width), np.uint32),
            others=np.empty(width, np.uint32),
            entries=np.empty((piles.values.shape[1], len(lanes.items), 3)),
            n_entries=np.zeros(width, np.uint32),
        )
