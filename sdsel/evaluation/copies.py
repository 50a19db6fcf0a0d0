"""Copies of a row, as oversampling or a careless join leaves them.

A model that has trained on one copy recognises the other in any column, so noise
looks predictive. But rows of a few yes-or-no answers are equal by chance, and then a
new row will often equal a training row too. Only the first kind is kept together.
"""

import heapq
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_random_state

from sdsel.core.limits import blocks, count_blocks
from sdsel.core.messages import listing, percent, warn
from sdsel.core.types import Array, Seed, Table
from sdsel.problem.problem import LeaveOneOutSplits
from sdsel.tables.fingerprints import as_comparable, fingerprints
from sdsel.tables.targets import read_groups

#: Neighbouring columns are judged together, in at most this many parts.
_N_PARTS = 8
#: A row is unusual if chance would give it fewer equals than this.
_UNUSUAL = 0.02
#: Unusual rows must repeat this many times more often than chance explains.
_BEYOND_CHANCE = 20
#: A table is few-valued if no column has more values than this in a sample of rows.
_FEW_VALUES, _SAMPLE_ROWS = 16, 1000
#: There, a few repeated rows in all prove nothing. Nor do many repeats of each row,
#: as then every combination that can occur has been seen.
_FEW_REPEATS, _MANY_REPEATS = 10, 8
_N_FOLDS, _ID_SAMPLE_ROWS = 5, 64
#: scikit-learn balances mixed groups well, but takes a second for 5000 of them.
_FEW_GROUPS = 1000
_TOLERATED_SHARE = 0.2


def find_copies(X: Table) -> Array | None:
    """Label the rows from 0 so that copies share a label. None if there are none.

    Rows that are equal by chance are no copies, and keep labels of their own.
    """
    X = _without_ids(as_comparable(X))
    if min(X.shape) < 2 or not _has_equal_rows(X):
        return None
    spans = blocks(X.shape[1], count_blocks(X.shape[1], _N_PARTS))
    parts = np.array([fingerprints(X[:, span], span.start) for span in spans])
    _, first, labels, counts = np.unique(
        parts.sum(axis=0), return_index=True, return_inverse=True, return_counts=True
    )
    few_valued = _count_values(X[first[:_SAMPLE_ROWS]]) <= _FEW_VALUES
    if few_valued and counts.mean() >= _MANY_REPEATS:
        return None
    if_independent, by_neighbors = _equals_by_chance(parts[:, first])
    chance = np.maximum(if_independent, by_neighbors)
    # A row that fills most of the table is a default, such as all zeros.
    repeated = (counts > 1) & (counts <= len(labels) / 2)
    unusual = chance < _UNUSUAL
    extra = counts[repeated & unusual] - 1
    if len(extra) <= _BEYOND_CHANCE * chance[unusual].sum() / 2:
        return None
    if few_valued and extra.sum() <= _FEW_REPEATS:
        return None
    copied = (repeated & (if_independent < 1))[labels]
    # Numbered by position, so that the splits don't depend on the columns' units.
    originals = np.where(copied, first[labels], np.arange(len(labels)))
    return np.unique(originals, return_inverse=True)[1]


def join_groups(groups: Array, copies: Array, strata: Array) -> Array:
    """Merge groups that share a copied row, unless that leaves too little to split."""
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
        groups = np.unique(groups, return_inverse=True)[1]
        groups = groups if copies is None else join_groups(groups, copies, strata)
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
    X = _without_ids(as_comparable(X))
    codes = np.zeros(X.shape[0], dtype=np.intp) if codes is None else codes
    if isinstance(splits, LeaveOneOutSplits):  # which would take quadratic time
        splits = [(np.arange(len(codes)),) * 2]
    if not _has_equal_rows(X):
        return
    # Equal rows are found far sooner than they are told from chance.
    equals = np.unique(fingerprints(X), return_inverse=True)[1]
    if _share_divided(equals, codes, splits).max() <= _TOLERATED_SHARE:
        return
    if (copies := find_copies(X)) is None:
        return
    shares = _share_divided(copies, codes, splits)
    if shares.max() > _TOLERATED_SHARE:
        whose = (
            ""
            if classes is None
            else f" of class {listing([classes[shares.argmax()]])}"
        )
        warn(
            f"{percent(shares.max())} of the validation rows{whose} have an exact copy "
            "among the training rows, so even noise will look predictive. Drop the "
            "duplicate rows, and oversample only after splitting, or use the default "
            "splits, which keep copies together."
        )


def _without_ids(X: Table) -> Table:
    """Drop the columns that give each row its own whole number, as an index does."""
    if sparse.issparse(X) or X.dtype.kind == "b":
        return X
    sample = X[:_ID_SAMPLE_ROWS]
    whole = np.flatnonzero((sample == np.round(sample)).all(axis=0))
    untied = whole[np.diff(np.sort(sample[:, whole], axis=0), axis=0).all(axis=0)]
    ids = [j for j in untied if not len(_repeats(X[:, j]))]
    return np.delete(X, ids, axis=1) if 0 < len(ids) < X.shape[1] else X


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


def _has_equal_rows(X: Table) -> bool:
    if not sparse.issparse(X) and X.shape[1] > _N_PARTS:
        # A few columns tell most rows apart, which saves reading the rest.
        few = np.asfortranarray(X[:, :: count_blocks(X.shape[1], _N_PARTS)])
        keys = fingerprints(few)
        if not len(repeats := _repeats(keys)):
            return False
        X = X[np.isin(keys, repeats)]
    return bool(len(_repeats(fingerprints(X))))


def _repeats(keys: Array) -> Array:
    keys = np.sort(keys)
    return np.asarray(keys[1:][keys[1:] == keys[:-1]])


def _count_values(X: Table) -> int:
    """Count the different values in the most varied column, or in a sparse matrix."""
    columns = [X.data] if sparse.issparse(X) else X.T
    return max(len(np.unique(column)) for column in columns)


def _equals_by_chance(parts: Array) -> tuple[Array, Array]:
    """Estimate in two ways how many equals chance would give each distinct row.

    `parts` is (part, row), the fingerprints of runs of columns. The first estimate
    takes the parts as independent. That is too low if columns go together, but then
    there are near misses too. So the second counts the rows that agree outside some
    columns, times the odds of agreeing inside them as well.
    """
    n_rows, whole = parts.shape[1], parts.sum(axis=0)
    if_independent, by_neighbors = np.full(n_rows, float(n_rows)), np.zeros(n_rows)
    for index, keys in enumerate([*parts, *parts.cumsum(axis=0)[1:-1:2]]):
        inside, outside = _count_others(keys), _count_others(whole - keys)
        by_neighbors = np.maximum(by_neighbors, outside * inside / (n_rows - inside))
        if index < len(parts):
            # Where nearly every value is new, a value is unlikely to come again.
            least = _UNUSUAL if (inside == 0).mean() > 0.9 else 1
            if_independent *= inside.clip(min=least) / n_rows
    return if_independent, by_neighbors


def _count_others(keys: Array) -> Array:
    order, others = keys.argsort(), np.empty(len(keys))
    ascending = keys[order]
    ends = np.flatnonzero(np.append(ascending[1:] != ascending[:-1], True))
    counts = np.diff(ends, prepend=-1)
    others[order] = np.repeat(counts - 1, counts)
    return others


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
