"""What a search may choose from, and what it reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sdsel.core.batches import Additions, Removals
from sdsel.core.types import Array
from sdsel.objective.scores import Scores


class Narrowing(Protocol):
    """Keeps the `length` most promising candidates of a step, lowest first."""

    @property
    def length(self) -> int: ...

    def __call__(self, subset: Array, candidates: Array, *, grow: bool) -> Array: ...


@dataclass(frozen=True)
class Space:
    """Subsets of the features 0 to ``n_features - 1`` that contain the `fixed` ones."""

    n_features: int
    fixed: Array
    #: The sizes that may be returned.
    sizes: range
    shortlist: Narrowing | None = None
    #: If not None, only this many prefixes of a ranking are scored.
    most_sizes: int | None = None

    @property
    def floor(self) -> int:
        """The smallest size that a subset can have."""
        return max(len(self.fixed), 1)

    @property
    def free(self) -> Array:
        """The features that are not fixed."""
        return np.setdiff1d(np.arange(self.n_features), self.fixed)

    def additions(self, subset: Array) -> Additions:
        """Ask about every feature that can join a subset, lowest first."""
        outside = np.ones(self.n_features, dtype=bool)
        outside[subset] = False
        return Additions(subset, self._narrow(subset, outside, grow=True))

    def removals(self, subset: Array) -> Removals:
        """Ask about every feature that can leave a subset, lowest first."""
        loose = np.zeros(self.n_features, dtype=bool)
        loose[subset] = True
        loose[self.fixed] = False
        return Removals(subset, self._narrow(subset, loose, grow=False))

    def count(self) -> int:
        """Count the subsets of the allowed sizes."""
        n_free, total, ways = self.n_features - len(self.fixed), 0, 1
        for chosen in range(self.sizes[-1] - len(self.fixed) + 1):
            total += ways * (chosen + len(self.fixed) in self.sizes)
            ways = ways * (n_free - chosen) // (chosen + 1)
        return total

    def _narrow(self, subset: Array, marks: Array, *, grow: bool) -> Array:
        (candidates,) = marks.nonzero()
        if self.shortlist is None:
            return candidates
        return self.shortlist(subset, candidates, grow=grow)


class Step(NamedTuple):
    """A stage of a search: the name of its move, and its rows of the history."""

    move: str
    rows: Scores


#: A search is a generator, so that whoever runs it can stop between steps.
Search = Iterator[Step]
