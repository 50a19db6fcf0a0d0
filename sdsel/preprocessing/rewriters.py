"""Which parameters name columns, and how each is written for a subset.

Names become positions where the estimator takes those, since positions hold for frames
and arrays alike.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from sdsel.core.messages import brief
from sdsel.core.parameters import is_whole
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.nesting import is_from_sklearn, library_of
from sdsel.tables.columns import Columns
from sdsel.tables.reading import column_labels, is_frame

#: Takes a setting's value, the full table, the subset and the setting's name.
Rewriter = Callable[[Any, Table, Array, str], Any]

#: In any library, these parameters hold columns, even if they hold a single value.
_COLUMN_LISTS = ("cols", "columns", "exclude_cols", "features_to_drop", "variables")
_ABOUT_COLUMNS = re.compile(
    r"^(?!hidden_|max_|min_|n_|num_).*(cols|columns|features|variables|^fixed)$"
    r"|(col|column|feature|variable)s?_(idx|indices|mask|names)$"
)
#: These list words of their own, which a column may happen to be called too.
_WORD_LISTS = ("features_to_extract", "func", "new_variables_names")


def column_settings(estimator: Estimator) -> dict[str, tuple[Any, Rewriter]]:
    """Return an estimator's own parameters that name columns, with their rewriters."""
    # Other libraries may keep parameters elsewhere, but asking for them is slow.
    direct = is_from_sklearn(estimator)
    parameters = vars(estimator) if direct else estimator.get_params(deep=False)
    return {
        name: (value, rewriter)
        for name, value in parameters.items()
        if (rewriter := find_rewriter(estimator, name, value))
    }


def find_rewriter(estimator: Estimator, name: str, value: Any) -> Rewriter | None:
    """Return what cuts a parameter down to a subset, or None if it names no column."""
    if value is None or (isinstance(value, str) and value in ("", "auto")):
        return None
    library, listed = library_of(estimator), is_listing(value)
    if library in _BOOSTERS:
        return None if listed and not len(value) else _BOOSTERS[library].get(name)
    if library in ("sklearn", "imblearn") and name in _SKLEARN:
        return _SKLEARN[name] if listed else None
    if is_from_sklearn(estimator) or name in _WORD_LISTS:
        return None
    items = list(value) if listed else [value] * (name in _COLUMN_LISTS)
    if name == "specific_transformers" and items:  # of skrub's TableVectorizer
        return _pairs
    about_columns = name in KNOWN_NAMES or _ABOUT_COLUMNS.search(name)
    if items and all(isinstance(item, str) for item in items):
        is_step = hasattr(estimator, "transform") or hasattr(estimator, "fit_resample")
        return keep_names if is_step or about_columns else None
    if name in _COLUMN_LISTS and items and all(map(is_whole, items)):
        # To feature-engine, a number is a column's label.
        return keep_names if library == "feature_engine" else _listed
    return _refuse if about_columns and listed and items else None


def keep_names(value: Any, X: Table, subset: Array, name: str) -> Any:
    """Strike from some names, or from a dict by name, the columns that are left out."""
    items, labels = list(value) if is_listing(value) else [value], column_labels(X)
    if labels is None or not are_names(items, X):
        must = name in _COLUMN_LISTS or name in KNOWN_NAMES
        return _refuse(value, X, subset, name) if must else value
    chosen = {labels[j] for j in subset}
    kept = [item for item in items if item in chosen]
    if isinstance(value, Mapping):
        return {item: value[item] for item in kept}
    if not is_listing(value):
        return value if kept else []
    return tuple(kept) if isinstance(value, tuple) else kept


def are_names(items: Iterable[Any], X: Table) -> bool:
    """Tell whether all of some values are labels of columns."""
    labels = set(column_labels(X) or ())
    return all(np.isscalar(item) and item in labels for item in items)


def cannot_follow(setting: str, advice: str) -> ValueError:
    """Make the error for a setting that we cannot rewrite."""
    return ValueError(
        f"{setting} refers to columns, and cannot be cut down to each subset that the "
        f"search tries. {advice}"
    )


def find_columns(key: Any, X: Table, setting: str = "ColumnTransformer") -> Array:
    """Return the positions that a key of a ``ColumnTransformer`` picks from `X`."""
    key, columns = key(X) if callable(key) else key, Columns.of(X)
    if not isinstance(key, slice):
        return columns.find(key, setting)
    if isinstance(key.start, str) or isinstance(key.stop, str):  # the end is included
        start, last = (columns.find(end, setting) for end in (key.start, key.stop))
        key = slice(next(iter(start), None), next(iter(last + 1), None))
    return np.arange(*key.indices(columns.count))


def list_branches(transformer: Estimator, X: Table) -> list[tuple[Estimator, Array]]:
    """Pair a ``ColumnTransformer``'s branches and remainder with their columns."""
    branches, rest = [], np.ones(X.shape[1], dtype=bool)
    for _, branch, key in transformer.transformers:
        branches.append((branch, columns := find_columns(key, X)))
        rest[columns] = False
    return [*branches, (transformer.remainder, np.flatnonzero(rest))]


def positions_in(subset: Array, columns: Array) -> list[int]:
    """Return where those of some columns that are in the subset stand in it."""
    return list(np.searchsorted(subset, columns[np.isin(columns, subset)]).tolist())


