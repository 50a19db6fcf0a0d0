"""The plot of an assessment."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdsel.core.parameters import require_count
from sdsel.inspection.assessment import Assessment
from sdsel.inspection.plotting import ABOVE, Display, label_frequencies


@dataclass(eq=False, repr=False)
class AssessmentDisplay(Display):
    """The scores of the outer folds, beside the features that they chose most often.

    Make one with :meth:`from_assessment`.

    Parameters
    ----------
    assessment : Assessment
        The result of :func:`assess`.

    Attributes
    ----------
    ax_ : pair of matplotlib Axes
        The axes of the scores and of the features.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import AssessmentDisplay, ForwardSelector, assess
    >>> result = assess(ForwardSelector(), *load_wine(return_X_y=True), random_state=0)
    >>> AssessmentDisplay.from_assessment(result).ax_[0].get_ylabel()
    '1-NN error'
    """

    assessment: Assessment

    @classmethod
    def from_assessment(
        cls, assessment: Assessment, *, ax: Any = None, max_features: int = 20
    ) -> Self:
        """Plot an assessment.

        Parameters
        ----------
        assessment : Assessment
            The result of :func:`assess`.
        ax : pair of matplotlib Axes, default=None
            Where to draw. None makes a new figure, and one Axes gets only the scores.
        max_features : int, default=20
            The most features to name.

        Returns
        -------
        AssessmentDisplay
            The drawn display.
        """
        return cls(assessment).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax, max_features : optional
            As for :meth:`from_assessment`.

        Returns
        -------
        AssessmentDisplay
            Itself.
        """
        require_count(max_features, "max_features")
        scores_ax, *others = np.ravel(self._axes(ax, ncols=2, figsize=(10, 4.6)))
        self._draw_scores(scores_ax)
        if others and self.assessment.frequency is None:
            self._draw_sizes(others[0])
        elif others:
            self._draw_frequency(others[0], max_features)
        return self

    def _draw_scores(self, ax: Any) -> None:
        figures = self.assessment._figures()
        values, x = np.array(list(figures.values())), np.arange(len(figures))
        folds = ax.plot(x, values, "o-", color="0.6", linewidth=0.6, markersize=4)
        (means,) = ax.plot(
            x, values.mean(axis=1), "_", color="C3", markersize=36, markeredgewidth=3
        )
        ax.set_xticks(
            x, [label.replace(", ", ",\n").replace(" by", "\nby") for label in figures]
        )
        ax.set(ylabel=self.assessment.measure, xlim=(-0.5, len(x) - 0.5))
        labels = ["outer fold", "mean"]
        ax.legend([folds[0], means], labels, markerscale=0.6, ncols=2, **ABOVE)

    def _draw_frequency(self, ax: Any, max_features: int) -> None:
        frequency, names = self.assessment.frequency, self.assessment.feature_names
        assert frequency is not None
        shown = self.assessment._by_frequency()[:max_features]
        ax.barh(np.arange(len(shown)), frequency[shown])
        label_frequencies(ax, frequency, names, shown, self.assessment.stability)
        ax.set(xlabel="share of the folds that chose it")

    def _draw_sizes(self, ax: Any) -> None:
        counts = self.assessment.n_features
        ax.bar(np.arange(1, len(counts) + 1), counts)
        ax.set(xlabel="outer fold", ylabel="components kept")
        ax.locator_params(integer=True)
