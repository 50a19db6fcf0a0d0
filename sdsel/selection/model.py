"""A selector and the model on its choice, as one estimator."""

from collections.abc import Callable
from copy import deepcopy
from operator import methodcaller
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from sdsel.core.messages import listing, warn
from sdsel.core.migrations import Versioned
from sdsel.core.parameters import is_selector, is_whole, require
from sdsel.core.routing import is_routing, weights_for
from sdsel.core.types import Array, Estimator, Table
from sdsel.evaluation.cells import takes_nan, takes_sparse
from sdsel.evaluation.settings import check_settings, resolve_estimator
from sdsel.evaluation.splits import is_splitter, takes_groups
from sdsel.preprocessing.booster_tables import adapt_to_booster
from sdsel.preprocessing.boosters import Params
from sdsel.preprocessing.column_settings import restrict
from sdsel.preprocessing.early_stopping import are_ordered, fit_estimator
from sdsel.preprocessing.nesting import ClonesEstimator
from sdsel.preprocessing.stage import flatten
from sdsel.selection.stability import check_target
from sdsel.tables.columns import Columns
from sdsel.tables.reading import (
    as_table,
    column_labels,
    plain_label,
    require_finite,
    take_columns,
    take_rows,
)
from sdsel.tables.targets import read_groups, read_weights


def _model_has(method: str) -> Callable[["SelectedModel"], bool]:
    def check(self: "SelectedModel") -> bool:
        fitted = hasattr(self, "estimator_")
        return hasattr(self.estimator_ if fitted else self._full_model(), method)

    return check


