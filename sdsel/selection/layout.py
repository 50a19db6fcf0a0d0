"""From ``fixed``, ``feature_groups`` and the size asked for, to a space to search."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sdsel.core.features import Columns
from sdsel.core.parameters import is_share, is_whole, require
from sdsel.core.redundancy import find_redundant, require_variation
from sdsel.core.types import Array, Table
from sdsel.evaluation.units import Units
from sdsel.search.space import Space


def lay_out(
    X: Table,
    columns: Columns,
    size: Any,
    feature_groups: Any,
    fixed: Array,
    initial: Array,
) -> tuple[Units, Space]:
    """Return the units to search among, and the space of their allowed subsets.

    Constants and copies are left out unless they are needed. Otherwise a constant
    would win every step at which all real candidates hurt.
    """
    everything = _group_columns(columns, feature_groups)
    noun = "feature(s) or group(s)" if everything.grouped else "feature(s)"
    smallest, largest = read_sizes(size, len(everything), noun)
    n_fixed = len(everything.containing(fixed))
    if n_fixed > largest:
        raise ValueError(
            f"fixed has {n_fixed} {noun}, but n_features_to_select={size!r} allows at "
            f"most {largest}."
        )
    needed = everything.containing(np.concatenate([fixed, initial]))
    uselessness = _rate_uselessness(X, everything, needed)
    kept = uselessness == 0
    kept[np.argsort(uselessness, kind="stable")[:smallest]] = True

    units = Units(np.where(kept, np.cumsum(kept) - 1, -1)[everything.unit_of])
    sizes = range(max(smallest, n_fixed), min(largest, len(units)) + 1)
    return units, Space(len(units), units.containing(fixed), sizes)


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


def _rate_uselessness(X: Table, units: Units, needed: Array) -> Array:
    """Rate a constant unit 2, a copy of a needed or earlier one 1, and the rest 0."""
    constant, original = find_redundant(X)
    require_variation(constant)
    everything = np.arange(len(units))
    contents = np.where(constant, -1, original)[units.columns(everything)]
    if units.grouped:
        parts = np.split(contents, np.cumsum(units.widths)[:-1])
        codes: dict[frozenset[int], int] = {frozenset(): -1}
        sets = (frozenset(part.tolist()) - {-1} for part in parts)
        contents = np.array([codes.setdefault(each, len(codes)) for each in sets])
    order = np.concatenate([needed, everything])
    uselessness = np.ones(len(units), dtype=np.intp)
    uselessness[order[np.unique(contents[order], return_index=True)[1]]] = 0
    uselessness[contents < 0] = 2
    uselessness[needed] = 0
    return uselessness


def _group_columns(columns: Columns, feature_groups: Any) -> Units:
    """Make a unit of each group and each other column, ordered by first column."""
    groups = () if feature_groups is None else feature_groups
    groups = groups.values() if isinstance(groups, Mapping) else groups
    expected = "a list of lists of features"
    require(_is_list(groups), "feature_groups", expected, feature_groups)
    first_of = np.arange(columns.count)
    taken = np.zeros(columns.count, dtype=bool)
    for group in groups:
        require(_is_list(group), "feature_groups", expected, feature_groups)
        members = columns.find(group, "feature_groups")
        require(len(members), "Each of feature_groups", "non-empty", group)
        if taken[members].any():
            raise ValueError(
                f"Column {columns.describe(members[taken[members]])} is in more than "
                "one of feature_groups."
            )
        first_of[members], taken[members] = members.min(), True
    is_first = first_of == np.arange(columns.count)
    return Units((np.cumsum(is_first) - 1)[first_of])


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
