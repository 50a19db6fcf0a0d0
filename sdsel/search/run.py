"""Driving a search, step by step."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.budget import BudgetSpent
from sdsel.core.column_map import ColumnMap
from sdsel.core.types import Array, Table
from sdsel.evaluation.in_sample import require_residuals
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.problem.problem import Problem
from sdsel.search.space import Search, Space, Step


@dataclass(frozen=True)
class Plan:
    """A search that is about to run."""

    #: Its features are those of the space.
    problem: Problem
    space: Space
    #: The user's table, and its columns that each of those features stands for.
    X: Table
    features: ColumnMap
    #: ``initial`` with ``fixed``, or else empty.
    start: Array = field(default_factory=NOTHING.copy)
    #: The user's names of feature groups, by their first column.
    group_names: dict[int, str] = field(default_factory=dict)
    #: Follows the estimator's name on the progress bar.
    subtitle: str = ""
    #: Gives each feature's place in a quick ranking. A step that a time limit may cut
    #: short then tries its most promising candidates first.
    find_places: Callable[[], Array] | None = None


class Run:
    """The steps that a search has taken so far."""

    def __init__(self, objective: Objective, plan: Plan) -> None:
        self.objective, self.plan = objective, plan
        self.steps: list[Step] = []
        self.timed_out = False

    def follow(self, search: Search, wants_to_stop: Callable[[], bool]) -> None:
        """Take steps to the end, until time is up, or until asked to stop."""
        try:
            self._take_steps(search, wants_to_stop)
            self.timed_out = self.objective.cut_short
        except BudgetSpent:
            self.timed_out = True
            best = self.best()
            assert best is not None
            if not any(best.score in step.rows.mean for step in self.steps):
                self.steps.append(Step("unfinished", best))

    def best(self, parsimony: float | str = 0.0) -> Scores | None:
        """Return the result so far. Once time is up, it may be of any size."""
        space = self.plan.space
        best = self.objective.choose(space.sizes, parsimony)
        if best is None and self.timed_out:
            return self.objective.choose(range(space.n_features + 1), parsimony)
        return best

    def tried_an_allowed_size(self) -> bool:
        """Tell whether any subset that was tried could have been chosen."""
        sizes = (scores.batch.sizes() for scores in self.objective.evaluations)
        return any(np.isin(some, self.plan.space.sizes).any() for some in sizes)

    def _take_steps(self, search: Search, wants_to_stop: Callable[[], bool]) -> None:
        """Keep steps whose candidates all failed only if a later one works."""
        objective, failed = self.objective, []
        n_scored_at_start, stop = 0, False
        for step in search:
            failure = np.isnan(step.rows.mean).all()
            if step.move == "start":
                n_scored_at_start = objective.n_scored
                require_residuals(objective.problem, step.rows)
            elif step.move == "prefix":
                pass  # if it failed, another ranking may yet work
            elif failure and objective.n_scored == n_scored_at_start:
                objective.raise_failure()
            if failure and step.move in ("add", "remove"):
                failed.append(step)
            else:
                self.steps += [*failed, step]
                failed = []
            stop |= wants_to_stop()
            if stop and self.best():
                return
