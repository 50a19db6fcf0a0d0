"""scikit-learn's usual metrics, for a whole batch of candidates at once.

A metric reads a *tally*, whose first axis is the candidate. Counts are confusion
matrices (true class by predicted class) and may be fractional. The other tallies
have the validation rows on their last axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial

import numpy as np
from scipy.stats import rankdata

from sdsel.core.types import Array


class Needs(Enum):
    """What a metric needs from a model."""

    COUNTS = "a confusion matrix"
    RANKING = "for each row, a figure that grows with the odds of the second class"
    PROBABILITIES = "for each class and row, a probability"
    VALUES = "for each row, a predicted quantity"


@dataclass(frozen=True)
class Metric:
    """A score of tallies and the true targets, which are codes for classes."""

    needs: Needs
    score: Callable[[Array, Array], Array]

    def pool(self, tallies: Sequence[Array]) -> Array:
        """Merge the tallies of different validation rows."""
        if len(tallies) == 1:
            return tallies[0]
        if self.needs is Needs.COUNTS:
            return np.asarray(np.sum(tallies, axis=0))
        return np.concatenate(tallies, axis=-1)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, with scikit-learn's 0 where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def _hits(counts: Array) -> Array:
    return counts.diagonal(axis1=1, axis2=2)


def _support(counts: Array, truth: Array) -> Array:
    return np.bincount(truth, minlength=counts.shape[1])


def _accuracy(counts: Array, truth: Array) -> Array:
    return np.asarray(_hits(counts).sum(axis=1) / len(truth))


def _balanced_accuracy(counts: Array, truth: Array) -> Array:
    support = _support(counts, truth)
    recalls = _hits(counts) / np.maximum(support, 1)
    return np.asarray(recalls.sum(axis=1) / np.count_nonzero(support))


def _retrieval(
    counts: Array, truth: Array, *, lean: float, average: str | int
) -> Array:
    """Precision, F1 or recall, for a `lean` towards recall of 0, 0.5 or 1.

    It is averaged over the classes, or of the class whose code is `average`.
    """
    support, predicted = _support(counts, truth), counts.sum(axis=1)
    per_class = _ratio(_hits(counts), lean * support + (1 - lean) * predicted)
    if isinstance(average, int):
        return per_class[:, average]
    weights = support + predicted > 0 if average == "macro" else support
    return np.asarray((per_class * weights).sum(axis=1) / weights.sum(axis=-1))


def _matthews(counts: Array, truth: Array) -> Array:
    support, predicted = _support(counts, truth), counts.sum(axis=1)
    n = float(len(truth))
    covariance = n * _hits(counts).sum(axis=1) - (predicted * support).sum(axis=1)
    spread = (predicted * (n - predicted)).sum(axis=1) * (support @ (n - support))
    return _ratio(covariance, np.sqrt(np.maximum(spread, 0)))


def _roc_auc(ranking: Array, truth: Array) -> Array:
    positives = int(truth.sum())
    rank_sum = rankdata(ranking, axis=1)[:, truth == 1].sum(axis=1)
    wins = rank_sum - positives * (positives + 1) / 2
    return np.asarray(wins / (positives * (len(truth) - positives)))


def _neg_log_loss(probabilities: Array, truth: Array) -> Array:
    eps = np.finfo(np.float64).eps
    right = probabilities[:, truth, np.arange(len(truth))]
    if probabilities.shape[1] == 2:  # the scorer reads only the second class
        right = np.where(truth, right, 1 - probabilities[:, 1])
    return np.asarray(np.log(np.clip(right, eps, 1 - eps)).mean(axis=1))


def _neg_mean_squared_error(values: Array, truth: Array) -> Array:
    errors = values - truth
    return np.asarray(np.einsum("ij,ij->i", errors, errors) / -len(truth))


def _neg_root_mean_squared_error(values: Array, truth: Array) -> Array:
    return np.asarray(-np.sqrt(-_neg_mean_squared_error(values, truth)))


def _neg_mean_absolute_error(values: Array, truth: Array) -> Array:
    return np.asarray(-np.abs(values - truth).mean(axis=1))


def _r2(values: Array, truth: Array) -> Array:
    error, variance = -_neg_mean_squared_error(values, truth), truth.var()
    if len(truth) < 2:
        return np.full(len(values), np.nan)
    return np.asarray(1 - error / variance if variance else (error == 0) * 1.0)


_LEANS = {"precision": 0.0, "f1": 0.5, "recall": 1.0}
_OF_CLASSES = {
    "accuracy": Metric(Needs.COUNTS, _accuracy),
    "balanced_accuracy": Metric(Needs.COUNTS, _balanced_accuracy),
    **{f"{name}_micro": Metric(Needs.COUNTS, _accuracy) for name in _LEANS},
    **{
        f"{name}_{average}": Metric(
            Needs.COUNTS, partial(_retrieval, lean=lean, average=average)
        )
        for name, lean in _LEANS.items()
        for average in ("macro", "weighted")
    },
    "matthews_corrcoef": Metric(Needs.COUNTS, _matthews),
    "neg_log_loss": Metric(Needs.PROBABILITIES, _neg_log_loss),
}
_OF_VALUES = {
    "r2": Metric(Needs.VALUES, _r2),
    "neg_mean_squared_error": Metric(Needs.VALUES, _neg_mean_squared_error),
    "neg_root_mean_squared_error": Metric(Needs.VALUES, _neg_root_mean_squared_error),
    "neg_mean_absolute_error": Metric(Needs.VALUES, _neg_mean_absolute_error),
}
#: The scorers for which one minus the score is an error rate.
ACCURACIES = ("accuracy", "balanced_accuracy")


def find_metric(scoring: object, classes: Array | None) -> Metric | None:
    """Return the batch form of a named scorer, if it has one for these classes."""
    if not isinstance(scoring, str):
        return None
    if classes is None:
        return _OF_VALUES.get(scoring)
    if len(classes) == 2 and scoring == "roc_auc":
        return Metric(Needs.RANKING, _roc_auc)
    if len(classes) == 2 and scoring in _LEANS and 1 in classes.tolist():
        positive = classes.tolist().index(1)
        return Metric(
            Needs.COUNTS, partial(_retrieval, lean=_LEANS[scoring], average=positive)
        )
    return _OF_CLASSES.get(scoring)
