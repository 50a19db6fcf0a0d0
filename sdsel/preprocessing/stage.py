"""Recognising a pipeline's per-column steps, and running them on one split.

A step that treats each column alone gives a column the same output in every subset.
So it is learned once, on all columns, and a subset only picks its outputs.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import Pipeline

from sdsel.core.column_map import ColumnMap
from sdsel.core.routing import request_of
from sdsel.core.supported import (
    Unsupported,
    anything,
    between,
    one_of,
    require_supported,
)
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing import encoders, imputer, scalers
from sdsel.preprocessing.block import Block, side_by_side
from sdsel.preprocessing.column_settings import find_columns, has_column_settings
from sdsel.tables.categories import Coded, Kind

#: Each has ``STEPS``, a function for each class, and their ``SUPPORTED`` parameters.
STEP_MODULES = (scalers, imputer, encoders)
STEPS = {cls: step for each in STEP_MODULES for cls, step in each.STEPS.items()}
SUPPORTED = {
    **{cls: rules for each in STEP_MODULES for cls, rules in each.SUPPORTED.items()},
    ColumnTransformer: {
        "transformers": anything,
        "remainder": anything,
        "sparse_threshold": between(0, 1),
        "transformer_weights": one_of(None),
        "n_jobs": anything,
        "verbose": anything,
        "verbose_feature_names_out": anything,
    },
}


@dataclass(frozen=True)
class Preprocessed:
    """One split after the steps: its training rows, and then its validation rows."""

    values: Array
    n_train: int
    #: The columns of `values` that each input column has become.
    outputs: ColumnMap
    #: The input columns that only the user's own pipeline can answer for.
    declined: Array
    #: For each output, whether it is sparse, and its stored share of the training rows.
    sparse: Array
    density: Array
    #: A subset with a sparse output and a mean density below this is a sparse matrix.
    sparse_threshold: float

    def are_sparse(self, table: Array) -> Array:
        """Tell which subsets of the outputs, in a padded table, would be sparse."""
        stored = np.append(self.density, 0)[table].sum(axis=1)
        thin = stored < self.sparse_threshold * (table >= 0).sum(axis=1)
        return np.asarray(thin & np.append(self.sparse, False)[table].any(axis=1))


class Stage:
    """The steps of an estimator that come before its `model`.

    The constructor and `run` raise `Unsupported` unless all are reproduced.
    """

    def __init__(self, estimator: Estimator, X: Table, *, weighted: bool) -> None:
        *self.steps, self.model = flatten(estimator)
        self._is_sparse, self._weighted = sparse.issparse(X), weighted
        if self.steps and has_column_settings(self.model):
            raise Unsupported(f"{type(self.model).__name__} refers to columns")
        #: Steps with their columns: those of a leading ``ColumnTransformer``, or all.
        self.branches = [(self.steps, np.arange(X.shape[1]))]
        self._later: list[Estimator] = []
        self._threshold = np.inf
        if self.steps and type(self.steps[0]) is ColumnTransformer:
            self._read_branches(self.steps[0], X)
        for step in self._later + [s for steps, _ in self.branches for s in steps]:
            if type(step) not in STEPS:
                raise Unsupported(f"the step {type(step).__name__} is not reproduced")
            require_supported(step, SUPPORTED)

    def wants_weights(self, step: Estimator) -> bool:
        """Tell whether the estimator would pass ``sample_weight`` on to a step."""
        if not (self._weighted and self.steps):
            return self._weighted
        request = request_of(step, "fit", "sample_weight")
        if request not in (True, False):
            raise Unsupported(f"{type(step).__name__} asks for weights as {request!r}")
        return bool(request)

    def run(
        self, coded: Coded, n_train: int, weights: Array | None = None
    ) -> Preprocessed:
        """Learn from the first `n_train` rows, and transform them all."""
        block = _first_block(coded, n_train, self._is_sparse)
        block = side_by_side(
            [
                self._run_steps(steps, block.take(columns), weights)
                for steps, columns in self.branches
            ]
        )
        if self._later:  # whether they get a sparse matrix would depend on the subset
            block.require_dense(self._later[0])
        block = self._run_steps(self._later, block, weights)
        block.require_numbers(self.model)
        n_inputs = coded.values.shape[1]
        declined = np.zeros(n_inputs, dtype=bool)
        declined[list(block.declined)] = True
        density = np.ones(len(block.sources))
        if block.sparse.any():
            stored = np.count_nonzero(block.train, axis=0) / n_train
            density[block.sparse] = stored[block.sparse]
        return Preprocessed(
            block.values,
            n_train,
            ColumnMap.from_owners(block.sources, n_inputs),
            declined,
            block.sparse,
            density,
            np.inf if self._later else self._threshold,
        )

    def _read_branches(self, transformer: Estimator, X: Table) -> None:
        require_supported(transformer, SUPPORTED)
        if self._is_sparse:
            raise Unsupported("ColumnTransformer is given a sparse matrix")
        branches, rest = [], np.ones(X.shape[1], dtype=bool)
        for _, branch, key in transformer.transformers:
            # A function may look at the rows, and a single key passes on a 1-D column.
            if np.isscalar(key) or (
                callable(key) and type(key) is not make_column_selector
            ):
                raise Unsupported(f"ColumnTransformer picks columns by {key!r}")
            branches.append((branch, find_columns(key, X)))
            rest[branches[-1][1]] = False
        branches.append((transformer.remainder, np.flatnonzero(rest)))
        self._threshold, self._later = transformer.sparse_threshold, self.steps[1:]
        self.branches = [
            (flatten(branch), columns)
            for branch, columns in branches
            if branch != "drop" and len(columns)
        ]
        if not self.branches:
            raise Unsupported("ColumnTransformer drops every column")

    def _run_steps(
        self, steps: list[Estimator], block: Block, weights: Array | None
    ) -> Block:
        for step in steps:
            if not len(block.sources):
                raise Unsupported(f"{type(step).__name__} is given no columns")
            own = weights if self.wants_weights(step) else None
            block = STEPS[type(step)](step, replace(block, weights=own))
        return block


def flatten(estimator: Estimator) -> list[Estimator]:
    """List the steps of nested pipelines, or else the estimator alone."""
    if type(estimator) is Pipeline:
        return [inner for _, step in estimator.steps for inner in flatten(step)]
    return [] if estimator is None or estimator == "passthrough" else [estimator]


def _first_block(coded: Coded, n_train: int, is_sparse: bool) -> Block:
    values, n_columns = coded.values, coded.values.shape[1]
    levels: list[list[Any] | None] = [None] * n_columns
    declined = set(np.flatnonzero(np.isinf(values).any(axis=0)).tolist())
    for j, labels in coded.levels.items():
        levels[j], gaps = labels, coded.gaps.get(j, [])
        if gaps and all(gap is None for gap in gaps):
            values = values.copy() if values is coded.values else values
            values[np.isnan(values[:, j]), j], levels[j] = len(labels), [*labels, None]
        elif not all(isinstance(gap, float) for gap in gaps):
            declined.add(j)
        if coded.kinds[j] is Kind.OTHER:
            declined.add(j)
    flags = np.full(n_columns, is_sparse)
    return Block(
        values, n_train, np.arange(n_columns), levels, flags, frozenset(declined)
    )
