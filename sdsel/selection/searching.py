"""The ``fit`` of every selector that searches."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from sdsel.core.base import all_or_nothing
from sdsel.core.batches import NOTHING
from sdsel.core.metrics import ACCURACIES
from sdsel.core.parameters import is_whole, require
from sdsel.core.tables import densify
from sdsel.core.targets import encode_classes, read_targets
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.engines.base import Engine
from sdsel.engines.choose import choose_engine
from sdsel.engines.criterion import (
    NAMED_CRITERIA,
    CallableTrials,
    Criterion,
    CriterionEngine,
    SeparabilityTrials,
)
from sdsel.engines.folds import Folds
from sdsel.evaluation.callbacks import Tasks, tears_down_callbacks
from sdsel.evaluation.objective import Objective, open_objective
from sdsel.evaluation.scores import TIE, Scores
from sdsel.evaluation.settings import (
    describe_measure,
    draw_seed,
    read_for,
    score_attributes,
    takes_nan,
)
from sdsel.evaluation.validated import Validated
from sdsel.search.record import Record, build_table, make_record
from sdsel.search.run import Run
from sdsel.search.space import Search, Space, Step
from sdsel.selection.base import Selector
from sdsel.selection.initial import read_initial
from sdsel.selection.layout import lay_out


@dataclass(repr=False, eq=False)
class SearchingSelector(Selector, Validated):
    """A selector that runs a search. A subclass adds its parameters and `_search`."""

    estimator: Estimator = None
    _: KW_ONLY
    scoring: str | Callable[..., Any] | None = None
    criterion: str | Criterion | None = None
    cv: Any = None
    n_features_to_select: str | float | tuple[float, float] = "best"
    parsimony: float | str = 0.0
    fixed: Any = None
    feature_groups: Any = None
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    @tears_down_callbacks
    @all_or_nothing
    def fit(
        self,
        X: Table,
        y: Any,
        *,
        X_val: Table = None,
        y_val: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Search for the best subset of the columns.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,)
            Class labels, or targets if the estimator is a regressor.
        X_val, y_val : array-like, optional
            Rows to validate on, after training on all of `X`. They replace ``cv``.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every split.
        **params : dict
            With metadata routing on, metadata for the estimator and the scorer.

        Returns
        -------
        self
            The fitted selector.
        """
        self._check_parameters()
        tasks = Tasks(self, X, y)
        X = self._learn_columns(X)
        data, columns = self._read_numbers(X), self._columns()
        arguments = {"X_val": X_val, "y_val": y_val, **params}
        folds: Folds | None
        if self.criterion is None:
            job = self._make_job(data, y, X_val, y_val, groups, params)
            engine, folds, scoring = choose_engine(job), job.folds, job.scoring
            self._measure_ = describe_measure(job.estimator, scoring)
        else:
            engine = self._criterion_engine(data, y, arguments)
            folds = None
            scoring = None
            self._measure_ = "criterion" if callable(self.criterion) else self.criterion
        self.engine_ = engine.name

        fixed, start = columns.find(self.fixed, "fixed"), NOTHING
        if (initial := getattr(self, "initial", None)) is not None:
            arguments["groups"] = groups
            start = read_initial(
                initial, columns, X, y, arguments, folds, self.random_state
            )
            start = np.concatenate([fixed, start])
        size = self.n_features_to_select
        units, space = lay_out(data, columns, size, self.feature_groups, fixed, start)
        with open_objective(engine, units, self, tasks) as objective:
            search = self._search(objective, space, units.containing(start))
            self._finish(Run(objective, space), search, scoring, tasks)
        tasks.end()
        return self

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
            The columns of ``history_``, in the order of scoring.
        """
        return build_table(self._record(), "evaluations", subsets=subsets)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_nan(self.estimator)
        return tags

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        """Return the search. `start` is ``initial`` with ``fixed``, or else empty."""
        raise NotImplementedError

    def _path_attributes(self, run: Run) -> dict[str, Any]:
        """Return the fitted attributes that only this search has."""
        return {}

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(draw_seed(self.random_state))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        criterion = self.criterion
        if criterion is None or callable(criterion):
            return
        expected = f"{', '.join(map(repr, NAMED_CRITERIA))} or a callable"
        require(
            isinstance(criterion, str) and criterion in NAMED_CRITERIA,
            "criterion",
            expected,
            criterion,
        )
        require(
            is_whole(self.n_features_to_select),
            f"criterion={criterion!r} only grows with size, so n_features_to_select",
            "a whole number",
            self.n_features_to_select,
        )

    def _read_numbers(self, X: Table) -> Table:
        return read_for(self.estimator, X)

    def _criterion_engine(self, X: Table, y: Any, arguments: dict[str, Any]) -> Engine:
        others = arguments | {
            "estimator": self.estimator,
            "scoring": self.scoring,
            "cv": self.cv,
        }
        if unused := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                "A criterion is computed on all rows with no estimator, so it cannot "
                f"be combined with {' or '.join(unused)}."
            )
        self._require_spread(1)
        y = read_targets(y, X.shape[0])
        if callable(self.criterion):
            return CriterionEngine(CallableTrials(self.criterion, X, y), self.n_jobs)
        _, codes = encode_classes(y, suspect_counts=True)
        trials = SeparabilityTrials(str(self.criterion), densify(X), codes)
        return CriterionEngine(trials, self.n_jobs)

    def _finish(self, run: Run, search: Search, scoring: object, tasks: Tasks) -> None:
        """Follow the search to its end, and set the fitted attributes."""
        try:
            run.follow(
                search, lambda: tasks.end_step(lambda: self._state(run, scoring))
            )
        except KeyboardInterrupt:
            self._record_ = make_record(run, has_error=scoring in ACCURACIES)
            raise
        if (state := self._state(run, scoring)) is None:
            if run.tried_an_allowed_size():
                run.objective.raise_failure()
            limit = "max_sweeps" if hasattr(self, "max_sweeps") else "max_steps"
            raise ValueError(
                f"The search ended at {limit}={getattr(self, limit)} before it reached "
                f"n_features_to_select={self.n_features_to_select!r}."
            )
        self.__dict__.update(state)

    def _state(self, run: Run, scoring: object) -> dict[str, Any] | None:
        """Return the fitted attributes if the search ended now, or None if too soon."""
        best = run.objective.choose(run.space.sizes, self.parsimony)
        if best is None:
            return None
        units = run.objective.units
        own = self._path_attributes(run)
        start = self._start(run.steps)
        selected = np.sort(units.columns(best.subset))
        return {
            **own,
            **self._selection(own.get("order_", selected)[: len(selected)]),
            **score_attributes(best.score, scoring),
            "initial_": NOTHING if start is None else units.columns(start.subset),
            "initial_score_": np.nan if start is None else start.score,
            "improved_": start is None or not best.score <= start.score + TIE,
            "_record_": make_record(run, has_error=scoring in ACCURACIES),
            "_fitted_": True,
        }

    def _start(self, steps: list[Step]) -> Scores | None:
        return steps[0].rows if steps[0].move == "start" else None

    def _record(self) -> Record:
        if "_record_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        return self._record_

    def _outcome(self) -> str:
        return f"{Selector._outcome(self)}, {Validated._outcome(self)}"
