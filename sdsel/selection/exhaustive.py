"""The selector that tries everything."""

from decimal import Decimal
from typing import Any

from sdsel.core.parameters import require_count
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Seed
from sdsel.objective.objective import Objective
from sdsel.search.best_subset.search import branch_and_bound, can_be_bounded
from sdsel.search.estimator import Scoring
from sdsel.search.sampling import exhaustive
from sdsel.search.space import Search, Space
from sdsel.selection.searching import Criterion, SearchingSelector, Size


class ExhaustiveSelector(SearchingSelector):
    """Find the best of all subsets of the allowed sizes.

    Every subset is scored, except for ``LinearRegression`` on the training rows: by
    "neg_aic", "neg_bic", or a squared error or R² with ``cv=0``. Branch and bound then
    finds the best subset of each size without listing them. It takes up to 2**80
    subsets, which is 80 features at all sizes, and 200 columns after encoding.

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
    max_subsets : int, default=1_000_000
        Refuse at once if more subsets than this would have to be listed.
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
        A table with a row for the best subset of each size. Its columns are ``move``,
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
    >>> from sdsel import ExhaustiveSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> selector = ExhaustiveSelector(n_features_to_select=(1, 3), random_state=0)
    >>> selector.fit(X, y).summary()
    'ExhaustiveSelector 13 -> 3 features, 1-NN error 0.042 on validation rows'

    The best linear model by BIC:

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> selector = ExhaustiveSelector(LinearRegression(), scoring="neg_bic")
    >>> selector.fit(X, y).get_feature_names_out().tolist()
    ['sex', 'bmi', 'bp', 's3', 's5']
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
        max_subsets: int = 1_000_000,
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
        self.max_subsets = max_subsets

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.max_subsets, "max_subsets")

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        why = ""
        if can_be_bounded(objective):
            try:
                return branch_and_bound(objective, space)
            except Unsupported as reason:
                why = f" They would have to be listed, because {reason}."
        count = space.count()
        if count > self.max_subsets:
            shown = f"{count:,}" if count < 10**21 else f"{Decimal(count):.2e}"
            raise ValueError(
                f"An exhaustive search would score {shown} subsets, more than "
                f"max_subsets={self.max_subsets:,}. Raise it, narrow "
                f"n_features_to_select or use another search.{why}"
            )
        return exhaustive(objective, space)
