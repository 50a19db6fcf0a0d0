"""The queue in which small nodes wait, and the lanes in which they are split.

A *small* node has few rows and whole weights, so that a 32-bit integer holds the
weights of four classes, a byte for each. `packing.py` draws it.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, record_type
from sdsel.core.types import Array, Record
from sdsel.engines.forest.arrays import WIDTH, Table
from sdsel.engines.forest.packing import LAST_PLACE, MOST_WEIGHT, PER_TALLY

#: The queue is worked off when it has this many entries, which fit the fastest cache.
QUEUE_LENGTH = 8192

_WHOLE, _REAL = (np.int32, WIDTH), (np.float32, WIDTH)
#: The nodes in hand, and then their splits. Each field is a vector.
_HELD = record_type(
    start=_WHOLE,
    size=_WHOLE,
    member=_WHOLE,
    #: The halves of the keys that draw the columns, and the cuts of extra trees.
    key=(np.int32, (2, WIDTH)),
    cut_key=(np.int32, (2, WIDTH)),
    column=_WHOLE,
    missing=_WHOLE,
    n_left=_WHOLE,
    #: The cut, and the highest value below it.
    cut=_REAL,
    below=_REAL,
)
#: A small node of one subset. Its entries are its training rows, then the others.
SMALL_NODE = record_type(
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

    held: Record
    rows: Array
    places: Array
    weights: Array
    #: (tally, position, lane), and their sums over the positions.
    tallies: Array
    totals: Array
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
    shape, n_tallies = (MOST_WEIGHT, WIDTH), (LAST_PLACE + 1) // PER_TALLY + 1
    return NodeLanes(
        held=aligned((1,), _HELD)[0],
        rows=aligned(shape, np.int32),
        places=aligned(shape, np.int32),
        weights=aligned(shape, np.int32),
        tallies=aligned((n_tallies, *shape), np.int32),
        totals=aligned((n_tallies, WIDTH), np.int32),
        residuals=aligned(shape, table.weights.dtype),
        values=aligned(shape),
        priorities=aligned((width, WIDTH), np.int32),
    )