def is_listing(value: Any) -> bool:
    """Tell whether a value is a collection, and neither text nor a table."""
    if isinstance(value, str) or not isinstance(value, Collection):
        return False
    return getattr(value, "ndim", 1) > 0 and not hasattr(value, "columns")


def _parse(value: Any) -> Any:
    """Read a booster's text, such as "(1,0)", "name:a,b" or "a:1,b:-1"."""
    if not isinstance(value, str):
        return [value] if is_whole(value) else value
    words = value.removeprefix("name:").strip("()[] ").split(",")
    pairs = [list(map(_number, word.rsplit(":", 1))) for word in words if word.strip()]
    return dict(pairs) if pairs and len(pairs[0]) == 2 else [pair[0] for pair in pairs]


def _number(word: Any) -> Any:
    if isinstance(word, str) and re.fullmatch(r" *[-+]?[\d.]+(e[-+]?\d+)? *", word):
        return float(word) if "." in word or "e" in word else int(word)
    return word


def _refuse(value: Any, X: Table, subset: Array, name: str) -> Any:
    raise cannot_follow(
        f"{name}={brief(value)}",
        "Names of columns of the frame X would follow. If an earlier step makes those "
        "columns, put that step in front of the selector.",
    )


def _unreadable(value: Any, X: Table, subset: Array, name: str) -> Any:
    raise cannot_follow(name, "Select without it, and set it for the chosen columns.")


def _listed(features: Any, X: Table, subset: Array, name: str) -> list[int]:
    return positions_in(subset, find_columns(_parse(features), X, name))


def _catboost_listed(features: Any, X: Table, subset: Array, name: str) -> Any:
    """Only a tuple can be cloned, and only a list is taken with an array."""
    kept = _listed(features, X, subset, name)
    return (tuple(kept) if is_frame(X) or isinstance(features, tuple) else kept) or None


def _mask(features: Any, X: Table, subset: Array, name: str) -> list[bool]:
    return list(np.isin(subset, find_columns(features, X, name)).tolist())


def _per_column(
    values: Any, X: Table, subset: Array, name: str, default: int = 0
) -> list[Any]:
    if isinstance(values := _parse(values), Mapping):
        keys = [key if are_names([key], X) else _number(key) for key in values]
        named = Columns.of(X).find(keys, name).tolist()
        value_of = dict(zip(named, values.values(), strict=True))
        return [value_of.get(j, default) for j in subset.tolist()]
    if len(values := list(values)) != X.shape[1]:
        raise ValueError(
            f"{name} has {len(values)} entries, but is given {X.shape[1]} columns."
        )
    return [values[j] for j in subset]


def _padded(values: Any, X: Table, subset: Array, name: str, default: int = 0) -> str:
    """XGBoost and CatBoost take a short list, and can be cloned if it is text."""
    if not isinstance(values := _parse(values), Mapping):
        values = [*values, *[default] * (X.shape[1] - len(values))]
    return f"({','.join(map(str, _per_column(values, X, subset, name, default)))})"


def _sets(sets: Any, X: Table, subset: Array, name: str) -> list[list[int]] | None:
    if isinstance(sets, str):
        sets = re.findall(r"\[([^][]*)\]", sets)
    cut = (_listed(each, X, subset, name) for each in sets)
    return list(filter(None, cut)) or None


def _pairs(pairs: Any, X: Table, subset: Array, name: str) -> list[Any]:
    cut = ((step, keep_names(names, X, subset, name)) for step, names in pairs)
    return [(step, names) for step, names in cut if names]


def _each(names: str, rewriter: Rewriter) -> dict[str, Rewriter]:
    return dict.fromkeys(names.split(), rewriter)


_SKLEARN: dict[str, Rewriter] = {
    "categorical_features": _mask,
    "interaction_cst": _sets,
    **_each("categories drop min_categories monotonic_cst n_bins", _per_column),
}
_BOOSTERS: dict[str, dict[str, Rewriter]] = {
    "lightgbm": {
        "interaction_constraints": _sets,
        **_each(
            "cat_column cat_feature categorical_column categorical_feature "
            "categorical_features",
            _listed,
        ),
        **_each(
            "mc monotone_constraint monotone_constraints monotonic_cst "
            "fc fp feature_contri feature_contrib feature_penalty max_bin_by_feature "
            "cegb_penalty_feature_coupled cegb_penalty_feature_lazy",
            _per_column,
        ),
        **_each(
            "fs forced_splits forced_splits_file forced_splits_filename "
            "forcedsplits_filename forcedbins_filename",
            _unreadable,
        ),
    },
    "xgboost": {
        # A column in no set interacts with none, so some constraint has to stay.
        "interaction_constraints": lambda *given: str(_sets(*given) or [[0]]),
        "monotone_constraints": _padded,
        **_each("feature_types feature_weights", _per_column),
    },
    "catboost": {
        "feature_weights": partial(_padded, default=1),
        **_each(
            "cat_features embedding_features ignored_features text_features",
            _catboost_listed,
        ),
        **_each(
            "first_feature_use_penalties monotone_constraints "
            "per_object_feature_penalties",
            _padded,
        ),
        **_each(
            "fixed_binary_splits input_borders per_feature_ctr "
            "per_float_feature_quantization",
            _unreadable,
        ),
    },
}
#: What some library calls a setting by column, short aliases aside.
KNOWN_NAMES = {"categorical_features", "interaction_cst", "monotonic_cst"} | {
    name for settings in _BOOSTERS.values() for name in settings if "_" in name
}
