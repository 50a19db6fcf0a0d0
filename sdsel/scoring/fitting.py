"""Fitting and scoring an estimator on one subset, as scikit-learn would."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context

from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.parameters import is_flat
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.boosters import BOOSTERS
from sdsel.preprocessing.column_settings import has_column_settings, restrict
from sdsel.preprocessing.early_stopping import fit_estimator, stops_early
from sdsel.preprocessing.nesting import (
    clone_estimator,
    is_from_sklearn,
    library_of,
    parts_of,
)
from sdsel.preprocessing.stage import Preprocessed
from sdsel.problem.metrics import Metric, Needs, Truth
from sdsel.problem.problem import Problem, Rows
from sdsel.scoring.stand_ins import Replay
from sdsel.tables.categories import Kind
from sdsel.tables.reading import precision, take_columns


class Fit(NamedTuple):
    """A model that was fitted on one subset of one split."""

    model: Estimator
    #: Both sides of the split, with the columns that the model takes.
    train: Rows
    validation: Rows
    #: Those columns of each feature of the subset, in the subset's order.
    columns: ColumnMap


class EstimatorFits:
    """Fits a clone of a problem's estimator for each score.

    Per-column steps are fitted once for all subsets, and then only the model behind
    them, unless `whole` or the scorer may read more than predictions.
    """

    name = "refit"

    def __init__(self, problem: Problem, *, whole: bool = False) -> None:
        self.problem = problem
        whole = whole or problem.scoring.is_opaque
        self._staged = not whole and _can_be_staged(problem)
        self._restricted = has_column_settings(problem.estimator)
        #: Stands in for the scorer, whose checks cost as much as a small fit.
        self._metric: Metric | None = None
        with suppress(Unsupported):
            self._metric = problem.metric
        self._is_checked = False
        self._kept: dict[int, tuple[Rows, Rows, Preprocessed | None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    @property
    def n_scores(self) -> int:
        return len(self.problem.pools)

    def score(self, subset: Array, which: int) -> float:
        problem = self.problem
        fits = [self.fit(subset, index) for index in problem.pools[which]]
        if not problem.pooled:
            return self.score_model(fits[0].model, fits[0].validation)
        held = problem.held.take(problem.scored_rows[which])
        if problem.projections is None and problem.rankings is None:
            columns = np.sort(problem.features.columns(subset))
            held = replace(held, X=take_columns(held.X, columns))
        pairs = [(fit.model, fit.validation.X) for fit in fits]
        return self.score_model(Replay(pairs, problem.classes), held)

    def fit(self, subset: Array, index: int) -> Fit:
        """Fit the estimator on some features of one split's training rows."""
        train, validation, result = self._split(index)
        features = self.problem.features_of(index).take(subset)
        if result is not None and not result.declines(features.members[None])[0]:
            stage = self.problem.stage
            is_sparse = result.are_sparse(features.members[None])[0]
            features, model = features.then(result.outputs), stage.fresh_model()
            values = result.values.take(np.sort(features.members), axis=1)
            values = sparse.csr_matrix(values) if is_sparse else values
            X, X_val = values[: len(train)], values[len(train) :]
            if self._restricted:  # only counts, as the model is staged
                model = restrict(model, X, np.arange(X.shape[1]))
            given = train.fit_params if stage.wants_weights(stage.model) else {}
            params = dict(zip(["sample_weight"], given.values(), strict=False))
            train = replace(train, fit_params=params)
        else:
            # Some models depend on the order of columns, so use that of ``transform``.
            columns = np.sort(features.members)
            if self._restricted:
                model = restrict(self.problem.estimator, train.X, columns)
            else:
                model = clone_estimator(self.problem.estimator)
            X, X_val = (take_columns(side.X, columns) for side in (train, validation))
        groups = self.problem.groups
        groups = None if groups is None else groups[self.problem.splits[index][0]]
        # Only an estimator that holds no other is sure to have had all its checks.
        skip = self._is_checked and is_flat(model)
        with config_context(skip_parameter_validation=skip or None):
            self.fit_model(model, replace(train, X=X), groups)
        self._is_checked = True
        places = ColumnMap(features.members.argsort().argsort(), features.widths)
        return Fit(model, replace(train, X=X), replace(validation, X=X_val), places)

    def fit_model(
        self, model: Estimator, rows: Rows, groups: Array | None
    ) -> Estimator:
        """Fit a model in place on training rows, of which it may watch a part."""
        params, ordered = rows.fit_params, self.problem.ordered
        return fit_estimator(
            model, rows.X, rows.y, params, groups=groups, ordered=ordered
        )

    def score_model(self, model: Estimator, rows: Rows) -> float:
        """Apply the problem's scorer to a fitted model."""
        metric = self._metric
        if metric and (predicted := self._predict(metric, model, rows)) is not None:
            assert rows.truth is not None
            weights = rows.score_params.get("sample_weight")
            truth = Truth(rows.truth, None if weights is None else weights * 1.0)
            needed = metric.condense(predicted[None], truth, self.problem.n_classes)
            return float(metric.score(needed, truth)[0])
        return self.problem.scoring(model, rows.X, rows.y, **rows.score_params)

    def _predict(self, metric: Metric, model: Estimator, rows: Rows) -> Array | None:
        """Return what the metric reads, or None to leave the model to the scorer."""
        if metric.needs is Needs.PROBABILITIES:
            return None
        if metric.needs is Needs.RANKING:
            decides = hasattr(model, "decision_function")
            X = rows.X
            ranking = model.decision_function(X) if decides else model.predict_proba(X)
            ranking = np.asarray(ranking if decides else ranking[:, 1])
            usable = ranking.shape == (len(rows),) and np.isfinite(ranking).all()
            return ranking if usable else None
        predicted = np.asarray(model.predict(rows.X)).reshape(len(rows))
        if (classes := self.problem.classes) is None:
            return predicted
        codes = np.searchsorted(classes, predicted).clip(max=len(classes) - 1)
        return codes if (classes[codes] == predicted).all() else None

    def _split(self, index: int) -> tuple[Rows, Rows, Preprocessed | None]:
        if index in self._kept:
            return self._kept[index]
        result = None
        with suppress(Unsupported):
            result = self.problem.preprocess(index) if self._staged else None
        split = *self.problem.sides(index), result
        cells = math.prod(self.problem.rows.X.shape)
        cells += result.values.size if result else 0
        if index < 5 + MEMORY_BUDGET // (16 * cells):
            self._kept[index] = split
        return split


def _takes_arrays(model: Estimator) -> bool:
    return is_from_sklearn(model) or library_of(model) in BOOSTERS


def _can_be_staged(problem: Problem) -> bool:
    """Tell whether the model would get float64 from steps that are all per-column."""
    try:
        return (
            bool(problem.stage.steps)
            # The steps must not learn from the rows that a booster watches.
            and not stops_early(problem.estimator, problem.rows.fit_params)
            # Another library's model may need the names that the steps give it.
            and all(map(_takes_arrays, parts_of(problem.stage.model)))
            and not sparse.issparse(problem.rows.X)
            and (precision(problem.rows.X) == np.finfo(np.float64).eps).all().item()
            # A step may pass such a column on with its type.
            and Kind.CODES not in problem.coded.kinds
        )
    except Unsupported:
        return False
