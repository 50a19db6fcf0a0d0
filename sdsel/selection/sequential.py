"""The selectors that add or remove one feature at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sdsel.core.budget import Budget
from sdsel.core.parameters import require, require_count
from sdsel.core.types import Array, Estimator, Seed
from sdsel.evaluation.callbacks import Tasks
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.ranking.rankers import Contenders
from sdsel.ranking.shortlist import Shortlist
from sdsel.search.estimator import Scoring
from sdsel.search.run import Plan, Run
from sdsel.search.sequential import greedy, sequential_floating
from sdsel.search.space import Search, Space
from sdsel.selection.searching import Criterion, SearchingSelector, Size


class StepwiseSelector(SearchingSelector):
    """A selector that walks from a start towards the allowed sizes."""

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = "best",
        parsimony: float | str = 0.0,
        fixed: Any = None,
        feature_groups: Any = None,
        initial: Any = None,
        max_steps: int | None = None,
        patience: int | str | None = None,
        shortlist: int | None = None,
        engine: str = "auto",
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            criterion=criterion,
            cv=cv,
            n_features_to_select=n_features_to_select,
            parsimony=parsimony,
            fixed=fixed,
            feature_groups=feature_groups,
            engine=engine,
            max_time=max_time,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.initial = initial
        self.max_steps = max_steps
        self.patience = patience
        self.shortlist = shortlist

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.max_steps, "max_steps", optional=True)
        require_count(self._patience(), "patience", optional=True)
        require_count(self.shortlist, "shortlist", optional=True)
        if self.shortlist is not None and self.criterion is not None:
            raise ValueError("shortlist needs an estimator, and a criterion has none.")

    def _patience(self) -> Any:
        return self.patience

    def _run(self, plan: Plan, budget: Budget, tasks: Tasks) -> Run:
        if self.shortlist is not None:
            contenders = Contenders(
                plan.problem, plan.X, plan.features, plan.space.fixed
            )
            shortlist = Shortlist(contenders, self.shortlist, self.n_jobs, budget)
            plan = replace(plan, space=replace(plan.space, shortlist=shortlist))
        return super()._run(plan, budget, tasks)

    def _explain_no_result(self) -> str:
        return (
            f"The search ended at max_steps={self.max_steps} before it reached "
            f"n_features_to_select={self.n_features_to_select!r}."
        )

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
            start = space.fixed if grow else np.arange(space.n_features)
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
            patience=self._patience(),
        )


class ForwardSelector(StepwiseSelector):
    """Add the best feature at each step, and return the best subset on the way.

    Parameters
    ----------
    estimator : estimator or pipeline, default=None
        Judges each subset. None is the 1-nearest-neighbour classifier on standardised
        columns, with categories encoded and gaps filled.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, R² for a regressor, or ROC AUC
        if a given classifier faces two classes of over 4 to 1. "neg_aic" and "neg_bic"
        score a linear or logistic regression on all rows, with no splits.
    criterion : {"fisher", "bhattacharyya"} or callable, default=None
        Judges subsets on all rows, instead of an estimator. A callable is ``f(X_subset,
        y) -> float``, higher for better. The named two only grow with size, so they
        need a whole-number `n_features_to_select`.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut()``. Splits are drawn once, for all candidates. 0 scores on
        the training rows, and needs `n_features_to_select`.
    n_features_to_select : "best", int, float or (min, max), default="best"
        The sizes that may be returned. A float is a share of the features.
    parsimony : float or "1se", default=0.0
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits.
    fixed : features, default=None
        Features that are always in, by position, name or mask. They count towards the
        size.
    feature_groups : list or dict of lists of features, default=None
        Features that enter and leave together. A group counts as one in
        `n_features_to_select`, while fitted attributes count columns.
    initial : features or selector, default=None
        The subset to start from. A selector is cloned and fitted on the same data and,
        unless it has its own ``cv``, the same splits. To reuse a result, pass its
        ``support_`` or wrap it in ``FrozenEstimator``.
    max_steps : int, default=None
        Stop after this many steps.
    patience : int or None, default=50
        Stop after this many steps with no new best subset of an allowed size. None
        visits every size.
    shortlist : int, default=None
        Try only this many candidates a step: those that add most to the subset, or
        least within it, by the rankers of :class:`RankingSelector` that suit the
        estimator. It is for slow estimators such as boosters.
    engine : {"auto", "refit"}, default="auto"
        "auto" uses a fast engine if there is one. "refit" fits the whole estimator on
        every subset.
    max_time : float, default=None
        Stop after this many seconds, with a warning, and keep the best so far.
    random_state : int, RandomState or None, default=None
        Seeds the search, and any part of it that has no seed.
    n_jobs : int, default=None
        Threads for a fast engine, or joblib workers for refits. The result does not
        depend on it.
    verbose : int, default=0
        1 shows a progress bar, and the reason if subsets have to be refitted.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions, in the order of ``order_``.
    n_features_to_select_ : int
        How many they are.
    best_score_ : float
        Their validation score. It is optimistic, as it was the best of many: use
        :func:`assess` to estimate the score on unseen rows.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    scoring_ : str
        The name of the scorer or criterion.
    order_ : ndarray
        ``order_[:k]`` is the path's subset of k columns.
    initial_ : ndarray
        The columns of the start. Empty if there was none.
    initial_score_ : float
        The start's score, or NaN.
    improved_ : bool
        Whether the result scores strictly higher than the start. True with no start.
    history_ : dict
        A table with a row for the start and for each step. Its columns are ``move``,
        ``feature``, ``subset``, ``n_features``, ``score``, ``gain``, ``std`` and, for
        accuracies, ``error``.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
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
    'ForwardSelector 13 -> 8 features, 1-NN error 0.009 on validation rows'
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = "best",
        parsimony: float | str = 0.0,
        fixed: Any = None,
        feature_groups: Any = None,
        initial: Any = None,
        max_steps: int | None = None,
        patience: int | None = 50,
        shortlist: int | None = None,
        engine: str = "auto",
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            criterion=criterion,
            cv=cv,
            n_features_to_select=n_features_to_select,
            parsimony=parsimony,
            fixed=fixed,
            feature_groups=feature_groups,
            initial=initial,
            max_steps=max_steps,
            patience=patience,
            shortlist=shortlist,
            engine=engine,
            max_time=max_time,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return self._walk(greedy, objective, space, start, grow=True)

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        self._keep_order(run.plan.features.columns(run.steps[-1].rows.subset))


