"""The result of :func:`sdsel.assess`, and its report."""

import textwrap
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sdsel.core import html
from sdsel.core.messages import listing, number_format
from sdsel.core.migrations import Versioned
from sdsel.core.types import Array

_CONFIDENCE = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assessment(Versioned):
    """What repeating a selection inside outer folds showed. Print it for a report.

    Attributes
    ----------
    scores : ndarray of shape (n_folds,)
        The selection's score on rows that it never saw.
    baseline_scores : ndarray of shape (n_folds,)
        The score of all features on the same rows. NaN if the estimator failed.
    selection_scores : ndarray of shape (n_folds,)
        What each search claimed, by its own estimator and scoring. NaN if it has none.
    n_features : ndarray of shape (n_folds,)
        How many features or components each fold kept.
    subsets : list of tuple or None
        Each fold's choice, as positions in `feature_names`. None for a projection.
    frequency : ndarray of shape (n_features,) or None
        The share of the folds that chose each feature. None for a projection.
    mean_steps, mean_gains : ndarray of shape (n_features,)
        Over the folds that chose a feature, the mean step at which it was added, and
        what it added to the validation score. NaN if the search does not add features.
    stability : float
        Nogueira's index: 1 if all folds agree, and near 0 for random choices. NaN for
        a projection or a single fold.
    feature_names : ndarray of shape (n_features,)
        The input's names, or ``x0, x1, ...``. Behind a step that mixes the columns,
        such as PCA, they are the names of that step's output.
    measure : str
        What the scores are, such as "1-NN error".
    is_accuracy : bool
        Whether one minus a score is an error rate, which the report then shows.
    same_measure : bool
        Whether the search used that measure too. Only then is its claim shown.
    held_out_ratio : float
        Validation rows per training row in the outer folds.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, assess
    >>> result = assess(ForwardSelector(), *load_wine(return_X_y=True), random_state=0)
    >>> print(result.scores.mean().round(2), result.baseline_scores.mean().round(2))
    0.95 0.96
    """

    scores: Array
    baseline_scores: Array
    selection_scores: Array
    n_features: Array
    subsets: list[tuple[int, ...]] | None
    frequency: Array | None
    mean_steps: Array
    mean_gains: Array
    stability: float
    feature_names: Array
    measure: str
    is_accuracy: bool
    same_measure: bool
    held_out_ratio: float

    def __repr__(self) -> str:
        folds, form = f"{len(self.scores)} outer folds", number_format(self.scores)
        lines = [f"{self.measure}, mean +/- standard deviation of {folds}"]
        for label, figures in self._figures().items():
            mean, spread = figures.mean(), figures.std()
            lines.append(f"  {label:<31}{mean:{form}} +/- {spread:{form}}")
        notes = [self._sizes(), self._verdict()]
        if self.frequency is not None:
            order = self._by_frequency()
            usual = self.feature_names[order[self.frequency[order] > 0.5]]
            notes.insert(1, f"Chosen by most folds: {listing(usual, 8) or 'none'}.")
        return "\n".join(lines + [textwrap.fill(note, 80) for note in notes])

    def _repr_html_(self) -> str:
        figures, form = self._figures(), number_format(self.scores)
        scores = [
            html.texts("", figures),
            html.numbers("mean", map(np.mean, figures.values()), form),
            html.numbers("standard deviation", map(np.std, figures.values()), form),
        ]
        return html.view(
            f"{self.measure} in {len(self.scores)} outer folds",
            html.table(scores, marked=[0]),
            html.paragraph(self._verdict()),
            html.paragraph(self._sizes()),
            self._frequency_table(),
        )

    def _frequency_table(self) -> str:
        if self.frequency is None:
            return ""
        order, n_folds = self._by_frequency(), len(self.scores)
        order = order[np.lexsort((self.mean_steps[order], -self.frequency[order]))]
        shares, additions = self.frequency[order], []
        if not np.isnan(self.mean_steps).all():
            gains = self.mean_gains[order]
            additions = [
                html.numbers("mean step", self.mean_steps[order], ".1f"),
                html.numbers("mean gain", gains, f"+z{number_format(gains)}"),
            ]
        counts = (f"{share * n_folds:.0f} of {n_folds}" for share in shares)
        return html.table(
            [
                html.names("feature", self.feature_names[order]),
                html.texts("folds that chose it", counts),
                html.bars(shares, full=1),
                *additions,
            ]
        )

    def _sizes(self) -> str:
        fewest, most = self.n_features.min(), self.n_features.max()
        kept = f"{fewest}" if fewest == most else f"{fewest} to {most}"
        if self.frequency is None:
            return f"Kept {kept} components of {len(self.feature_names)} features."
        return (
            f"Kept {kept} of {len(self.feature_names)} features, with stability "
            f"{self.stability:z.2f} (1 is always the same choice, 0 is chance)."
        )

    def _by_frequency(self) -> Array:
        """Return the features that some fold chose, the most frequent first."""
        assert self.frequency is not None
        order = np.argsort(-self.frequency, kind="stable")
        return order[: np.count_nonzero(self.frequency)]

    def _figures(self) -> dict[str, Array]:
        """Return the scores that exist, as errors where those are defined."""
        named = {
            "reduced, on unseen rows": self.scores,
            "all features, on unseen rows": self.baseline_scores,
        }
        if self.same_measure:
            named["claimed by the search"] = self.selection_scores
        return {
            label: 1 - scores if self.is_accuracy else scores
            for label, scores in named.items()
            if not np.isnan(scores).any()
        }

    def _verdict(self) -> str:
        gains, n_folds = self.scores - self.baseline_scores, len(self.scores)
        if np.isnan(gains).any():
            return (
                "There is nothing to compare with: the estimator fails on all features."
            )
        if n_folds < 2:
            return "One outer fold cannot tell whether selection helped."
        # Nadeau and Bengio's correction, as the folds share training rows.
        error = gains.std(ddof=1) * np.sqrt(1 / n_folds + self.held_out_ratio)
        margin = stats.t.ppf((1 + _CONFIDENCE) / 2, n_folds - 1) * error
        gain = gains.mean()
        side = "worse" if gain < 0 else "better"
        form = number_format(self.scores)
        figures = (
            f"{abs(gain):{form}} {side} than all features, give or take {margin:{form}}"
        )
        if abs(gain) <= margin + 1e-12 * abs(self.scores).max():
            return f"Selection made no clear difference: {figures}."
        return f"Selection {'helped' if gain > 0 else 'hurt'}: {figures}."
