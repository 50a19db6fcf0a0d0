"""The queue in which small nodes wait, and the lanes in which they are split.

A *small* node has few rows, whole weights and few classes, so that one 32-bit integer
holds the weights of all its classes, a byte for each. `packing.py` draws it.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, record
from sdsel.core.types import Array
from sdsel.engines.forest.arrays import WIDTH, Table
from sdsel.engines.forest.packing import MOST_WEIGHT

#: The queue is worked off when it has this many entries, which fit the fastest cache.
QUEUE_LENGTH = 8192

#: The rows of `NodeLanes.fields` that describe the nodes. A key takes two.
START, SIZE, MEMBER, NODE_KEY, CUT_KEY = 0, 1, 2, 3, 5
#: The rows that describe their splits.
COLUMN, MISSING, N_LEFT, TALLY, RIGHT_TALLY = range(7, 12)

#: A small node of one subset. Its entries are its training rows, then the others.
SMALL_NODE = record(
    key=np.uint64,
    member=np.uint32,
    depth=np.uint32,
    start=np.uint32,
    n_train=np.uint32,
    n_rows=np.uint32,
)


class Queue(NamedTuple):
    """Small nodes and their entries, in two rows: one level, and its children."""

    nodes: Array
    #: Left children are in the first half of a row, and right ones in the second.
    entries: Array
    #: The nodes in the order of their sizes, and the counts that sort them.
    order: Array
    counts: Array


class NodeLanes(NamedTuple):
    """The small nodes in hand. The last axis of each array is the lane."""

    fields: Array
    #: Each split's cut, and the highest value below it.
    cuts: Array
    rows: Array
    tallies: Array
    residuals: Array
    values: Array
    priorities: Array


def make_queue(table: Table) -> Queue:
    """Leave room for one more node in a full queue, with every validation row."""
    n_val = table.values.shape[1] - len(table.labels)
    # A node that waits has at least two training rows.
    n_nodes = (QUEUE_LENGTH + MOST_WEIGHT) // 2 + 2
    length = QUEUE_LENGTH + MOST_WEIGHT + n_val + WIDTH
    return Queue(
        nodes=np.empty((2, n_nodes), SMALL_NODE),
        entries=np.empty((2, 2 * length), np.int32),
        order=np.empty(n_nodes, np.uint32),
        counts=np.empty(MOST_WEIGHT + 2, np.uint32),
    )


def make_lanes(table: Table, width: int) -> NodeLanes:
    """Allocate for subsets of up to `width` columns."""
    shape = (MOST_WEIGHT, WIDTH)
    return NodeLanes(
        fields=aligned((RIGHT_TALLY + 1, WIDTH), np.int32),
        cuts=aligned((2, WIDTH)),
        rows=aligned(shape, np.int32),
        tallies=aligned(shape, np.int32),
        residuals=aligned(shape, table.weights.dtype),
        values=aligned(shape),
        priorities=aligned((width, WIDTH), np.int32),
    )
