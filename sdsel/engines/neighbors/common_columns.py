"""Describing subsets by how they differ from the columns that most of them hold.

A generation of a genetic search has such *common columns*, and so has a step over
feature groups. Their terms are summed once, and each subset sums only its changes.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array

#: How many subsets hold a column, and the last one that was seen to.
_USE = np.dtype([("count", "i4"), ("holder", "i4")])


class Differences(NamedTuple):
    """Room to compare the subsets of a table."""

    common: Array
    #: (subset, change): its removed columns, then its added ones, and where each end.
    changes: Array
    ends: Array
    uses: Array

    @classmethod
    def allocate(cls, table: Array, n_columns: int) -> Self:
        """Make room for twice as many common columns as a subset has, the worst case.

        Lists are filled without branching, by writing one entry beyond their end.
        """
        n_subsets, width = table.shape
        shapes = 2 * width + 1, (n_subsets, 3 * width + 1), (n_subsets, 2)
        common, changes, ends = (np.empty(shape, np.intp) for shape in shapes)
        return cls(common, changes, ends, np.zeros(n_columns, _USE))


@inlined
def find_common_columns(table: Array, sizes: Array, differences: Differences) -> int:
    """List each subset's changes, and return the number of common columns."""
    (common, all_changes, ends, uses), n_common = differences, 0
    for subset in range(len(table)):
        for j in range(sizes[subset]):
            uses[np.uintp(table[subset, j])].count += 1
    # A common column costs a term, and one more for each subset that lacks it. It saves
    # one for each subset that holds it.
    break_even = (len(table) + 1) // 2
    for column in range(len(uses)):
        common[np.uintp(n_common)] = column
        n_common += uses[column].count > break_even

    for subset in range(len(table)):
        members, changes, count = table[subset, : sizes[subset]], all_changes[subset], 0
        for column in members:
            uses[np.uintp(column)].holder = subset + 1
        for column in common[:n_common]:
            changes[np.uintp(count)] = column
            count += uses[np.uintp(column)].holder != subset + 1
        ends[subset, 0] = count
        for column in members:
            changes[np.uintp(count)] = column
            count += uses[np.uintp(column)].count <= break_even
        ends[subset, 1] = count
    return n_common
