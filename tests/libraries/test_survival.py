"""A target as scikit-survival has it: a structured array of events and times."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import sdsel
from tests.libraries.tables import toy

pytestmark = pytest.mark.filterwarnings("error")


class Survival(BaseEstimator):
    def fit(self, X, y):
        self.model_ = Ridge().fit(X, y["time"], sample_weight=1 + y["event"])
        return self

    def score(self, X, y):
        return self.model_.score(X, y["time"])


def patients():
    X, risk = toy(120)
    y = np.empty(120, dtype=[("event", bool), ("time", float)])
    y["event"], y["time"] = X.a > 0, 9 + risk
    return X, y


def search():
    return sdsel.ForwardSelector(Survival(), n_features_to_select=2, cv=2)


@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
def test_stability_takes_a_survival_target(groups):
    stable = sdsel.StabilitySelector(search(), n_resamples=3, random_state=0)
    assert stable.fit(*patients(), groups=groups).frequency_.tolist() == [0, 1, 0, 1, 0]


def test_assess_takes_a_survival_target():
    X, y = patients()
    expected = cross_val_score(make_pipeline(search(), Survival()), X, y, cv=KFold(3))
    assert sdsel.assess(search(), X, y, cv=3).scores == pytest.approx(expected)
    assert sdsel.assess(search(), X, y, random_state=0).frequency.tolist() == [
        0,
        1,
        0,
        1,
        0,
    ]
