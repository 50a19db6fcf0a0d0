"""The plot of classes in the first components."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from sdsel.core.messages import percent
from sdsel.core.types import Array, Estimator, Table
from sdsel.inspection.plotting import AS_TEXT, Display, restyle, shorten
from sdsel.tables.reading import as_numbers, as_table, take_columns
from sdsel.tables.targets import could_be_labels, read_targets

_MARKERS = "os^D"
_N_COLOURS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class ProjectionDisplay(Display):
    """The classes in the first two components, or a histogram if there is only one.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 1) or (n_samples, 2)
        The projected rows.
    names : list of str
        The label of each component.
    y : ndarray of shape (n_samples,), default=None
        The classes, or a quantity to show as a colour scale. Beyond 40 classes there
        is no legend.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdsel import LDA, ProjectionDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> ProjectionDisplay.from_estimator(LDA().fit(X, y), X, y).ax_.get_xlabel()
    'lda0 (99%)'
    """

    points: Array
    names: list[str]
    y: Array | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: Any = None,
        *,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Project some rows and plot them.

        Parameters
        ----------
        estimator : transformer or Pipeline
            A fitted transformer.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            Their classes.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **style : dict
            Passed to ``scatter``, or to ``hist`` for one component.

        Returns
        -------
        ProjectionDisplay
            The drawn display.
        """
        output = as_table(estimator.transform(X))
        points = as_numbers(take_columns(output, np.arange(min(2, output.shape[1]))))
        try:
            names = shorten(estimator.get_feature_names_out()[:2])
        except AttributeError:  # some step does not name its output
            names = [f"component {j}" for j in range(points.shape[1])]
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        if hasattr(last, "explained_variance_ratio_"):
            shares = last.explained_variance_ratio_
            names = [
                f"{name} ({percent(share)})"
                for name, share in zip(names, shares, strict=False)
            ]
        y = None if y is None else read_targets(y, len(points))
        return cls(points=points, names=names, y=y).plot(ax, **style)

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **style : dict
            Passed to ``scatter``, or to ``hist`` for one component.

        Returns
        -------
        ProjectionDisplay
            Itself.
        """
        y = np.zeros(len(self.points)) if self.y is None else self.y
        classes, codes = np.unique(y, return_inverse=True)
        many = len(classes) > len(_MARKERS) * _N_COLOURS
        is_quantity = not could_be_labels(y) or (many and y.dtype.kind in "iuf")
        labels = [] if self.y is None or many or is_quantity else shorten(classes, 24)
        n_columns = -(-len(labels) // 20)
        legend_inches = n_columns * (0.7 + 0.08 * max(map(len, labels), default=0))
        ax = self._axes(ax, figsize=(5.8 + legend_inches, 4.8))
        dots = {"s": np.clip(12_000 / len(y), 3, 24), "alpha": 0.7, "linewidth": 0}

        x, *others = self.points.T
        ax.set_xlabel(self.names[0], **AS_TEXT)
        ax.set_ylabel(self.names[1] if others else "y", **AS_TEXT)
        if not others and (is_quantity or len(classes) > _N_COLOURS):
            ax.scatter(x, y if is_quantity else codes, **restyle(dots, style))
            if not is_quantity:
                ax.set_yticks(range(len(labels)), labels, **AS_TEXT)
            return self
        if is_quantity:
            cloud = ax.scatter(x, *others, **restyle(dots, {"c": y} | style))
            self.figure_.colorbar(cloud, label="y")
            return self

        handles, edges = [], np.histogram_bin_edges(x, 30)
        for code in range(len(classes)):
            rows = self.points[codes == code]
            colour = {"color": f"C{code % _N_COLOURS}"}
            if others:
                marker = {"marker": _MARKERS[code // _N_COLOURS % len(_MARKERS)]}
                handle = ax.scatter(*rows.T, **restyle(dots | marker | colour, style))
            else:
                bars = {"bins": edges, "alpha": 0.5, "histtype": "stepfilled"}
                handle = ax.hist(rows[:, 0], **restyle(bars | colour, style))[2][0]
                ax.set_ylabel("rows")
            handles.append(handle)
        if labels:
            legend = ax.legend(
                handles,
                ["class"] * len(labels),
                loc="upper left",
                bbox_to_anchor=(1, 1),
                ncols=n_columns,
                markerscale=np.sqrt(36 / dots["s"]),
                frameon=False,
            )
            # Set afterwards, as some releases hide a label that starts with "_".
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set(text=label, **AS_TEXT)
        return self
