"""Folding fitted affine steps into one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.types import Array, Estimator
from sdsel.extraction.lda import LDA
from sdsel.extraction.pca import PCA
from sdsel.extraction.pcacv import PCACV


class Folded(NamedTuple):
    """The map ``X[:, columns] @ weights + offset``.

    Until a step mixes columns, `weights` is only the diagonal, so that wide data
    never needs a square matrix.
    """

    columns: Array
    weights: Array
    offset: Array

    def select(self, kept: Array) -> "Folded":
        """Keep some outputs."""
        columns = self.columns[kept] if self.weights.ndim == 1 else self.columns
        return Folded(columns, self.weights[..., kept], self.offset[kept])

    def then(
        self, centre: Array | float, weights: Array, shift: Array | float = 0.0
    ) -> "Folded":
        """Follow with ``(X - centre) @ weights + shift``, perhaps a diagonal."""
        own, offset = self.weights, self.offset - centre
        if weights.ndim == 1:
            return Folded(self.columns, own * weights, offset * weights + shift)
        product = own[:, None] * weights if own.ndim == 1 else own @ weights
        return Folded(self.columns, product, offset @ weights + shift)


def fold(steps: list[tuple[str, Estimator]]) -> Folded:
    """Compose fitted steps, over only the input columns that have an effect."""
    for name, step in steps:
        if not hasattr(step, "fit"):
            raise ValueError(f"Expected a fitted transformer, got {step!r} in {name}.")
        check_is_fitted(step)
    width = getattr(steps[0][1], "n_features_in_", 0)
    folded = Folded(np.arange(width), np.ones(width), np.zeros(width))
    for name, step in steps:
        folded = _append(folded, step, name)
    columns, weights, offset = folded
    if weights.ndim == 1:
        if weights.nbytes * len(weights) > MEMORY_BUDGET:
            raise ValueError(
                f"A map that keeps {len(weights)} columns would need a matrix of more "
                f"than {MEMORY_BUDGET >> 20} MB. Reduce the data further."
            )
        weights = np.diag(weights)
    matters = weights.any(axis=1)
    return Folded(columns[matters], weights[matters], offset)


def flatten(
    estimator: Estimator, name: str = "the estimator"
) -> Iterator[tuple[str, Estimator]]:
    """List the steps of nested pipelines, each with a name for messages."""
    if isinstance(estimator, FrozenEstimator):
        yield from flatten(estimator.estimator, name)
    elif isinstance(estimator, Pipeline):
        for label, step in estimator.steps:
            if step not in (None, "passthrough"):
                yield from flatten(step, f"step {label!r}")
    else:
        yield name, estimator


def _append(folded: Folded, step: Estimator, name: str) -> Folded:
    # Exact types only: a subclass may transform in any way.
    kind, ones = type(step), np.ones(len(folded.offset))
    if hasattr(step, "get_support"):
        return folded.select(step.get_support())
    if kind in (PCA, PCACV, LDA):
        return folded.then(step.mean_, step._weights())
    if getattr(step, "clip", False):
        raise ValueError(
            f"Cannot fold {name}: {kind.__name__} with clip=True is not affine."
        )
    if kind is preprocessing.StandardScaler:
        centre = step.mean_ if step.with_mean else 0.0
        return folded.then(centre, ones / step.scale_ if step.with_std else ones)
    if kind is preprocessing.RobustScaler:
        centre = step.center_ if step.with_centering else 0.0
        return folded.then(centre, ones / step.scale_ if step.with_scaling else ones)
    if kind is preprocessing.MinMaxScaler:
        return folded.then(0.0, step.scale_, step.min_)
    if kind is preprocessing.MaxAbsScaler:
        return folded.then(0.0, ones / step.scale_)
    if kind is decomposition.PCA:
        variances = step.explained_variance_
        scale = np.sqrt(variances).clip(min=np.finfo(variances.dtype).eps)
        weights = step.components_.T / (scale if step.whiten else 1)
        return folded.then(step.mean_, weights)
    if kind is LinearDiscriminantAnalysis and step.solver != "lsqr":
        weights = step.scalings_[:, : len(step.get_feature_names_out())]
        return folded.then(step.xbar_ if step.solver == "svd" else 0.0, weights)
    raise ValueError(
        f"Cannot fold {name}: {kind.__name__} is not a selector, an affine scaler, PCA "
        "or LDA. If it is the final model, pass pipeline[:-1]."
    )
