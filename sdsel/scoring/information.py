"""Akaike's and the Bayesian information criterion, as R computes them.

Each is minus twice the log-likelihood, plus a price for each parameter. The likelihood
follows from the squared error or the log loss, so any engine or refit can supply it.
"""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LinearRegression

from sdsel.core.batches import Batch
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.preprocessing.stage import flatten
from sdsel.problem.problem import Problem, Rows
from sdsel.problem.scorer import Scorer
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.design_matrix import COLLINEAR, PERFECT_FIT, DesignMatrix, rank
from sdsel.scoring.fitting import EstimatorFits
from sdsel.tables.reading import densify


class InformationCriterion:
    """Turns a model's fit to all rows, and its rank, into minus AIC or BIC."""

    def __init__(self, problem: Problem) -> None:
        (self._truth,), self._classes = problem.truths, problem.classes
        weights = self._truth.weights
        self._weights = np.ones(len(problem.rows)) if weights is None else weights
        self._intercept = bool(flatten(problem.estimator)[-1].fit_intercept)
        self.n_rows = int(np.count_nonzero(self._weights))
        is_aic = problem.scoring.name == "neg_aic"
        #: What each parameter adds.
        self.price = 2.0 if is_aic else float(np.log(self.n_rows))

    def of_residuals(self, log_rss: Array, ranks: Array) -> Array:
        """Score least squares, whose variance is one more parameter."""
        n_rows, weights = self.n_rows, self._weights[self._weights > 0]
        deviance = n_rows * (log_rss + np.log(2 * np.pi / n_rows) + 1)
        deviance -= np.log(weights).sum()
        return np.asarray(-deviance - self.price * (ranks + self._intercept + 1))

    def of_scores(self, scores: Array, ranks: Array) -> Array:
        """Score from the values of "neg_mean_squared_error" or "neg_log_loss"."""
        losses = -scores * self._truth.total
        if self._classes is None:
            least = max(PERFECT_FIT * self._total_squares(), np.finfo(float).tiny)
            return self.of_residuals(np.log(np.maximum(losses, least)), ranks)
        n_parameters = (ranks + self._intercept) * (len(self._classes) - 1)
        return np.asarray(-2 * losses - self.price * n_parameters)

    def is_saturated(self, ranks: Array) -> Array:
        """Tell which fits have as many coefficients as there are rows."""
        return np.asarray(ranks + self._intercept >= self.n_rows)

    def of_no_features(self) -> float:
        """Score the model that has only the intercept, if that."""
        if self._classes is None:
            score = -self._total_squares() / self._truth.total
        else:
            totals = np.bincount(self._truth.y, self._weights)
            shares = totals[totals > 0] / self._truth.total
            score = -np.log(len(shares)).item()
            if self._intercept:
                score = float(shares @ np.log(shares))
        return float(self.of_scores(np.array(score), np.array(0)))

    def _total_squares(self) -> float:
        y = self._truth.y
        mean = np.average(y, weights=self._weights) * self._intercept
        with np.errstate(over="ignore"):
            return float(self._weights @ np.square(y - mean))


class InformationScorer(BatchScorer):
    """Scores by AIC or BIC, from what another scorer says of each fit.

    `choose` returns that scorer for a problem. Unless `whole`, least squares is fitted
    to the reduced design matrix, which is quicker and indifferent to units.
    """

    def __init__(
        self, problem: Problem, choose: Callable[[Problem], BatchScorer], *, whole: bool
    ) -> None:
        super().__init__()
        self.criterion = InformationCriterion(problem)
        self._problem = scored_by_loss(problem)
        try:
            self.design: DesignMatrix | None = DesignMatrix.of(problem)
        except Unsupported:
            self.design = None
        self._reduced = self.design if is_least_squares(problem) and not whole else None
        self._fits = choose(_pose(self._reduced) if self._reduced else self._problem)
        self._fits.tick = lambda count: self.tick(count)
        self._fits.tell = lambda message: self.tell(message)
        self.name, self.notice = self._fits.name, self._fits.notice
        self.compiles = self._fits.compiles

    def score(self, batch: Batch) -> Array:
        scores = self._fits.score(batch)[:, 0]
        self.last_error, self.name = self._fits.last_error, self._fits.name
        batch = batch[: len(scores)]
        ranks = self.design.ranks(batch) if self.design else self._ranks(batch, scores)
        if design := self._reduced:
            shares = np.maximum(-scores * len(design.target), PERFECT_FIT)
            log_rss = np.log(shares) + design.log_total
            scores = self.criterion.of_residuals(log_rss, ranks)
        else:
            scores = self.criterion.of_scores(scores, ranks)
        # Any columns fit perfectly that leave no residual degrees of freedom.
        return np.where(self.criterion.is_saturated(ranks), -np.inf, scores)[:, None]

    def explain(self, subset: Array) -> None:
        self._fits.explain(subset)

    def close(self) -> None:
        self._fits.close()

    def _ranks(self, batch: Batch, scores: Array) -> Array:
        """Find each subset's rank from what the estimator's own steps make of it."""
        fits, ranks = EstimatorFits(self._problem, whole=True), np.zeros(len(batch))
        for index in np.flatnonzero(~np.isnan(scores)).tolist():
            fit = fits.fit(batch.subset(index), 0)
            *steps, model = flatten(fit.model)
            X, (y, weights) = fit.train.X, self._problem.truths[0][:2]
            for step in steps:
                X = step.transform(X)
            X = np.asarray(densify(X), dtype=float)
            widths = np.ones(X.shape[1], dtype=np.intp)
            design = DesignMatrix.reduce(
                X, y, weights, widths, intercept=model.fit_intercept
            )
            ranks[index] = rank(design.columns)
        return ranks


def scored_by_loss(problem: Problem) -> Problem:
    """Replace AIC or BIC by the loss from which the likelihood follows."""
    loss = "neg_mean_squared_error" if problem.classes is None else "neg_log_loss"
    return problem.vary(scoring=Scorer.of(loss))


def is_least_squares(problem: Problem) -> bool:
    """Tell whether the model minimises the very squared error that it is scored by."""
    model = flatten(problem.estimator)[-1]
    if type(model) is not LinearRegression or model.positive or not problem.in_sample:
        return False
    try:
        fitted = problem.weights if problem.stage.wants_weights(model) else None
    except Unsupported:
        return False
    scored = problem.truths[0].weights
    return fitted is scored or np.array_equal(np.asarray(fitted), np.asarray(scored))


def _pose(design: DesignMatrix) -> Problem:
    """Return a small problem whose squared errors are shares of the real total."""
    rows = Rows(design.columns, design.target, design.target)
    everything = np.arange(len(rows))
    model = LinearRegression(fit_intercept=False, tol=COLLINEAR)
    problem = Problem(model, rows, rows, None, design.features)
    return scored_by_loss(problem.resample([(everything, everything)]))
