"""Driving a search, step by step."""

from collections.abc import Callable

import numpy as np

from sdsel.evaluation.objective import Objective
from sdsel.search.space import Search, Space, Step


class Run:
    """The steps that a search has taken so far."""

    def __init__(self, objective: Objective, space: Space) -> None:
        self.objective, self.space = objective, space
        self.steps: list[Step] = []

    def follow(self, search: Search, wants_to_stop: Callable[[], bool]) -> None:
        """Take steps to the end, or until asked to stop with an allowed subset known.

        Steps whose candidates all failed are kept only if a later one works.
        """
        objective, failed = self.objective, []
        n_scored_at_start, stop = 0, False
        for step in search:
            failure = np.isnan(step.rows.score)
            if step.move == "start":
                n_scored_at_start = objective.n_scored
            elif failure and objective.n_scored == n_scored_at_start:
                objective.raise_failure()
            if failure and step.move in ("add", "remove"):
                failed.append(step)
            else:
                self.steps += [*failed, step]
                failed = []
            stop |= wants_to_stop()
            if stop and objective.choose(self.space.sizes):
                return

    def tried_an_allowed_size(self) -> bool:
        """Tell whether any subset that was tried could have been chosen."""
        batches = (scores.batch for scores in self.objective.evaluations)
        return any(np.isin(batch.sizes(), self.space.sizes).any() for batch in batches)
