"""The arrays that the neighbour kernels work on.

A *lane* is one candidate subset. Lanes are the innermost axis, so that the processor
handles several at once.
"""

from typing import NamedTuple

from sdsel.core.types import Array

#: Rows in a leaf, and leaves in a branch.
LEAF, BRANCH = 128, 64
#: How the lanes relate to the tree's columns.
ADD, REMOVE, PREFIX = range(3)


def padded(count: int, multiple: int = 8) -> int:
    """Round up to whole vectors, which spares a loop its slow last rounds."""
    return -(-count // multiple) * multiple


class Tree(NamedTuple):
    """Training rows and queries, ordered by the leaf that they fall in."""

    order: Array
    starts: Array
    query_order: Array
    query_starts: Array
    #: The exact values, (row, column).
    rows: Array
    queries: Array
    #: A rough value is ``float32((exact - centre) * scale)``. Only the leading
    #: columns that bound every lane's distance have one.
    centre: Array
    scale: float
    #: The rough values, (leaf, column, row).
    leaves: Array
    #: Rough boxes, (branch, low or high, column, leaf) and (1, ..., branch).
    boxes: Array
    branch_boxes: Array


class Lanes(NamedTuple):
    """The candidates of one pass."""

    mode: int
    #: For PREFIX, each lane's size. Its length is the number of lanes in any mode.
    sizes: Array
    #: For ADD, the added values, (row, lane). Otherwise one column of zeros.
    rows: Array
    queries: Array


class Piles(NamedTuple):
    """Each pile's rows as weighted entries, ascending by value, (lane, entry).

    A pile's entries start where its rows do, and end at ``stops[lane, leaf]``.
    """

    values: Array
    labels: Array
    weights: Array
    stops: Array


class Ballot(NamedTuple):
    """How neighbours vote, and where their votes are added up."""

    k: int
    #: The class of each training row, in the order of the pass.
    labels: Array
    #: Whether a query's majority takes all, rather than each class its share.
    majority: bool
    #: For each query, the first index of `tally` that it adds to.
    slots: Array
    #: One query's whole vote. Integers make a sum independent of its order.
    unit: float
    #: (slot, class, lane).
    tally: Array
