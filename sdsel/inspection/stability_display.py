"""The plot of a stability selection."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sdsel.core.parameters import require, require_count
from sdsel.core.types import Array, Estimator
from sdsel.inspection.plotting import Display, label_frequencies
from sdsel.selection.stability import StabilitySelector


@dataclass(eq=False, repr=False, kw_only=True)
class StabilityDisplay(Display):
    """How often each feature was chosen, with the kept ones marked.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    frequency : ndarray of shape (n_features,)
        The share of the fits that chose each column.
    support : ndarray of shape (n_features,)
        The mask of the kept columns.
    feature_names : ndarray of shape (n_features,)
        The columns' names.
    stability : float
        How alike the fits' choices were.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import StabilityDisplay, StabilitySelector
    >>> selector = StabilitySelector(n_resamples=5).fit(*load_wine(return_X_y=True))
    >>> StabilityDisplay.from_estimator(selector).ax_.get_xlabel()
    'share of the subsamples that chose it'
    """

    frequency: Array
    support: Array
    feature_names: Array
    stability: float

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, *, ax: Any = None, max_features: int = 20
    ) -> Self:
        """Plot a fitted stability selection.

        Parameters
        ----------
        estimator : StabilitySelector
            A fitted selector.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=20
            The most features to name.

        Returns
        -------
        StabilityDisplay
            The drawn display.
        """
        valid = isinstance(estimator, StabilitySelector)
        require(valid, "estimator", "a StabilitySelector", estimator)
        check_is_fitted(estimator)
        return cls(
            frequency=estimator.frequency_,
            support=estimator.support_,
            feature_names=estimator._names(),
            stability=estimator.stability_,
        ).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=20
            The most features to name.

        Returns
        -------
        StabilityDisplay
            Itself.
        """
        require_count(max_features, "max_features")
        ax, order = self._axes(ax), np.lexsort((~self.support, -self.frequency))
        shown = order[: min(max_features, np.count_nonzero(self.frequency))]
        kept = self.support[shown]
        for rows, label, color in (kept, "kept", "C0"), (~kept, "left out", "0.75"):
            if rows.any():
                widths = self.frequency[shown[rows]]
                ax.barh(np.flatnonzero(rows), widths, color=color, label=label)
        label_frequencies(ax, self.frequency, self.feature_names, shown, self.stability)
        ax.set(xlabel="share of the subsamples that chose it")
        ax.legend(loc="lower right")
        return self
