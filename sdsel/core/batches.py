"""The four kinds of question that a search asks, each about many subsets at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sdsel.core.types import Array

NOTHING = np.empty(0, dtype=np.intp)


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

    def positions(self) -> Array:
        """Return where each removed feature stands in `base`."""
        order = np.argsort(self.base)
        return order[np.searchsorted(self.base, self.items, sorter=order)]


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


@dataclass(frozen=True, slots=True)
class Subsets(Batch):
    """Unrelated subsets: `items` is their table, and `base` is empty."""

    #: Their sizes, if whoever made the table knows them.
    known_sizes: Array | None = None

    def __getitem__(self, which: slice | Array) -> Self:
        sizes = None if self.known_sizes is None else self.known_sizes[which]
        return type(self)(self.base, self.items[which], sizes)

    @classmethod
    def of(cls, subsets: Sequence[Array]) -> Self:
        """Batch a list of subsets."""
        sizes = np.array([len(subset) for subset in subsets])
        table = np.full((len(subsets), sizes.max()), -1, dtype=np.intp)
        for row, subset in zip(table, subsets, strict=True):
            row[: len(subset)] = subset
        return cls(NOTHING, table, sizes)

    @classmethod
    def from_masks(cls, masks: Array) -> Self:
        """Batch the subsets that the rows of a boolean matrix mark."""
        table = np.arange(masks.shape[1], dtype=np.int32) | (masks - np.int32(1))
        table.view(np.uint32).sort()  # without its sign, the padding comes last
        sizes = masks.sum(axis=1)
        return cls(NOTHING, table[:, : sizes.max()].astype(np.intp), sizes)

    def subset(self, index: int) -> Array:
        members: Array = self.items[index]
        return members[members >= 0]

    def sizes(self) -> Array:
        known = self.known_sizes
        return (self.items >= 0).sum(axis=1) if known is None else known

    def table(self) -> Array:
        return self.items


def as_masks(table: Array, n_features: int) -> Array:
    """Turn a padded table of subsets into a boolean matrix."""
    masks = np.zeros((len(table), n_features + 1), dtype=bool)
    masks[np.arange(len(table))[:, None], table] = True  # padding marks the spare
    return masks[:, :-1]


KINDS = {kind.__name__: kind for kind in (Additions, Removals, Prefixes, Subsets)}
