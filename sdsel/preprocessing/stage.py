"""Recognising a pipeline's per-column steps, and running them on one split.

A step that treats each column alone gives a column the same output in every subset.
So the user's own step is fitted once, on all columns, and a subset picks its outputs.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
)
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline

from sdsel.core.column_map import ColumnMap
from sdsel.core.routing import request_of
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.branch import Branch, SplitTables
from sdsel.preprocessing.column_settings import names_columns
from sdsel.preprocessing.nesting import clone_estimator
from sdsel.preprocessing.rewriters import list_branches
from sdsel.preprocessing.steps import require_per_column


@dataclass(frozen=True)
class Preprocessed:
    """One split after the steps: its training rows, and then its validation rows.

    The methods take a table with the input columns of each subset, padded with -1.
    """

    values: Array
    n_train: int
    #: The columns of `values` that each input column has become.
    outputs: ColumnMap
    #: The input columns on which a step raises.
    declined: Array
    #: The branches that got several types of column, each with those columns.
    mixed: list[tuple[Branch, Array]]
    #: For each output, its stored share of the training rows, or NaN if it is dense.
    density: Array
    #: A subset with a sparse output and a mean density below this is a sparse matrix.
    sparse_threshold: float
    #: The fitted transformer of a ``TransformedTargetRegressor``, and what it made of
    #: the training targets.
    target: tuple[Estimator, Array] | None

    def declines(self, table: Array) -> Array:
        """Tell which subsets only the user's whole pipeline can answer for."""
        declined = np.append(self.declined, False)[table].any(axis=1)
        for branch, columns in self.mixed:
            declined |= branch.find_unlike(table, columns)
        return np.asarray(declined)

    def are_sparse(self, table: Array) -> Array:
        """Tell which subsets would reach the model as a sparse matrix."""
        is_sparse = ~np.isnan(self.density)
        stored = self.add_up(np.where(is_sparse, self.density, 1), table)
        width = self.add_up(np.ones(len(is_sparse)), table)
        thin = stored / np.maximum(width, 1) < self.sparse_threshold
        return np.asarray(thin & (self.add_up(is_sparse, table) > 0))

    def add_up(self, values: Array, table: Array) -> Array:
        """Sum a value of each output over each subset."""
        return np.asarray(np.append(self.outputs.add_up(values), 0)[table].sum(axis=1))


