"""The arrays that the neighbour kernels work on.

The validation rows are the *queries*. A *lane* is one search for neighbours: of one
query in one subset. The `LANES` of a *group* fill a vector and are measured together.
A *rough* value is a float32 copy, centred and scaled, which serves to rule rows out.
Rows that coincide and overfill a leaf form a *pile*, which is searched by sorting.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array

#: Lanes in a group, rows in a leaf, and leaves in a branch.
LANES, LEAF, BRANCH = 16, 64, 32
#: Rows that are offered to a group together, and the most that are sorted together.
RUN, BATCH = 4, 256
#: How the lanes relate to a tree's columns.
ADD, REMOVE, PREFIX = range(3)

FAR, ZERO = np.float32(np.inf), np.float32(0)
POSITIONS = np.arange(LEAF, dtype=np.int32)

#: A kernel's index. Unsigned ones spare numba a test for negative values.
Index: TypeAlias = Any
#: An element of a structured array, which a kernel reaches through one pointer.
Record: TypeAlias = Any

#: Some rows of one class at one distance, or in a pile at one value.
VOTER = np.dtype([("value", "f8"), ("label", "u4"), ("weight", "i4")])
#: A query's row in `Points.queries`, the first index of the tally that it adds to,
#: and its class, which is the likely winner and tells its own row in a pile.
QUERY = np.dtype([("row", "u8"), ("slot", "u4"), ("truth", "i4")])

_GROUP = np.dtype(
    [
        # A limit is a multiple of the k-th distance, plus the slack.
        ("limits", "f4", LANES),
        ("slack", "f4", LANES),
        # Each lane's winning class or -1, and how many voters it has from piles.
        ("winners", "i4", LANES),
        ("n_piled", "i4", LANES),
        ("n_listed", "u8"),
        ("padding", "u8", 7),
    ]
)
#: A row's exact sum and largest difference, in the columns done so far for one search.
_SUM = np.dtype(
    [("row", "u8"), ("search", "i8"), ("done", "i8"), ("total", "f8"), ("top", "f8")]
)
#: The sums that are kept. Each row has one place, which others may take.
N_SUMS = 512
#: The shared distances to a leaf's rows, with their largest differences. Then the rows
#: that wait for the lanes with the same figures: as they passed, and nearest first.
_TRAY = np.dtype(
    [
        ("leaf", "f4", (2, LEAF)),
        ("keys", "i4", (2, BATCH)),
        ("rows", "u4", (2, BATCH + RUN)),
        ("shared", "f4", (2, BATCH + RUN)),
        ("spared", "f4", (2, BATCH + RUN)),
    ]
)


class Points(NamedTuple):
    """The rows that folds draw on: exact (row, column), rough (group, row, lane)."""

    train: Array
    queries: Array
    rough_train: Array
    rough_queries: Array
    #: A rough squared distance is about this many times the exact one.
    scale: float


class Tree(NamedTuple):
    """A fold's training rows and queries, ordered by the leaf that they fall in."""

    columns: Array
    #: The leading columns that bound every lane's distance, and that boxes cover.
    n_shared: int
    rows: Array
    starts: Array
    queries: Array
    #: Rough values, (leaf, column, row).
    leaves: Array
    #: Rough boxes, (block, column, low or high, box): a block for each branch's
    #: leaves, and then those for the branches.
    boxes: Array


class Lanes(NamedTuple):
    """The candidates of one pass through a tree."""

    mode: int
    #: Each lane's column to add or remove, or the size of its prefix. -1 is idle.
    items: Array
    #: The rough values of those columns, laid out as in `Points`.
    rough_train: Array
    rough_queries: Array


class Piles(NamedTuple):
    """Each pile's rows as voters, (lane, voter), ascending by the added value.

    A pile's voters start where its rows do, and end at ``stops[lane, leaf]``. Lanes
    that add no column all use the first list.
    """

    voters: Array
    stops: Array


class Ballot(NamedTuple):
    """How neighbours vote, where votes add up, and one thread's room to count them."""

    k: int
    #: Whether a query's majority takes all, rather than each class its share.
    majority: bool
    #: Whether the slots are wrong and right, rather than the queries.
    counting: bool
    #: Whether the queries are the training rows, and may not vote for themselves.
    leave_one_out: bool
    #: One query's whole vote. Integers make a sum independent of its order.
    whole: int
    #: The class of each row of `Points.train`.
    labels: Array
    #: (slot, class, subset).
    tally: Array
    #: One lane's voters, their k least distances, and each class's votes.
    voters: Array
    smallest: Array
    votes: Array


class Shortlists(NamedTuple):
    """For each group, the rows that may be among the nearest in one of its lanes."""

    groups: Array
    #: (group, entry) and (group, entry, lane).
    rows: Array
    distances: Array
    #: The k least distances, (group, rank, lane).
    nearest: Array
    #: The entries that are within a limit, of the group that was judged last.
    marks: Array
    sums: Array

    @classmethod
    def allocate(cls, n_groups: int, n_rows: int, k: int) -> Self:
        """Make room for the worst case. Only the part that is used takes memory."""
        room = n_rows * 3 // 2 + 4 * RUN  # each tray pads its last run
        return cls(
            groups=aligned((n_groups,), _GROUP),
            rows=np.empty((n_groups, room), np.uint32),
            distances=aligned((n_groups, room, LANES)),
            nearest=aligned((n_groups, k, LANES)),
            marks=np.empty(room, np.uint32),
            sums=np.zeros(N_SUMS, _SUM),
        )


class Sieve(NamedTuple):
    """One thread's room to search a tree for the rows near one query."""

    query: Array
    #: The shared distances to boxes, (block, box): one branch's leaves, then branches.
    gaps: Array
    tray: Record
    #: For prefixes, the waiting rows' further distances, (group, row, lane).
    extras: Array
    #: The voters from piles, (lane, voter).
    piled: Array

    @classmethod
    def allocate(cls, tree: Tree, lanes: Lanes, piles: Piles) -> Self:
        """Make room for the worst case. Only the part that is used takes memory."""
        n_lanes, n_branches = len(lanes.items), count_blocks(len(tree.leaves), BRANCH)
        n_extended = n_lanes // LANES * (lanes.mode == PREFIX)
        return cls(
            query=np.empty(tree.n_shared, np.float32),
            gaps=np.empty((1 + len(tree.boxes) - n_branches, BRANCH), np.float32),
            tray=aligned((1,), _TRAY)[0],
            extras=np.zeros((n_extended, BATCH + RUN, LANES), np.float32),
            piled=np.empty((n_lanes, piles.voters.shape[1]), VOTER),
        )
