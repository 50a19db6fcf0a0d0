"""Choosing how many features to take from the front of a ranking."""

import numpy as np

from sdsel.core.batches import Prefixes
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores, tie_margin
from sdsel.search.space import Search, Space, Step

#: Every size up to this is tried. Each later one is this many times the one before.
_EVERY_SIZE, _GROWTH = 20, 1.15
#: A score is smoothed with those of sizes within this factor, unless they are this
#: many standard errors below the best: there a feature is plainly missing.
_WINDOW, _CLIFF = 3, 3


def prefixes(objective: Objective, space: Space, parsimony: float | str) -> Search:
    """Score the first features of each split's ranking, and put forward one size."""
    objective.remember()
    sizes = _grid(space)
    objective.progress.expect(len(sizes))
    curve = objective.score(Prefixes(np.arange(sizes[-1]), sizes), contend=False)
    if len(allowed := allowed_part(curve, space)):
        choice = _choose(allowed, objective.n_splits, parsimony)
        objective.score(allowed.batch[choice : choice + 1])  # from memory
    yield Step("prefix", curve)


def allowed_part(curve: Scores, space: Space) -> Scores:
    """Keep the sizes that may be returned, or the last if time ran out before those."""
    sizes = curve.batch.items
    allowed = sizes >= min(space.sizes[0], sizes[-1])
    return curve[np.flatnonzero(allowed & (curve.mean > -np.inf))]


def smooth(curve: Scores, n_splits: int) -> Array:
    """Rate each size by the scores around it, as its own is partly luck.

    A size more than half a standard error below the best gets minus infinity.
    """
    mean, top, logs = curve.mean, curve.mean.max(), np.log(curve.batch.items)
    if np.isinf(top):
        return mean
    error = typical_error(curve, n_splits) + tie_margin(top, curve.scale)
    rivals = mean >= top - error / 2
    weights = 1 - abs(logs[rivals, None] - logs) / np.log(_WINDOW)
    weights = weights.clip(min=0) * (mean >= top - _CLIFF * error)
    smoothed = np.full(len(mean), -np.inf)
    smoothed[rivals] = weights @ mean / weights.sum(axis=1)
    return smoothed


def typical_error(curve: Scores, n_splits: int) -> float:
    """Return the median, over the sizes, of a score's standard error."""
    return float(np.median(_standard_errors(curve, n_splits)))


def _choose(curve: Scores, n_splits: int, parsimony: float | str) -> int:
    """Find the best smoothed size, and then the smallest within `parsimony` of it."""
    smoothed = smooth(curve, n_splits)
    margin = tie_margin(smoothed.max(), curve.scale)
    best = int(np.argmax(smoothed >= smoothed.max() - margin))
    if parsimony == "1se":
        parsimony = _standard_errors(curve, n_splits)[best]
    elif not parsimony:
        return best
    return int(np.argmax(curve.mean >= curve.mean[best] - float(parsimony) - margin))


def _standard_errors(curve: Scores, n_splits: int) -> Array:
    return np.asarray(curve.std / np.sqrt(max(n_splits - 1, 1)))


def _grid(space: Space) -> Array:
    sizes, largest = [space.floor], space.sizes[-1]
    while (size := sizes[-1]) < largest:
        sizes.append(
            size + 1 if size < _EVERY_SIZE else min(int(size * _GROWTH), largest)
        )
    return np.union1d(sizes, space.sizes[0])
