"""Remembering scores, for the searches that come back to a subset."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from sdsel.core.batches import Additions, Batch, Prefixes, Removals
from sdsel.core.types import Array
from sdsel.objective.scores import Scores

#: About 150 MB. Only engines for which scoring again is cheap ever get this far.
_MOST_SUBSETS = 1_000_000


class Memo:
    """The scores so far, keyed by the XOR of 128 random bits per feature.

    Such a key has one size however wide the data is, and a subset's neighbours get
    theirs in one step. The chance that any two collide is below 1e-26.
    """

    def __init__(self, n_features: int, scale: float) -> None:
        self._scale = scale
        self._bits = _draw_bits(n_features)
        #: Each subset's column in `_scores`, which holds its mean and spread.
        self._known: dict[bytes, int] = {}
        self._scores = np.empty((2, 0))

    def complete(self, batch: Batch, evaluate: Callable[[Batch], Scores]) -> Scores:
        """Score a batch, and evaluate only the subsets that are new.

        Those for which `evaluate` has no time are left out. If it raises, the memo is
        spoilt, and the search must end.
        """
        known = self._known
        if len(known) > _MOST_SUBSETS:
            known.clear()
        start = len(known)
        places = [known.setdefault(key, len(known)) for key in self._keys(batch)]
        if new := {place: i for i, place in enumerate(places) if place >= start}:
            stop = self._store(start, evaluate(batch[np.array(list(new.values()))]))
            if stop < len(known):
                self._known = dict(islice(known.items(), stop))
                batch = batch[np.array(places) < stop]
                places = [place for place in places if place < stop]
        scores = self._scores.take(places, axis=1)
        return Scores(batch, scores[0], scores[1], self._scale)

    def _store(self, start: int, scores: Scores) -> int:
        stop = start + len(scores)
        if stop > self._scores.shape[1]:
            self._scores = np.concatenate([self._scores, np.empty((2, stop))], axis=1)
        self._scores[0, start:stop] = scores.mean
        self._scores[1, start:stop] = scores.std
        return stop

    def _keys(self, batch: Batch) -> list[bytes]:
        combine, bits_of = np.bitwise_xor, partial(self._bits.take, axis=0)
        if isinstance(batch, Additions | Removals):
            bits = combine.reduce(bits_of(batch.base)) ^ bits_of(batch.items)
        elif isinstance(batch, Prefixes):
            bits = combine.accumulate(bits_of(batch.base))[batch.items - 1]
        else:
            bits = combine.reduce(bits_of(batch.items.T))
        keys: list[bytes] = bits.view("V16").ravel().tolist()
        return keys


@lru_cache(maxsize=1)
def _draw_bits(n_features: int) -> Array:
    bits = np.random.default_rng(0).integers(0, 2**64, (n_features + 1, 2), np.uint64)
    bits[-1] = 0  # for the padding of tables
    return bits
