"""The selector that keeps every column that bears on the target."""

from contextlib import closing
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdsel.core import html
from sdsel.core.messages import warn
from sdsel.core.parameters import is_real, require, require_count
from sdsel.core.threads import Threads
from sdsel.core.types import Array, Seed, Table
from sdsel.evaluation.settings import check_settings, draw_seed
from sdsel.inspection.plotting import AS_TEXT, pyplot, shorten
from sdsel.relevance.alone import rate_alone
from sdsel.relevance.inputs import (
    as_targets,
    find_units,
    read_columns,
    warn_of_like_neighbors,
)
from sdsel.relevance.study import Study
from sdsel.relevance.together import rate_together
from sdsel.selection.selector import Selector
from sdsel.tables.suspects import warn_of_misaligned_index, warn_of_row_counters
from sdsel.tables.targets import read_groups, read_targets
from sdsel.tables.transformer import all_or_nothing

#: The share of the error rate that goes to the test of each column alone.
_ALONE = 0.75


class RelevanceSelector(Selector):
    """Keep every column that bears on the target, with a bound on false discoveries.

    Redundant columns are kept too, and none if the evidence is too weak. Each column
    is tested against shuffles: alone, and with others in small boosted trees.
    :doc:`/guide/wide_panel` has the method, and what it assumes.

    Parameters
    ----------
    fdr : float, default=0.1
        The most that the share of false ones among the kept columns may be, on average
        over studies. It is at least 0.001, and a lower one takes more shuffles.
    fixed : int, str, list or mask, default=None
        Covariates, such as age. They are always kept, and the other columns are tested
        for what they add to them.
    n_repeats : int, default=20
        How often the trees rate each column. To find columns that act only together
        at a lower ``fdr``, raise it in proportion.
    random_state : int, RandomState or None, default=None
        Seeds the shuffles and the trees.
    n_jobs : int, default=None
        The number of threads. The result does not depend on it.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions: the fixed ones, and then the surest first.
    n_features_to_select_ : int
        How many they are.
    p_values_ : ndarray of shape (n_features,)
        The chance that an unrelated column would look as good; NaN if it is fixed.
        Shuffling stops when the choice is clear, so the lowest are upper bounds.
    q_values_ : ndarray of shape (n_features,)
        The lowest false discovery rate at which each column would be kept, by the rule
        of Benjamini and Hochberg; NaN if it is fixed.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sdsel import RelevanceSelector
    >>> X, y = make_friedman1(300, 50, random_state=0)  # five columns are real
    >>> selector = RelevanceSelector(fdr=0.05, random_state=0).fit(X, y)
    >>> selector.summary()
    'RelevanceSelector 50 -> 5 features, false discovery rate 0.05'
    >>> selector.get_support(indices=True).tolist()
    [0, 1, 2, 3, 4]
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        fdr: float = 0.1,
        fixed: Any = None,
        n_repeats: int = 20,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.fdr = fdr
        self.fixed = fixed
        self.n_repeats = n_repeats
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Table, y: Any, *, groups: Any = None) -> Self:
        """Test each column, and keep those whose q-value is at most ``fdr``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or categories, which may have gaps.
        y : array-like of shape (n_samples,)
            Class labels or numbers.
        groups : array-like of shape (n_samples,), optional
            Labels of the rows that are not independent, such as one patient's. Each
            group counts once, and at least ten are needed.

        Returns
        -------
        self
            The fitted selector.
        """
        valid = is_real(self.fdr) and 0.001 <= self.fdr < 1
        require(valid, "fdr", "a share from 0.001 to below 1", self.fdr)
        require_count(self.n_repeats, "n_repeats")
        check_settings(None, None, self.random_state, self.n_jobs)
        X = self._learn_columns(X)
        fixed = self._columns().find(self.fixed, "fixed")
        warn_of_misaligned_index(X, y)
        y = read_targets(y, X.shape[0])
        values, categorical, tested = read_columns(X, fixed)
        rows, units = find_units(values, y, read_groups(groups, len(y)))
        Z, values = values[np.ix_(rows, fixed)], values[np.ix_(rows, tested)]
        study = Study(as_targets(y[rows]), units, Z, categorical[fixed])
        self.p_values_, self.q_values_, strength = np.ones((3, X.shape[1]))
        if len(tested) and study.residuals.any():
            if groups is None:
                warn_of_like_neighbors(values, study)
            p_values, strength[tested] = self._test(values, categorical[tested], study)
            self.p_values_[tested] = p_values
            self.q_values_[tested] = false_discovery_control(p_values)
        self.p_values_[fixed] = self.q_values_[fixed] = np.nan
        order = np.lexsort((-strength, self.p_values_))
        found = order[self.q_values_[order] <= self.fdr]
        self._keep_columns(np.append(fixed, found))
        self._fdr_ = float(self.fdr)
        if not len(found):
            warn(
                f"No column was found to bear on the target at fdr={self.fdr}, so "
                f"{'only the fixed ones are' if len(fixed) else 'none is'} kept."
            )
        warn_of_row_counters(X, found, self._columns().labels, y)
        return self

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Any:
        """Draw the lowest q-values, with a line at ``fdr``.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=20
            The most features to name.

        Returns
        -------
        matplotlib Axes
            The axes.
        """
        check_is_fitted(self)
        require_count(max_features, "max_features")
        ax = ax or pyplot().subplots(layout="constrained")[1]
        order = self._surest_first()
        shown = order[:max_features]
        kept = self.support_[shown]
        for rows, label, color in (kept, "kept", "C0"), (~kept, "left out", "0.6"):
            if rows.any():
                q_values = self.q_values_[shown[rows]]
                ax.plot(q_values, np.flatnonzero(rows), "o", color=color, label=label)
        ax.axvline(self._fdr_, color="C3", linestyle="--", label=f"fdr {self._fdr_:g}")
        ax.set_yticks(np.arange(len(shown)), shorten(self._names()[shown]), **AS_TEXT)
        ax.set(xscale="log", xlabel="q-value", ylim=(max(len(shown), 5) - 0.4, -0.6))
        ax.set_xlim(self.q_values_[shown].min(initial=min(self._fdr_, 0.1)) / 2, 1.3)
        ax.xaxis.set_major_formatter("{x:g}")
        title = f"{self.support_[order].sum()} of {len(order)} features found"
        ax.set_title(title, fontsize="medium")
        ax.grid(axis="y", color="0.92")
        ax.legend()
        return ax

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _test(self, X: Array, categorical: Array, study: Study) -> tuple[Array, Array]:
        """Return the p-values, and how far each column stands out alone."""
        random = np.random.default_rng(draw_seed(self.random_state))
        with closing(Threads(self.n_jobs)) as threads:
            together = rate_together(X, study, self.n_repeats, random, threads)
            resolution = min(self.fdr, 0.1) / 20
            alone, strength = rate_alone(
                X, categorical, study, resolution, random, threads
            )
        return np.minimum(alone / _ALONE, together / (1 - _ALONE)).clip(max=1), strength

    def _surest_first(self) -> Array:
        """Order the columns that are not fixed."""
        order = np.argsort(self.p_values_, kind="stable")
        order = np.append(self.selected_, order[~self.support_[order]])
        return np.asarray(order[~np.isnan(self.p_values_[order])])

    def _details(self) -> str:
        order = self._surest_first()
        columns = [
            html.names("feature", self._names()[order]),
            html.numbers("q-value", self.q_values_[order], ".2g"),
        ]
        return html.table(columns, marked=range(self.support_[order].sum()))

    def _outcome(self) -> str:
        return f"{super()._outcome()}, false discovery rate {self._fdr_:g}"
