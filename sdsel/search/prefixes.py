"""Choosing how many features to take from the front of a ranking."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from sdsel.core.batches import Prefixes
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores, tie_margin
from sdsel.search.space import Search, Space, Step

#: Every size up to this is tried. Each later one is this many times the one before.
_EVERY_SIZE, _GROWTH = 20, 1.15
#: If only a few sizes can be tried: the first, and the factor between the coarse ones.
_FIRST_SIZE, _COARSE = 8, 3
#: A score is smoothed with those of sizes within this factor, unless they are this
#: many standard errors below the best: there a feature is plainly missing.
_WINDOW, _CLIFF = 3, 3
#: A size is as good as the best if it loses at most a standard error of their paired
#: differences, or this share of the best's lead over a constant prediction.
_NEGLIGIBLE = 0.002


def prefixes(objective: Objective, space: Space, parsimony: float | str) -> Search:
    """Score the first features of each split's ranking, and put forward one size."""
    curve = _Curve(objective, space, parsimony)
    grid = _grid(space)
    smaller, allowed = np.split(grid, [grid.searchsorted(space.sizes[0])])
    if (most := space.most_sizes) is None:
        # Those that cannot be chosen come last, in case time runs out.
        timed = objective.budget.seconds_left < math.inf
        batches = iter([allowed, smaller] if timed and len(smaller) else [grid])
    elif len(allowed) <= most:
        batches = iter([allowed])
    else:
        batches = islice(_coarse_to_fine(curve, space.sizes), most)
    objective.progress.expect(len(grid) if most is None else min(len(allowed), most))
    for sizes in batches:
        curve.extend(sizes)
        if objective.budget.seconds_left < 0:
            break
    if (choice := curve.choose()) is not None:
        objective.put_forward(choice)
        objective.progress.finish_batch(0, choice.score)
    yield Step("prefix", curve.scores)


class _Curve:
    """The sizes that have been scored, in ascending order."""

    def __init__(
        self, objective: Objective, space: Space, parsimony: float | str
    ) -> None:
        self._objective, self._space, self._parsimony = objective, space, parsimony
        self._parts: list[Scores] = []

    def extend(self, sizes: Array) -> None:
        """Score some more sizes."""
        batch = Prefixes(np.arange(sizes[-1]), sizes)
        self._parts.append(self._objective.score(batch, contend=False))
        columns = [(p.batch.items, p.mean, p.std, p.by_split) for p in self._parts]
        sizes, mean, std, by_split = map(np.concatenate, zip(*columns, strict=True))
        batch = Prefixes(np.arange(sizes.max()), sizes)
        scale = self._parts[0].scale
        self.scores = Scores(batch, mean, std, scale, by_split)[sizes.argsort()]

    def choose(self) -> Scores | None:
        """Find the best smoothed size, and then the smallest that parsimony allows."""
        if not len(curve := allowed_part(self.scores, self._space)):
            return None
        smoothed = smooth(curve)
        margin = tie_margin(smoothed.max(), curve.scale)
        index = int(np.argmax(smoothed >= smoothed.max() - margin))
        if self._parsimony and np.isfinite(curve.mean[index]):
            index = int(self._as_good(curve[: index + 1], margin).argmax())
        return curve[index : index + 1]

    def is_past_its_peak(self) -> bool:
        """Tell whether the largest size gains nothing on a smaller, useful one."""
        best = self.scores.best()
        useful = not best.score <= self._objective.baseline and best.score > -np.inf
        return useful and len(best.subset) < self.scores.batch.items[-1]

    def _as_good(self, curve: Scores, margin: float) -> Array:
        """Mark the sizes that lose little against the last, which is the best."""
        losses: Array = curve.mean[-1] - curve.mean - margin
        if self._parsimony == "1se":
            return np.asarray(losses <= _standard_errors(curve.by_split)[-1])
        if self._parsimony != "auto":
            return losses <= float(self._parsimony)
        assert curve.by_split is not None
        errors = _standard_errors(curve.by_split - curve.by_split[-1])
        negligible = losses <= _NEGLIGIBLE * (curve.mean[-1] - self._objective.baseline)
        if self._space.most_sizes is not None:
            return np.asarray(negligible | (losses <= errors))
        # Of so many sizes, some would pass by luck: be stricter, and stop at a failure.
        good = negligible | (losses <= errors / 2)
        return np.asarray(np.logical_and.accumulate(good[::-1])[::-1])


def _coarse_to_fine(curve: _Curve, sizes: range) -> Iterator[Array]:
    """Multiply the size while that helps, and then halve the gaps beside the choice."""
    size = min(max(_FIRST_SIZE, sizes[0]), sizes[-1])
    yield np.array([size])
    while size < sizes[-1] and not curve.is_past_its_peak():
        size *= _COARSE
        size = sizes[-1] if 1.5 * size > sizes[-1] else size
        yield np.array([size])
    while (choice := curve.choose()) is not None:
        size, tried = len(choice.subset), curve.scores.batch.items
        below = tried[tried < size].max(initial=sizes[0] - 1)
        above = tried[tried > size].min(initial=sizes[-1] + 1)
        gaps = [gap for gap in [(below, size), (size, above)] if gap[1] - gap[0] > 1]
        if not gaps:
            return
        # A smaller size is the likelier prize, so the gap below counts double.
        low, high = max(
            gaps, key=lambda g: (g[1] / max(g[0], 1)) ** (1 + (g[0] < size))
        )
        yield np.array([round(math.sqrt(max(low, 1) * high))]).clip(low + 1, high - 1)


def allowed_part(curve: Scores, space: Space) -> Scores:
    """Keep the sizes that may be returned."""
    allowed = curve.batch.items >= space.sizes[0]
    return curve[np.flatnonzero(allowed & (curve.mean > -np.inf))]


def smooth(curve: Scores) -> Array:
    """Rate each size by the scores around it, as its own is partly luck.

    A size more than half a standard error below the best gets minus infinity.
    """
    mean, top, logs = curve.mean, curve.mean.max(), np.log(curve.batch.items)
    if np.isinf(top):
        return mean
    error = typical_error(curve) + tie_margin(top, curve.scale)
    rivals = mean >= top - error / 2
    weights = 1 - abs(logs[rivals, None] - logs) / np.log(_WINDOW)
    weights = weights.clip(min=0) * (mean >= top - _CLIFF * error)
    smoothed = np.full(len(mean), -np.inf)
    smoothed[rivals] = weights @ mean / weights.sum(axis=1)
    return smoothed


def typical_error(curve: Scores) -> float:
    """Return the median, over the sizes, of a score's standard error."""
    return float(np.median(_standard_errors(curve.by_split)))


def _standard_errors(by_split: Array | None) -> Array:
    assert by_split is not None
    with np.errstate(invalid="ignore"):  # a score may be infinite
        return np.asarray(by_split.std(axis=1) / np.sqrt(max(by_split.shape[1] - 1, 1)))


def _grid(space: Space) -> Array:
    sizes, largest = [space.floor], space.sizes[-1]
    while (size := sizes[-1]) < largest:
        sizes.append(
            size + 1 if size < _EVERY_SIZE else min(int(size * _GROWTH), largest)
        )
    return np.union1d(sizes, space.sizes[0])