class BackwardSelector(StepwiseSelector):
    """Remove the worst feature at each step, and return the best subset on the way.

    Parameters
    ----------
    estimator : estimator or pipeline, default=None
        Judges each subset. None is the 1-nearest-neighbour classifier on standardised
        columns, with categories encoded and gaps filled.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, R² for a regressor, or ROC AUC
        if a given classifier faces two classes of over 4 to 1. "neg_aic" and "neg_bic"
        score a linear or logistic regression on all rows, with no splits.
    criterion : {"fisher", "bhattacharyya"} or callable, default=None
        Judges subsets on all rows, instead of an estimator. A callable is ``f(X_subset,
        y) -> float``, higher for better. The named two only grow with size, so they
        need a whole-number `n_features_to_select`.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut()``. Splits are drawn once, for all candidates. 0 scores on
        the training rows, and needs `n_features_to_select`.
    n_features_to_select : "best", int, float or (min, max), default="best"
        The sizes that may be returned. A float is a share of the features.
    parsimony : float or "1se", default=0.0
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits.
    fixed : features, default=None
        Features that are always in, by position, name or mask. They count towards the
        size.
    feature_groups : list or dict of lists of features, default=None
        Features that enter and leave together. A group counts as one in
        `n_features_to_select`, while fitted attributes count columns.
    initial : features or selector, default=None
        The subset to start from. None is all features. A selector is cloned and fitted
        on the same data and, unless it has its own ``cv``, the same splits. To reuse a
        result, pass its ``support_`` or wrap it in ``FrozenEstimator``.
    max_steps : int, default=None
        Stop after this many steps.
    patience : int or None, default=None
        Stop after this many steps with no new best subset of an allowed size. None
        visits every size.
    shortlist : int, default=None
        Try only this many candidates a step: those that add most to the subset, or
        least within it, by the rankers of :class:`RankingSelector` that suit the
        estimator. It is for slow estimators such as boosters.
    engine : {"auto", "refit"}, default="auto"
        "auto" uses a fast engine if there is one. "refit" fits the whole estimator on
        every subset.
    max_time : float, default=None
        Stop after this many seconds, with a warning, and keep the best so far.
    random_state : int, RandomState or None, default=None
        Seeds the search, and any part of it that has no seed.
    n_jobs : int, default=None
        Threads for a fast engine, or joblib workers for refits. The result does not
        depend on it.
    verbose : int, default=0
        1 shows a progress bar, and the reason if subsets have to be refitted.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions, in the order of ``order_``.
    n_features_to_select_ : int
        How many they are.
    best_score_ : float
        Their validation score. It is optimistic, as it was the best of many: use
        :func:`assess` to estimate the score on unseen rows.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    scoring_ : str
        The name of the scorer or criterion.
    order_ : ndarray
        The survivors, ascending, then the removals from last to first. So
        ``order_[:k]`` is the path's subset of k columns.
    initial_ : ndarray
        The columns of the start. Empty if there was none.
    initial_score_ : float
        The start's score, or NaN.
    improved_ : bool
        Whether the result scores strictly higher than the start. True with no start.
    history_ : dict
        A table with a row for the start and for each step. Its columns are ``move``,
        ``feature``, ``subset``, ``n_features``, ``score``, ``gain``, ``std`` and, for
        accuracies, ``error``.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import BackwardSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> BackwardSelector(random_state=0).fit(X, y).summary()
    'BackwardSelector 13 -> 8 features, 1-NN error 0.007 on validation rows'
    """

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return self._walk(greedy, objective, space, start, grow=False)

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        removed = [step.rows.batch.items for step in reversed(run.steps[1:])]
        order = np.concatenate([np.sort(run.steps[-1].rows.subset), *removed])
        self._keep_order(run.plan.features.columns(order))


