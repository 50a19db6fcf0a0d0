"""From ``fixed``, ``feature_groups`` and the size asked for, to a space to search."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from sdsel.core.batches import NOTHING
from sdsel.core.column_map import ColumnMap
from sdsel.core.parameters import is_share, is_whole, require
from sdsel.core.types import Array, Table
from sdsel.preprocessing.column_settings import names_columns, unused_columns
from sdsel.problem.problem import Problem
from sdsel.search.run import Plan
from sdsel.search.space import Space
from sdsel.tables.columns import Columns
from sdsel.tables.fingerprints import keep_apart
from sdsel.tables.reading import precision
from sdsel.tables.redundancy import find_redundant, require_variation
from sdsel.tables.suspects import warn_of_saved_indices


def plan_search(
    problem: Problem,
    X: Table,
    columns: Columns,
    size: Any,
    feature_groups: Any,
    fixed: Array,
    start: Array,
    leaking: Array,
) -> Plan:
    """List the features to search among, and find their allowed subsets.

    Constants, copies and the `leaking` columns are left out unless they are needed.
    Otherwise a constant would win every step at which all real candidates hurt.
    """
    everything, group_names = group_columns(columns, feature_groups)
    noun = "feature(s) or group(s)" if everything.grouped else "feature(s)"
    smallest, largest = read_sizes(size, len(everything), noun)
    n_fixed = len(everything.containing(fixed))
    if n_fixed > largest:
        raise ValueError(
            f"fixed has {n_fixed} {noun}, but n_features_to_select={size!r} allows at "
            f"most {largest}."
        )
    needed = everything.containing(np.concatenate([fixed, start]))
    require_variation((contents := find_contents(problem)) < 0)
    contents[leaking] = -1
    uselessness = rate_uselessness(contents, everything.then(problem.features), needed)
    kept = uselessness == 0
    kept[np.argsort(uselessness, kind="stable")[:smallest]] = True

    features = everything.take(np.flatnonzero(kept))
    warn_of_saved_indices(np.setdiff1d(leaking, features.members), columns.labels)
    sizes = range(max(smallest, n_fixed), min(largest, len(features)) + 1)
    return Plan(
        problem.vary(features=features.then(problem.features)),
        Space(len(features), features.containing(fixed), sizes),
        X,
        features,
        features.containing(start),
        group_names,
    )


def read_sizes(size: Any, available: int, noun: str = "feature(s)") -> tuple[int, int]:
    """Return the smallest and largest size that ``n_features_to_select`` allows."""
    if isinstance(size, str) and size == "best":
        return 1, available
    bounds = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    valid = all(is_share(bound) or (is_whole(bound) and bound > 0) for bound in bounds)
    expected = "'best', a positive count, a fraction in (0, 1] or a (min, max) pair"
    require(valid, "n_features_to_select", expected, size)
    smallest, largest = (
        int(bound) if is_whole(bound) else max(int(bound * available + 1e-9), 1)
        for bound in bounds
    )
    if max(smallest, largest) > available:
        raise ValueError(
            f"n_features_to_select={size!r}, but X has only {available} {noun}."
        )
    require(smallest <= largest, "n_features_to_select", "a pair with min <= max", size)
    return smallest, largest


def find_contents(problem: Problem) -> Array:
    """Give equal columns one number, and -1 to those that can tell nothing."""
    X, estimator = problem.rows.X, problem.estimator
    if sparse.issparse(X):
        constant, contents = find_redundant(X)
    else:
        coded = problem.coded
        constant, contents = find_redundant(keep_apart(coded.values[: len(X)], X))
        if problem.by_default:  # its scaler takes a sum of shares for a constant
            low, high = coded.values.min(axis=0), coded.values.max(axis=0)
            constant |= high - low <= 8 * precision(X) * abs(high)
        # Equal codes make a copy only if they stand for the same cells, of one type.
        for j in np.flatnonzero(contents != np.arange(len(contents))).tolist():
            first = int(contents[j])
            same = coded.levels.get(j) == coded.levels.get(first)
            if not same or coded.kinds[j] is not coded.kinds[first]:
                contents[j] = j
    # The user's estimator may treat equal columns differently.
    if not problem.by_default and names_columns(estimator):
        constant |= unused_columns(estimator, X)
        contents = np.arange(len(contents))
    return np.where(constant, -1, contents)


def rate_uselessness(
    contents: Array, features: ColumnMap, needed: Array = NOTHING
) -> Array:
    """Rate a constant feature 2, a copy of a needed or earlier one 1, the rest 0."""
    contents = contents[features.members]
    if features.grouped:
        parts = np.split(contents, np.cumsum(features.widths)[:-1])
        codes: dict[frozenset[int], int] = {frozenset(): -1}
        sets = (frozenset(part.tolist()) - {-1} for part in parts)
        contents = np.array([codes.setdefault(each, len(codes)) for each in sets])
    order = np.concatenate([needed, np.arange(len(features))])
    uselessness = np.ones(len(features), dtype=np.intp)
    uselessness[order[np.unique(contents[order], return_index=True)[1]]] = 0
    uselessness[contents < 0] = 2
    uselessness[needed] = 0
    return uselessness


def group_columns(
    columns: Columns, feature_groups: Any
) -> tuple[ColumnMap, dict[int, str]]:
    """Make a feature of each group and each other column, ordered by first column."""
    groups = () if feature_groups is None else feature_groups
    named, names = isinstance(groups, Mapping), {}
    expected = "a list, or a dict, of lists of features"
    require(_is_list(groups), "feature_groups", expected, feature_groups)
    first_of = np.arange(columns.count)
    taken = np.zeros(columns.count, dtype=bool)
    for name, group in dict(groups if named else enumerate(groups)).items():
        require(_is_list(group), "feature_groups", expected, feature_groups)
        members = columns.find(group, "feature_groups")
        require(len(members), "Each of feature_groups", "non-empty", group)
        if taken[members].any():
            raise ValueError(
                f"Column {columns.describe(members[taken[members]])} is in more than "
                "one of feature_groups."
            )
        first_of[members], taken[members] = members.min(), True
        names[int(members.min())] = str(name)
    is_first = first_of == np.arange(columns.count)
    owners = (np.cumsum(is_first) - 1)[first_of]
    return ColumnMap.from_owners(owners), names if named else {}


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
