"""The columns that each feature stands for."""

from functools import cached_property
from typing import Self

import numpy as np

from sdsel.core.batches import (
    Additions,
    Batch,
    GroupAdditions,
    GroupRemovals,
    Prefixes,
    Removals,
)
from sdsel.core.types import Array

_GROUPED = {Additions: GroupAdditions, Removals: GroupRemovals}


class ColumnMap:
    """Gives feature 0 the first ``widths[0]`` of `members`, feature 1 the next, ...

    A feature group has several columns, and so has a one-hot encoded category.
    """

    def __init__(self, members: Array, widths: Array) -> None:
        self.members, self.widths = members, widths
        self._starts = np.cumsum(widths) - widths
        #: Whether some feature has more, or fewer, than one column.
        self.grouped = bool((widths != 1).any())

    @classmethod
    def identity(cls, count: int) -> Self:
        """Make each column a feature."""
        return cls(np.arange(count), np.ones(count, dtype=np.intp))

    @classmethod
    def from_owners(cls, owners: Array, count: int = 0) -> Self:
        """Read each column's feature, or -1 if it has none."""
        members = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        return cls(members, np.bincount(owners[members], minlength=count))

    def __len__(self) -> int:
        return len(self.widths)

    def owners(self, n_columns: int) -> Array:
        """Return each column's feature, or -1 if it has none."""
        owners = np.full(n_columns, -1)
        owners[self.members] = np.repeat(np.arange(len(self)), self.widths)
        return owners

    def columns(self, features: Array) -> Array:
        """Return the columns of some features, in the features' order."""
        if not self.grouped:
            return self.members[features]
        widths = self.widths[features]
        shifts = np.repeat(self._starts[features] - np.cumsum(widths) + widths, widths)
        return np.asarray(self.members[shifts + np.arange(len(shifts))])

    def containing(self, columns: Array) -> Array:
        """Return the distinct features of some columns, in the columns' order."""
        owners = self.owners(self.members.max() + 1)[columns]
        return np.array(list(dict.fromkeys(owners.tolist())), dtype=np.intp)

    def add_up(self, values: Array) -> Array:
        """Sum a value of each column over each feature."""
        owners = np.repeat(np.arange(len(self)), self.widths)
        return np.bincount(owners, values[self.members], minlength=len(self))

    def take(self, features: Array) -> "ColumnMap":
        """Keep some features, and number them in the order given."""
        return ColumnMap(self.columns(features), self.widths[features])

    def then(self, other: "ColumnMap") -> "ColumnMap":
        """Follow each column to the columns that `other` turns it into."""
        widths = self.add_up(other.widths).astype(np.intp)
        return ColumnMap(other.columns(self.members), widths)

    def translate(self, batch: Batch) -> Batch:
        """Ask the same question about columns."""
        if self._is_identity:
            return batch
        base = self.columns(batch.base)
        if isinstance(batch, Prefixes):
            return Prefixes(base, np.cumsum(self.widths[batch.base])[batch.items - 1])
        if batch.items.ndim == 2:
            return type(batch)(base, self._expand(batch.items))
        if (self.widths[batch.items] == 1).all():
            return type(batch)(base, self.columns(batch.items))
        return _GROUPED[type(batch)](base, self._expand(batch.items[:, None]))

    @cached_property
    def _is_identity(self) -> bool:
        return not self.grouped and np.array_equal(self.members, np.arange(len(self)))

    def _expand(self, table: Array) -> Array:
        """Turn a padded table of features into one of columns."""
        sizes = np.append(self.widths, 0)[table].sum(axis=1)
        inside = np.arange(sizes.max()) < sizes[:, None]
        expanded = np.full(inside.shape, -1, dtype=np.intp)
        expanded[inside] = self.columns(table[table >= 0])
        return expanded