class SequentialFloatingSelector(StepwiseSelector):
    """Pudil's floating search, SFFS or SBFS, which mlxtend calls floating.

    After each step it steps back for as long as that beats the best subset known at
    that size. It never steps back beyond the size of its start.

    Parameters
    ----------
    estimator : estimator or pipeline, default=None
        Judges each subset. None is the 1-nearest-neighbour classifier on standardised
        columns, with categories encoded and gaps filled.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, R² for a regressor, or ROC AUC
        if a given classifier faces two classes of over 4 to 1. "neg_aic" and "neg_bic"
        score a linear or logistic regression on all rows, with no splits.
    criterion : {"fisher", "bhattacharyya"} or callable, default=None
        Judges subsets on all rows, instead of an estimator. A callable is ``f(X_subset,
        y) -> float``, higher for better. The named two only grow with size, so they
        need a whole-number `n_features_to_select`.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut()``. Splits are drawn once, for all candidates. 0 scores on
        the training rows, and needs `n_features_to_select`.
    n_features_to_select : "best", int, float or (min, max), default="best"
        The sizes that may be returned. A float is a share of the features.
    parsimony : float or "1se", default=0.0
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits.
    fixed : features, default=None
        Features that are always in, by position, name or mask. They count towards the
        size.
    feature_groups : list or dict of lists of features, default=None
        Features that enter and leave together. A group counts as one in
        `n_features_to_select`, while fitted attributes count columns.
    direction : {"forward", "backward"}, default="forward"
        Whether the main steps add features (SFFS) or remove them (SBFS).
    initial : features or selector, default=None
        The subset to start from. A selector is cloned and fitted on the same data and,
        unless it has its own ``cv``, the same splits. To reuse a result, pass its
        ``support_`` or wrap it in ``FrozenEstimator``.
    max_steps : int, default=None
        Stop after this many steps. Steps back do not count.
    patience : int, "auto" or None, default="auto"
        Stop after this many main steps with no new best subset of an allowed size. None
        visits every size. "auto" is 50 forward, and None backward.
    shortlist : int, default=None
        Try only this many candidates a step: those that add most to the subset, or
        least within it, by the rankers of :class:`RankingSelector` that suit the
        estimator. It is for slow estimators such as boosters.
    engine : {"auto", "refit"}, default="auto"
        "auto" uses a fast engine if there is one. "refit" fits the whole estimator on
        every subset.
    max_time : float, default=None
        Stop after this many seconds, with a warning, and keep the best so far.
    random_state : int, RandomState or None, default=None
        Seeds the search, and any part of it that has no seed.
    n_jobs : int, default=None
        Threads for a fast engine, or joblib workers for refits. The result does not
        depend on it.
    verbose : int, default=0
        1 shows a progress bar, and the reason if subsets have to be refitted.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions, ascending.
    n_features_to_select_ : int
        How many they are.
    best_score_ : float
        Their validation score. It is optimistic, as it was the best of many: use
        :func:`assess` to estimate the score on unseen rows.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    scoring_ : str
        The name of the scorer or criterion.
    initial_ : ndarray
        The columns of the start. Empty if there was none.
    initial_score_ : float
        The start's score, or NaN.
    improved_ : bool
        Whether the result scores strictly higher than the start. True with no start.
    history_ : dict
        A table with a row for the start and for each step, steps back included. Its
        columns are ``move``, ``feature``, ``subset``, ``n_features``, ``score``,
        ``gain``, ``std`` and, for accuracies, ``error``.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    See Also
    --------
    FloatingSelector : The perClass manual's floating search, by whole sweeps.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import SequentialFloatingSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> SequentialFloatingSelector(random_state=0).fit(X, y).summary()
    'SequentialFloatingSelector 13 -> 8 features, 1-NN error 0.009 on validation rows'
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = "best",
        parsimony: float | str = 0.0,
        fixed: Any = None,
        feature_groups: Any = None,
        direction: str = "forward",
        initial: Any = None,
        max_steps: int | None = None,
        patience: int | str | None = "auto",
        shortlist: int | None = None,
        engine: str = "auto",
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            criterion=criterion,
            cv=cv,
            n_features_to_select=n_features_to_select,
            parsimony=parsimony,
            fixed=fixed,
            feature_groups=feature_groups,
            initial=initial,
            max_steps=max_steps,
            patience=patience,
            shortlist=shortlist,
            engine=engine,
            max_time=max_time,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.direction = direction

    def _check_parameters(self) -> None:
        super()._check_parameters()
        valid = self.direction in ("forward", "backward")
        require(valid, "direction", "'forward' or 'backward'", self.direction)

    def _patience(self) -> Any:
        if self.patience == "auto":
            return 50 if self.direction == "forward" else None
        return self.patience

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        grow = self.direction == "forward"
        return self._walk(sequential_floating, objective, space, start, grow=grow)
