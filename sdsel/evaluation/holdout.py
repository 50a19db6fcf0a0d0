"""The default splitter."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from sdsel.core.messages import listing, warn
from sdsel.core.migrations import Versioned
from sdsel.core.parameters import is_real, is_whole, require, require_flag
from sdsel.core.types import Array, Seed, Table
from sdsel.evaluation.copies import (
    count_groups,
    join_groups,
    rarest_classes,
    warn_of_divided_copies,
)
from sdsel.tables.copies import find_copies
from sdsel.tables.targets import (
    could_be_labels,
    read_groups,
    read_targets,
    require_labels,
)

# On one small validation set a search mostly fits noise, so "auto" repeats the split
# until it has validated this many rows.
_ENOUGH_ROWS, _MOST_REPEATS = 1500, 8
#: The splits that give a usable standard error.
_REPEATS_FOR_ERROR = 5


class HoldOut(Versioned, BaseCrossValidator):
    """Random training and validation splits, repeated when the data is small.

    Parameters
    ----------
    validation_fraction : float, default=0.25
        The share of the rows that validates. Stratified, each class trains on
        ``floor(size * (1 - validation_fraction))`` rows and keeps at least one on
        each side. A class of one row stays in training, with a warning. Given
        ``groups``, whole groups move and the counts are approximate.
    n_repeats : int or "auto", default="auto"
        The number of splits. "auto" is ``ceil(1500 / validation rows)``, at most 8.
    stratify : bool or "auto", default="auto"
        Whether to split each class alike. "auto" does if ``y`` could be labels. A
        selector sets it from whether its estimator is a classifier.
    group_copies : bool, default=True
        Whether exact copies of a row, as oversampling makes them, stay on one side.
        Rows that are equal by chance, as in a few yes-or-no columns, are not copies.
    random_state : int, RandomState or None, default=None
        Seeds the splits. If it is None, a selector's own seed is used.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdsel import HoldOut
    >>> X, y = load_iris(return_X_y=True)
    >>> [(len(a), len(b)) for a, b in HoldOut(0.5, n_repeats=2).split(X, y)]
    [(75, 75), (75, 75)]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        validation_fraction: float = 0.25,
        *,
        n_repeats: int | str = "auto",
        stratify: bool | str = "auto",
        group_copies: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.validation_fraction = validation_fraction
        self.n_repeats = n_repeats
        self.stratify = stratify
        self.group_copies = group_copies
        self.random_state = random_state

    def split(
        self, X: Table, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Draw the splits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data, which is searched for copies of a row.
        y : array-like of shape (n_samples,), optional
            The classes to stratify by.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side.

        Yields
        ------
        train, validation : ndarray
            Row positions, ascending.
        """
        strata, classes = self._strata(X, y)
        sizes = np.bincount(strata)
        wanted = self._validation_sizes(sizes)
        if (sizes == 1).any():
            warn(
                f"Class {listing(classes[sizes == 1])} has only one row, which is "
                "used for training and never validated."
            )
        require_flag(self.group_copies, "group_copies")
        copies = find_copies(X) if self.group_copies else None
        hold: Callable[..., Array] = _hold_rows
        if (groups := read_groups(groups, len(strata))) is not None:
            groups = join_groups(groups, copies, strata)
            _warn_of_confined(groups, strata, classes, "rows in only one group")
            hold = partial(_hold_groups, groups)
        elif copies is not None and count_groups(copies, strata).max() > 1:
            _warn_of_confined(copies, strata, classes, "only copies of one row")
            hold = partial(_hold_copies, copies)
        random = check_random_state(self.random_state)
        masks = (
            hold(strata, sizes, wanted, random)
            for _ in range(self._count_splits(wanted))
        )
        splits = ((np.flatnonzero(~held), np.flatnonzero(held)) for held in masks)
        if copies is None or groups is None:
            yield from splits
        else:  # copies that tie most groups together could not be kept on one side
            drawn, named = list(splits), classes if len(sizes) > 1 else None
            warn_of_divided_copies(X, strata, named, drawn)
            yield from drawn

    def get_n_splits(self, X: Table = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits.

        Parameters
        ----------
        X, y, groups : array-like, optional
            As for :meth:`split`. ``n_repeats="auto"`` needs `X` and `y`.

        Returns
        -------
        int
            The number of splits.
        """
        if X is None:
            valid = is_whole(self.n_repeats)
            require(valid, "Without X, n_repeats", "a count", self.n_repeats)
            return int(self.n_repeats)
        strata, _ = self._strata(X, y)
        return self._count_splits(self._validation_sizes(np.bincount(strata)))

    def _strata(self, X: Table, y: Any) -> tuple[Array, Array]:
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        valid = self.stratify in ("auto", True, False)
        require(valid, "stratify", "'auto', True or False", self.stratify)
        auto = self.stratify == "auto"
        if self.stratify and not (auto and y is None):
            y = read_targets(y, n_rows)
            if not auto or could_be_labels(y):
                require_labels(y)
                classes, codes = np.unique(y, return_inverse=True)
                return codes, classes
        return np.zeros(n_rows, dtype=np.intp), np.zeros(1)

    def _validation_sizes(self, sizes: Array) -> Array:
        fraction = self.validation_fraction
        valid = is_real(fraction) and 0 < fraction < 1
        require(valid, "validation_fraction", "between 0 and 1", fraction)
        training = np.floor(sizes * (1 - fraction) + 1e-9).astype(np.intp)
        wanted: Array = sizes - np.maximum(np.minimum(training, sizes - 1), 1)
        if not wanted.any():
            raise ValueError(
                f"Cannot hold out rows from {sizes.sum()} sample(s) in which no class "
                "has two."
            )
        return wanted

    def _count_splits(self, wanted: Array) -> int:
        if self.n_repeats == "auto":
            return min(math.ceil(_ENOUGH_ROWS / wanted.sum()), _MOST_REPEATS)
        valid = is_whole(self.n_repeats) and int(self.n_repeats) > 0
        expected = "'auto' or a whole number of at least 1"
        require(valid, "n_repeats", expected, self.n_repeats)
        return int(self.n_repeats)


def with_enough_repeats(holdout: HoldOut, X: Table, y: Any) -> HoldOut:
    """Turn ``n_repeats="auto"`` into enough splits for a standard error."""
    if holdout.n_repeats != "auto":
        return holdout
    repeated = copy.copy(holdout)
    repeated.n_repeats = max(holdout.get_n_splits(X, y), _REPEATS_FOR_ERROR)
    return repeated


def _warn_of_confined(groups: Array, strata: Array, classes: Array, what: str) -> None:
    confined = (count_groups(groups, strata) == 1) & (np.bincount(strata) > 1)
    if confined.any() and not confined.all():
        warn(
            f"Class {listing(classes[confined])} has {what}, which is used for "
            "training and never validated."
        )


def _hold_rows(
    strata: Array, sizes: Array, wanted: Array, random: np.random.RandomState
) -> Array:
    # One shuffle of all rows makes the split independent of how classes are named.
    shuffled = random.permutation(len(strata))
    by_class = shuffled[np.argsort(strata[shuffled], kind="stable")]
    held = np.empty(len(strata), dtype=bool)
    ends = np.cumsum(sizes) - sizes + wanted
    held[by_class] = np.arange(len(strata)) < np.repeat(ends, sizes)
    return held


def _hold_copies(
    copies: Array,
    strata: Array,
    sizes: Array,
    wanted: Array,
    random: np.random.RandomState,
) -> Array:
    """Move copied rows as one, and make up each class's share with single rows.

    That is `_hold_groups` without a loop over what may be 100,000 groups.
    """
    counts, classes = np.bincount(copies), rarest_classes(copies, strata)
    too_large = counts > 2 * wanted[classes]
    order = np.lexsort((random.rand(len(counts)), too_large, classes))
    ends = np.cumsum(counts[order])
    first = np.diff(classes[order], prepend=-1) > 0
    last = np.diff(classes[order], append=len(sizes)) > 0
    before = np.maximum.accumulate(np.where(first, ends - counts[order], 0))
    fits = ends - before - counts[order] / 2 < wanted[classes[order]]
    held = np.isin(copies, order[(fits | first) & ~last])

    single = counts[copies] == 1
    n_single = np.bincount(strata[single], minlength=len(sizes))
    lacking = wanted - np.bincount(strata[held & ~single], minlength=len(sizes))
    held[single] = _hold_rows(strata[single], n_single, lacking, random)

    n_held = np.bincount(strata[held], minlength=len(sizes))
    missed = (n_held == 0) & (count_groups(copies, strata) > 1)
    if (missed | (n_held == sizes)).any():  # as when copies differ in their class
        return _hold_groups(copies, strata, sizes, wanted, random)
    return held


def _hold_groups(
    groups: Array,
    strata: Array,
    sizes: Array,
    wanted: Array,
    random: np.random.RandomState,
) -> Array:
    """Move groups in random order, while that brings classes nearer their shares."""
    counts = np.zeros((groups.max() + 1, len(sizes)), dtype=np.intp)
    np.add.at(counts, (groups, strata), 1)
    order, held = random.permutation(len(counts)), np.zeros(len(counts), dtype=bool)
    total = np.zeros_like(sizes)

    def nearer(rows: Array) -> bool:
        return bool((rows * (2 * (total - wanted) + rows) / sizes**2).sum() < 0)

    def brings_a_class(rows: Array) -> bool:
        return bool(rows[total == 0].any())

    for helps in (nearer, brings_a_class):
        for group in order[~held[order]]:
            if helps(counts[group]) and (total + counts[group] < sizes).all():
                held[group] = True
                total += counts[group]
    if not held.any():
        raise ValueError(
            f"None of the {len(counts)} group(s) can be held out, because each has all "
            "the rows of some class. Every class needs rows in two groups."
        )
    return held[groups]
