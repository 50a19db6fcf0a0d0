"""Scored subsets, and the rule for ties between them."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.types import Array

#: Scores that differ by at most this share of their size are equal.
_TIE = 1e-12


def tie_margin(score: Any, scale: float) -> Any:
    """Return how far below a score another is still equal to it."""
    return _TIE * np.minimum(abs(score) + scale, sys.float_info.max)


@dataclass(frozen=True, slots=True)
class Scores:
    """A batch with each subset's mean and spread over the splits. NaN is a failure."""

    batch: Batch
    mean: Array
    std: Array
    #: The size of a poor score, by which scores near zero are told from rounding.
    scale: float = 0.0
    #: Each subset's score on each split. Only prefixes, which are few, keep these.
    by_split: Array | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, which: slice | Array) -> "Scores":
        by_split = None if self.by_split is None else self.by_split[which]
        parts = self.batch[which], self.mean[which], self.std[which]
        return Scores(*parts, self.scale, by_split)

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
        top = np.fmax.reduce(self.mean)
        (equals,) = (self.mean >= top - tie_margin(top, self.scale)).nonzero()
        index = equals[self.batch.sizes()[equals].argmin()] if len(equals) else 0
        return self[index : index + 1]

    def ranking(self) -> Array:
        """Order all subsets by the same rule, failures last."""
        losses = -np.fmax(self.mean, -np.inf)
        order, tiers = losses.argsort(), np.zeros(len(self), dtype=np.intp)
        ascending = losses[order]
        equal_up_to = ascending + tie_margin(ascending, self.scale)
        tiers[order[1:]] = (ascending[1:] > equal_up_to[:-1]).cumsum()
        return np.lexsort((self.batch.sizes(), tiers, np.isnan(self.mean)))

    def beats(self, other: "Scores") -> bool:
        """Tell whether the first subset is better than another's, by the same rule."""
        ours, theirs = self.score, other.score
        if math.isnan(theirs):
            return not math.isnan(ours)
        if self.exceeds(theirs) or other.exceeds(ours) or math.isnan(ours):
            return ours > theirs
        return len(self.subset) < len(other.subset)

    def exceeds(self, score: float) -> bool:
        """Tell whether the first subset scores higher than `score`, beyond a tie."""
        return bool(self.score - tie_margin(self.score, self.scale) > score)


def best_of(candidates: Iterable[Scores]) -> Scores | None:
    """Return the best of some single subsets, or None if there are none."""
    best = None
    for candidate in candidates:
        if best is None or candidate.beats(best):
            best = candidate
    return best
