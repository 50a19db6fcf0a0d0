"""The selectors that add or remove one feature at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdsel.core.parameters import require, require_count
from sdsel.core.types import Array
from sdsel.evaluation.objective import Objective
from sdsel.search.run import Run
from sdsel.search.sequential import greedy, sequential_floating
from sdsel.search.space import Search, Space
from sdsel.selection.searching import SearchingSelector


@dataclass(repr=False, eq=False, kw_only=True)
class StepwiseSelector(SearchingSelector):
    """A selector that walks from a start towards the allowed sizes."""

    initial: Any = None
    max_steps: int | None = None
    patience: int | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.max_steps, "max_steps", optional=True)
        require_count(self.patience, "patience", optional=True)

    def _walk(
        self,
        search: Callable[..., Search],
        objective: Objective,
        space: Space,
        start: Array,
        *,
        grow: bool,
    ) -> Search:
        if self.initial is None:
            start = space.fixed if grow else np.arange(space.n_units)
        distances = [(size - len(start)) * (1 if grow else -1) for size in space.sizes]
        wanted = f"n_features_to_select={self.n_features_to_select!r}"
        if max(distances) < 0:
            raise ValueError(
                f"initial has {len(start)} feature(s) with those that are fixed, so a "
                f"{'forward' if grow else 'backward'} search cannot reach {wanted}."
            )
        if self.max_steps is not None and min(distances) > self.max_steps:
            raise ValueError(
                f"max_steps={self.max_steps} cannot reach {wanted} from a start of "
                f"{len(start)} feature(s)."
            )
        return search(
            objective,
            space,
            start,
            grow=grow,
            max_steps=self.max_steps,
            patience=self.patience,
        )


class ForwardSelector(StepwiseSelector):
    """Add the best feature at each step, and return the best subset on the way.

    This page describes the parameters and attributes that all searching selectors
    share. Features are named by position, by column name or with a boolean mask.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline, default=None
        Judges each subset. None is the 1-nearest-neighbour classifier, Euclidean, on
        the features as given.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, or R² for a regressor.
    criterion : {"fisher", "bhattacharyya"} or callable, default=None
        Judges subsets on all rows, instead of an estimator. A callable is
        ``f(X_subset, y) -> float``, higher for better. The named two only grow with
        size, so they need a whole-number `n_features_to_select`.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut()``. Splits are drawn once, for all candidates.
    n_features_to_select : "best", int, float or (min, max), default="best"
        The sizes that may be returned. A float is a share of the features.
    parsimony : float or "1se", default=0.0
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits.
    fixed : features, default=None
        Features that are always in. They count towards the size.
    feature_groups : list of lists of features, default=None
        Features that enter and leave together. A group counts as one in
        `n_features_to_select`, while fitted attributes count columns.
    random_state : int, RandomState or None, default=None
        Seeds the search, and a ``HoldOut``, estimator or `initial` that has no seed.
    n_jobs : int, default=None
        Threads for a fast engine, or joblib workers for refits. The result does not
        depend on it.
    verbose : int, default=0
        1 shows a progress bar, and the reason if subsets have to be refitted.
    initial : features or selector, default=None
        The subset to start from. A selector is cloned and fitted on the same data
        and, unless it has its own ``cv``, the same splits. To reuse a result, pass
        its ``support_`` or wrap it in ``FrozenEstimator``.
    max_steps : int, default=None
        Stop after this many steps.
    patience : int, default=None
        Stop after this many steps with no new best subset of an allowed size.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions, in the order of ``order_`` if there is one, else ascending.
    n_features_to_select_ : int
        How many they are.
    best_score_ : float
        Their validation score. It is optimistic, as it was the best of many: use
        :func:`assess` to estimate the score on unseen rows.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    order_ : ndarray
        ``order_[:k]`` is the path's subset of k columns.
    initial_ : ndarray
        The columns of the start. Empty if there was none.
    initial_score_ : float
        The start's score, or NaN.
    improved_ : bool
        Whether the result scores strictly higher than the start. True with no start.
    history_ : dict
        The columns ``move``, ``subset``, ``n_features``, ``score``, ``std`` and, for
        accuracies, ``error``, with a row for the start and for each step.
    engine_ : str
        "neighbors", "gaussian", "least_squares", "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    See Also
    --------
    BackwardSelector : Can keep features that only help together.
    SequentialFloatingSelector : Can undo an earlier step.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> selector = ForwardSelector(random_state=0).fit(X, y)
    >>> selector.summary()
    'ForwardSelector 13 -> 5 features, 1-NN error 0.042'
    """

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return self._walk(greedy, objective, space, start, grow=True)

    def _path_attributes(self, run: Run) -> dict[str, Any]:
        return {"order_": run.objective.units.columns(run.steps[-1].rows.subset)}


class BackwardSelector(StepwiseSelector):
    """Remove the worst feature at each step, and return the best subset on the way.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose, max_steps, patience : optional
        Likewise.
    initial : features or selector, default=None
        The subset to start from. None is all features.

    Attributes
    ----------
    order_ : ndarray
        The survivors, ascending, then the removals from last to first. So
        ``order_[:k]`` is the path's subset of k columns. The other attributes are
        those of :class:`ForwardSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import BackwardSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> BackwardSelector(random_state=0).fit(X, y).summary()
    'BackwardSelector 13 -> 6 features, 1-NN error 0.037'
    """

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return self._walk(greedy, objective, space, start, grow=False)

    def _path_attributes(self, run: Run) -> dict[str, Any]:
        removed = [step.rows.batch.items for step in reversed(run.steps[1:])]
        order = np.concatenate([np.sort(run.steps[-1].rows.subset), *removed])
        return {"order_": run.objective.units.columns(order)}


@dataclass(repr=False, eq=False, kw_only=True)
class SequentialFloatingSelector(StepwiseSelector):
    """Pudil's floating search, SFFS or SBFS, which mlxtend calls floating.

    After each step it steps back for as long as that beats the best subset known at
    that size. It never steps back beyond the size of its start.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose, initial : optional
        Likewise.
    max_steps, patience : int, default=None
        Likewise. Steps back do not count.
    direction : {"forward", "backward"}, default="forward"
        Whether the main steps add features (SFFS) or remove them (SBFS).

    Attributes
    ----------
    history_ : dict
        A row for the start and for each step, steps back included. The other
        attributes are those of :class:`ForwardSelector`, without ``order_``.

    See Also
    --------
    FloatingSelector : The perClass manual's floating search, by whole sweeps.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import SequentialFloatingSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> SequentialFloatingSelector(random_state=0).fit(X, y).summary()
    'SequentialFloatingSelector 13 -> 6 features, 1-NN error 0.037'
    """

    direction: str = "forward"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        valid = self.direction in ("forward", "backward")
        require(valid, "direction", "'forward' or 'backward'", self.direction)

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        grow = self.direction == "forward"
        return self._walk(sequential_floating, objective, space, start, grow=grow)
