"""The selector that keeps what a decision tree uses."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags

from sdsel.core.column_map import ColumnMap
from sdsel.core.messages import warn
from sdsel.core.parameters import require
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.callbacks import Tasks
from sdsel.evaluation.cells import read_for, takes_nan, takes_sparse
from sdsel.evaluation.default import prepare_once, with_default_steps
from sdsel.evaluation.inputs import Inputs, problem_on, read_problem
from sdsel.evaluation.settings import check_settings, draw_seed
from sdsel.evaluation.splits import find_leaking, with_splits
from sdsel.evaluation.supervised import Supervised
from sdsel.preprocessing.early_stopping import fit_estimator
from sdsel.problem.problem import Problem, Rows
from sdsel.selection.pruning import choose_penalty
from sdsel.selection.search_space import find_contents, rate_uselessness, read_sizes
from sdsel.selection.selector import Selector
from sdsel.tables.categories import name_columns
from sdsel.tables.reading import densify
from sdsel.tables.redundancy import find_redundant, require_variation
from sdsel.tables.suspects import warn_of_row_counters, warn_of_saved_indices


class TreeSelector(Selector, Supervised):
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
        scikit-learn's trees round to float32, so its thresholds are ranks. Its columns
        are the numeric ones, with gaps filled and marked, and the one-hot categories.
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

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_features_to_select: str | float | tuple[float, float] = "best",
        cv: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.cv = cv
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not isinstance(self.estimator, FrozenEstimator)
        tags.input_tags.allow_nan = takes_nan(self.estimator)
        tags.input_tags.sparse = takes_sparse(self.estimator)
        return tags

    def _check_parameters(self) -> None:
        check_settings(self.estimator, None, self.random_state, None)

    def _check_cells(self, X: Table) -> None:
        if self.estimator is not None:
            read_for(self.estimator, X)

    def _pose(self, inputs: Inputs) -> Problem:
        if isinstance(self.estimator, FrozenEstimator):
            self._columns().require_same_as(self.estimator.estimator, "The frozen tree")
            rows = Rows(read_for(self.estimator, inputs.X), None, None)
            features = ColumnMap.identity(self.n_features_in_)
            return Problem(self.estimator, rows, rows, None, features)
        if self.estimator is not None:
            return read_problem(inputs, self.estimator, self.random_state)
        tables = list(map(densify, inputs.tables))
        problem = problem_on(tables, inputs, None, self.random_state)
        problem = with_default_steps(problem, name_columns(inputs.X), scales=False)
        problem = with_splits(problem, inputs, self.cv, self.random_state)
        leaking = find_leaking(problem, inputs, self.cv)
        problem = prepare_once(problem)
        if len(leaking) < self.n_features_in_:  # as constants, they are never split on
            problem.rows.X[:, problem.features.columns(leaking)] = 0
            warn_of_saved_indices(leaking, self._columns().labels)
        return problem

    def _solve(self, problem: Problem, inputs: Inputs, tasks: Tasks) -> None:
        smallest, largest = read_sizes(self.n_features_to_select, self.n_features_in_)
        contents = find_contents(problem)
        if not isinstance(self.estimator, FrozenEstimator):
            require_variation(contents < 0)
        self.estimator_ = self._grow(problem, smallest)
        valid = hasattr(self.estimator_, "feature_importances_")
        require(valid, "estimator", "a tree or a forest", self.estimator)
        importances = self.estimator_.feature_importances_
        self.feature_importances_ = problem.features.add_up(importances)
        used = _used_features(self.estimator_, problem.features)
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
        uselessness = rate_uselessness(contents, problem.features)
        order = np.lexsort((uselessness, ~used, -self.feature_importances_))
        self._keep_columns(order[: np.clip(used.sum(), smallest, largest)])
        warn_of_row_counters(
            inputs.X, self.selected_, self._columns().labels, problem.rows.truth
        )

    def _details(self) -> str:
        return self._figure_table("importance", self.feature_importances_, ".3f")

    def _grow(self, problem: Problem, smallest: int) -> Estimator:
        rows = problem.rows
        if isinstance(self.estimator, FrozenEstimator):
            return self.estimator.estimator
        if self.estimator is not None:
            return fit_estimator(
                problem.estimator,
                rows.X,
                rows.y,
                rows.fit_params,
                groups=problem.groups,
            )

        values = problem.coded.values  # the rows of X, and then any of X_val
        is_first = find_redundant(values)[1] == np.arange(values.shape[1])
        ranks = (rankdata(values, "dense", axis=0) * is_first).astype(np.float32)
        tree = DecisionTreeClassifier(
            class_weight="balanced", random_state=draw_seed(self.random_state)
        )
        penalty, own = choose_penalty(tree, ranks, problem), ranks[: len(rows)]
        weights = problem.row_weights
        pruned = clone(tree).set_params(ccp_alpha=penalty).fit(own, rows.y, weights)
        # A size beyond the pruned tree's features needs a ranking of more of them.
        if _used_features(pruned, problem.features).sum() >= smallest:
            return pruned
        return tree.fit(own, rows.y, weights)


def _used_features(model: Estimator, features: ColumnMap) -> Array:
    """Mark the features split on, also by a split that gains nothing by itself."""
    used: Array = model.feature_importances_ > 0
    trees = np.array(getattr(model, "estimators_", [model]), dtype=object)
    for tree in trees.flat:
        if hasattr(tree, "tree_"):
            used[tree.tree_.feature[tree.tree_.feature >= 0]] = True
    return features.add_up(used) > 0
