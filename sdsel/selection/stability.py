"""The selector that keeps what another chooses most often."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from sdsel.core.column_map import ColumnMap
from sdsel.core.messages import warn
from sdsel.core.parameters import is_real, is_selector, require, require_count
from sdsel.core.routing import is_routing, require_only_weights, weights_for
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.cells import read_for
from sdsel.evaluation.default import default_estimator, require_usable
from sdsel.evaluation.holdout import HoldOut
from sdsel.evaluation.inputs import in_container
from sdsel.evaluation.resampling import (
    Resampling,
    measure_stability,
    require_refittable,
)
from sdsel.evaluation.settings import check_settings, resolve_estimator
from sdsel.evaluation.supervised import Supervised
from sdsel.preprocessing.column_settings import restrict
from sdsel.preprocessing.nesting import clone_estimator
from sdsel.selection.search_space import group_columns, read_sizes
from sdsel.selection.searching import Size
from sdsel.selection.selector import Selector
from sdsel.selection.sequential import ForwardSelector
from sdsel.tables.categories import code_tables, name_columns
from sdsel.tables.reading import fits_dense
from sdsel.tables.suspects import (
    ROW_COUNTER_WARNING,
    warn_of_misaligned_index,
    warn_of_row_counters,
)
from sdsel.tables.targets import is_quantity, read_groups, read_targets, read_weights
from sdsel.tables.transformer import all_or_nothing


class StabilitySelector(Selector):
    """Repeat a selection on subsamples, and keep the features chosen most often.

    A feature that a search picks by luck is seldom picked again from other rows. So
    the frequent ones are a steadier choice. A frequency is no evidence that a feature
    is real: for that, use :class:`RelevanceSelector`.

    Parameters
    ----------
    selector : selector, default=None
        Any scikit-learn selector, with its own estimator, scoring and size. None is
        ``ForwardSelector()``. Its ``fixed`` and ``feature_groups`` hold for the result.
    n_resamples : int, default=50
        The number of subsamples.
    sample_fraction : float, default=0.7
        The share of each class's rows in a subsample, drawn without replacement.
    n_features_to_select : int, float or (min, max), default=None
        How many to keep: a count, or a share of all. None keeps as many as the median
        fit chose, and a pair sets limits to that.
    threshold : float, default=None
        Instead, keep the features that at least this share of the fits chose.
    random_state : int, RandomState or None, default=None
        Seeds the subsamples, and any part of the selector that has no seed.
    n_jobs : int, default=None
        joblib workers for the fits. The result does not depend on it.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions: the fixed ones, and then by falling frequency. Of equally
        frequent ones, that which the fits chose earlier comes first.
    n_features_to_select_ : int
        How many they are.
    frequency_ : ndarray of shape (n_features,)
        The share of the fits that chose each column.
    stability_ : float
        How alike the single fits' choices were: 1 is always the same, and 0 is chance.
        This is the index of Nogueira, Sechidis and Brown (2018).
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, StabilitySelector
    >>> X, y = load_wine(return_X_y=True)
    >>> three = ForwardSelector(n_features_to_select=3)
    >>> selector = StabilitySelector(three, n_resamples=20, random_state=0).fit(X, y)
    >>> selector.summary()
    'StabilitySelector 13 -> 3 features, stability 0.60'
    >>> selector.frequency_[selector.selected_].tolist()
    [1.0, 0.95, 0.3]
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    takes_weights: ClassVar = True

    def __init__(
        self,
        selector: Estimator = None,
        *,
        n_resamples: int = 50,
        sample_fraction: float = 0.7,
        n_features_to_select: Size | None = None,
        threshold: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.selector = selector
        self.n_resamples = n_resamples
        self.sample_fraction = sample_fraction
        self.n_features_to_select = n_features_to_select
        self.threshold = threshold
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self, X: Table, y: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Fit the selector on each subsample, and count its choices.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,), or what the selector takes
            Class labels or targets.
        groups : array-like of shape (n_samples,), optional
            A subsample has all of a group's rows or none. The selector gets the groups
            too, if it takes them.
        **params : dict
            ``sample_weight`` for the selector, and with metadata routing on, any other
            metadata that it requests.

        Returns
        -------
        self
            The fitted selector.
        """
        self._check_parameters()
        X, selector = self._learn_columns(X), self._inner()
        columns = self._columns()
        features, _ = group_columns(columns, getattr(selector, "feature_groups", None))
        fixed = features.containing(
            columns.find(getattr(selector, "fixed", None), "fixed")
        )
        size = self.n_features_to_select
        sizes = read_sizes("best" if size is None else size, len(features))

        own = getattr(selector, "estimator", None)
        # A bad cell may be in no subsample, so check the whole table.
        self._check_cells(X)
        if isinstance(selector, Supervised) and own is None and fits_dense(X):
            require_usable(code_tables([X]), X, name_columns(X))
        warn_of_misaligned_index(X, y)
        resampling = self._resample(X, y, groups, params)
        places = np.array(resampling.run(self.n_jobs))
        self.frequency_ = np.isfinite(places).mean(axis=0)
        self.stability_ = measure_stability(np.isfinite(places))
        order, chosen = _most_frequent_first(places, features, fixed)
        count = max(self._count(chosen, sizes), len(fixed))
        self._keep_columns(features.columns(order[:count]))
        kept = np.flatnonzero(self.support_)
        self._estimator_ = (
            default_estimator(X, kept) if own is None else restrict(own, X, kept)
        )
        warn_of_row_counters(X, kept, columns.labels, resampling.y)
        return self

    def get_estimator(self) -> Estimator:
        """Return the selector's estimator, ready to be fitted on the selected columns.

        Returns
        -------
        estimator
            An unfitted clone whose settings that name columns are cut to the selected
            ones. With no estimator, it is 1-NN behind an imputer, scaler and encoder.
        """
        check_is_fitted(self)
        return clone_estimator(self._estimator_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe which metadata ``fit`` takes and passes on.

        Returns
        -------
        MetadataRouter
            ``groups`` is requested by default. The selector gets what it requests.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(selector=self._inner(), method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._inner())
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = inner.target_tags.required
        return tags

    def _inner(self) -> Estimator:
        return ForwardSelector() if self.selector is None else self.selector

    def _check_parameters(self) -> None:
        selector, share, threshold = self._inner(), self.sample_fraction, self.threshold
        expected = "a feature selector, such as RankingSelector(model), or None"
        require(is_selector(selector), "selector", expected, selector)
        require_refittable(selector)
        check_settings(None, None, self.random_state, self.n_jobs)
        require_count(self.n_resamples, "n_resamples")
        valid = is_real(share) and 0 < share < 1
        require(valid, "sample_fraction", "between 0 and 1", share)
        valid = threshold is None or (is_real(threshold) and 0 < threshold <= 1)
        require(valid, "threshold", "a share in (0, 1], or None", threshold)
        if threshold is not None and self.n_features_to_select is not None:
            raise ValueError("Give n_features_to_select or threshold, not both.")

    def _check_cells(self, X: Table) -> None:
        if not get_tags(self).input_tags.allow_nan:
            read_for(self._inner(), X)

    def _resample(
        self, X: Table, y: Any, groups: Any, params: dict[str, Any]
    ) -> Resampling[Array]:
        selector = resolve_estimator(self._inner(), self.random_state)
        if not is_routing():
            require_only_weights(params, self)
            weights = read_weights(params.get("sample_weight"), X.shape[0])
            params = weights_for(selector, weights)
        elif params:
            params = process_routing(self, "fit", **params)["selector"]["fit"]
        y, groups = check_target(y, X.shape[0]), read_groups(groups, X.shape[0])
        regression = _is_regression(getattr(selector, "estimator", None), y)
        subsampler = HoldOut(
            1 - self.sample_fraction,
            n_repeats=self.n_resamples,
            stratify=False if regression else "auto",
            random_state=self.random_state,
        )
        samples = [rows for rows, _ in subsampler.split(X, y, groups)]
        muted = (ROW_COUNTER_WARNING,)  # what matters is whether a counter is kept
        return Resampling(selector, X, y, groups, samples, _read_places, params, muted)

    def _count(self, chosen: Array, sizes: tuple[int, int]) -> int:
        """Say how many features to keep, given each fit's mask of them."""
        frequency = chosen.mean(axis=0)
        if self.threshold is None:
            count = int(np.clip(np.ceil(np.median(chosen.sum(axis=1))), *sizes))
        elif not (count := int(np.sum(frequency >= self.threshold - 1e-12))):
            warn(
                f"No feature reaches threshold={self.threshold}, so only the most "
                f"frequent is kept, which {frequency.max():.0%} of the fits chose."
            )
        if count > (n_chosen := np.count_nonzero(frequency)):
            warn(
                f"{count} features are kept, but the fits chose only {n_chosen}. The "
                "rest are the first of the others. Let the selector choose more."
            )
        return max(count, 1)

    def _details(self) -> str:
        return self._figure_table("share of the fits", self.frequency_, ".0%")

    def _outcome(self) -> str:
        return f"{super()._outcome()}, stability {self.stability_:z.2f}"


