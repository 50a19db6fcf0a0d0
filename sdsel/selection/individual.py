"""The selector that ranks features one by one."""

from typing import Any

import numpy as np

from sdsel.core.types import Array, Estimator, Seed
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.search.estimator import Scoring
from sdsel.search.individual import fixed_first, individual
from sdsel.search.run import Run
from sdsel.search.space import Search, Space
from sdsel.selection.searching import Criterion, SearchingSelector, Size


class IndividualSelector(SearchingSelector):
    """Rank the features by their score alone, and keep the first.

    This is quick, but misses features that only help together.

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
    n_features_to_select : "best", int, float or (min, max), default=1
        How many to keep. With "best" or a pair, the best prefix of the ranking.
    parsimony : float or "1se", default=0.0
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits.
    fixed : features, default=None
        Features that are always in, by position, name or mask. They count towards the
        size.
    feature_groups : list or dict of lists of features, default=None
        Features that enter and leave together. A group counts as one in
        `n_features_to_select`, while fitted attributes count columns.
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
    scores_ : ndarray of shape (n_features,)
        Each column's score alone, or that of its group. NaN for a constant, a copy or a
        failure.
    order_ : ndarray
        The fixed columns, then the others from best to worst.
    initial_ : ndarray
        The columns of the start. Empty if there was none.
    initial_score_ : float
        The start's score, or NaN.
    improved_ : bool
        Whether the result scores strictly higher than the start. True with no start.
    history_ : dict
        A table with a row for each feature, best first. Its columns are ``move``,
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
    >>> from sdsel import IndividualSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> IndividualSelector(n_features_to_select=3, random_state=0).fit(X, y).summary()
    'IndividualSelector 13 -> 3 features, 1-NN error 0.045 on validation rows'
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = 1,
        parsimony: float | str = 0.0,
        fixed: Any = None,
        feature_groups: Any = None,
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

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return individual(objective, space)

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        ranked, features = run.steps[0].rows, run.plan.features
        scores = np.full(len(features) + 1, np.nan)  # the last is for columns left out
        scores[ranked.batch.items] = ranked.mean
        self.scores_ = scores[features.owners(self.n_features_in_)]
        order = fixed_first(run.plan.space, ranked.batch.items)
        self._keep_order(features.columns(order))
