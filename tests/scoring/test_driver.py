"""The driver's duties beyond scoring: threads, declined subsets and lost engines."""

import sys
import threading
import warnings

import numba
import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

import sdsel
from sdsel.engines.linear.gaussian import GaussianEngine, NaiveBayes
from tests.helpers import letters


@pytest.fixture
def _restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def careless(y_true, y_pred):
    """A metric that silences warnings, and leaves in another order than it entered."""
    with warnings.catch_warnings(action="ignore"):
        threading.Event().wait(0.002 * np.mean(y_pred))
        return fbeta_score(y_true, y_pred, beta=2)


SCALED = make_pipeline(RobustScaler(), GaussianNB())
ON_THREADS = {
    "steps": sdsel.ForwardSelector(SCALED, cv=5, n_jobs=2),
    "scorer": sdsel.IndividualSelector(
        SCALED, scoring=make_scorer(careless), cv=5, n_jobs=2
    ),
    "refits": sdsel.IndividualSelector(
        Lasso(0.01),
        scoring=lambda m, X, y: careless(y, m.predict(X) > 0.5),
        cv=5,
        n_jobs=2,
    ),
    "resamples": sdsel.StabilitySelector(
        sdsel.IndividualSelector(SCALED, scoring=make_scorer(careless), cv=2),
        n_resamples=4,
        n_jobs=2,
    ),
}


@pytest.mark.usefixtures("_restless_threads")
@pytest.mark.parametrize("name", ON_THREADS)
def test_the_warning_filters_never_change(name, monkeypatch):
    monkeypatch.setattr("sdsel.scoring.refit._START_SECONDS", 0)
    X, y = letters()
    ON_THREADS["steps"].fit(X, y)  # importing numba adds a filter of its own
    before = list(warnings.filters)
    with parallel_config(backend="threading"):
        for _ in range(3):
            ON_THREADS[name].fit(X, y)
            assert warnings.filters == before


def uncompilable(*_):
    numba.njit(lambda: object().missing)()


@pytest.mark.parametrize(
    "where", [(GaussianEngine, "prepare"), (NaiveBayes, "count_predictions")]
)
def test_an_engine_that_cannot_be_compiled_is_refitted_with_a_warning(
    where, monkeypatch
):
    X, y = letters()
    expected = sdsel.ForwardSelector(GaussianNB(), cv=2, engine="refit").fit(X, y)
    monkeypatch.setattr(*where, uncompilable)
    with pytest.warns(UserWarning, match="numba cannot compile") as caught:
        selector = sdsel.ForwardSelector(GaussianNB(), cv=2, n_jobs=2).fit(X, y)
    assert (selector.engine_, len(caught)) == ("refit", 1)
    assert_allclose(selector.history_["score"], expected.history_["score"])


def test_any_other_error_of_an_engine_is_raised(monkeypatch):
    monkeypatch.setattr(NaiveBayes, "count_predictions", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sdsel.ForwardSelector(GaussianNB(), cv=2).fit(*letters())
