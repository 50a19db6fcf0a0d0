"""The base of the estimators that judge their choices with another estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from sdsel.core.base import Transformer
from sdsel.core.parameters import is_real, require
from sdsel.core.types import Estimator, Seed, Table
from sdsel.engines.base import Job
from sdsel.engines.folds import Folds
from sdsel.evaluation.callbacks import CallbackSupportMixin
from sdsel.evaluation.holdout import HoldOut
from sdsel.evaluation.rows import read_rows, warn_if_untransformed
from sdsel.evaluation.settings import (
    check_settings,
    follows_weights,
    resolve_estimator,
    resolve_scoring,
)
from sdsel.evaluation.splits import draw_splits


class Validated(CallbackSupportMixin, Transformer):
    """Reads the parameters and arguments that say how a candidate is judged."""

    estimator: Estimator
    scoring: str | Callable[..., Any] | None
    cv: Any
    parsimony: float | str
    random_state: Seed
    n_jobs: int | None
    verbose: int
    best_score_: float
    _measure_: str

    _validation_fraction: ClassVar[float] = 0.25
    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "groups": True}

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe which metadata ``fit`` takes and passes on.

        Returns
        -------
        MetadataRouter
            ``X_val``, ``y_val`` and ``groups`` are requested by default. Other
            metadata goes to the estimator and the scorer if they request it.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router.add(estimator=self.estimator, method_mapping=mapping)
        mapping = MethodMapping().add(caller="fit", callee="score")
        return router.add(scorer=self.scoring, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _read_numbers(self, X: Table) -> Table:
        """Convert a checked table to what the estimator will be given."""
        raise NotImplementedError

    def _outcome(self) -> str:
        figure = getattr(self, "best_error_", self.best_score_)
        return f"{self._measure_} {figure:.3f}"

    def _check_parameters(self) -> None:
        check_settings(self.estimator, self.scoring, self.random_state, self.n_jobs)
        parsimony = self.parsimony
        valid = parsimony == "1se" or (is_real(parsimony) and float(parsimony) >= 0)
        require(valid, "parsimony", "a number of at least 0, or '1se'", parsimony)
        valid = isinstance(self.verbose, int | np.integer) and self.verbose >= 0
        require(valid, "verbose", "a whole number of at least 0", self.verbose)

    def _make_job(
        self,
        X: Table,
        y: Any,
        X_val: Table,
        y_val: Any,
        groups: Any,
        params: dict[str, Any],
    ) -> Job:
        """Check the data, and draw the folds. `X` is already read."""
        estimator = resolve_estimator(self.estimator, self.random_state)
        classify = is_classifier(estimator)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            if self.cv is not None:
                raise ValueError(
                    "X_val replaces the splits, so give X_val or cv, not both."
                )
            X_val = self._read_validation(X_val)
            warn_if_untransformed(X, X_val)
        rows, held, classes = read_rows(
            X, y, X_val, y_val, classify=classify, suspect_counts=self.estimator is None
        )
        scoring = resolve_scoring(self.scoring, estimator)
        for_fit, for_score = self._route(params, groups)
        if (
            X_val is None
            and "sample_weight" in params
            and follows_weights(estimator, scoring)
        ):
            for_score["sample_weight"] = params["sample_weight"]
        rows = replace(rows, fit_params=for_fit, score_params=for_score)
        if X_val is None:
            cv = HoldOut(self._validation_fraction) if self.cv is None else self.cv
            splits = draw_splits(
                cv, X, rows.y, groups, classify=classify, random_state=self.random_state
            )
            folds = Folds(rows, rows, splits, classes)
        else:
            held = replace(held, score_params=for_score)
            folds = Folds(
                rows, held, [(np.arange(len(rows)), np.arange(len(held)))], classes
            )
        self._require_spread(len(folds.panels))
        return Job(estimator, scoring, folds, self.n_jobs)

    def _require_spread(self, n_scores: int) -> None:
        if self.parsimony == "1se" and n_scores < 2:
            raise ValueError(
                "parsimony='1se' needs at least two splits with a score each, but "
                "there is one. Pass, for example, cv=5."
            )

    def _read_validation(self, X_val: Table) -> Table:
        try:
            return self._read_numbers(self._match_columns(X_val))
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None

    def _route(
        self, params: dict[str, Any], groups: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the metadata for the estimator's ``fit`` and for the scorer."""
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"Passing {', '.join(params)} to {type(self).__name__}.fit needs "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return {}, {}
        given = params if groups is None else {**params, "groups": groups}
        routed = process_routing(self, "fit", **given)
        return dict(routed.estimator.fit), dict(routed.scorer.score)
