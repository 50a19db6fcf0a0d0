"""The selectors that start from random subsets."""

from typing import Any

from sdsel.core.parameters import require_count
from sdsel.core.types import Array, Estimator, Seed
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.search.estimator import Scoring
from sdsel.search.genetic import genetic
from sdsel.search.run import Run
from sdsel.search.sampling import random_search
from sdsel.search.space import Search, Space
from sdsel.search.sweeps import floating
from sdsel.selection.searching import Criterion, SearchingSelector, Size


class RandomSelector(SearchingSelector):
    """Score random subsets, and return the best.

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
    n_subsets : int, default=200
        How many distinct subsets to draw, or all if there are fewer. Their sizes are
        uniform over those that `n_features_to_select` allows.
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
        A table with a row for each subset. Its columns are ``move``, ``feature``,
        ``subset``, ``n_features``, ``score``, ``gain``, ``std`` and, for accuracies,
        ``error``.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import RandomSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> RandomSelector(random_state=0).fit(X, y).summary()
    'RandomSelector 13 -> 9 features, 1-NN error 0.015 on validation rows'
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
        n_subsets: int = 200,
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
        self.n_subsets = n_subsets

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.n_subsets, "n_subsets")

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return random_search(objective, space, self.n_subsets, self._random())


class FloatingSelector(SearchingSelector):
    """Sweep backward and forward in turn, each time from the best subset so far.

    This is the floating search of the perClass manual. It stops at the first sweep
    that finds nothing better, but always tries both directions.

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
        The subset to start from. None is the winner of a random search. A selector is
        cloned and fitted on the same data and, unless it has its own ``cv``, the same
        splits. To reuse a result, pass its ``support_`` or wrap it in
        ``FrozenEstimator``.
    n_subsets : int, default=200
        The number of subsets in that random search.
    max_sweeps : int, default=None
        Stop after this many sweeps.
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
        A table with a row for the start, and for the best subset on each sweep. Its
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
    SequentialFloatingSelector : Pudil's search, which mlxtend calls floating.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import FloatingSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> FloatingSelector(random_state=0).fit(X, y).summary()
    'FloatingSelector 13 -> 10 features, 1-NN error 0.012 on validation rows'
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
        n_subsets: int = 200,
        max_sweeps: int | None = None,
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
        self.n_subsets = n_subsets
        self.max_sweeps = max_sweeps

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.n_subsets, "n_subsets")
        require_count(self.max_sweeps, "max_sweeps", optional=True)

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return floating(
            objective,
            space,
            start,
            n_subsets=self.n_subsets,
            max_sweeps=self.max_sweeps,
            random=self._random(),
        )

    def _start(self, run: Run) -> Scores:
        return run.steps[0].rows

    def _explain_no_result(self) -> str:
        return (
            f"The search ended at max_sweeps={self.max_sweeps} before it reached "
            f"n_features_to_select={self.n_features_to_select!r}."
        )


class GeneticSelector(SearchingSelector):
    """Evolve a population of subsets, and return the best that was scored.

    The first population is random. Parents win tournaments of three, a child takes
    each feature from either parent and has one flipped on average, and the best
    subset always survives.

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
    population_size : int, default=50
        The number of subsets in a generation.
    n_generations : int, default=40
        The most generations after the first population.
    patience : int or None, default=10
        Stop after this many generations with no new best.
    initial : features or selector, default=None
        A subset, or a selector whose choice, to put into the first population.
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
        A table with a row for `initial` or else the best of the first population, and
        for the best of each generation. Its columns are ``move``, ``feature``,
        ``subset``, ``n_features``, ``score``, ``gain``, ``std`` and, for accuracies,
        ``error``.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import GeneticSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> GeneticSelector(random_state=0).fit(X, y).summary()
    'GeneticSelector 13 -> 8 features, 1-NN error 0.007 on validation rows'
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
        population_size: int = 50,
        n_generations: int = 40,
        patience: int | None = 10,
        initial: Any = None,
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
        self.population_size = population_size
        self.n_generations = n_generations
        self.patience = patience
        self.initial = initial

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.population_size, "population_size", minimum=2)
        require_count(self.n_generations, "n_generations")
        require_count(self.patience, "patience", optional=True)

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return genetic(
            objective,
            space,
            start,
            population_size=self.population_size,
            n_generations=self.n_generations,
            patience=self.patience,
            random=self._random(),
        )
