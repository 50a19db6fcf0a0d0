"""Scored subsets, and the rule for ties between them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.types import Array

#: Scores that differ by at most this are equal.
TIE = 1e-12


@dataclass(frozen=True, slots=True)
class Scores:
    """A batch with each subset's mean and spread over the splits. NaN is a failure."""

    batch: Batch
    mean: Array
    std: Array

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, which: slice | Array) -> "Scores":
        return Scores(self.batch[which], self.mean[which], self.std[which])

    @property
    def subset(self) -> Array:
        """The first subset."""
        return self.batch.subset(0)

    @property
    def score(self) -> float:
        """The first subset's score."""
        return float(self.mean[0])

    def best(self) -> "Scores":
        """Keep the highest score, and of equals the smallest subset, then the first."""
        equals = np.flatnonzero(self.mean >= np.fmax.reduce(self.mean) - TIE)
        if len(equals) > 1:
            equals = equals[np.argmin(self.batch[equals].sizes()) :]
        index = equals[0] if len(equals) else 0
        return self[index : index + 1]

    def ranking(self) -> Array:
        """Order all subsets by the same rule, failures last."""
        order = np.argsort(-self.mean)
        descending = np.nan_to_num(self.mean[order], nan=np.finfo(float).min / 2)
        tiers = np.cumsum(np.diff(descending, prepend=descending[0]) < -TIE)
        return order[np.lexsort((order, self.batch.sizes()[order], tiers))]

    def beats(self, other: "Scores") -> bool:
        """Tell whether the first subset is better than another's, by the same rule."""
        if np.isnan(other.score):
            return not np.isnan(self.score)
        if abs(self.score - other.score) <= TIE:
            return len(self.subset) < len(other.subset)
        return self.score > other.score


def best_of(candidates: Iterable[Scores]) -> Scores | None:
    """Return the best of some single subsets, or None if there are none."""
    best = None
    for candidate in candidates:
        if best is None or candidate.beats(best):
            best = candidate
    return best
