"""The selector that keeps the front of a ranking."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from sdsel.core.batches import NOTHING
from sdsel.core.budget import Budget, BudgetSpent
from sdsel.core.messages import listing, warn
from sdsel.core.types import Array, Estimator, Seed
from sdsel.evaluation.callbacks import Tasks
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores, tie_margin
from sdsel.ranking.failing import find_failing, put_last
from sdsel.ranking.rankers import Contenders, Ranker, read_rankers
from sdsel.ranking.suits import LEADS
from sdsel.scoring.choose import choose_scorer
from sdsel.search.estimator import MOST_HELD_OUT, Scoring
from sdsel.search.prefixes import allowed_part, prefixes, smooth, typical_error
from sdsel.search.run import Plan, Run
from sdsel.search.space import Search, Space
from sdsel.selection.searching import Criterion, SearchingSelector, Size
from sdsel.tables.categories import name_columns
from sdsel.tables.reading import plain_columns

#: With these scorers each size costs a whole fit on each split, so they get about this
#: many fits: on this many of the default splits, and at no fewer sizes than these.
_MOST_FITS = {"refit": 30, "forest": 30, "logistic": 60}
_MOST_SPLITS, _FEWEST_SIZES = 5, 6


class RankingSelector(SearchingSelector):
    """Rank the features, and keep as many from the front as validate best.

    Each split ranks from its training rows alone, and scores the first one, two, ...
    features on its validation rows. The best number is then taken from a ranking of all
    rows. As no feature is picked for its validation score, this fits noise far less
    than a stepwise search does, above all on wide data.

    Parameters
    ----------
    estimator : estimator or pipeline, default=None
        Judges each subset. None is the 1-nearest-neighbour classifier on standardised
        columns, with categories encoded and gaps filled.
    ranker : str, callable or list of those, default="auto"
        How to order the features. Of a list, the member that scores best is used, and
        the last of equals. To replace "nca", a member must lead it by two standard
        errors over the splits.

        - "auto" takes those that suit the estimator: "lasso" for linear models and
          "boosting" for trees, each with the other as a rival where that helps, and
          otherwise ``["f", "relieff", "nca"]``.
        - "boosting" fits small boosted trees, drops the columns that gain least on
          held-out rows, and refits. It sees interactions and avoids repeats.
        - "lasso" takes the first 40 members of the lasso path, and orders them, and
          then the rest, by what each adds to a linear model of those before it.
        - "f" is the F statistic of each column alone, as in ``SelectKBest``.
        - "mrmr" is F over the mean absolute correlation with those ranked before.
        - "relieff" is ReliefF with 10 neighbours, which sees interactions.
        - "nca" fits a weight for each column to a soft nearest-neighbour rule, drops
          the lightest and refits. It sees interactions and avoids repeats.
        - "importance" drops and refits likewise, as ``RFE`` does, by the estimator's
          ``coef_`` on standardised columns, its ``feature_importances_``, or else
          permutation importance.
        - A callable ``f(X, y)`` gets rows of the table given to ``fit``, and returns a
          score for each column, higher for better.

        The named ones rate what a column adds to those that are `fixed`, and heed
        ``sample_weight`` and ``groups``. A feature group takes the place of its best
        column, except by "boosting" and "importance", which add its columns up.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, R² for a regressor, or ROC AUC
        if a given classifier faces two classes of over 4 to 1. "neg_aic" and "neg_bic"
        score a linear or logistic regression on all rows, with no splits.
    criterion : {"fisher", "bhattacharyya"} or callable, default=None
        Judges subsets on all rows, instead of an estimator. A callable is ``f(X_subset,
        y) -> float``, higher for better. The named two only grow with size, so they
        need a whole-number `n_features_to_select`.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut()``, with at most about 10,000 validation rows. Every split
        is ranked anew, so leave-one-out is slow. 0 scores on
        the training rows, and needs `n_features_to_select`.
    n_features_to_select : "best", int, float or (min, max), default="best"
        How many to keep: a count, a share, or the best size of all or in a range.
        Sizes are tried one by one up to 20, and then in steps of 15%. Logistic
        regression, trees and models with no fast engine get 6 to 20 sizes, coarse and
        then fine, on at most five of the default splits. Of those within half a
        standard error of the top score, the best is the one around which the scores
        are highest.
    parsimony : "auto", float or "1se", default="auto"
        Return the smallest subset within this much of the best score. "1se" is one
        standard error over the splits. "auto" allows a loss of one standard error of
        the paired differences over the splits, or of 0.2% of the lead over a constant
        prediction. Where every size is tried, it allows half that standard error, and
        all the sizes in between must pass too.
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
        Stop after this many seconds, with a warning, and keep the best so far. It
        is of the size asked for. Rows that the first ranker had no time for are ranked
        by "f".
    random_state : int, RandomState or None, default=None
        Seeds the search, and any part of it that has no seed.
    n_jobs : int, default=None
        Threads for a fast engine and for rankers, or joblib workers for refits,
        "importance" and a callable. The result does not depend on it.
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
        The validation score of that many features, each split taking them from its own
        ranking. Only the size and the ranker were chosen by it, so it flatters little.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    scoring_ : str
        The name of the scorer or criterion.
    ranker_ : str or callable
        The ranker that was used.
    ranking_ : ndarray of shape (n_features,)
        Each column's place in its ranking of all rows, from 1. A group shares one
        place, and constants and copies share the last.
    order_ : ndarray
        The fixed columns, then the others from best to worst.
    initial_ : ndarray
        Empty, as this search has no start.
    initial_score_ : float
        NaN, as it has no start.
    improved_ : bool
        True, as it has no start.
    history_ : dict
        A table with a row for each size that ``ranker_`` was tried at. Its columns are
        ``move``, ``feature``, ``subset``, ``n_features``, ``score``, ``gain``, ``std``
        and, for accuracies, ``error``. The subset and its last feature are from the
        ranking of all rows, while the score is from the splits' own rankings.
    engine_ : str
        The fast engine that scored the subsets, "criterion" or "refit".
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sdsel import RankingSelector
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> y = X[:, 7] * X[:, 30] > 0  # neither column tells anything alone
    >>> selector = RankingSelector(random_state=0).fit(X, y)
    >>> selector.get_feature_names_out().tolist(), selector.ranker_
    (['x7', 'x30'], 'nca')
    """

    _parsimony_rules = ("auto", "1se")

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        ranker: Ranker | Sequence[Ranker] = "auto",
        scoring: Scoring = None,
        criterion: Criterion = None,
        cv: Any = None,
        n_features_to_select: Size = "best",
        parsimony: float | str = "auto",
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
        self.ranker = ranker

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if "importance" in read_rankers(self.ranker) and self.criterion is not None:
            raise ValueError(
                "ranker='importance' needs an estimator, which a criterion replaces. "
                "Choose another ranker, or leave out the criterion."
            )

    def _validation_fraction(self, n_rows: int) -> float:
        return min(super()._validation_fraction(n_rows), MOST_HELD_OUT / n_rows)

    def _run(self, plan: Plan, budget: Budget, tasks: Tasks) -> Run:
        """Run a search for each ranker while time lasts, and return the best.

        For a slow model the rankers meet at one size, and only the winner goes on.
        """
        plan = self._ration(plan)
        contenders = Contenders(plan.problem, plan.X, plan.features, plan.space.fixed)
        listed = read_rankers(self.ranker)
        leads = LEADS if listed else contenders.suited_rankers()
        rankers = listed or list(leads)
        splits, space = plan.problem.splits, plan.space
        samples = [np.arange(len(plan.problem.rows)), *(train for train, _ in splits)]
        heats = space.most_sizes and min(len(rankers), len(space.sizes)) > 1
        failing: Array | None = None

        def follow(ranker: Ranker, orders: list[Array], space: Space) -> Run:
            nonlocal failing
            search = partial(self._follow, plan, space, ranker, orders, budget, tasks)
            run = search(NOTHING if failing is None else failing)
            if failing is None and np.isnan(run.steps[0].rows.mean[-1]):
                failing = self._find_failing(plan, budget)
                run = search(failing) if len(failing) else run
            budget.has_result |= run.best() is not None
            return run

        def must_stop() -> bool:
            return budget.spent or (tasks.stop_asked and budget.has_result)

        entries: list[tuple[Run, partial[Run]]] = []
        with suppress(BudgetSpent):
            for ranker in rankers:
                orders = contenders.rank(ranker, samples, self.n_jobs, budget)
                go = partial(follow, ranker, orders)
                entries.append(
                    (go(replace(space, most_sizes=1) if heats else space), go)
                )
                if must_stop():
                    break
        best, go = max(reversed(entries), key=lambda entry: _merit(entry[0], leads))
        if heats and not must_stop():
            best = go(space)
        best.timed_out = budget.seconds_left < 0
        return best

    def _ration(self, plan: Plan) -> Plan:
        """Limit the splits and the sizes of a slow model, whatever `engine` says."""
        problem = plan.problem
        with closing(choose_scorer(problem)) as scorer:
            if scorer.name not in _MOST_FITS:
                return plan
        if self.cv is None and len(problem.splits) > _MOST_SPLITS:
            problem = problem.resample(list(problem.splits)[:_MOST_SPLITS])
        most = max(
            _MOST_FITS[scorer.name] // max(len(problem.splits), 3), _FEWEST_SIZES
        )
        return replace(
            plan, problem=problem, space=replace(plan.space, most_sizes=most)
        )

    def _follow(
        self,
        plan: Plan,
        space: Space,
        ranker: Ranker,
        orders: list[Array],
        budget: Budget,
        tasks: Tasks,
        failing: Array,
    ) -> Run:
        """Renumber the features, so that the first is each split's own, and search."""
        order, *orders = (put_last(failing, each) for each in orders)
        ranked = _RankedPlan(
            plan.problem.vary(rankings=orders)
            if orders
            else plan.problem.vary(features=plan.problem.features.take(order)),
            replace(space, fixed=np.arange(len(space.fixed))),
            plan.X,
            plan.features.take(order),
            group_names=plan.group_names,
            subtitle=f" by {getattr(ranker, '__name__', ranker)}",
            ranker=ranker,
        )
        return super()._run(ranked, Budget(budget.seconds_left), tasks)

    def _find_failing(self, plan: Plan, budget: Budget) -> Array:
        settings = plan.problem, self.engine, self.n_jobs, Budget(budget.seconds_left)
        numeric = plan.features.add_up(~plain_columns(plan.X)) == 0
        with closing(choose_scorer(*settings)) as scorer:
            failing = find_failing(scorer, plan.space.fixed, numeric)
        if len(failing):
            names = name_columns(plan.X)
            columns = listing(names[j] for j in plan.features.columns(failing))
            warn(
                f"Column(s) {columns} are ranked last, because the estimator or the "
                "scorer fails on them.",
                FitFailedWarning,
            )
        return failing

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return prefixes(objective, space, self.parsimony)

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        assert isinstance(run.plan, _RankedPlan)
        features = run.plan.features
        places = features.owners(self.n_features_in_)
        self.ranker_ = run.plan.ranker
        self.ranking_ = 1 + np.where(places < 0, len(features), places)
        self._keep_order(features.members)


@dataclass(frozen=True, kw_only=True)
class _RankedPlan(Plan):
    """A plan whose features are in the order that `ranker` gives all the rows."""

    ranker: Ranker


def _merit(run: Run, leads: dict[str, float]) -> float:
    """Rate a ranker by its best smoothed score, plus its lead in standard errors."""
    if run.best() is None:
        return -np.inf
    curve = allowed_part(run.steps[0].rows, run.plan.space)
    merit = float(smooth(curve).max())
    assert isinstance(run.plan, _RankedPlan)
    if isinstance(ranker := run.plan.ranker, str) and np.isfinite(merit):
        error = typical_error(curve) + tie_margin(merit, curve.scale)
        merit += leads.get(ranker, 0) * error
    return merit
