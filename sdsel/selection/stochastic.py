"""The selectors that start from random subsets."""

from dataclasses import dataclass
from typing import Any

from sdsel.core.parameters import require_count
from sdsel.core.types import Array
from sdsel.evaluation.objective import Objective
from sdsel.evaluation.scores import Scores
from sdsel.search.genetic import genetic
from sdsel.search.sampling import random_search
from sdsel.search.space import Search, Space, Step
from sdsel.search.sweeps import floating
from sdsel.selection.searching import SearchingSelector


@dataclass(repr=False, eq=False, kw_only=True)
class RandomSelector(SearchingSelector):
    """Score random subsets, and return the best.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose : optional
        Likewise.
    n_subsets : int, default=200
        How many distinct subsets to draw, or all if there are fewer. Their sizes are
        uniform over those that `n_features_to_select` allows.

    Attributes
    ----------
    history_ : dict
        A row for each subset. The other attributes are those of
        :class:`ForwardSelector`, without ``order_``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import RandomSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> RandomSelector(random_state=0).fit(X, y).summary()
    'RandomSelector 13 -> 5 features, 1-NN error 0.045'
    """

    n_subsets: int = 200

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.n_subsets, "n_subsets")

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return random_search(objective, space, self.n_subsets, self._random())


@dataclass(repr=False, eq=False, kw_only=True)
class FloatingSelector(SearchingSelector):
    """Sweep backward and forward in turn, each time from the best subset so far.

    This is the floating search of the perClass manual. It stops at the first sweep
    that finds nothing better, but always tries both directions.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose : optional
        Likewise.
    initial : features or selector, default=None
        The subset to start from. None is the winner of a random search.
    n_subsets : int, default=200
        The number of subsets in that random search.
    max_sweeps : int, default=None
        Stop after this many sweeps.

    Attributes
    ----------
    history_ : dict
        A row for the start, and for the best subset on each sweep. The other
        attributes are those of :class:`ForwardSelector`, without ``order_``.

    See Also
    --------
    SequentialFloatingSelector : Pudil's search, which mlxtend calls floating.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import FloatingSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> FloatingSelector(random_state=0).fit(X, y).summary()
    'FloatingSelector 13 -> 6 features, 1-NN error 0.037'
    """

    initial: Any = None
    n_subsets: int = 200
    max_sweeps: int | None = None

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

    def _start(self, steps: list[Step]) -> Scores:
        return steps[0].rows


@dataclass(repr=False, eq=False, kw_only=True)
class GeneticSelector(SearchingSelector):
    """Evolve a population of subsets, and return the best that was scored.

    The first population is random. Parents win tournaments of three, a child takes
    each feature from either parent and has one flipped on average, and the best
    subset always survives.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose : optional
        Likewise.
    population_size : int, default=50
        The number of subsets in a generation.
    n_generations : int, default=40
        The most generations after the first population.
    patience : int or None, default=10
        Stop after this many generations with no new best.
    initial : features or selector, default=None
        A subset to put into the first population.

    Attributes
    ----------
    history_ : dict
        A row for `initial` or else the best of the first population, and for the best
        of each generation. The other attributes are those of :class:`ForwardSelector`,
        without ``order_``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import GeneticSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> GeneticSelector(random_state=0).fit(X, y).summary()
    'GeneticSelector 13 -> 6 features, 1-NN error 0.037'
    """

    population_size: int = 50
    n_generations: int = 40
    patience: int | None = 10
    initial: Any = None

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
