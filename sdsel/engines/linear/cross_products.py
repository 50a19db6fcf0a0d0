"""The means and cross-products of some rows, and of several such sets together."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sdsel.core.linalg import Mean, centre_in_place, nearest_to_zero
from sdsel.core.types import Array


class CrossProducts(NamedTuple):
    """The total weight of some rows, their mean, and their products around it."""

    weight: float
    mean: Mean
    scatter: Array

    @classmethod
    def of(cls, rows: Array, weights: Array | None = None) -> Self:
        """Summarise some rows, which are overwritten."""
        mean = centre_in_place(rows, weights)
        return cls(len(rows) if weights is None else weights.sum(), mean, rows.T @ rows)

    @classmethod
    def merge(cls, parts: Sequence["CrossProducts"]) -> Self:
        """Summarise several sets of rows as one. Nothing is subtracted, or cancels."""
        weights = np.array([part.weight for part in parts], dtype=np.float64)
        origins, offsets = np.array([part.mean for part in parts]).swapaxes(0, 1)
        origin = nearest_to_zero(origins)
        means = origins - origin + offsets
        mean = Mean(origin, weights @ means / weights.sum())
        between = (means - mean.offset) * np.sqrt(weights)[:, None]
        scatter = between.T @ between.copy()  # the symmetric product is slower here
        for part in parts:
            scatter += part.scatter
        return cls(weights.sum(), mean, scatter)

    def around(self, point: Mean) -> Array:
        """Return the products of the rows less any point."""
        shift = self.mean.minus(point)
        products = np.outer(self.weight * shift, shift)
        products += self.scatter
        return products
