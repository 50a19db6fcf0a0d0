"""Searches that add or remove one feature at a time."""

from collections.abc import Iterator
from itertools import count, islice

from sdsel.core.batches import Batch, Subsets
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.search.space import Search, Space, Step


def begin(objective: Objective, start: Array) -> Search:
    """Score the start, if there is one."""
    if len(start):
        objective.progress.expect(1)
        yield Step("start", objective.score(Subsets.of([start])))


def walk(objective: Objective, space: Space, subset: Array, size: int) -> Search:
    """Add or remove the best feature, again and again, until the subset has `size`.

    A step at which every candidate fails takes the first, as later ones may work.
    """
    while len(subset) != size:
        step = _best_step(objective, space, subset, grow=len(subset) < size)
        yield step
        subset = step.rows.subset


def greedy(
    objective: Objective,
    space: Space,
    start: Array,
    *,
    grow: bool,
    max_steps: int | None,
    patience: int | None,
) -> Search:
    """Walk forward to the largest allowed size, or backward to the smallest."""
    goal = space.sizes[-1 if grow else 0]
    objective.progress.expect(count_candidates(space, len(start), goal, max_steps))
    yield from begin(objective, start)
    steps = walk(objective, space, start, goal)
    for _ in islice(while_improving(objective, space, patience), max_steps):
        if (step := next(steps, None)) is None:
            return
        yield step


def sequential_floating(
    objective: Objective,
    space: Space,
    start: Array,
    *,
    grow: bool,
    max_steps: int | None,
    patience: int | None,
) -> Search:
    """After each step, step back while that beats the best subset of that size.

    Every step back raises the record of a size, so the search ends.
    """
    objective.remember()
    goal, subset = space.sizes[-1 if grow else 0], start
    objective.progress.expect(count_candidates(space, len(start), goal, max_steps))
    yield from begin(objective, start)
    for _ in islice(while_improving(objective, space, patience), max_steps):
        if len(subset) == goal:
            return
        step = _best_step(objective, space, subset, grow=grow)
        while True:
            yield step
            subset = step.rows.subset
            behind = len(subset) + (-1 if grow else 1)
            if behind == 0 or len(subset) == len(start):
                break
            record = objective.leading_score(behind)
            objective.progress.expect(count_candidates(space, len(subset), behind))
            step = _best_step(objective, space, subset, grow=not grow)
            if not step.rows.exceeds(record):
                break
            objective.progress.expect(count_candidates(space, behind, len(subset)))


def while_improving(
    objective: Objective, space: Space, patience: int | None
) -> Iterator[int]:
    """Count steps until `patience` of them in a row have found no new best.

    Steps before the first subset of an allowed size are free.
    """
    best: Scores | None = None
    last_gain = 0
    for step in count():
        if patience is not None:
            current = objective.choose(space.sizes)
            if best is None or (current is not None and current.beats(best)):
                best, last_gain = current, step
            if step - last_gain >= patience:
                return
        yield step


def count_candidates(
    space: Space, size: int, goal: int, max_steps: int | None = None
) -> int:
    """Count the subsets that a walk from one size to another scores."""
    if size < goal:
        counts = (space.n_features - k for k in range(size, goal)[:max_steps])
    else:
        counts = (k - len(space.fixed) for k in range(size, goal, -1)[:max_steps])
    most = space.n_features if space.shortlist is None else space.shortlist.length
    return sum(min(count, most) for count in counts)


def _best_step(
    objective: Objective, space: Space, subset: Array, *, grow: bool
) -> Step:
    batch: Batch = space.additions(subset) if grow else space.removals(subset)
    return Step("add" if grow else "remove", objective.score(batch).best())
