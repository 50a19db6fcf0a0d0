"""Splitting rows so that the copies of a row, and a group, stay on one side."""

import heapq
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_random_state

from sdsel.core.messages import listing, percent, warn
from sdsel.core.types import Array, Seed, Table
from sdsel.problem.problem import LeaveOneOutSplits
from sdsel.tables.copies import find_copies, find_equal_rows, without_ids
from sdsel.tables.fingerprints import as_comparable
from sdsel.tables.targets import read_groups

_N_FOLDS = 5
#: scikit-learn balances mixed groups well, but takes a second for 5000 of them.
_FEW_GROUPS = 1000
_TOLERATED_SHARE = 0.2


def join_groups(labels: Array, copies: Array | None, strata: Array) -> Array:
    """Code the groups, merging those that share a copied row if enough are left."""
    groups = np.unique(labels, return_inverse=True)[1]
    if copies is None:
        return groups
    n_groups = groups.max() + 1
    links = sparse.coo_array(
        (np.ones(len(groups)), (groups, n_groups + copies)),
        shape=(n_groups + copies.max() + 1,) * 2,
    )
    joined: Array = connected_components(links, directed=False)[1][groups]
    largest = max(np.bincount(groups).max(), len(groups) / 2)
    confined = (count_groups(joined, strata) == 1) & (count_groups(groups, strata) > 1)
    return groups if confined.any() or np.bincount(joined).max() > largest else joined


def count_groups(groups: Array, strata: Array) -> Array:
    """Count the groups in which each class has rows."""
    n_strata = int(strata.max()) + 1
    pairs = np.sort(groups.astype(np.int64) * n_strata + strata)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % n_strata)


def rarest_classes(groups: Array, strata: Array) -> Array:
    """Return for each group the smallest of the classes that it has rows of."""
    by_size = np.argsort(np.bincount(strata), kind="stable")
    ranks = np.full(groups.max() + 1, len(by_size) - 1)
    np.minimum.at(ranks, groups, np.argsort(by_size)[strata])
    return by_size[ranks]


def shuffled_folds(
    X: Table, y: Any, groups: Any, *, classify: bool, random_state: Seed
) -> list[tuple[Array, Array]]:
    """Draw five shuffled folds that divide neither a group nor the copies of a row.

    They are stratified if `classify`. There are fewer if there are fewer groups, or
    if a class is made of copies of fewer rows, so that each fold can be scored.
    """
    n_rows, copies = X.shape[0], find_copies(X)
    strata = np.unique(y, return_inverse=True)[1] if classify else np.zeros(n_rows, int)
    random, n_folds = check_random_state(random_state), _N_FOLDS
    if (groups := read_groups(groups, n_rows)) is not None:
        groups = join_groups(groups, copies, strata)
        if not groups.any():
            raise ValueError("Cannot make folds of one group: two are needed.")
        n_folds = min(n_folds, groups.max() + 1)
        if classify and groups.max() < _FEW_GROUPS:
            splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=random)
            folds = list(splitter.split(strata, strata, groups))
            if all(len(validation) for _, validation in folds):
                return folds
    elif copies is not None:
        groups, distinct = copies, count_groups(copies, strata)
        common = (np.bincount(strata) >= n_folds) & (distinct > 1)
        n_folds = min(distinct[common].min(initial=n_folds), copies.max() + 1)
    else:
        kind = StratifiedKFold if classify else KFold
        splitter = kind(n_folds, shuffle=True, random_state=random)
        return list(splitter.split(strata, strata))
    fold = _deal(groups, strata, n_folds, random)
    return [
        (np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)
    ]


def warn_of_divided_copies(
    X: Table,
    codes: Array | None,
    classes: Array | None,
    splits: Iterable[tuple[Array, Array]],
) -> None:
    """Warn if over a fifth of a class's validation rows have a copy in training.

    `codes` is each row's position among the `classes`. Both are None in a regression.
    """
    X = without_ids(as_comparable(X))
    codes = np.zeros(X.shape[0], dtype=np.intp) if codes is None else codes
    if isinstance(splits, LeaveOneOutSplits):  # which would take quadratic time
        splits = [(np.arange(len(codes)),) * 2]
    # Equal rows are found far sooner than they are told from chance.
    if (equals := find_equal_rows(X)) is None:
        return
    if _share_divided(equals, codes, splits).max() <= _TOLERATED_SHARE:
        return
    if (copies := find_copies(X)) is None:
        return
    shares = _share_divided(copies, codes, splits)
    if shares.max() > _TOLERATED_SHARE:
        worst = shares.argmax()
        whose = "" if classes is None else f" of class {listing([classes[worst]])}"
        warn(
            f"{percent(shares.max())} of the validation rows{whose} have an exact copy "
            "among the training rows, so even noise will look predictive. Drop the "
            "duplicate rows, and oversample only after splitting, or use the default "
            "splits, which keep copies together."
        )


def _share_divided(
    copies: Array, codes: Array, splits: Iterable[tuple[Array, Array]]
) -> Array:
    """Return the share of each class's validation rows that have a copy in training."""
    validated, recognised = np.zeros((2, len(copies)))
    for train, validation in splits:
        trains = np.zeros(len(copies), dtype=bool)
        trains[train] = True
        n_training = np.bincount(copies, trains)[copies[validation]]
        validated[validation] += 1
        recognised[validation] += n_training > trains[validation]
    totals = np.bincount(codes, validated).clip(min=1)
    return np.asarray(np.bincount(codes, recognised) / totals)


def _deal(
    groups: Array, strata: Array, n_folds: int, random: np.random.RandomState
) -> Array:
    """Give each group, large ones first, to the fold with least of its class."""
    sizes, classes = np.bincount(groups), rarest_classes(groups, strata)
    # Sizes within a factor of two count as equal, so that the seed still matters.
    order = np.lexsort((random.rand(len(sizes)), -np.frexp(sizes)[1], classes))
    fold = np.empty(len(sizes), dtype=np.intp)
    loads = [(0, 0, k) for k in range(n_folds)]
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        loads, dealt = sorted((0, total, k) for _, total, k in loads), []
        for size in sizes[members].tolist():
            of_class, total, k = loads[0]
            heapq.heapreplace(loads, (of_class + size, total + size, k))
            dealt.append(k)
        fold[members] = dealt
    return fold[groups]
