"""The target as the tests see it, and what chance could have made of it."""

import numpy as np

from sdsel.core.linalg import sums_of_squares
from sdsel.core.types import Array
from sdsel.relevance.covariates import model_covariates

Random = np.random.Generator


class Study:
    """What the covariates leave of some targets, in rows that come in groups.

    Each group counts once, so a row weighs one over the size of its group. A row that
    is independent of all others is a group of its own.
    """

    def __init__(
        self, targets: Array, groups: Array, Z: Array, categorical: Array
    ) -> None:
        self.groups, self.sizes = groups, np.bincount(groups)
        self.grouped = len(self.sizes) < len(groups)
        self.scale = self.sizes[groups, None] ** -0.5
        self.basis, self.strata = model_covariates(
            Z, categorical, targets, self.scale, len(self.sizes)
        )
        self.residuals = self._take_off(targets) / self.scale
        self.residuals[:, self.residuals.std(axis=0) < 1e-9] = 0  # mere rounding
        self._by_group = np.argsort(groups, kind="stable")
        self._starts = np.cumsum(self.sizes) - self.sizes

    def weigh(self, versions: Array) -> Array:
        """Flatten residuals by (row, version, target), to sum them against columns.

        Every version is freed of the covariates and has the same length, so that the
        shuffled ones are on equal terms with the true one (Freedman and Lane, 1983).
        """
        rest = self._take_off(versions.reshape(len(versions), -1))
        rest /= np.sqrt(sums_of_squares(rest)) + 1e-9
        rest *= self.scale
        return rest

    def shuffled(self, count: int, random: Random) -> Array:
        """Shuffle the groups' means within strata, and the rest within groups."""
        if not self.grouped:
            orders = shuffle_within(self.strata, count, random)
            return np.asarray(self.residuals[orders])
        strata = self.strata[self._by_group[self._starts]]
        sums = np.add.reduceat(self.residuals[self._by_group], self._starts)
        means = sums / self.sizes[:, None]
        between = means[shuffle_within(strata, count, random)][self.groups]
        within = self.residuals - means[self.groups]
        return np.asarray(between + within[shuffle_within(self.groups, count, random)])

    def flipped(self, count: int, random: Random) -> Array:
        """Change the signs of whole groups, which keeps each one's size and course."""
        signs = random.choice([-1.0, 1.0], (len(self.sizes), count, 1))
        return np.asarray(signs[self.groups] * self.residuals[:, None])

    def independent_rows(self, most: int, random: Random) -> Array:
        """Draw one row from each group, or from `most` of them."""
        rows = self._by_group[self._starts + random.integers(self.sizes)]
        return np.asarray(random.permutation(rows)[:most])

    def _take_off(self, values: Array) -> Array:
        values = values * self.scale
        values -= self.basis @ (self.basis.T @ values)
        return np.asarray(values)


def shuffle_within(labels: Array, count: int, random: Random) -> Array:
    """Return `count` orders, as columns, that swap only rows of the same label."""
    orders = np.tile(np.arange(len(labels)), (count, 1))
    if not labels.any():
        return random.permuted(orders, axis=1, out=orders).T
    keys = labels + random.random(orders.shape)
    orders[:, labels.argsort(kind="stable")] = keys.argsort()
    return orders.T
