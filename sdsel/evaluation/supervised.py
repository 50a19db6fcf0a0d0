"""The one ``fit`` of every estimator that judges its choices with another."""

from typing import Any, ClassVar, Self

from sklearn.utils import Tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from sdsel.core.routing import is_routing, require_only_weights
from sdsel.core.types import Estimator, Table
from sdsel.evaluation.callbacks import CallbackSupportMixin, Tasks, tears_down_callbacks
from sdsel.evaluation.inputs import Inputs
from sdsel.evaluation.settings import needs_target
from sdsel.preprocessing.nesting import ClonesEstimator
from sdsel.problem.problem import Problem
from sdsel.tables.transformer import Transformer, all_or_nothing


class Supervised(ClonesEstimator, CallbackSupportMixin, Transformer):
    """Checks the arguments of ``fit``, poses a problem and solves it."""

    estimator: Estimator
    #: Whether ``fit`` takes ``sample_weight``, even if the estimator does not.
    takes_weights: ClassVar = True

    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "groups": True}

    @tears_down_callbacks
    @all_or_nothing
    def fit(
        self,
        X: Table,
        y: Any = None,
        *,
        X_val: Table = None,
        y_val: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose what to keep of the columns.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,), or what the estimator takes
            Class labels, or targets if the estimator is a regressor.
        X_val, y_val : array-like, optional
            Rows to validate on, after training on all of `X`. They replace ``cv``.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every split.
        **params : dict
            ``sample_weight`` goes to the model, the scorer and the rankers, each if it
            takes weights. With metadata routing on, that and any other metadata goes
            to the estimator, the scorer and callbacks as they request.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        routed = self._route(params, groups)
        tasks = Tasks(self, X, y, routed.get("callback", {}))
        X = self._learn_columns(X)
        if (X_val is None) != (y_val is None) and (X_val is None or y is not None):
            raise ValueError("X_val and y_val must be given together.")
        try:
            X_val = None if X_val is None else self._match_columns(X_val)
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None
        if is_routing():
            for_fit = dict(routed.get("estimator", {}).get("fit", {}))
            for_score = dict(routed.get("scorer", {}).get("score", {}))
            inputs = Inputs(X, y, X_val, y_val, groups, params, for_fit, for_score)
        else:
            weights = params.get("sample_weight")
            others = {"X_val": X_val, "y_val": y_val, "groups": groups}
            inputs = Inputs.weighted(X, y, weights, self.estimator, None, **others)
        self._solve(self._pose(inputs), inputs, tasks)
        tasks.end()
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe which metadata ``fit`` takes and passes on.

        Returns
        -------
        MetadataRouter
            ``X_val``, ``y_val`` and ``groups`` are requested by default. Other
            metadata goes to the estimator, the scorer and callbacks if they request it.
        """
        router = super().get_metadata_routing()
        if not isinstance(router, MetadataRouter):  # before 1.10, callbacks get none
            router = MetadataRouter(owner=self).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = needs_target(self.estimator)
        return tags

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any data is read."""
        raise NotImplementedError

    def _pose(self, inputs: Inputs) -> Problem:
        """Return the problem, with a feature for each column of ``X``."""
        raise NotImplementedError

    def _solve(self, problem: Problem, inputs: Inputs, tasks: Tasks) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _route(self, params: dict[str, Any], groups: Any) -> dict[str, Any]:
        """Return the metadata of each part that has requested some."""
        if not is_routing():
            require_only_weights(params, self)
            return {}
        given = params if groups is None else {**params, "groups": groups}
        return dict(process_routing(self, "fit", **given)) if given else {}
