"""Steps of feature-engine and imbalanced-learn that need certain kinds of column."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from sdsel.core.types import Estimator, Table
from sdsel.preprocessing.nesting import is_a, library_of
from sdsel.tables.categories import categorical_columns
from sdsel.tables.reading import is_frame

#: The kind of column that feature-engine's steps look for, by module or else by class.
_KIND_SOUGHT = {
    "categorical": ("encoding", "CategoricalImputer"),
    "datetime": ("datetime",),
    "numerical": (
        *("discretisation", "outliers", "scaling", "transformation"),
        *("ArbitraryNumberImputer", "EndTailImputer", "MeanMedianImputer"),
    ),
}
_ADD_COLUMNS = ("OneHotEncoder", "StringSimilarityEncoder")


def kind_sought(step: Estimator) -> str | None:
    """Name the kind of column that a step of feature-engine works on."""
    if library_of(step) != "feature_engine":
        return None
    names = {type(step).__name__, *type(step).__module__.split(".")}
    return next((kind for kind, of in _KIND_SOUGHT.items() if names & set(of)), None)


def changes_only_cells(step: Estimator) -> bool:
    """Tell whether a step is a sampler, or feature-engine's and keeps the columns."""
    adds = is_a(step, _ADD_COLUMNS) or getattr(step, "add_indicators", False)
    kept = kind_sought(step) in ("categorical", "numerical") and not adds
    return kept or hasattr(step, "fit_resample")


def finds_nothing(step: Estimator, earlier: Sequence[Estimator], X: Table) -> bool:
    """Tell whether feature-engine's steps leave a later one no column of its kind."""
    known = all(library_of(each) == "feature_engine" for each in earlier)
    if not (known and kind_sought(step) and is_frame(X)):
        return False
    for each in earlier:
        X = _types_after(each, X)
    return not _columns_found(step, X)


def suit_sampler(sampler: Estimator, X: Table) -> Estimator:
    """Swap ``SMOTENC`` for its sibling if the columns of `X` are all of one kind."""
    mask = sampler.categorical_features
    mask = categorical_columns(X) if isinstance(mask, str) else mask
    if np.any(mask) and not np.all(mask):
        return sampler
    siblings = import_module("imblearn.over_sampling")
    sibling = siblings.SMOTEN() if np.all(mask) else siblings.SMOTE()
    return sibling.set_params(**{n: getattr(sampler, n) for n in sibling.get_params()})


def _columns_found(step: Estimator, X: Table) -> list[Any]:
    """List the columns that a step of feature-engine would work on."""
    if given := getattr(step, "variables", None):
        return given if isinstance(given, list) else [given]
    kind = "all" if getattr(step, "ignore_format", False) else kind_sought(step)
    finders = import_module("feature_engine.variable_handling")
    try:
        return list(getattr(finders, f"find_{kind}_variables")(X))
    except TypeError:  # its way to say that there is none
        return []


def _types_after(step: Estimator, X: Table) -> Table:
    """Return a frame with the kinds of column that a step of feature-engine leaves."""
    if not kind_sought(step) or is_a(step, ("CategoricalImputer", "RareLabelEncoder")):
        return X
    found, X = _columns_found(step, X), X.copy()
    binned = any(vars(step).get(n) for n in ("return_object", "return_boundaries"))
    for label in found:
        X[label] = "bin" if binned else 0.0
    return X
