"""The selector that keeps what a decision tree uses."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags

from sdsel.core.base import all_or_nothing
from sdsel.core.messages import warn
from sdsel.core.redundancy import find_redundant, require_variation
from sdsel.core.tables import densify
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.holdout import HoldOut
from sdsel.evaluation.rows import read_rows
from sdsel.evaluation.settings import (
    check_settings,
    draw_seed,
    read_for,
    resolve_estimator,
    takes_nan,
)
from sdsel.evaluation.splits import draw_splits
from sdsel.selection.base import Selector
from sdsel.selection.layout import read_sizes
from sdsel.selection.pruning import choose_penalty


@dataclass(repr=False, eq=False)
class TreeSelector(Selector):
    """Keep the features that a decision tree splits on.

    The default tree is class-balanced, and pruned by cost-complexity to the simplest
    tree within a standard error of the best on the validation splits, so that it
    leaves noise out. It keeps at least its first split.

    Parameters
    ----------
    estimator : tree, forest or FrozenEstimator, default=None
        Fitted as it is, with no pruning of ours. A frozen one is only read.
    n_features_to_select : "best", int, float or (min, max), default="best"
        "best" keeps every feature that is split on. Otherwise the most important.
    cv : int, splitter or iterable of splits, default=None
        The splits that prune the default tree. None is ``HoldOut()``.
    random_state : int, RandomState or None, default=None
        Seeds the splits, and a tree that has no seed.

    Attributes
    ----------
    selected_ : ndarray of shape (n_selected,)
        The positions of the kept columns, most important first.
    support_ : ndarray of shape (n_features,)
        Their mask.
    n_features_to_select_ : int
        How many they are.
    feature_importances_ : ndarray of shape (n_features,)
        The tree's importance of each column.
    estimator_ : estimator
        The fitted tree. The default one is grown on each column's ranks, as
        scikit-learn's trees round to float32, so its thresholds are ranks.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import TreeSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> TreeSelector(random_state=0).fit(X, y).summary()
    'TreeSelector 13 -> 3 features'
    """

    estimator: Estimator = None
    _: KW_ONLY
    n_features_to_select: str | float | tuple[float, float] = "best"
    cv: Any = None
    random_state: Seed = None

    __metadata_request__fit: ClassVar = {"groups": True}

    @all_or_nothing
    def fit(self, X: Table, y: Any = None, *, groups: Any = None) -> Self:
        """Grow the tree, and read off its features.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,)
            Class labels, or targets for a regression tree. A frozen tree needs none.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every split.

        Returns
        -------
        self
            The fitted selector.
        """
        check_settings(self.estimator, None, self.random_state, None)
        X = self._read_numbers(self._learn_columns(X))
        smallest, largest = read_sizes(self.n_features_to_select, X.shape[1])
        constant, original = find_redundant(X)
        copy = original != np.arange(X.shape[1])
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator.estimator
            self._columns().require_same_as(self.estimator_, "The frozen tree")
        else:
            self.estimator_ = self._grow(X, y, groups, constant, copy)
        if not hasattr(self.estimator_, "feature_importances_"):
            raise ValueError(
                f"estimator must be a tree or a forest, got {self.estimator!r}."
            )

        self.feature_importances_ = self.estimator_.feature_importances_
        used = _used_features(self.estimator_)
        if not used.any():
            raise ValueError(
                "The tree made no split, so it selects nothing. Prune it less, or "
                "scale X: trees round to float32."
            )
        if used.sum() < smallest:
            warn(
                f"n_features_to_select asks for {smallest} features, but the tree "
                f"splits on only {used.sum()}. The rest are the first of the others."
            )
        order = np.lexsort((copy, constant, ~used, -self.feature_importances_))
        count = np.clip(used.sum(), smallest, largest)
        self.__dict__.update(self._selection(order[:count]))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not isinstance(self.estimator, FrozenEstimator)
        tags.input_tags.allow_nan = takes_nan(self.estimator)
        return tags

    def _read_numbers(self, X: Table) -> Table:
        return read_for(self.estimator, X)

    def _grow(
        self, X: Table, y: Any, groups: Any, constant: Array, copy: Array
    ) -> Estimator:
        default = self.estimator is None
        classify = default or is_classifier(self.estimator)
        rows, _, _ = read_rows(X, y, classify=classify, suspect_counts=default)
        require_variation(constant)
        if not default:
            return resolve_estimator(self.estimator, self.random_state).fit(X, rows.y)

        ranks = (rankdata(densify(X), "dense", axis=0) * ~copy).astype(np.float32)
        cv = HoldOut() if self.cv is None else self.cv
        splits = draw_splits(
            cv, X, rows.y, groups, classify=True, random_state=self.random_state
        )
        tree = DecisionTreeClassifier(
            class_weight="balanced", random_state=draw_seed(self.random_state)
        )
        penalty = choose_penalty(tree, ranks, rows.truth, splits)
        pruned = clone(tree).set_params(ccp_alpha=penalty).fit(ranks, rows.y)
        # A size beyond the pruned tree's features needs a ranking of more of them.
        smallest, _ = read_sizes(self.n_features_to_select, X.shape[1])
        return (
            pruned
            if _used_features(pruned).sum() >= smallest
            else tree.fit(ranks, rows.y)
        )


def _used_features(model: Estimator) -> Array:
    """Mark the features split on, also by a split that gains nothing by itself."""
    used: Array = model.feature_importances_ > 0
    for tree in np.ravel(
        np.array(getattr(model, "estimators_", [model]), dtype=object)
    ):
        if hasattr(tree, "tree_"):
            used[tree.tree_.feature[tree.tree_.feature >= 0]] = True
    return used
