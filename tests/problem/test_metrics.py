"""The batch metrics, against scikit-learn's scorers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from sdsel.problem.metrics import Needs, Truth, find_metric

pytestmark = pytest.mark.filterwarnings("ignore")


class Classifier(ClassifierMixin, BaseEstimator):
    """Its input is its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict(self, X):
        return X.argmax(axis=1)

    def predict_proba(self, X):
        return X


class Regressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


TWO_CLASSES = [
    "roc_auc",
    "average_precision",
    "f1",
    "precision",
    "recall",
    "neg_brier_score",
]
ANY_CLASSES = ["accuracy", "balanced_accuracy", "f1_macro", "precision_weighted"]
ANY_CLASSES += ["recall_micro", "matthews_corrcoef", "neg_log_loss", "roc_auc_ovr"]


@pytest.mark.parametrize("scoring", TWO_CLASSES + ANY_CLASSES)
@settings(max_examples=8)
@given(n_classes=st.integers(2, 4), weighted=st.booleans(), seed=st.integers(0, 999))
def test_metrics_of_classes(scoring, n_classes, weighted, seed):
    random = np.random.default_rng(seed)
    n_classes = 2 if scoring in TWO_CLASSES else n_classes
    y = np.append(np.arange(n_classes), random.integers(n_classes, size=20))
    weights = random.random(len(y)) + 0.1 if weighted else None
    # Few different probabilities make rows tie.
    votes = random.integers(1, 4, (2, len(y), n_classes))
    candidates = votes / votes.sum(axis=2, keepdims=True)
    metric, truth = find_metric(scoring, np.arange(n_classes)), Truth(y, weights)
    predicted = {
        Needs.COUNTS: candidates.argmax(axis=2),
        Needs.RANKING: candidates[..., 1],
        Needs.PROBABILITIES: candidates.transpose(0, 2, 1),
    }[metric.needs]
    model, scorer = Classifier().fit(candidates[0], y), get_scorer(scoring)
    assert metric.score(metric.condense(predicted, truth, n_classes), truth) == (
        pytest.approx([scorer(model, X, y, sample_weight=weights) for X in candidates])
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "error", ["mean_squared", "root_mean_squared", "mean_absolute", None]
)
def test_metrics_of_quantities(error, weighted):
    random, scoring = np.random.default_rng(0), f"neg_{error}_error" if error else "r2"
    y, *candidates = random.normal(size=(3, 20))
    truth = Truth(y, random.random(20) if weighted else None)
    metric, scorer = find_metric(scoring, None), get_scorer(scoring)
    expected = [
        scorer(Regressor(), X, y, sample_weight=truth.weights) for X in candidates
    ]
    needed = metric.condense(np.array(candidates), truth, 0)
    assert metric.score(needed, truth) == pytest.approx(expected)
