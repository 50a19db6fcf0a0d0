"""What every selector that searches has in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdsel.core.batches import NOTHING
from sdsel.core.budget import Budget
from sdsel.core.column_map import ColumnMap
from sdsel.core.parameters import is_whole, require
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.cells import read_for, takes_nan, takes_sparse
from sdsel.evaluation.default import default_estimator
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.settings import draw_seed
from sdsel.evaluation.splits import find_leaking
from sdsel.objective.scores import Scores
from sdsel.preprocessing.column_settings import restrict
from sdsel.preprocessing.nesting import clone_estimator
from sdsel.problem.problem import Problem, Rows
from sdsel.ranking.columns import has_plain_target
from sdsel.ranking.rankers import Contenders
from sdsel.scoring.criterion import NAMED_CRITERIA
from sdsel.search.estimator import Scoring, SearchEstimator
from sdsel.search.record import Record, build_table, make_record
from sdsel.search.run import Plan, Run
from sdsel.search.steps_view import show_steps
from sdsel.selection.initial import read_initial
from sdsel.selection.search_space import plan_search
from sdsel.selection.selector import Selector
from sdsel.tables.reading import as_numbers
from sdsel.tables.suspects import warn_of_misaligned_index, warn_of_row_counters
from sdsel.tables.targets import encode_classes, read_targets

Criterion = str | Callable[[Table, Array], float] | None
Size = str | float | tuple[float, float]
#: So many rows tell a promising feature from noise.
_ENOUGH_ROWS = 10_000


class SearchingSelector(Selector, SearchEstimator):
    """A selector that runs a search. A subclass adds its parameters and `_search`."""

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = "best",
        parsimony: float | str = 0.0,
        fixed: Any = None,
        feature_groups: Any = None,
        engine: str = "auto",
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.criterion = criterion
        self.cv = cv
        self.n_features_to_select = n_features_to_select
        self.parsimony = parsimony
        self.fixed = fixed
        self.feature_groups = feature_groups
        self.engine = engine
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def history_(self) -> dict[str, Any]:
        """The course of the search, as a dict of equal-length columns."""
        return build_table(self._record(), "history")

    def get_evaluations(self, *, subsets: bool = True) -> dict[str, Any]:
        """List every subset that was scored.

        Parameters
        ----------
        subsets : bool, default=True
            Whether to include the ``subset`` column, which is refused beyond 100
            million positions.

        Returns
        -------
        dict
            The columns of ``history_`` except ``gain``, in the order of scoring.
        """
        return build_table(self._record(), "evaluations", subsets=subsets)

    def get_estimator(self) -> Estimator:
        """Return the estimator, ready to be fitted on the selected columns.

        Returns
        -------
        estimator
            An unfitted clone whose settings that name columns are cut to the selected
            ones. With no estimator, it is 1-NN behind an imputer, scaler and encoder.
        """
        check_is_fitted(self)
        if self._estimator_ is None:
            raise ValueError("A search by a criterion has no estimator.")
        return clone_estimator(self._estimator_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.criterion is None and takes_nan(self.estimator)
        tags.input_tags.sparse = takes_sparse(self.estimator)
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        criterion = self.criterion
        if criterion is None or callable(criterion):
            return
        expected = f"{', '.join(map(repr, NAMED_CRITERIA))} or a callable"
        valid = isinstance(criterion, str) and criterion in NAMED_CRITERIA
        require(valid, "criterion", expected, criterion)
        require(
            is_whole(self.n_features_to_select),
            f"criterion={criterion!r} only grows with size, so n_features_to_select",
            "a whole number",
            self.n_features_to_select,
        )

    def _check_cells(self, X: Table) -> None:
        if self.criterion is not None:
            as_numbers(X, keep_sparse=True)
        elif self.estimator is not None:
            read_for(self.estimator, X)

    def _pose(self, inputs: Inputs) -> Problem:
        if self.criterion is not None:
            return self._pose_criterion(inputs)
        problem = read_problem(inputs, self.estimator, self.random_state, self.scoring)
        is_open = isinstance(self.n_features_to_select, str)
        open_size = "n_features_to_select" if is_open else None
        return self._with_validation(problem, inputs, open_size)

    def _pose_criterion(self, inputs: Inputs) -> Problem:
        others = inputs.params | {
            "X_val": inputs.X_val,
            "estimator": self.estimator,
            "scoring": self.scoring,
            "cv": self.cv,
        }
        if unused := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                "A criterion is computed on all rows with no estimator, so it cannot "
                f"be combined with {' or '.join(unused)}."
            )
        X = as_numbers(inputs.X, keep_sparse=True)
        y, classes, codes = read_targets(inputs.y, X.shape[0]), None, None
        warn_of_misaligned_index(inputs.X, inputs.y)
        if not callable(self.criterion):
            classes, codes = encode_classes(y, suspect_counts=True)
        rows, features = Rows(X, y, codes), ColumnMap.identity(X.shape[1])
        return Problem(None, rows, rows, classes, features, criterion=self.criterion)

    def _plan(self, problem: Problem, inputs: Inputs) -> Plan:
        columns = self._columns()
        fixed, start = columns.find(self.fixed, "fixed"), NOTHING
        given = getattr(self, "initial", None)  # only some searches take a start
        initial = read_initial(given, columns, problem, inputs, self.random_state)
        leaking = find_leaking(problem, inputs, self.cv)
        if initial is not None:
            if hasattr(given, "fit"):  # given our splits, it has left nothing out
                initial = initial[~np.isin(initial, leaking)]
            start = np.concatenate([fixed, initial])
        size = self.n_features_to_select
        plan = plan_search(
            problem, inputs.X, columns, size, self.feature_groups, fixed, start, leaking
        )
        timed = self.max_time is not None and has_plain_target(problem)
        return replace(plan, find_places=partial(_place_by_f, plan)) if timed else plan

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        plan, start = run.plan, self._start(run)
        self._select(np.sort(plan.features.columns(best.subset)), plan.X)
        self.initial_ = (
            NOTHING if start is None else plan.features.columns(start.subset)
        )
        self.initial_score_ = np.nan if start is None else start.score
        self.improved_ = (
            start is None or np.isnan(start.score) or best.exceeds(start.score)
        )
        self._keep_unfinished(run)

    def _select(self, selected: Array, X: Table) -> None:
        """Keep some columns of the user's `X`, and an estimator for just those."""
        self._keep_columns(selected)
        self._estimator_ = None
        if self.estimator is not None:
            self._estimator_ = restrict(self.estimator, X, np.sort(selected))
        elif self.criterion is None:
            self._estimator_ = default_estimator(X, np.sort(selected))

    def _keep_order(self, order: Array) -> None:
        """Keep an order of the columns that starts with the selected ones."""
        self.order_, self.selected_ = order, order[: self.n_features_to_select_]

    def _keep_unfinished(self, run: Run) -> None:
        self._record_ = make_record(run, self.n_features_in_, self._columns().labels)

    def _warn_of_doubts(self, run: Run, best: Scores, inputs: Inputs) -> None:
        super()._warn_of_doubts(run, best, inputs)
        problem, labels = run.plan.problem, self._columns().labels
        cells = problem.as_cells(inputs.X)
        warn_of_row_counters(cells, self.selected_, labels, problem.rows.truth)

    def _start(self, run: Run) -> Scores | None:
        return run.steps[0].rows if run.steps[0].move == "start" else None

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(draw_seed(self.random_state))

    def _record(self) -> Record:
        if "_record_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        return self._record_

    def _details(self) -> str:
        record = self._record()
        return show_steps(record, self.support_, self.best_score_, self._measure_)

    def _outcome(self) -> str:
        return f"{Selector._outcome(self)}, {SearchEstimator._outcome(self)}"


def _place_by_f(plan: Plan) -> Array:
    """Rank the features by F, on a sample of the first split's training rows."""
    problem = plan.problem
    rows = problem.splits[0][0] if len(problem.splits) else np.arange(len(problem.rows))
    contenders = Contenders(problem, plan.X, plan.features, plan.space.fixed)
    sample = rows[:: len(rows) // _ENOUGH_ROWS + 1]
    return contenders.rank("f", [sample], 1, Budget())[0].argsort()
