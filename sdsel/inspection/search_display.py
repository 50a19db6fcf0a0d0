"""The plot of a search."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sdsel.core.types import Array, Estimator
from sdsel.extraction.pcacv import PCACV
from sdsel.inspection.plotting import Display, restyle
from sdsel.search.record import build_table
from sdsel.selection.searching import SearchingSelector

#: Beyond this many points, markers would merge into a band.
_MOST_MARKERS = 60
_KINDS = {"random": "cloud", "rank": "ranking"}


@dataclass(eq=False, repr=False, kw_only=True)
class SearchDisplay(Display):
    """The error or score against the size, with the path, the spread and the choice.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    sizes, values, spread : ndarray of shape (n_points,)
        Each point's size, its error or score, and the standard deviation over splits.
    choice : (int, float)
        The size and value of the result.
    measure : str
        The label of the values.
    kind : {"path", "cloud", "ranking"}, default="path"
        Whether the points follow each other, are unrelated, or are single features.
    preserved_variance : ndarray of shape (n_points,), default=None
        For principal components, the share of the variance at each size.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The points.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, SearchDisplay
    >>> selector = ForwardSelector(random_state=0).fit(*load_wine(return_X_y=True))
    >>> SearchDisplay.from_estimator(selector).ax_.get_ylabel()
    '1-NN error'
    """

    sizes: Array
    values: Array
    spread: Array
    choice: tuple[int, float]
    measure: str
    kind: str = "path"
    preserved_variance: Array | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, *, ax: Any = None, **line: Any
    ) -> Self:
        """Plot a fitted search.

        Parameters
        ----------
        estimator : searching selector or PCACV
            A fitted estimator.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **line : dict
            Properties of the line.

        Returns
        -------
        SearchDisplay
            The drawn display.
        """
        if not isinstance(estimator, SearchingSelector | PCACV):
            raise ValueError(
                "SearchDisplay needs a searching selector or a PCACV, got "
                f"{estimator!r}."
            )
        check_is_fitted(estimator)
        if isinstance(estimator, PCACV):
            table = estimator.history_
            sizes = "n_components"
            size = estimator.n_components_
        else:
            table = _path(estimator)
            sizes = "n_features"
            size = estimator.n_features_to_select_
        return cls(
            sizes=table[sizes],
            values=table.get("error", table["score"]),
            spread=table["std"],
            choice=(size, getattr(estimator, "best_error_", estimator.best_score_)),
            measure=estimator._measure_,
            kind=_KINDS.get(table.get("move", [""])[-1], "path"),
            preserved_variance=table.get("preserved_variance"),
        ).plot(ax, **line)

    def plot(self, ax: Any = None, **line: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **line : dict
            Properties of the line.

        Returns
        -------
        SearchDisplay
            Itself.
        """
        ax, few = self._axes(ax), len(self.sizes) <= _MOST_MARKERS
        style: dict[str, Any] = {
            "marker": "o" if few else "",
            "markersize": 4,
            "label": "search path",
        }
        if self.kind == "ranking":
            style["label"] = "each feature alone, best first"
        elif self.kind == "cloud":
            style |= {
                "marker": "o",
                "linestyle": "",
                "alpha": 0.5,
                "label": "subsets tried",
            }
        (self.line_,) = ax.plot(self.sizes, self.values, **restyle(style, line))
        if self.kind == "path" and (np.diff(self.sizes) < 0).any():
            start = self.sizes[0], self.values[0]
            ax.plot(
                *start,
                "s",
                color="black",
                fillstyle="none",
                markersize=9,
                label="start",
            )
        self._draw_spread(ax)
        size, value = self.choice
        noun = "feature" if self.preserved_variance is None else "component"
        chosen = f"chosen: {size} {noun}{'s' * (size != 1)}, {value:.3g}"
        ax.plot(
            size,
            value,
            "*",
            color="C3",
            markersize=14,
            label=chosen,
            zorder=3,
            clip_on=False,
        )
        across = "rank" if self.kind == "ranking" else f"number of {noun}s"
        ax.set(xlabel=across, ylabel=self.measure)
        if self.sizes.max() > 200 * size and self.sizes.max() > 200:
            ax.set_xscale("log")  # or the choice would sit on the axis
        else:
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        handles = ax.get_legend_handles_labels()[0]
        if self.preserved_variance is not None:
            twin = ax.twinx()
            handles += twin.plot(
                self.sizes,
                self.preserved_variance,
                "--",
                color="0.4",
                label="variance kept",
            )
            twin.set(ylabel="share of variance kept", ylim=(0, 1.02))
        ax.legend(
            handles=handles,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=2,
            frameon=False,
        )
        return self

    def _draw_spread(self, ax: Any) -> None:
        if not (self.spread > 0).any():
            return
        low, high = self.values - self.spread, self.values + self.spread
        if self.measure.endswith(" error"):
            low, high = low.clip(min=0), high.clip(max=1)
        style = {
            "color": self.line_.get_color(),
            "alpha": 0.2,
            "label": "± std over splits",
        }
        steps = np.diff(self.sizes)
        if (
            self.kind != "cloud"
            and len(steps)
            and ((steps > 0).all() or (steps < 0).all())
        ):
            ax.fill_between(self.sizes, low, high, linewidth=0, **style)
        else:
            ax.vlines(self.sizes, low, high, **style)


def _path(selector: SearchingSelector) -> dict[str, Any]:
    """Return the history, or for a ranking the prefixes if it tried several."""
    table = build_table(selector._record(), "history", subsets=False)
    if table["move"][0] != "rank":
        return table
    tried = selector.get_evaluations(subsets=False)
    prefixes = np.flatnonzero(np.array(tried["move"]) == "prefixes")
    if len(prefixes) < 2:
        return table | {"n_features": np.cumsum(table["n_features"])}
    # The best single feature is the prefix of size 1, and was scored only once.
    leads = selector.order_[0] == np.nanargmax(selector.scores_)
    joins = leads and tried["n_features"][prefixes[0]] == 2
    return {
        name: np.concatenate(
            [np.asarray(table[name])[: int(joins)], np.asarray(column)[prefixes]]
        )
        for name, column in tried.items()
    }
