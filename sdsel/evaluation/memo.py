"""Remembering scores, for the searches that come back to a subset."""

from collections.abc import Callable

import numpy as np

from sdsel.core.batches import Additions, Batch, Prefixes, Removals
from sdsel.evaluation.scores import Scores

#: About 200 MB. Only engines for which scoring again is cheap ever get this far.
_MOST_SUBSETS = 1_000_000


class Memo:
    """The scores so far, keyed by the XOR of 128 random bits per unit.

    Such a key has one size however wide the data is, and a subset's neighbours get
    theirs in one step. The chance that any two collide is below 1e-26.
    """

    def __init__(self, n_units: int) -> None:
        bits = np.random.default_rng(0).integers(
            0, 2**64, (n_units + 1, 2), dtype=np.uint64
        )
        bits[-1] = 0  # for the padding of tables
        self._bits = bits
        self._known: dict[bytes, tuple[float, float]] = {}

    def complete(self, batch: Batch, evaluate: Callable[[Batch], Scores]) -> Scores:
        """Score a batch, and evaluate only the subsets that are new."""
        keys = self._keys(batch)
        first_at = {key: i for i, key in reversed(list(enumerate(keys)))}
        new = sorted(i for key, i in first_at.items() if key not in self._known)
        found = {}
        if new:
            scores = evaluate(batch[np.array(new)])
            pairs = zip(scores.mean.tolist(), scores.std.tolist(), strict=True)
            found = dict(zip((keys[i] for i in new), pairs, strict=True))
        if len(self._known) < _MOST_SUBSETS:
            self._known |= found
        if len(new) == len(batch):
            return scores
        mean, std = np.array([found.get(key) or self._known[key] for key in keys]).T
        return Scores(batch, mean, std)

    def _keys(self, batch: Batch) -> list[bytes]:
        combine = np.bitwise_xor
        if isinstance(batch, Additions | Removals):
            bits = combine.reduce(self._bits[batch.base]) ^ self._bits[batch.items]
        elif isinstance(batch, Prefixes):
            bits = combine.accumulate(self._bits[batch.base])[batch.items - 1]
        else:
            bits = combine.reduce(self._bits[batch.items.T])
        return list(np.ascontiguousarray(bits).view("V16")[:, 0].tolist())
