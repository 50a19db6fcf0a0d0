"""The split models of linear and quadratic discriminant analysis."""

from contextlib import suppress

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.engine import Engine, Predictions, SplitData, Status
from sdsel.engines.linear.arrays import Condition, Model, in_chunks
from sdsel.engines.linear.class_moments import ClassMoments
from sdsel.engines.linear.pseudo_inverse import PseudoInverse, Solutions
from sdsel.engines.linear.request import OUTPUTS
from sdsel.engines.linear.split_model import FAINT, LinearClassifier, over_subsets
from sdsel.engines.linear.truncating import TruncatingModel

#: A table of this many classes by as many costs a subset next to nothing.
_FEW_CLASSES = 32


class Discriminant(LinearClassifier):
    """A classifier whose outputs are log-probabilities, up to a term for each row."""

    decision_function = LinearClassifier.differences

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return the softmax of the outputs."""
        outputs, status = self.by_row(OUTPUTS, batch, scheduler)
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return Predictions(self.for_every_class(odds), status)


class LinearDiscriminant(Discriminant, TruncatingModel):
    """One pooled covariance, with the SVD solver's two truncations by ``tol``."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        classes = ClassMoments(split, engine.model.priors)
        n_rows, middle = len(split.train), classes.priors @ classes.means
        self.priors, self.targets = classes.priors, classes.means - middle
        self.floor = 2 * engine.model.tol**2
        classes.residuals /= np.sqrt(n_rows)
        model = Model(
            intercepts=np.log(classes.priors),
            labels=classes.labels,
            # The solver ignores a constant column, as we do with any variance for it.
            variances=(classes.scatters.sum(axis=0) / n_rows + ~classes.varying)[None],
            targets=in_chunks(self.targets),
            bias=-0.5,
            skips_dependent=bool(engine.model.tol >= 1e-5),
        )
        mean, residuals = classes.origin._replace(offset=middle), [classes.residuals]
        super().__init__(engine, split, mean, classes.varying, model, residuals)

    def count_grams(self, size: int) -> int:
        n_classes = len(self.priors)
        return n_classes if 2 < n_classes <= max(size + 1, _FEW_CLASSES) else 0

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        status = super().status(batch, table, condition)
        n_constant = over_subsets(np.add, ~self.varying, table)
        ranks = np.maximum(condition.ranks - n_constant, 0)
        status |= (ranks == 0) | (1 / condition.inflation <= self.floor)
        if condition.grams.size:
            status |= self._are_flat(condition.grams, ranks)
        elif len(self.priors) > 2 and (usable := status == Status.OK).any():
            status[usable] = self._are_flat_by_column(table[usable])
        return status

    def pseudo_inverse(self) -> PseudoInverse:
        residuals = ClassMoments(self.split).residuals / np.sqrt(len(self.split.train))
        rows, targets = self._standardise(residuals), self._standardise(self.targets)
        return PseudoInverse(rows, targets, self.estimator.tol, relative=False)

    def scaled_validation(self) -> Array:
        return self._standardise(self.validation())

    def solution_status(self, solutions: Solutions, grams: Array) -> Array:
        flat = len(self.priors) > 2 and self._are_flat(grams, solutions.ranks)
        return np.asarray(super().solution_status(solutions, grams) | flat)

    def _standardise(self, rows: Array) -> Array:
        variances = self.model.variances
        return np.asarray(rows / np.sqrt(np.where(variances, variances, 1)))

    def _are_flat(self, grams: Array, ranks: Array) -> Array | bool:
        """Tell where the class means nearly lie in fewer dimensions than they could.

        The solver then drops the thin ones. `grams` are the whitened means' products.
        """
        weights = np.sqrt(np.outer(self.priors, self.priors))
        between = grams * weights
        # Mostly they fill all but the direction of the priors' roots, which factorising
        # proves far sooner than eigenvalues do.
        with suppress(np.linalg.LinAlgError):
            lift = weights - self.floor * np.eye(len(weights))
            traces = np.einsum("ijj->i", between)
            np.linalg.cholesky(between + traces[:, None, None] * lift)
            return False
        spreads = np.linalg.eigvalsh(between)
        least = spreads[np.arange(len(ranks)), -np.minimum(ranks, len(weights) - 1)]
        return np.asarray(least < self.floor * spreads[:, -1])

    def _are_flat_by_column(self, table: Array) -> Array:
        """Tell the same for subsets that have fewer columns than there are classes.

        The means are no flatter in a subset than in any larger set of columns.
        """
        columns = np.unique(table[table >= 0])
        most = min(len(self.priors) - 1, 2 * table.shape[1] + 64, self.most_columns)
        if len(columns) <= most and not self._is_flat(columns[self.varying[columns]]):
            return np.zeros(len(table), dtype=bool)
        if len(table) == 1:
            return np.ones(1, dtype=bool)
        halves = np.array_split(table, 2)
        return np.concatenate([self._are_flat_by_column(half) for half in halves])

    def _is_flat(self, columns: Array) -> bool:
        model = self.holding(columns)
        means = self.targets[:, columns] * np.sqrt(self.priors)[:, None]
        within = model.covariances[0][np.ix_(model.slots[columns], columns)]
        total = within + means.T @ means
        scale = total.diagonal() ** -0.5
        values, axes = np.linalg.eigh(total * scale * scale[:, None])
        kept = values > 1e-13 * values[-1]  # the others are exactly collinear
        whitened = (means * scale) @ (axes[:, kept] / np.sqrt(values[kept]))
        # Each is between / (between + within) along one axis.
        least, most = np.linalg.eigvalsh(whitened.T @ whitened)[[0, -1]]
        return bool(least * (1 - most) < self.floor * most * (1 - least))


class QuadraticDiscriminant(Discriminant):
    """A covariance per class. An eigenvalue at or below ``tol`` fails the fit."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        classes = ClassMoments(split, engine.model.priors)
        shrink = engine.model.reg_param
        factors = (1 - shrink) / classes.counts
        self.fewest_rows = classes.counts.min()
        self.spreads = classes.shares @ (classes.scatters / classes.counts[:, None])
        variances = classes.scatters * factors[:, None] + shrink
        model = Model(np.log(classes.priors), classes.labels, variances, classes.means)
        scaled = list(map(np.multiply, classes.by_class, np.sqrt(factors)))
        super().__init__(engine, split, classes.origin, classes.varying, model, scaled)

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        tol, status = self.estimator.tol, super().status(batch, table, condition)
        if shrink := self.estimator.reg_param:
            status |= over_subsets(np.add, self.spreads, table) < FAINT * shrink
        unproven = np.flatnonzero(1 / condition.inverse_trace <= tol)
        if len(unproven):
            pivots = self.breakdown(batch, table[unproven], tol)
            status[unproven[pivots < 1]] = Status.REFIT
            status[unproven[pivots < -1e-9]] = Status.FAILED
        status[np.maximum(batch.sizes(), 2) > self.fewest_rows] = Status.FAILED
        return status