class Stage:
    """The steps of an estimator that come before its `model`.

    `X` and `y` are all the rows, and `fit_params` names the arguments of the
    estimator's ``fit``. The constructor and `run` raise `Unsupported` unless every
    step treats each column alone.
    """

    def __init__(
        self, estimator: Estimator, X: Table, y: Any, fit_params: Collection[str] = ()
    ) -> None:
        *self.steps, self.model = flatten(estimator)
        #: The ``TransformedTargetRegressor`` around the model, if there is one.
        self.wrapper: Estimator = None
        self._steps_are_wrapped = not self.steps
        if type(self.model) is TransformedTargetRegressor:
            self._unwrap_regressor()
        if self.steps and names_columns(self.model):
            raise Unsupported(f"{type(self.model).__name__} refers to columns")
        self._weighted = bool(fit_params)
        self._routed = bool(self.steps) and "sample_weight" in fit_params
        self._threshold = np.inf
        #: Those of a leading ``ColumnTransformer``, or one for all the columns.
        self.branches = [
            Branch(steps, columns, X, y, self.wants_weights, dense_from)
            for steps, columns, dense_from in self._read_branches(X)
        ]

    def wants_weights(self, step: Estimator) -> bool:
        """Tell whether the estimator would pass ``sample_weight`` on to a step."""
        if not self._routed:
            return self._weighted and step is self.model
        request = request_of(step, "fit", "sample_weight")
        if request not in (True, False):
            raise Unsupported(f"{type(step).__name__} asks for weights as {request!r}")
        return bool(request)

    def fresh_model(self) -> Estimator:
        """Return a clone of what is fitted to the steps' outputs."""
        model = clone_estimator(self.model)
        if self.wrapper is None:
            return model
        return clone_estimator(self.wrapper).set_params(regressor=model)

    def run(self, split: SplitTables) -> Preprocessed:
        """Fit the steps on the training rows, and transform both sides."""
        target = None if self.wrapper is None else self._transform_target(split)
        if target and self._steps_are_wrapped:
            split = split._replace(y=target[1])
        declined, mixed, parts = np.zeros(split.train.shape[1], dtype=bool), [], []
        for branch in self.branches:
            part = branch.run(split)
            declined[np.setdiff1d(branch.columns, part.columns)] = True
            if len(part.columns):
                parts.append(part)
                if np.ptp(branch.types[part.columns]):
                    mixed.append((branch, part.columns))
        if not parts:
            raise Unsupported("preprocessing leaves no column")
        values, sources, density, _ = zip(*parts, strict=True)
        return Preprocessed(
            np.ascontiguousarray(values[0] if len(parts) == 1 else np.hstack(values)),
            split.train.shape[0],
            ColumnMap.from_owners(np.concatenate(sources), len(declined)),
            declined,
            mixed,
            np.concatenate(density),
            self._threshold,
            target,
        )

    def _unwrap_regressor(self) -> None:
        self.wrapper, regressor = self.model, self.model.regressor
        *inner, self.model = flatten(regressor) or [LinearRegression()]
        if inner and self.steps:
            raise Unsupported("steps stand both before and inside the target's wrapper")
        self.steps += inner

    def _transform_target(self, split: SplitTables) -> tuple[Estimator, Array]:
        wrapper = clone_estimator(self.wrapper).set_params(regressor=DummyRegressor())
        try:
            transformer = wrapper.fit(np.zeros((len(split.y), 1)), split.y).transformer_
            y = transformer.transform(np.asarray(split.y, dtype=float)[:, None])
            return transformer, np.asarray(y, dtype=float).reshape(len(split.y))
        except Exception as error:
            raise Unsupported(f"the target's transformer raises {error!r}") from None

    def _read_branches(
        self, X: Table
    ) -> list[tuple[list[Estimator], Array, int | None]]:
        first, *later = self.steps or [None]
        branches: list[tuple[list[Estimator], Array, int | None]]
        if type(first) is ColumnTransformer:
            # Later steps must be given no sparse matrix, as that would depend on the
            # subset. So what is sparse then comes of them, and stays so.
            self._threshold = np.inf if later else first.sparse_threshold
            branches = [
                (steps + later, columns, len(steps))
                for steps, columns in _list_branches(first, X)
            ]
        else:
            branches = [(self.steps, np.arange(X.shape[1]), None)]
        for steps, _, _ in branches:
            for step in steps:
                require_per_column(step)
        return branches


def flatten(estimator: Estimator) -> list[Estimator]:
    """List the steps of nested pipelines, or else the estimator alone."""
    if type(estimator) is Pipeline:
        return [inner for _, step in estimator.steps for inner in flatten(step)]
    return [] if estimator is None or estimator == "passthrough" else [estimator]


def _list_branches(
    transformer: Estimator, X: Table
) -> list[tuple[list[Estimator], Array]]:
    if sparse.issparse(X) or transformer.transformer_weights:
        raise Unsupported("ColumnTransformer has weights, or is given a sparse matrix")
    for _, _, key in transformer.transformers:
        # A function may look at the rows, and a single key passes on a 1-D column.
        is_function = callable(key) and type(key) is not make_column_selector
        if is_function or np.isscalar(key):
            raise Unsupported(f"ColumnTransformer picks columns by {key!r}")
    return [
        (flatten(branch), columns)
        for branch, columns in list_branches(transformer, X)
        if branch != "drop" and len(columns)
    ]
