"""PCA whose size is chosen by an estimator's validation score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdsel.core.batches import NOTHING, Prefixes
from sdsel.core.column_map import ColumnMap
from sdsel.core.parameters import is_whole, require, require_flag
from sdsel.core.types import Array, Estimator, Seed
from sdsel.evaluation.inputs import Inputs, problem_on
from sdsel.extraction.pca import PrincipalComponents, count_components, is_size
from sdsel.extraction.spectrum import Spectrum, decompose
from sdsel.extraction.split_projections import SplitProjections
from sdsel.objective.objective import Objective
from sdsel.objective.scores import Scores
from sdsel.preprocessing.nesting import parts_of
from sdsel.preprocessing.rewriters import column_settings
from sdsel.problem.problem import Problem
from sdsel.search.estimator import MOST_HELD_OUT, Scoring, SearchEstimator
from sdsel.search.run import Plan, Run
from sdsel.search.space import Search, Space, Step
from sdsel.tables.reading import as_numbers


@dataclass(frozen=True, kw_only=True)
class _ComponentPlan(Plan):
    """A plan whose features are each split's components, and the axes of all rows."""

    spectrum: Spectrum


class PCACV(PrincipalComponents, SearchEstimator):
    """PCA with the number of components that gives the best validation score.

    Each split's projection is learned from its training rows alone. The final one is
    learned from all of ``X``, and never from ``X_val``.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline, default=None
        Judges each size. None is the 1-nearest-neighbour classifier.
    sizes : list of int or float, default=None
        The counts, or shares of the variance of ``X``, to try. None is every count up
        to the smallest rank of a split's training rows, which also caps a share.
    whiten : bool, default=False
        Whether to scale each output to unit variance, also while judging.
    cv : int, splitter or iterable of splits, default=None
        None is ``HoldOut(0.5)``, with at most about 10,000 validation rows. 0 scores on
        the training rows, and needs `sizes`.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is balanced accuracy, R² for a regressor, or ROC AUC
        if a given classifier faces two classes of over 4 to 1. "neg_aic" and "neg_bic"
        score a linear or logistic regression on all rows, with no splits.
    parsimony : float or "1se", default=0.0
        Return the fewest components within this much of the best score. "1se" is one
        standard error over the splits.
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
    history_ : dict
        For each size tried: ``n_components``, ``preserved_variance``, ``score``,
        ``std`` and, for accuracies, ``error``.
    best_score_ : float
        The validation score of the chosen size.
    best_error_ : float
        One minus that score. Only for accuracy and balanced accuracy.
    scoring_ : str
        The name of the scorer.
    engine_ : str
        The fast engine that scored the sizes, or "refit".
    components_ : ndarray of shape (n_components, n_features)
        The directions. The largest loading of each is positive.
    mean_ : ndarray of shape (n_features,)
        The mean that is subtracted first.
    n_components_ : int
        The number of components.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each, with the divisor ``n_samples - 1``.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The same as a share of the total.
    preserved_variance_ : float
        The sum of those shares.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from sdsel import PCACV
    >>> X, y = load_digits(return_X_y=True)
    >>> pca = PCACV(LinearDiscriminantAnalysis(), parsimony=0.01, random_state=0)
    >>> pca.fit(X, y).summary()
    'PCACV 64 -> 20, 89% of variance, LinearDiscriminantAnalysis error 0.062
    on validation rows'
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        sizes: Iterable[float] | float | None = None,
        whiten: bool = False,
        scoring: Scoring = None,
        cv: Any = None,
        parsimony: float | str = 0.0,
        engine: str = "auto",
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.sizes = sizes
        self.whiten = whiten
        self.scoring = scoring
        self.cv = cv
        self.parsimony = parsimony
        self.engine = engine
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_flag(self.whiten, "whiten")
        for part in parts_of(self.estimator):
            for name in column_settings(part):
                raise ValueError(
                    f"{name} refers to columns, but PCACV gives its estimator "
                    "components. Leave it out."
                )

    def _pose(self, inputs: Inputs) -> Problem:
        tables = list(map(as_numbers, inputs.tables))
        problem = problem_on(tables, inputs, self.estimator, self.random_state)
        open_size = "sizes" if self.sizes is None else None
        return self._with_validation(problem, inputs, open_size)

    def _validation_fraction(self, n_rows: int) -> float:
        return min(0.5, MOST_HELD_OUT / n_rows)

    def _plan(self, problem: Problem, inputs: Inputs) -> Plan:
        """Learn each split's projection, and find the sizes that all of them have."""
        asked, spectrum = self._read_sizes(), decompose(inputs.X, problem.rows.X)
        shares = spectrum.squares / spectrum.total
        counts = [count_components(size, shares) for size in asked or [None]]
        projections = SplitProjections(
            inputs.X, problem, max(counts), whiten=self.whiten
        )
        rank = min(len(shares), projections.rank)
        largest = max(filter(is_whole, asked or ()), default=0)
        if largest > rank:
            raise ValueError(
                f"sizes asks for {largest} components, but the training rows of a "
                f"split have only {rank} direction(s) of variance, in "
                f"{self.n_features_in_} feature(s)."
            )
        sizes = np.unique(np.minimum(counts, rank)) if asked else np.arange(1, rank + 1)
        components = ColumnMap.identity(sizes[-1])
        return _ComponentPlan(
            problem.vary(features=components, projections=projections),
            Space(len(components), NOTHING, range(sizes[0], sizes[-1] + 1)),
            inputs.X,
            components,
            sizes,
            spectrum=spectrum,
        )

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        """Score the leading components at each of the sizes in `start`."""
        objective.progress.expect(len(start))
        yield Step("prefixes", objective.score(Prefixes(np.arange(start[-1]), start)))

    def _keep(self, run: Run, best: Scores) -> None:
        super()._keep(run, best)
        assert isinstance(run.plan, _ComponentPlan)
        spectrum, (scores,) = run.plan.spectrum, run.objective.evaluations
        self._keep_components(spectrum, len(best.subset), len(run.plan.problem.rows))
        shares, sizes = spectrum.squares / spectrum.total, scores.batch.items
        self.history_ = {
            "n_components": sizes,
            "preserved_variance": np.cumsum(shares)[sizes - 1].clip(max=1),
            "score": scores.mean,
            "std": scores.std,
        }
        if run.plan.problem.scoring.is_accuracy:
            self.history_["error"] = 1 - scores.mean

    def _read_sizes(self) -> list[Any] | None:
        if self.sizes is None:
            return None
        sizes = list(self.sizes) if isinstance(self.sizes, Iterable) else [self.sizes]
        expected = "None, or positive counts and shares in (0, 1]"
        require(sizes and all(map(is_size, sizes)), "sizes", expected, self.sizes)
        return sizes

    def _outcome(self) -> str:
        return f"{PrincipalComponents._outcome(self)}, {SearchEstimator._outcome(self)}"
