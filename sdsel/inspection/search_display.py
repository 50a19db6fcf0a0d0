"""The plot of a search."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sdsel.core.messages import brief, number_format
from sdsel.core.types import Array, Estimator
from sdsel.extraction.pcacv import PCACV
from sdsel.inspection.plotting import ABOVE, Display, restyle, shorten
from sdsel.inspection.step_labels import label_steps
from sdsel.search.record import build_table, name_features
from sdsel.selection.searching import SearchingSelector

#: Beyond this many points, markers would merge into a band.
_MOST_MARKERS = 60
#: The deviation of fewer scores says nothing about the spread.
_LEAST_SPLITS = 3
_LABEL_WIDTH = 28
_KINDS = {"random": "cloud", "rank": "ranking"}
_START = {"color": "black", "fillstyle": "none", "markersize": 9}
_CHOICE = {"color": "C3", "markersize": 14, "zorder": 3, "clip_on": False}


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
    labels : list of str or None, default=None
        The name of each point, such as "+ age". Those that there is room for are drawn.
    in_sample : bool, default=False
        Whether the values are from the training rows, and not from validation rows.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The points.
    labels_ : list of matplotlib Annotation
        The labels that were drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, SearchDisplay
    >>> selector = ForwardSelector(random_state=0).fit(*load_wine(return_X_y=True))
    >>> SearchDisplay.from_estimator(selector).ax_.get_ylabel()
    '1-NN error on validation rows'
    """

    sizes: Array
    values: Array
    spread: Array
    choice: tuple[int, float]
    measure: str
    kind: str = "path"
    preserved_variance: Array | None = None
    labels: list[str | None] | None = None
    in_sample: bool = False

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
                f"{brief(estimator)}. A StabilitySelector has StabilityDisplay."
            )
        check_is_fitted(estimator)
        if isinstance(estimator, PCACV):
            table = estimator.history_
            sizes, size = table["n_components"], estimator.n_components_
        else:
            table = _path(estimator)
            sizes, size = table["n_features"], estimator.n_features_to_select_
        too_few = (estimator._n_splits_ or _LEAST_SPLITS) < _LEAST_SPLITS
        return cls(
            sizes=sizes,
            values=table.get("error", table["score"]),
            spread=np.zeros_like(table["std"]) if too_few else table["std"],
            choice=(size, getattr(estimator, "best_error_", estimator.best_score_)),
            measure=estimator._measure_,
            kind=_KINDS.get(table.get("move", [""])[-1], "path"),
            preserved_variance=table.get("preserved_variance"),
            labels=_labels(table) if "feature" in table else None,
            in_sample=estimator._in_sample_,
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
        named = any(self.labels or ())
        ax = self._axes(ax, figsize=(8, 4.8) if named else None)
        self._draw_points(ax, line)
        self._draw_spread(ax)
        self._draw_choice(ax)
        self._draw_frame(ax, named)
        self.labels_: list[Any] = []
        if named:
            self._draw_labels(ax, self.labels or [])
        return self

    def _draw_points(self, ax: Any, line: dict[str, Any]) -> None:
        style: dict[str, Any] = {
            "marker": "o" if len(self.sizes) <= _MOST_MARKERS else "",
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
            ax.plot(self.sizes[0], self.values[0], "s", label="start", **_START)

    def _draw_choice(self, ax: Any) -> None:
        size, value = self.choice
        shown = format(value, number_format(value))
        chosen = f"chosen: {size} {self._noun}{'s' * (size != 1)}, {shown}"
        ax.plot(size, value, "*", label=chosen, **_CHOICE)

    def _draw_frame(self, ax: Any, named: bool) -> None:
        """Add the axes' labels and scales, the variance kept and the legend."""
        across = "rank" if self.kind == "ranking" else f"number of {self._noun}s"
        rows = "the training rows" if self.in_sample else "validation rows"
        gap = " " if len(self.measure) < 25 else "\n"
        ax.set(xlabel=across, ylabel=f"{self.measure}{gap}on {rows}")
        # Otherwise the choice would sit on the axis, or the first names on each other.
        least, most = self.sizes.min(), self.sizes.max()
        crowded = named and most > max(_MOST_MARKERS, 10 * least)
        if crowded or most > 200 * self.choice[0]:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        handles = ax.get_legend_handles_labels()[0]
        if self.preserved_variance is not None:
            twin = ax.twinx()
            curve = self.sizes, self.preserved_variance
            handles += twin.plot(*curve, "--", color="0.4", label="variance kept")
            twin.set(ylabel="share of variance kept", ylim=(0, 1.02))
        ax.legend(handles=handles, ncols=4 if named else 2, **ABOVE)

    def _draw_spread(self, ax: Any) -> None:
        if not (self.spread > 0).any():
            return
        low, high = self.values - self.spread, self.values + self.spread
        if self._is_error:
            low, high = low.clip(min=0), high.clip(max=1)
        style = {
            "color": self.line_.get_color(),
            "alpha": 0.2,
            "label": "± std over splits",
        }
        best = self._best_of_each_size()
        if self.kind == "cloud" or len(best) == 1:
            ax.vlines(self.sizes, low, high, **style)
        else:
            ax.fill_between(
                self.sizes[best], low[best], high[best], linewidth=0, **style
            )

    def _draw_labels(self, ax: Any, labels: list[str | None]) -> None:
        """Name the best step of each size, as far as there is room."""
        named = [i for i in self._best_of_each_size() if labels[i]]
        above = None
        if len(np.unique(self.sizes)) < len(self.sizes):
            # The path doubles back, so only the side of the better scores is free.
            above, (low, high) = not self._is_error, ax.get_ylim()
            room = (high - low) / 3
            ax.set_ylim((low, high + room) if above else (low - room, high))
        points = np.column_stack([self.sizes, self.values])[named]
        texts = [str(labels[i]) for i in named]
        self.labels_ = label_steps(ax, points, texts, self.choice[0], above)
        if len(self.labels_) < (total := sum(map(bool, labels))):
            ax.set_xlabel(f"{ax.get_xlabel()} ({len(self.labels_)} of {total} named)")

    def _best_of_each_size(self) -> Array:
        losses = self.values if self._is_error else -self.values
        order = np.lexsort((losses, self.sizes))
        return order[np.diff(self.sizes[order], prepend=-1) > 0]

    @property
    def _is_error(self) -> bool:
        return self.measure.endswith(" error")

    @property
    def _noun(self) -> str:
        return "feature" if self.preserved_variance is None else "component"


def _labels(table: dict[str, Any]) -> list[str | None]:
    """Name each step. A prefix that adds several features is named by its last."""
    signs = {"add": "+ ", "prefix": "+ ", "remove": "\N{MINUS SIGN} "}
    jumps = np.diff(table["n_features"], prepend=0) > 1
    names = [name for name in table["feature"] if name is not None]
    distinct = list(dict.fromkeys(names))
    short = dict(zip(distinct, shorten(distinct, _LABEL_WIDTH), strict=True))
    return [
        name
        and ("up to " if move == "prefix" and jump else signs.get(move, ""))
        + short[name]
        for move, name, jump in zip(table["move"], table["feature"], jumps, strict=True)
    ]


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
    path = {
        name: np.concatenate(
            [np.asarray(table[name])[: int(joins)], np.asarray(column)[prefixes]]
        )
        for name, column in tried.items()
    }
    record = selector._record()
    last = record["owners"][selector.order_[path["n_features"] - 1]]
    moves = ["prefix"] * len(last)
    return path | {"move": moves, "feature": name_features(record)[last].tolist()}
