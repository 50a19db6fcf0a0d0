"""scikit-learn's usual metrics, for a whole batch of candidates at once.

A metric reads an array whose first axis is the candidate. `Needs` says what it holds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sdsel.core.types import Array
from sdsel.problem.curves import average_precision, roc_auc


class Needs(Enum):
    """What a metric needs from a model, for each candidate."""

    COUNTS = "(2, class): the rows wrongly, and rightly, predicted as each class"
    SQUARED_ERRORS = "their sum"
    VALUES = "(row,): a predicted quantity"
    LABELS = "(row,): a predicted class code"
    DECISIONS = "(row,): the decision function of two classes"
    RANKING = "(row,): a figure that grows with the odds of the second class"
    PROBABILITIES = "(class, row)"


class Truth(NamedTuple):
    """The validation rows' class codes or targets, and their weights if any."""

    y: Array
    weights: Array | None = None
    #: Where they stand among the problem's held rows.
    rows: Array | None = None

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def add_up(self, values: Array) -> Array:
        """Return the weighted sum over the last axis, which is the row."""
        weighted = values if self.weights is None else values * self.weights
        return np.asarray(weighted.sum(axis=-1))


@dataclass(frozen=True)
class Metric:
    """A scorer in batch form."""

    needs: Needs
    score: Callable[[Array, Truth], Array]

    def condense(self, predicted: Array, truth: Truth, n_classes: int) -> Array:
        """Turn each row's prediction into counts or a sum, if those are needed."""
        if self.needs is Needs.SQUARED_ERRORS:
            return truth.add_up(np.square(predicted - truth.y))
        if self.needs is Needs.COUNTS:
            return _count(predicted, truth, n_classes)
        return predicted

    def pool(self, parts: Sequence[Array]) -> Array:
        """Merge what is needed of different validation rows."""
        if len(parts) == 1:
            return parts[0]
        if self.needs in (Needs.COUNTS, Needs.SQUARED_ERRORS):
            return np.asarray(np.sum(parts, axis=0))
        return np.concatenate(parts, axis=-1)


def _count(predicted: Array, truth: Truth, n_classes: int) -> Array:
    """Count class codes, (candidate, row), or shares, (candidate, class, row)."""
    y, weights = truth.y, truth.weights
    if predicted.ndim == 3:
        rows = np.arange(len(y))
        entries = np.ones(len(y)) if weights is None else weights, (rows, y)
        hits = predicted[:, y, rows] @ sparse.csr_array(entries, (len(y), n_classes))
        return np.stack([truth.add_up(predicted) - hits, hits], axis=1)
    blocks = 2 * np.arange(len(predicted))[:, None] + (predicted == y)
    cells = (n_classes * blocks + predicted).ravel()
    weights = None if weights is None else np.tile(weights, len(predicted))
    counts = np.bincount(cells, weights, 2 * n_classes * len(predicted))
    return counts.reshape(-1, 2, n_classes)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, with scikit-learn's 0 where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def _support(counts: Array, truth: Truth) -> Array:
    return np.bincount(truth.y, truth.weights, counts.shape[2])


def _accuracy(counts: Array, truth: Truth) -> Array:
    return np.asarray(counts[:, 1].sum(axis=1) / truth.total)


def _balanced_accuracy(counts: Array, truth: Truth) -> Array:
    support = _support(counts, truth)
    recalls = _ratio(counts[:, 1], support)
    return np.asarray(recalls.sum(axis=1) / np.count_nonzero(support))


def _retrieval(
    counts: Array, truth: Truth, *, lean: float, average: str | int
) -> Array:
    """Precision, F1 or recall, for a `lean` towards recall of 0, 0.5 or 1.

    It is averaged over the classes, or of the class whose code is `average`.
    """
    support, predicted = _support(counts, truth), counts.sum(axis=1)
    per_class = _ratio(counts[:, 1], lean * support + (1 - lean) * predicted)
    if isinstance(average, int):
        return per_class[:, average]
    weights = support + predicted > 0 if average == "macro" else support
    return np.asarray((per_class * weights).sum(axis=1) / weights.sum(axis=-1))


