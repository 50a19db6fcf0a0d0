"""The selector that tries everything."""

from dataclasses import dataclass
from decimal import Decimal

from sdsel.core.parameters import require_count
from sdsel.core.types import Array
from sdsel.evaluation.objective import Objective
from sdsel.search.sampling import exhaustive
from sdsel.search.space import Search, Space
from sdsel.selection.searching import SearchingSelector


@dataclass(repr=False, eq=False, kw_only=True)
class ExhaustiveSelector(SearchingSelector):
    """Score every subset of the allowed sizes, and return the best.

    Parameters
    ----------
    estimator, scoring, criterion, cv : optional
        How subsets are judged, as for :class:`ForwardSelector`.
    n_features_to_select, parsimony, fixed, feature_groups : optional
        Which subsets may be returned, likewise.
    random_state, n_jobs, verbose : optional
        Likewise.
    max_subsets : int, default=1_000_000
        Refuse at once if there are more subsets than this.

    Attributes
    ----------
    history_ : dict
        A row for the best subset of each size. The other attributes are those of
        :class:`ForwardSelector`, without ``order_``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ExhaustiveSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> selector = ExhaustiveSelector(n_features_to_select=(1, 3), random_state=0)
    >>> selector.fit(X, y).summary()
    'ExhaustiveSelector 13 -> 3 features, 1-NN error 0.047'
    """

    max_subsets: int = 1_000_000

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_count(self.max_subsets, "max_subsets")

    def _search(self, objective: Objective, space: Space, start: Array) -> Search:
        count = space.count()
        if count > self.max_subsets:
            shown = f"{count:,}" if count < 10**21 else f"{Decimal(count):.2e}"
            raise ValueError(
                f"An exhaustive search would score {shown} subsets, more than "
                f"max_subsets={self.max_subsets:,}. Raise it, narrow "
                "n_features_to_select or use another search."
            )
        return exhaustive(objective, space)
