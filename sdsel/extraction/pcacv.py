"""PCA whose size is chosen by an estimator's validation score."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sdsel.core.base import all_or_nothing
from sdsel.core.batches import Prefixes
from sdsel.core.linalg import leading_signs, project
from sdsel.core.metrics import ACCURACIES
from sdsel.core.parameters import is_whole, require, require_flag
from sdsel.core.tables import as_numbers
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.engines.choose import choose_engine
from sdsel.engines.folds import Folds
from sdsel.evaluation.callbacks import Tasks, tears_down_callbacks
from sdsel.evaluation.objective import open_objective
from sdsel.evaluation.settings import describe_measure, score_attributes
from sdsel.evaluation.units import Units
from sdsel.evaluation.validated import Validated
from sdsel.extraction.pca import PrincipalComponents, count_components, is_size
from sdsel.extraction.spectrum import decompose


@dataclass(repr=False, eq=False)
class PCACV(PrincipalComponents, Validated):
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
        None is ``HoldOut(0.5)``.
    scoring, parsimony, random_state, n_jobs, verbose : optional
        As for :class:`ForwardSelector`.

    Attributes
    ----------
    history_ : dict
        For each size tried: ``n_components``, ``preserved_variance``, ``score``,
        ``std`` and, for accuracies, ``error``.
    best_score_, best_error_, engine_
        As for :class:`ForwardSelector`. The other attributes are those of :class:`PCA`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from sdsel import PCACV
    >>> X, y = load_digits(return_X_y=True)
    >>> pca = PCACV(LinearDiscriminantAnalysis(), parsimony=0.01, random_state=0)
    >>> pca.fit(X, y).summary()
    'PCACV 64 -> 20, 89% of variance, LinearDiscriminantAnalysis error 0.062'
    """

    estimator: Estimator = None
    _: KW_ONLY
    sizes: Iterable[float] | float | None = None
    whiten: bool = False
    scoring: str | Callable[..., Any] | None = None
    cv: Any = None
    parsimony: float | str = 0.0
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    _validation_fraction: ClassVar[float] = 0.5

    @tears_down_callbacks
    @all_or_nothing
    def fit(
        self,
        X: Table,
        y: Any,
        *,
        X_val: Table = None,
        y_val: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Choose the number of components, and find them.

        Parameters
        ----------
        X, y, X_val, y_val, groups, **params
            As for :meth:`ForwardSelector.fit`.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        require_flag(self.whiten, "whiten")
        asked = self._read_sizes()
        tasks = Tasks(self, X, y)
        table = self._learn_columns(X)
        X = self._read_numbers(table)
        job = self._make_job(X, y, X_val, y_val, groups, params)
        spectrum = decompose(table, X)
        shares = spectrum.squares / spectrum.total
        folds, sizes = self._project(table, job.folds, asked, shares)

        engine, order = choose_engine(replace(job, folds=folds)), np.arange(sizes[-1])
        with open_objective(engine, Units(order), self, tasks) as objective:
            objective.progress.expect(len(sizes))
            scores = objective.score(Prefixes(order, sizes))
            best = objective.choose(range(sizes[-1] + 1), self.parsimony)
            if best is None:
                objective.raise_failure()

        self._keep(spectrum, len(best.subset), len(X))
        self.engine_ = engine.name
        self._measure_ = describe_measure(job.estimator, job.scoring)
        self.__dict__.update(score_attributes(best.score, job.scoring))
        self.history_ = {
            "n_components": sizes,
            "preserved_variance": np.cumsum(shares)[sizes - 1].clip(max=1),
            "score": scores.mean,
            "std": scores.std,
            **({"error": 1 - scores.mean} if job.scoring in ACCURACIES else {}),
        }
        tasks.end()
        return self

    def _read_numbers(self, X: Table) -> Table:
        return as_numbers(X)

    def _read_sizes(self) -> list[Any] | None:
        if self.sizes is None:
            return None
        sizes = list(self.sizes) if isinstance(self.sizes, Iterable) else [self.sizes]
        expected = "None, or positive counts and shares in (0, 1]"
        require(sizes and all(map(is_size, sizes)), "sizes", expected, self.sizes)
        return sizes

    def _project(
        self, table: Table, folds: Folds, asked: list[Any] | None, shares: Array
    ) -> tuple[Folds, Array]:
        """Learn each fold's projection, and find the sizes that all of them have."""
        counts = [count_components(size, shares) for size in asked or [None]]
        rank, projections = len(shares), []
        for train, _ in folds.splits:
            own = decompose(table, folds.rows.X[train], lambda _: max(counts))
            rank = min(rank, len(own.squares))
            scale = np.sqrt((len(train) - 1) / own.squares) if self.whiten else 1.0
            weights = own.axes.T * (scale * leading_signs(own.axes))
            projections.append(partial(_project_exactly, own.mean, weights))
        largest = max(filter(is_whole, asked or ()), default=0)
        if largest > rank:
            raise ValueError(
                f"sizes asks for {largest} components, but the training rows of a "
                f"split have only {rank} direction(s) of variance, in "
                f"{self.n_features_in_} feature(s)."
            )
        sizes = np.unique(np.minimum(counts, rank)) if asked else np.arange(1, rank + 1)
        return replace(folds, projections=projections), sizes

    def _outcome(self) -> str:
        return f"{PrincipalComponents._outcome(self)}, {Validated._outcome(self)}"


def _project_exactly(mean: Array, weights: Array, X: Array) -> Array:
    return project(X.astype(np.float64, copy=False), mean, weights)
