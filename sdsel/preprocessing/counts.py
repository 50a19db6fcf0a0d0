"""Capping the counts, such as ``n_components`` of PLS, that a subset cannot reach."""

from collections.abc import Sequence

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from sdsel.core.parameters import is_whole
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.nesting import clone_estimator, is_a
from sdsel.tables.reading import take_columns

#: Elsewhere the same names may exceed the width, as in ``KernelPCA`` or a mixture.
_COUNTS = {
    "n_components": (
        *("CCA", "PLSCanonical", "PLSRegression", "PLSSVD", "PCA", "IncrementalPCA"),
        *("FastICA", "TruncatedSVD", "LDA", "LinearDiscriminantAnalysis"),
        *("LocallyLinearEmbedding", "NeighborhoodComponentsAnalysis"),
    ),
    "max_features": ("BaseBagging", "SelectFromModel"),
    "n_clusters": ("FeatureAgglomeration",),
    "n_features_to_select": ("RFE",),
    "k": ("SelectKBest",),
}


def is_count(estimator: Estimator, name: str, value: object) -> bool:
    """Tell whether a parameter is a count that the estimator's input must reach."""
    return name in _COUNTS and is_whole(value) and is_a(estimator, _COUNTS[name])


def cap(count: int, X: Table, subset: Array, earlier: Sequence[Estimator]) -> int:
    """Cap a count at the width that a subset has after some `earlier` steps."""
    if count <= len(subset):
        return count
    if not earlier or any(get_tags(step).target_tags.required for step in earlier):
        return len(subset)
    steps = make_pipeline(*map(clone_estimator, earlier))
    y = np.arange(X.shape[0]) % 2  # for a step that hides in a ColumnTransformer
    return min(count, int(steps.fit_transform(take_columns(X, subset), y).shape[1]))
