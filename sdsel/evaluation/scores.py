"""Scored subsets, and the rule for ties between them."""

import math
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
        (equals,) = (self.mean >= np.fmax.reduce(self.mean) - TIE).nonzero()
        index = equals[self.batch.sizes()[equals].argmin()] if len(equals) else 0
        return self[index : index + 1]

    def ranking(self) -> Array:
        """Order all subsets by the same rule, failures last."""
        losses = -np.fmax(self.mean, -np.inf)
        order, tiers = losses.argsort(), np.zeros(len(self), dtype=np.intp)
        ascending = losses[order]
        tiers[order[1:]] = (ascending[1:] > ascending[:-1] + TIE).cumsum()
        return np.lexsort((self.batch.sizes(), tiers, np.isnan(self.mean)))

    def beats(self, other: "Scores") -> bool:
        """Tell whether the first subset is better than another's, by the same rule."""
        ours, theirs = self.score, other.score
        if math.isnan(theirs):
            return not math.isnan(ours)
        if abs(ours - theirs) <= TIE:
            return len(self.subset) < len(other.subset)
        return ours > theirs


def best_of(candidates: Iterable[Scores]) -> Scores | None:
    """Return the best of some single subsets, or None if there are none."""
    best = None
    for candidate in candidates:
        if best is None or candidate.beats(best):
            best = candidate
    return best
