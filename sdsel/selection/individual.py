"""The selector that ranks features one by one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdsel.core.types import Array
from sdsel.evaluation.objective import Objective
from sdsel.search.ranking import fixed_first, individual
from sdsel.search.run import Run
from sdsel.search.space import Search, Space
from sdsel.selection.searching import SearchingSelector


@dataclass(repr=False, eq=False, kw_only=True)
class IndividualSelector(SearchingSelector):
    """Rank the features by their score alone, and keep the first.

    This is quick, but misses features that only help together.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose : optional
        Likewise.
    n_features_to_select : "best", int, float or (min, max), default=1
        How many to keep. With "best" or a pair, the best prefix of the ranking.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each column's score alone, or that of its group. NaN for a constant, a copy
        or a failure.
    order_ : ndarray
        The fixed columns, then the others from best to worst.
    history_ : dict
        A row for each feature, best first. The other attributes are those of
        :class:`ForwardSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import IndividualSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> IndividualSelector(n_features_to_select=3, random_state=0).fit(X, y).summary()
    'IndividualSelector 13 -> 3 features, 1-NN error 0.272'
    """

    n_features_to_select: str | float | tuple[float, float] = 1

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        return individual(objective, space)

    def _path_attributes(self, run: Run) -> dict[str, Any]:
        ranked, units = run.steps[0].rows, run.objective.units
        scores = np.full(len(units) + 1, np.nan)  # the last is for columns left out
        scores[ranked.batch.items] = ranked.mean
        order = fixed_first(run.space, ranked.batch.items)
        return {"scores_": scores[units.unit_of], "order_": units.columns(order)}
