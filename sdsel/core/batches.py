"""The kinds of question that a search asks, each about many subsets at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sdsel.core.types import Array

NOTHING = np.empty(0, dtype=np.intp)


class Changes(NamedTuple):
    """Subsets as a `parent`, with a row of members added or removed for each.

    The two tables are padded with -1, and at least one has no columns.
    """

    parent: Array
    added: Array
    removed: Array


@dataclass(frozen=True, slots=True)
class Batch:
    """Subsets described by a shared `base` and one entry of `items` each.

    Every kind can list its subsets, so an engine needs to know a kind only if it
    has a faster way to score it.
    """

    base: Array
    items: Array

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, which: slice | Array) -> Self:
        return type(self)(self.base, self.items[which])

    def __iter__(self) -> Iterator[Array]:
        return map(self.subset, range(len(self)))

    def subset(self, index: int) -> Array:
        """Return the members of one subset."""
        raise NotImplementedError

    def sizes(self) -> Array:
        """Return the size of each subset."""
        raise NotImplementedError

    def table(self) -> Array:
        """Return a row of members per subset, padded with -1."""
        raise NotImplementedError

    def changes(self) -> Changes:
        """Describe the subsets by how they differ from a parent, which may be empty."""
        table = self.table()
        members, counts = np.unique(table[table >= 0], return_counts=True)
        parent = members[counts == len(table)]
        added = _pad_last(np.where(np.isin(table, parent), -1, table))
        return Changes(parent, added, table[:, :0])


class Additions(Batch):
    """The subset `base` with each of the features `items` added in turn."""

    def subset(self, index: int) -> Array:
        return np.concatenate([self.base, self.items[index : index + 1]])

    def sizes(self) -> Array:
        return np.full(len(self), len(self.base) + 1)

    def table(self) -> Array:
        table = np.empty((len(self), len(self.base) + 1), dtype=np.intp)
        table[:, :-1] = self.base
        table[:, -1] = self.items
        return table

    def changes(self) -> Changes:
        return Changes(self.base, self.items[:, None], self.items[:, None][:, :0])


class Removals(Batch):
    """The subset `base` with each of its features `items` removed in turn."""

    def subset(self, index: int) -> Array:
        members: Array = self.base[self.base != self.items[index]]
        return members

    def sizes(self) -> Array:
        return np.full(len(self), len(self.base) - 1)

    def table(self) -> Array:
        kept = self.base != self.items[:, None]
        members: Array = np.broadcast_to(self.base, kept.shape)[kept]
        return members.reshape(len(self), -1)

    def changes(self) -> Changes:
        return Changes(self.base, self.items[:, None][:, :0], self.items[:, None])


class GroupAdditions(Batch):
    """The subset `base` with each row of `items`, padded with -1, added in turn."""

    def subset(self, index: int) -> Array:
        group = self.items[index]
        return np.concatenate([self.base, group[group >= 0]])

    def sizes(self) -> Array:
        return np.asarray(len(self.base) + (self.items >= 0).sum(axis=1))

    def table(self) -> Array:
        return np.hstack([np.tile(self.base, (len(self), 1)), self.items])

    def changes(self) -> Changes:
        return Changes(self.base, self.items, self.items[:, :0])


class GroupRemovals(Batch):
    """The subset `base` with each row of `items`, padded with -1, removed in turn."""

    def subset(self, index: int) -> Array:
        members: Array = self.base[~np.isin(self.base, self.items[index])]
        return members

    def sizes(self) -> Array:
        return np.asarray(len(self.base) - (self.items >= 0).sum(axis=1))

    def table(self) -> Array:
        removed = as_masks(self.items, self.base.max() + 1)[:, self.base]
        return _pad_last(np.where(removed, -1, self.base))

    def changes(self) -> Changes:
        return Changes(self.base, self.items[:, :0], self.items)


class Prefixes(Batch):
    """The first so many features of the order `base`, for ascending sizes `items`."""

    def subset(self, index: int) -> Array:
        return self.base[: self.items[index]]

    def sizes(self) -> Array:
        return self.items

    def table(self) -> Array:
        longest = self.items[-1]
        inside = np.arange(longest) < self.items[:, None]
        return np.where(inside, self.base[:longest], -1)


class Subsets(Batch):
    """Unrelated subsets: `items` is their table, and `base` is empty."""

    @classmethod
    def of(cls, subsets: Sequence[Array]) -> Self:
        """Batch a list of subsets."""
        table = np.full((len(subsets), max(map(len, subsets))), -1, dtype=np.intp)
        for row, subset in zip(table, subsets, strict=True):
            row[: len(subset)] = subset
        return cls(NOTHING, table)

    @classmethod
    def from_masks(cls, masks: Array) -> Self:
        """Batch the subsets that the rows of a boolean matrix mark."""
        table = np.arange(masks.shape[1], dtype=np.int32) | (masks - np.int32(1))
        table.view(np.uint32).sort()  # without its sign, the padding comes last
        return cls(NOTHING, table[:, : masks.sum(axis=1).max()].astype(np.intp))

    def subset(self, index: int) -> Array:
        members: Array = self.items[index]
        return members[members >= 0]

    def sizes(self) -> Array:
        return np.asarray((self.items >= 0).sum(axis=1))

    def table(self) -> Array:
        return self.items


def _pad_last(table: Array) -> Array:
    """Move each row's -1s behind its members, and drop the columns of only -1."""
    real = table >= 0
    sizes = real.sum(axis=1)
    inside = np.arange(sizes.max(initial=0)) < sizes[:, None]
    packed = np.full(inside.shape, -1, dtype=np.intp)
    packed[inside] = table[real]
    return packed


def as_masks(table: Array, n_features: int) -> Array:
    """Turn a padded table of subsets into a boolean matrix."""
    masks = np.zeros((len(table), n_features + 1), dtype=bool)
    masks[np.arange(len(table))[:, None], table] = True  # padding marks the spare
    return masks[:, :-1]


KINDS = {kind.__name__: kind for kind in (Additions, Removals, Prefixes, Subsets)}
ADDITIONS, REMOVALS = (Additions, GroupAdditions), (Removals, GroupRemovals)