def check_target(y: Any, n_rows: int) -> Any:
    """Check the target, and return it in a form that rows can be taken from."""
    if y is None or sparse.issparse(y):
        return None if y is None else sparse.csr_array(y)
    return in_container(read_targets(y, n_rows), y)


def _is_regression(estimator: Estimator, y: Any) -> bool:
    """Go by the selector's estimator, or else by how many numbers `y` has."""
    if estimator is not None and (is_classifier(estimator) or is_regressor(estimator)):
        return bool(is_regressor(estimator))
    if y is None or len(y.shape) != 1:
        return False
    return is_quantity(np.unique(read_targets(y, len(y))), len(y))


def _read_places(selector: Estimator, index: int) -> Array:
    """Return when each column was chosen, if the selector tells, or else infinity."""
    support = selector.get_support()
    places = np.where(support, 0, np.inf)
    if hasattr(selector, "order_"):
        places[selector.selected_] = np.arange(support.sum())
    return places


def _most_frequent_first(
    places: Array, features: ColumnMap, fixed: Array
) -> tuple[Array, Array]:
    """Order the features, and return that with each fit's mask of them."""
    firsts = features.members[np.cumsum(features.widths) - features.widths]
    places = places[:, firsts]
    chosen, free = np.isfinite(places), ~np.isin(np.arange(len(features)), fixed)
    lateness = places.sum(axis=0, where=chosen)
    return np.lexsort((lateness, -chosen.sum(axis=0), free)), chosen