class SelectedModel(ClonesEstimator, Versioned, MetaEstimatorMixin, BaseEstimator):
    """Select features, and fit a model on them.

    It is a classifier or a regressor as its model is. It predicts from any frame that
    has the chosen columns, in any order, or from an array of all the columns. If the
    selector keeps nothing, it warns and predicts the class shares or the mean.

    Parameters
    ----------
    selector : selector
        One of sdsel's or scikit-learn's. In a ``FrozenEstimator``, a fitted one keeps
        its choice and does not search again.
    estimator : classifier, regressor or pipeline, default=None
        The model, written for the full table: its settings that name columns are cut
        to the chosen ones. None is the selector's ``get_estimator()``. Parts that have
        no seed get the selector's.

    Attributes
    ----------
    selector_ : selector
        The fitted selector.
    estimator_ : estimator
        The model, fitted on the chosen columns in the order of `X`.
    pipeline_ : Pipeline
        That same model in a plain scikit-learn pipeline, which needs sdsel only if your
        estimator has parts of it. It finds the chosen columns of a pandas or polars
        frame by name. For other tables, give just those columns, in the order of `X`.
    classes_ : ndarray of shape (n_classes,)
        A classifier's labels.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sdsel import ForwardSelector, SelectedModel
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> selector = ForwardSelector(LinearRegression(), n_features_to_select=3, cv=5)
    >>> model = SelectedModel(selector).fit(X, y)
    >>> model.predict(X[["s5", "bp", "bmi"]][:2]).round()
    array([206.,  77.])
    """

    __metadata_request__fit: ClassVar = {"groups": True}  # for early stopping
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(self, selector: Estimator, estimator: Estimator = None) -> None:
        self.selector = selector
        self.estimator = estimator

    def fit(self, X: Table, y: Any = None, **params: Any) -> Self:
        """Fit the selector, and then the model on the chosen columns of all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,), or what the model takes
            Class labels or targets.
        **params : dict
            ``groups``, ``X_val`` and ``y_val`` for the selector, and ``sample_weight``
            for both parts. A model that takes no weights only loses the rows of weight
            0. With metadata routing on, each part gets what it requests.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_parameters()
        X = as_table(X)
        for_selector, for_model = self._route(params)
        selector = clone(self.selector).fit(X, y, **for_selector)
        Columns.of(X).require_same_as(selector, "The selector")
        chosen = np.flatnonzero(selector.get_support())
        model, kept = self._model_for(selector, X, chosen), _take(X, chosen)

        if len(getattr(y, "shape", ())) == 1:  # a column keeps its shape in ``predict``
            y = check_target(y, X.shape[0])
        weights = read_weights(params.get("sample_weight"), X.shape[0])
        groups = read_groups(params.get("groups"), X.shape[0])
        ordered = _validates_on_later_rows(selector, X, y, groups)
        if for_model is None or not len(chosen):
            for_model = weights_for(model, weights)
        if weights is not None and not (for_model or is_routing() or weights.all()):
            rows = np.flatnonzero(weights)  # all that such a model can heed of them
            kept, y = take_rows(kept, rows), y if y is None else np.asarray(y)[rows]
            groups = groups if groups is None else groups[rows]
        given = adapt_to_booster(model, kept)
        fit_estimator(model, given, y, for_model, groups=groups, ordered=ordered)

        validate_data(self, X, "no_validation", skip_check_array=True)
        self.selector_, self.estimator_ = selector, model
        self.pipeline_ = _plain_pipeline(model, kept, given)
        labels = column_labels(X)
        self._labels_ = labels and [plain_label(labels[j]) for j in chosen]
        self._chosen_ = chosen
        return self

    def predict(self, X: Table) -> Array:
        """Predict with the model.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            A frame that has the chosen columns, or an array of all the columns.

        Returns
        -------
        ndarray
            A class or target for each row.
        """
        return self._apply("predict", X)

    @available_if(_model_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Table) -> Array:
        """Return the model's probabilities of `classes_`. `X` is as for `predict`."""
        return self._apply("predict_proba", X)

    @available_if(_model_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Array:
        """Return the model's decision values. `X` is as for `predict`."""
        return self._apply("decision_function", X)

    def score(
        self, X: Table, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> float:
        """Return the model's own ``score``. `X` is as for `predict`."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if is_routing():
            params = process_routing(self, "score", **params)["estimator"]["score"]
        return float(self._apply("score", X, y, **params))

    @property
    def classes_(self) -> Array:
        """A classifier's labels."""
        return np.asarray(self.estimator_.classes_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe which metadata the selector and the model get."""
        fit = MethodMapping().add(caller="fit", callee="fit")
        both = deepcopy(fit).add(caller="score", callee="score")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(selector=self.selector, method_mapping=fit)
        return router.add(estimator=self._full_model(), method_mapping=both)

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._full_model()
        inner, selecting = get_tags(model), get_tags(self.selector).input_tags
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = deepcopy(inner.classifier_tags)
        tags.regressor_tags = deepcopy(inner.regressor_tags)
        tags.target_tags.required = inner.estimator_type in ("classifier", "regressor")
        given = self._given_model()
        if given is not None:
            tags.target_tags.multi_output = inner.target_tags.multi_output
        elif tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        tags.input_tags.allow_nan = selecting.allow_nan and takes_nan(given)
        tags.input_tags.sparse = selecting.sparse and takes_sparse(given)
        return tags

    def _given_model(self) -> Estimator:
        """Return the user's model of the full table, or None for the default one."""
        if self.estimator is not None:
            return self.estimator
        return getattr(find_search(self.selector), "estimator", None)

    def _full_model(self) -> Estimator:
        given = self._given_model()
        return resolve_estimator(None, None) if given is None else given

    def _check_parameters(self) -> None:
        selector = self.selector
        expected = "a feature selector, such as RankingSelector(model)"
        require(is_selector(selector), "selector", expected, selector)
        check_settings(self.estimator, None, None, None)
        by_criterion = getattr(selector, "criterion", None) is not None
        if self.estimator is None and (
            by_criterion or not hasattr(selector, "get_estimator")
        ):
            raise ValueError(
                f"This {type(selector).__name__} has no model to fit on its choice. "
                "Give one: SelectedModel(selector, estimator)."
            )

    def _route(self, params: Params) -> tuple[Params, Params | None]:
        """Return the selector's metadata, and under routing also the model's."""
        if is_routing():
            routed = process_routing(self, "fit", **params)
            return routed["selector"]["fit"], routed["estimator"]["fit"]
        given = dict(params)
        if not takes_groups(self.selector):
            given.pop("groups", None)
        weights = given.pop("sample_weight", None)
        return given | weights_for(self.selector, weights), None

    def _model_for(self, selector: Estimator, X: Table, chosen: Array) -> Estimator:
        """Return the unfitted model of the chosen columns."""
        if len(chosen):
            if self.estimator is None:
                model = selector.get_estimator()
            else:
                model = restrict(self.estimator, X, chosen)
            return resolve_estimator(model, getattr(selector, "random_state", None))
        if not (is_classifier(self) or is_regressor(self)):
            raise ValueError(
                "The selector kept no feature, so there is nothing to fit."
            )
        warn("The selector kept no feature, so the model predicts a constant.")
        return DummyClassifier() if is_classifier(self) else DummyRegressor()

    def _apply(self, method: str, X: Table, *args: Any, **params: Any) -> Array:
        """Call a method of the model on the chosen columns of `X`."""
        check_is_fitted(self)
        X = as_table(X)
        kept = adapt_to_booster(self.estimator_, _take(X, self._find_chosen(X)))
        result: Array = getattr(self.estimator_, method)(kept, *args, **params)
        return result

    def _find_chosen(self, X: Table) -> Array:
        labels = column_labels(X)
        if labels is None or self._labels_ is None:
            validate_data(self, X, "no_validation", reset=False, skip_check_array=True)
            is_float = labels is None and X.dtype.kind == "f"
            if is_float and not get_tags(self).input_tags.allow_nan:
                require_finite(X)  # as the selector's own ``transform`` does
            return self._chosen_
        place = {plain_label(label): j for j, label in enumerate(labels)}
        if missing := [label for label in self._labels_ if label not in place]:
            raise ValueError(f"X lacks the chosen column(s) {listing(missing, 20)}.")
        return np.array([place[label] for label in self._labels_], dtype=np.intp)


def find_search(selector: Estimator) -> Estimator:
    """Return the selector that has the settings, inside any that wrap it."""
    if isinstance(selector, FrozenEstimator):
        return find_search(selector.estimator)
    inner = getattr(selector, "selector", None)
    return selector if inner is None else find_search(inner)


def own_splits(selector: Estimator) -> Any:
    """Return a selector's ``cv`` if it keeps a structure, such as an order in time."""
    cv = getattr(find_search(selector), "cv", None)
    is_usual = type(cv).__module__.startswith(("sklearn.", "sdsel.")) or is_whole(cv)
    is_usual &= not isinstance(cv, TimeSeriesSplit | PredefinedSplit)
    return None if is_usual else cv


def _validates_on_later_rows(
    selector: Estimator, X: Table, y: Any, groups: Array | None
) -> bool:
    if (cv := own_splits(selector)) is None:
        return False
    if is_splitter(cv):
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    return are_ordered((np.asarray(train), np.asarray(held)) for train, held in cv)


def _take(X: Table, columns: Array) -> Table:
    # A polars frame of no columns would forget how many rows it has.
    return take_columns(X, columns) if len(columns) else np.empty((X.shape[0], 0))


def _plain_pipeline(model: Estimator, kept: Table, given: Table) -> Pipeline:
    """Put steps before a fitted model that make the `given` frame from the user's.

    A leading ``ColumnTransformer`` finds its columns itself. ONNX could not follow a
    second one, which would have to put text and numbers in one tensor.
    """
    labels, names = column_labels(kept) or [], column_labels(given) or []
    library = nw.from_native(kept).implementation.value if labels else None
    named = library in ("pandas", "polars") and all(isinstance(n, str) for n in labels)
    if not named or isinstance(flatten(model)[0], ColumnTransformer):
        return Pipeline([("model", model)])
    picker = ColumnTransformer(
        [("chosen", "passthrough", labels)], verbose_feature_names_out=False
    )
    steps = [("columns", picker.set_output(transform=library).fit(kept.head(1)))]
    if names != labels:  # a booster would refuse them
        new_names = dict(zip(labels, names, strict=True))
        by = {"mapping" if library == "polars" else "columns": new_names}
        steps.append(("names", FunctionTransformer(methodcaller("rename", **by))))
    if library == "polars" and nw.dependencies.is_pandas_dataframe(given):
        steps.append(("pandas", FunctionTransformer(methodcaller("to_pandas"))))
    return Pipeline([*steps, ("model", model)])
