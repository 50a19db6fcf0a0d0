"""Describing subsets by how they differ from the columns that most of them hold.

A generation of a genetic search has such *common columns*, and so has a step over
feature groups. Their terms are summed once, and each subset sums only its changes.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.types import Array
from sdsel.kernels.compiled import kernel


class Differences(NamedTuple):
    """The common columns of some subsets, and how each subset differs from them."""

    common: Array
    #: (subset, change): its removed columns, then its added ones, and where each end.
    changes: Array
    ends: Array

    @classmethod
    def of(cls, table: Array) -> Self:
        """Compare the subsets of a padded table."""
        # A common column costs a term, and one more for each subset that lacks it. It
        # saves one for each subset that holds it.
        is_common = np.bincount(table[table >= 0]) > (len(table) + 1) // 2
        (common,) = is_common.nonzero()
        # Lists are filled without branching, by writing one entry beyond their end.
        changes = np.empty((len(table), len(common) + table.shape[1] + 1), np.intp)
        differences = cls(common, changes, np.empty((len(table), 2), np.intp))
        _list_changes(table, is_common, np.full(len(is_common) + 1, -1), differences)
        return differences


@kernel
def _list_changes(
    table: Array, is_common: Array, holders: Array, out: Differences
) -> None:
    """`holders` is room for the last subset that held each column, or padding."""
    for subset, members in enumerate(table):
        changes, count = out.changes[subset], 0
        for column in members:
            holders[column] = subset
        for column in out.common:
            changes[np.uintp(count)] = column
            count += holders[np.uintp(column)] != subset
        out.ends[subset, 0] = count
        for column in members:
            changes[np.uintp(count)] = column
            count += (column >= 0) & ~is_common[column]
        out.ends[subset, 1] = count
