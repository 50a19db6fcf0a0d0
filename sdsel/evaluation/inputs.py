"""Turning the arguments of ``fit`` into a problem that has no splits yet."""

from dataclasses import dataclass, field
from numbers import Number
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from sdsel.core.column_map import ColumnMap
from sdsel.core.messages import listing, warn
from sdsel.core.routing import is_routing, request_of, weights_for
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.cells import read_for, require_suitable
from sdsel.evaluation.default import with_default_steps
from sdsel.evaluation.settings import needs_target, resolve_estimator
from sdsel.preprocessing.booster_tables import adapt_to_booster
from sdsel.preprocessing.column_settings import restrict
from sdsel.problem.problem import Problem, Rows
from sdsel.problem.scorer import Scorer
from sdsel.tables.categories import name_columns
from sdsel.tables.reading import (
    as_numbers,
    column_labels,
    is_frame,
    narrow_integers,
    plain_columns,
)
from sdsel.tables.suspects import warn_of_misaligned_index
from sdsel.tables.targets import (
    encode_classes,
    read_groups,
    read_targets,
    read_weights,
    require_labels,
)


@dataclass(frozen=True)
class Inputs:
    """The arguments of one ``fit``. The tables are checked, but not converted."""

    X: Table
    y: Any
    X_val: Table = None
    y_val: Any = None
    groups: Any = None
    #: The other metadata: as given, and as routed to the estimator and the scorer.
    params: dict[str, Any] = field(default_factory=dict)
    fit_params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def weighted(
        cls,
        X: Table,
        y: Any,
        weights: Any,
        estimator: Estimator,
        scoring: Any,
        **others: Any,
    ) -> Self:
        """Route the weights that a function was given, as a selector's ``fit`` does."""
        if (weights := read_weights(weights, X.shape[0])) is None:
            return cls(X, y, **others)
        params = {"sample_weight": weights}
        requested = is_routing() and request_of(scoring, "score", "sample_weight")
        return cls(
            X,
            y,
            params=params,
            fit_params={} if estimator is None else weights_for(estimator, weights),
            score_params=params if requested else {},
            **others,
        )

    @property
    def tables(self) -> list[Table]:
        """`X`, followed by `X_val` if there is one."""
        return [self.X] if self.X_val is None else [self.X, self.X_val]


def read_problem(
    inputs: Inputs, estimator: Estimator, random_state: Seed, scoring: Any = None
) -> Problem:
    """Pose the problem of a user's ``estimator``, with a feature for each column.

    If `scoring` may read the rows itself, they stay as the user gave them.
    """
    as_given = Scorer.of(scoring).is_opaque
    if estimator is None:
        tables = inputs.tables
        if not as_given and all(plain_columns(X).all() for X in tables):
            tables = [as_numbers(X, finite=False, keep_sparse=True) for X in tables]
        problem = problem_on(tables, inputs, None, random_state)
        return with_default_steps(problem, name_columns(inputs.X))
    tables = [read_for(estimator, inputs.X)]
    if inputs.X_val is not None:
        try:
            tables.append(read_for(estimator, inputs.X_val))
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None
    tables = inputs.tables if as_given else tables
    labels = column_labels(tables[0])
    tables = [adapt_to_booster(estimator, X) for X in tables]
    if column_labels(tables[0]) != labels:  # its settings must now go by position
        estimator = restrict(estimator, inputs.X, np.arange(inputs.X.shape[1]))
    problem = problem_on(tables, inputs, estimator, random_state)
    require_suitable(problem, name_columns(inputs.X))
    return problem


