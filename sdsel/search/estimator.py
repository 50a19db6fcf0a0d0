"""The base of the estimators that run a search: the searching selectors and PCACV."""

import copy
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from sdsel.core.budget import Budget
from sdsel.core.messages import number_format, warn
from sdsel.core.parameters import is_real, require
from sdsel.core.types import Array, Seed
from sdsel.evaluation.callbacks import Tasks
from sdsel.evaluation.in_sample import (
    asks_for_training_rows,
    on_training_rows,
    warn_of_few_rows,
)
from sdsel.evaluation.inputs import Inputs
from sdsel.evaluation.settings import check_settings, describe_measure, name_scoring
from sdsel.evaluation.splits import with_scoring, with_splits
from sdsel.evaluation.supervised import Supervised
from sdsel.objective.objective import Objective
from sdsel.objective.plateau import Plateau
from sdsel.objective.progress import show_progress
from sdsel.objective.scores import Scores
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import Scorer
from sdsel.scoring.choose import choose_scorer
from sdsel.scoring.shortfall import solver_falls_short
from sdsel.search.run import Plan, Run
from sdsel.search.space import Search, Space

Scoring = str | Callable[..., Any] | None
#: This many validation rows can choose a size. With more, 1-NN takes quadratic time.
MOST_HELD_OUT = 10_000


