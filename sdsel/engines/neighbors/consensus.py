"""Describing subsets by how they differ from the columns that most of them hold.

A generation of a genetic search has such a *consensus*, and so has a step that adds or
removes groups. Its distances are summed once, and each subset sums only its changes.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array

#: How many subsets hold a column, and the last one that was seen to.
_COLUMN = np.dtype([("count", "i4"), ("holder", "i4")])
#: Where a subset's removed columns end in `Consensus.changes`, and then its added ones.
_ENDS = np.dtype([("removed", "i8"), ("added", "i8")])


class Consensus(NamedTuple):
    """Room to compare the subsets of a table."""

    columns: Array
    #: (subset, change).
    changes: Array
    ends: Array
    census: Array

    @classmethod
    def allocate(cls, table: Array, n_columns: int) -> Self:
        """Make room for a consensus twice as long as any subset, the worst case.

        Lists are filled without branching, by writing one entry beyond their end.
        """
        n_subsets, width = table.shape
        return cls(
            columns=np.empty(2 * width + 1, np.intp),
            changes=np.empty((n_subsets, 3 * width + 1), np.intp),
            ends=np.empty(n_subsets, _ENDS),
            census=np.zeros(n_columns, _COLUMN),
        )


@inlined
def find_consensus(table: Array, sizes: Array, consensus: Consensus) -> int:
    """List each subset's changes, and return the size of the consensus."""
    census, n_common = consensus.census, 0
    for subset in range(len(table)):
        for j in range(sizes[subset]):
            census[np.uintp(table[subset, j])].count += 1
    # A common column costs a term, and one more for each subset that lacks it. It saves
    # one for each subset that holds it.
    break_even = (len(table) + 1) // 2
    for column in range(len(census)):
        consensus.columns[np.uintp(n_common)] = column
        n_common += census[column].count > break_even
    common = consensus.columns[:n_common]

    for subset in range(len(table)):
        members, changes = table[subset, : sizes[subset]], consensus.changes[subset]
        for column in members:
            census[np.uintp(column)].holder = subset + 1
        count = 0
        for column in common:
            changes[np.uintp(count)] = column
            count += census[np.uintp(column)].holder != subset + 1
        consensus.ends[subset].removed = count
        for column in members:
            changes[np.uintp(count)] = column
            count += census[np.uintp(column)].count <= break_even
        consensus.ends[subset].added = count
    return n_common