def problem_on(
    tables: list[Table], inputs: Inputs, estimator: Estimator, random_state: Seed
) -> Problem:
    """Pair the converted `Inputs.tables` with their targets. None is plain 1-NN."""
    model, n_rows = resolve_estimator(estimator, random_state), inputs.X.shape[0]
    warn_of_misaligned_index(inputs.X, inputs.y)
    targets = [_read_target(model, inputs.y, n_rows, "y")]
    if inputs.X_val is not None:
        warn_of_misaligned_index(inputs.X_val, inputs.y_val, "y_val")
        _warn_if_untransformed(inputs.X, inputs.X_val)
        targets.append(
            _read_target(model, inputs.y_val, inputs.X_val.shape[0], "y_val")
        )
    classes, truths = _find_truths(model, targets, suspect_counts=estimator is None)
    if n_rows < 2:
        raise ValueError("Cannot validate on 1 sample: at least two rows are needed.")
    given = inputs.y, inputs.y_val
    sides = [
        Rows(X, in_container(y, original), truth, inputs.fit_params)
        for X, y, original, truth in zip(tables, targets, given, truths, strict=False)
    ]
    features = ColumnMap.identity(inputs.X.shape[1])
    groups = read_groups(inputs.groups, n_rows)
    weights = read_weights(inputs.params.get("sample_weight"), n_rows)
    return Problem(
        model, sides[0], sides[-1], classes, features, groups, row_weights=weights
    )


def _read_target(model: Estimator, y: Any, n_rows: int, name: str) -> Any:
    """Check a target as far as we can know what the estimator makes of it."""
    if y is None and not needs_target(model):
        return None
    if sparse.issparse(y):
        return sparse.csr_array(y)
    y = read_targets(y, n_rows, name)
    if is_regressor(model) and y.dtype.names is None:
        if y.dtype.kind not in "biuf" and not isinstance(y.flat[0], Number):
            raise ValueError(
                f"A regressor needs numbers, but {name} holds "
                f"{listing(y.ravel()[:1])}. To predict classes, select with a "
                "classifier."
            )
        return y.astype(np.float64)
    return y


def _find_truths(
    model: Estimator, targets: list[Any], *, suspect_counts: bool
) -> tuple[Array | None, list[Array | None]]:
    """Return the classes if there are any, and what batch metrics compare with."""
    y = targets[0]
    plain = isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.names is None
    if plain and is_regressor(model):
        return None, list(targets)
    if not (suspect_counts or (plain and is_classifier(model))):
        return None, [None] * len(targets)
    classes, codes = encode_classes(y, suspect_counts=suspect_counts)
    if len(targets) == 1:
        return classes, [codes]
    classes = _with_validation_classes(classes, targets[1])
    return classes, [np.searchsorted(classes, each) for each in targets]


def in_container(y: Any, original: Any) -> Any:
    """Keep a series, or a frame of several targets, as the user gave it."""
    original = narrow_integers(original)
    if nw.dependencies.is_into_series(original):
        holds_objects = nw.from_native(original, series_only=True).dtype == nw.Object
        return y if holds_objects else original
    return original if is_frame(original) and y.ndim == 2 else y


def _warn_if_untransformed(X: Table, X_val: Table) -> None:
    """Warn if most columns of `X_val` are on another scale than those of `X`."""
    if sparse.issparse(X) or sparse.issparse(X_val):
        return
    try:
        X, X_val = (as_numbers(table, finite=False) for table in (X, X_val))
    except (TypeError, ValueError):  # a pipeline that takes text is not behind a scaler
        return
    with np.errstate(invalid="ignore"):
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        spread = np.fmax.reduce(X_val) - np.fmin.reduce(X_val)
    n_known = (X_val == X_val).sum(axis=0)
    n_below, n_above = (X_val < low).sum(axis=0), (X_val > high).sum(axis=0)
    outside = np.maximum(n_below, n_above) > n_known / 2
    squeezed = (n_known >= 10) & (spread > 0) & (spread < (high - low) / 12)
    if np.mean(outside | squeezed) > 0.5:
        warn(
            "X_val lies far outside the range of X, or on another scale, in most "
            "columns. A Pipeline transforms X_val only with metadata routing on and, "
            "before scikit-learn 1.10, transform_input=['X_val']."
        )


def _with_validation_classes(classes: Array, y_val: Array) -> Array:
    require_labels(y_val, "y_val")
    if (classes.dtype.kind in "US") != (y_val.dtype.kind in "US"):
        raise ValueError(
            f"y has labels such as {listing(classes[:1])}, but y_val such as "
            f"{listing(y_val[:1])}. Give both the same type."
        )
    unseen = np.setdiff1d(y_val, classes)
    if len(unseen):
        warn(
            f"y_val has class {listing(unseen)}, which y lacks. Those rows count as "
            "wrong."
        )
    return np.union1d(classes, unseen)