class SearchEstimator(Supervised):
    """Plans a search, follows it, and keeps its best subset."""

    scoring: Scoring
    cv: Any
    parsimony: float | str
    engine: str
    max_time: float | None
    random_state: Seed
    n_jobs: int | None
    verbose: int
    _parsimony_rules: tuple[str, ...] = ("1se",)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe which metadata ``fit`` takes and passes on.

        Returns
        -------
        MetadataRouter
            ``X_val``, ``y_val`` and ``groups`` are requested by default. Other
            metadata goes to the estimator, the scorer and callbacks if they request it.
        """
        mapping = MethodMapping().add(caller="fit", callee="score")
        router = super().get_metadata_routing()
        return router.add(scorer=self.scoring, method_mapping=mapping)

    def _plan(self, problem: Problem, inputs: Inputs) -> Plan:
        """Say which features and sizes to search among."""
        raise NotImplementedError

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        """Return the search. `start` is ``initial`` with ``fixed``, or else empty."""
        raise NotImplementedError

    def _keep(self, run: Run, best: Scores) -> None:
        """Set the fitted attributes. A subclass adds its own."""
        problem = run.plan.problem
        self.engine_ = run.objective.scorer.name
        self.scoring_ = name_scoring(problem)
        self.best_score_ = best.score
        if problem.scoring.is_accuracy:
            self.best_error_ = 1 - best.score
        self._measure_ = describe_measure(problem)
        self._n_splits_ = run.objective.n_splits
        self._in_sample_ = problem.criterion is not None or problem.in_sample

    def _keep_unfinished(self, run: Run) -> None:
        """Keep what is of use after Ctrl-C."""

    def _explain_no_result(self) -> str:
        """Say why the search ended before it tried any allowed size."""
        return "The search ended before it reached an allowed size."

    def _check_parameters(self) -> None:
        check_settings(self.estimator, self.scoring, self.random_state, self.n_jobs)
        parsimony, limit = self.parsimony, self.max_time
        valid = is_real(parsimony) and float(parsimony) >= 0
        valid |= isinstance(parsimony, str) and parsimony in self._parsimony_rules
        rules = " or ".join(map(repr, self._parsimony_rules))
        require(valid, "parsimony", f"a number of at least 0, or {rules}", parsimony)
        valid = isinstance(self.verbose, int | np.integer) and self.verbose >= 0
        require(valid, "verbose", "a whole number of at least 0", self.verbose)
        valid = self.engine in ("auto", "refit")
        require(valid, "engine", "'auto' or 'refit'", self.engine)
        valid = limit is None or (is_real(limit) and limit > 0)
        require(valid, "max_time", "a positive number of seconds, or None", limit)

    def _validation_fraction(self, n_rows: int) -> float:
        """Return the share of the rows that the default splits hold out."""
        return 0.25

    def _with_validation(
        self, problem: Problem, inputs: Inputs, open_size: str | None
    ) -> Problem:
        """Add the splits and the scorer. `open_size` names a size that was not set."""
        if asks_for_training_rows(self.cv, scorer := Scorer.of(self.scoring)):
            problem = on_training_rows(problem, inputs, self.cv, scorer, open_size)
        else:
            problem = with_splits(
                problem,
                inputs,
                self.cv,
                self.random_state,
                validation_fraction=self._validation_fraction(len(problem.rows)),
                need_spread=self.parsimony == "1se",
            )
        return with_scoring(problem, inputs, self.scoring, self.estimator)

    def _solve(self, problem: Problem, inputs: Inputs, tasks: Tasks) -> None:
        if self.parsimony == "1se" and len(problem.pools) < 2:
            raise ValueError(
                "parsimony='1se' needs at least two splits with a score each, but "
                "there is one. Pass, for example, cv=5."
            )
        budget = Budget(self.max_time)
        run = self._run(plan := self._plan(problem, inputs), budget, tasks)
        if self._overclaims(run):
            plan = replace(plan, problem=plan.problem.vary(trusts_solver=False))
            run = self._run(plan, Budget(budget.seconds_left), tasks)
        if (best := run.best(self.parsimony)) is None:
            if run.tried_an_allowed_size():
                run.objective.raise_failure()
            raise ValueError(self._explain_no_result())
        self._keep(run, best)
        self._warn_of_doubts(run, best, inputs)

    def _overclaims(self, run: Run) -> bool:
        """Tell whether the user's own solver could not reach the result's score."""
        if run.objective.scorer.name != "logistic":
            return False
        best, baseline = run.best(self.parsimony), run.objective.baseline
        return best is not None and solver_falls_short(
            run.plan.problem, best.subset, best.score, baseline
        )

    def _run(self, plan: Plan, budget: Budget, tasks: Tasks) -> Run:
        problem, plateau = plan.problem, None
        settings = problem, self.engine, self.n_jobs, budget
        with ExitStack() as stack:
            scorer = stack.enter_context(closing(choose_scorer(*settings)))
            given = self.estimator is not None
            if given and self.scoring is None and Plateau.applies_to(problem):
                plateau = stack.enter_context(closing(Plateau(*settings)))
            title = type(self).__name__ + plan.subtitle
            progress = stack.enter_context(show_progress(title, scorer, self.verbose))
            objective = Objective(
                problem,
                scorer,
                budget,
                progress,
                tasks.begin_step,
                plateau,
                plan.find_places,
            )
            run = Run(objective, plan)
            try:
                search = self._search(objective, plan.space, plan.start)
                run.follow(search, lambda: tasks.end_step(lambda: self._so_far(run)))
            except KeyboardInterrupt:
                self._keep_unfinished(run)
                raise
            finally:
                budget.cancel()
        return run

    def _so_far(self, run: Run) -> dict[str, Any] | None:
        """Return, for a callback, the fitted attributes if the search ended now."""
        if (best := run.best(self.parsimony)) is None:
            return None
        twin = copy.copy(self)
        twin._keep(run, best)
        fitted = {name: value for name, value in vars(twin).items() if name[-1] == "_"}
        return fitted | {"_fitted_": True}

    def _warn_of_doubts(self, run: Run, best: Scores, inputs: Inputs) -> None:
        run.objective.warn_of_failures()
        warn_of_few_rows(run.plan.problem, len(best.subset))
        if run.timed_out:
            short = len(best.subset) not in run.plan.space.sizes
            warn(
                f"The search stopped at max_time={self.max_time}, so the result is the "
                f"best so far{', and not of the size asked for' * short}."
            )
        baseline = run.objective.baseline
        if np.isfinite(baseline) and not best.exceeds(baseline):
            warn(
                f"The choice is no better than a constant prediction: it scores "
                f"{best.score:.4g} by {self.scoring_}, against {baseline:.4g}. Either "
                "the features tell nothing, or the estimator or scoring does not suit "
                "y. For a rare class, try scoring='roc_auc' or class_weight='balanced'."
            )

    def _outcome(self) -> str:
        figure = getattr(self, "best_error_", self.best_score_)
        shown = format(figure, number_format(figure))
        rows = "the training rows" if self._in_sample_ else "validation rows"
        return f"{self._measure_} {shown} on {rows}"