def _matthews(counts: Array, truth: Truth) -> Array:
    support, predicted = _support(counts, truth), counts.sum(axis=1)
    n = float(truth.total)
    covariance = n * counts[:, 1].sum(axis=1) - (predicted * support).sum(axis=1)
    rest = predicted.sum(axis=1, keepdims=True) - predicted
    spread = (predicted * rest).sum(axis=1) * (support @ (support.sum() - support))
    return _ratio(covariance, np.sqrt(np.maximum(spread, 0)))


def _roc_auc(ranking: Array, truth: Truth) -> Array:
    return roc_auc(ranking, truth.y == 1, truth.weights)


def _average_precision(ranking: Array, truth: Truth) -> Array:
    return average_precision(ranking, truth.y == 1, truth.weights)


def _roc_auc_ovr(probabilities: Array, truth: Truth) -> Array:
    n_classes = probabilities.shape[1]
    codes = [1] if n_classes == 2 else range(n_classes)
    areas = [roc_auc(probabilities[:, c], truth.y == c, truth.weights) for c in codes]
    return np.asarray(np.mean(areas, axis=0))


def _neg_log_loss(probabilities: Array, truth: Truth) -> Array:
    """Clip as scikit-learn does, by the type of the probabilities."""
    eps = float(np.finfo(probabilities.dtype).eps)
    right = probabilities[:, truth.y, np.arange(len(truth.y))]
    if probabilities.shape[1] == 2:  # the scorer reads only the second class
        right = np.where(truth.y, right, 1 - probabilities[:, 1])
    logs = np.log(np.clip(right, eps, 1 - eps), dtype=np.float64)
    return truth.add_up(logs) / truth.total


def _neg_brier_score(probabilities: Array, truth: Truth) -> Array:
    return truth.add_up(np.square(probabilities[:, 1] - truth.y)) / -truth.total


def _neg_mean_squared_error(errors: Array, truth: Truth) -> Array:
    return errors / -truth.total


def _neg_root_mean_squared_error(errors: Array, truth: Truth) -> Array:
    return np.asarray(-np.sqrt(errors / truth.total))


def _neg_mean_absolute_error(values: Array, truth: Truth) -> Array:
    return truth.add_up(np.abs(values - truth.y)) / -truth.total


def _r2(errors: Array, truth: Truth) -> Array:
    if len(truth.y) < 2:
        return np.full(len(errors), np.nan)
    scatter = truth.add_up(np.square(truth.y - truth.add_up(truth.y) / truth.total))
    return np.asarray(1 - errors / scatter if scatter else (errors == 0) * 1.0)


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
    "roc_auc_ovr": Metric(Needs.PROBABILITIES, _roc_auc_ovr),
}
_OF_VALUES = {
    "r2": Metric(Needs.SQUARED_ERRORS, _r2),
    "neg_mean_squared_error": Metric(Needs.SQUARED_ERRORS, _neg_mean_squared_error),
    "neg_root_mean_squared_error": Metric(
        Needs.SQUARED_ERRORS, _neg_root_mean_squared_error
    ),
    "neg_mean_absolute_error": Metric(Needs.VALUES, _neg_mean_absolute_error),
}


def find_metric(scoring: str, classes: Array | None) -> Metric | None:
    """Return the batch form of a named scorer, if it has one for these classes."""
    if classes is None:
        return _OF_VALUES.get(scoring)
    labels = classes.tolist() if len(classes) == 2 else []
    if labels and scoring == "roc_auc":
        return Metric(Needs.RANKING, _roc_auc)
    if labels[1:] == [1] and scoring == "average_precision":
        return Metric(Needs.RANKING, _average_precision)
    if labels == [0, 1] and scoring == "neg_brier_score":
        return Metric(Needs.PROBABILITIES, _neg_brier_score)
    if 1 in labels and scoring in _LEANS:
        score = partial(_retrieval, lean=_LEANS[scoring], average=labels.index(1))
        return Metric(Needs.COUNTS, score)
    return _OF_CLASSES.get(scoring)
