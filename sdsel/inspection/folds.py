"""One outer fold of :func:`sdsel.assess`: refitting the steps, and scoring them."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier

from sdsel.core.batches import Subsets
from sdsel.core.routing import is_routing, weights_for
from sdsel.core.types import Array, Estimator, Table
from sdsel.evaluation.inputs import Inputs, problem_on, read_problem
from sdsel.evaluation.splits import takes_groups
from sdsel.extraction.projection import Projection
from sdsel.inspection.origins import Choice, trace_back
from sdsel.problem.problem import Problem
from sdsel.scoring.choose import choose_scorer
from sdsel.selection.manual import ManualSelector
from sdsel.tables.reading import (
    as_table,
    is_frame,
    stack_rows,
    take_metadata,
    take_rows,
)


class Chain(BaseEstimator):
    """Steps that are fitted as in a pipeline, each with ``groups`` if it takes them.

    It keeps the training rows as each step got them. Transforming those again would
    not do: a ``TargetEncoder``, for one, treats them otherwise while it is fitted.
    """

    def __init__(self, steps: list[Estimator]) -> None:
        self.steps = steps

    def fit(
        self,
        X: Table,
        y: Any,
        groups: Array | None = None,
        sample_weight: Array | None = None,
    ) -> Self:
        """Fit the steps in place."""
        self.inputs_ = [X]
        for position, step in enumerate(self.steps, 1):
            wanted = groups is not None and takes_groups(step)
            given = {"groups": groups} if wanted else {}
            selects = hasattr(step, "get_support") or isinstance(step, Projection)
            if selects or is_routing():
                given |= weights_for(step, sample_weight)
            if position < len(self.steps) and hasattr(step, "fit_transform"):
                self.inputs_.append(step.fit_transform(self.inputs_[-1], y, **given))
            else:
                step.fit(self.inputs_[-1], y, **given)
                if position < len(self.steps):
                    self.inputs_.append(step.transform(self.inputs_[-1]))
        return self

    def input_of(self, position: int, unseen: Table) -> Table:
        """Return the training rows and then some others, as they reach a step."""
        for step in self.steps[:position]:
            unseen = step.transform(unseen)
        return stack_rows(as_table(self.inputs_[position]), as_table(unseen))


class FoldResult(NamedTuple):
    """What one outer fold showed."""

    score: float
    baseline: float
    claim: float
    #: The name of the scorer behind the claim.
    claimed_by: str | None
    size: int
    #: None for a projection.
    choice: Choice | None
    #: For each feature that the search added: at which step, and with what gain.
    additions: dict[str, tuple[int, float]]


@dataclass(frozen=True)
class FoldScorer:
    """Scores what a chain chose in one outer fold, and all features beside it."""

    #: Its rows are converted for the estimator only if no step prepares them.
    problem: Problem
    X: Table
    #: The user's ``estimator``, with its seed.
    estimator: Estimator
    engine: str
    #: The columns that the search leaves out, which are no part of all features either.
    leaking: Array

    def __call__(self, chain: Chain, index: int) -> FoldResult:
        last, prepared = chain.steps[-1], count_preparing_steps(chain.steps)
        everything = self._reaching(chain, prepared, index)
        choice, every = None, np.arange(len(everything.features))
        if isinstance(last, Projection):
            reduced = self._projected(chain, index)
            kept = np.arange(last.n_components_)
        else:
            position, reduced = len(chain.steps) - 1, everything
            if position > prepared:
                reduced = self._reaching(chain, position, index)
            kept = np.flatnonzero(last.get_support())
            choice = trace_back(chain.steps, chain.inputs_)
            every = np.setdiff1d(every, np.setdiff1d(self.leaking, choice.columns))
        keeps_names = len(chain.steps) == 1 or is_frame(chain.inputs_[-1])
        return FoldResult(
            self._score(reduced, kept, required=True),
            self._score(everything, every),
            getattr(last, "best_score_", np.nan),
            getattr(last, "scoring_", None),
            len(kept if choice is None else choice.columns),
            choice,
            _list_additions(last) if keeps_names else {},
        )

    def _reaching(self, chain: Chain, position: int, index: int) -> Problem:
        """Pose a fold's problem on the columns that reach a step."""
        if position == 0:
            return self.problem.resample([self.problem.splits[index]])
        inputs = self._inputs(chain, position, index)
        scoring = self.problem.scoring.function
        problem = read_problem(inputs, self.estimator, None, scoring)
        return self._with_split(problem, index)

    def _projected(self, chain: Chain, index: int) -> Problem:
        """Pose a fold's problem on the components, which no default may rescale."""
        inputs = self._inputs(chain, len(chain.steps) - 1, index)
        inputs = replace(inputs, X=np.asarray(chain.steps[-1].transform(inputs.X)))
        model = KNeighborsClassifier(1) if self.estimator is None else self.estimator
        problem = problem_on([inputs.X], inputs, model, None)
        return self._with_split(problem, index)

    def _inputs(self, chain: Chain, position: int, index: int) -> Inputs:
        problem, (train, held) = self.problem, self.problem.splits[index]
        X = chain.input_of(position, take_rows(self.X, held))
        both = np.append(train, held)
        rows = problem.rows.take(both)
        groups = None if problem.groups is None else problem.groups[both]
        return Inputs(X, rows.y, groups=groups, fit_params=rows.fit_params)

    def _with_split(self, problem: Problem, index: int) -> Problem:
        outer, split = self.problem, self.problem.splits[index]
        params = take_metadata(
            outer.held.score_params, np.append(*split), len(outer.held)
        )
        rows = replace(problem.rows, score_params=params)
        train, held = np.split(np.arange(len(rows)), [len(split[0])])
        return problem.vary(
            rows=rows,
            held=rows,
            splits=[(train, held)],
            scoring=outer.scoring,
            ordered=outer.ordered,
        )

    def _score(self, fold: Problem, features: Array, required: bool = False) -> float:
        fold = fold.vary(trusts_solver=False)  # one fit takes no time worth saving
        with closing(choose_scorer(fold, self.engine)) as scorer:
            score = float(scorer.score(Subsets.of([features]))[0, 0])
            if required and np.isnan(score):
                scorer.explain(features)
        return score


def _list_additions(selector: Estimator) -> dict[str, tuple[int, float]]:
    history = getattr(selector, "history_", {})
    columns = (history.get(key, ()) for key in ("move", "feature", "gain"))
    rows = zip(*columns, strict=True)
    added = [(name, gain) for move, name, gain in rows if move in ("add", "prefix")]
    return {name: (step, gain) for step, (name, gain) in enumerate(added, 1)}


def count_preparing_steps(steps: list[Estimator]) -> int:
    """Count the steps before the selecting ones at the end. They give "all features".

    Leaving columns out by hand is preparation.
    """
    count = len(steps) - 1
    while count and hasattr(before := steps[count - 1], "get_support"):
        if isinstance(before, ManualSelector):
            break
        count -= 1
    return count
