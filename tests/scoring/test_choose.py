import inspect
import os
import subprocess
import sys

import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

import sdsel
from sdsel.scoring.choose import ENGINES
from tests.helpers import subclassed, toy

TABLES = [item for engine in ENGINES for item in engine.supported.items()]


@pytest.mark.parametrize(
    ("cls", "rules"), TABLES, ids=[cls.__name__ for cls, _ in TABLES]
)
def test_every_parameter_has_a_rule(cls, rules):
    """If scikit-learn has added one, read what it does and give it a rule."""
    assert set(inspect.signature(cls).parameters) <= set(rules)


def test_an_unknown_parameter_goes_to_refit(monkeypatch):
    known = GaussianNB.get_params
    monkeypatch.setattr(GaussianNB, "__sklearn_clone__", lambda self: GaussianNB())
    monkeypatch.setattr(
        GaussianNB, "get_params", lambda self, deep=True: known(self) | {"new": 1}
    )
    assert sdsel.IndividualSelector(GaussianNB(), cv=2).fit(*toy()).engine_ == "refit"


@pytest.mark.parametrize(
    ("estimator", "engine"),
    [
        (None, "neighbors"),
        (make_pipeline(StandardScaler(), KNeighborsClassifier(5)), "neighbors"),
        (make_pipeline(MinMaxScaler(), "passthrough", GaussianNB()), "gaussian"),
        (LinearDiscriminantAnalysis(), "gaussian"),
        (Ridge(), "least_squares"),
    ],
)
def test_fast_engines_are_chosen_unasked(estimator, engine):
    assert sdsel.IndividualSelector(estimator).fit(*toy()).engine_ == engine
    for cls in (sdsel.IndividualSelector, sdsel.PCACV):
        assert cls(estimator, engine="refit", cv=2).fit(*toy()).engine_ == "refit"


def test_without_a_compiler_subsets_are_refitted():
    code = (
        "import sdsel; from tests.helpers import toy; "
        "s = sdsel.IndividualSelector(cv=2).fit(*toy()); print(s.engine_, s.selected_)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert output.split() == [b"refit", b"[2]"]


@pytest.mark.parametrize(
    ("estimator", "scoring", "reason"),
    [
        (KNeighborsClassifier(weights="distance"), None, "weights='distance'"),
        (KNeighborsClassifier(p=1), None, "p=1"),
        (LinearDiscriminantAnalysis("lsqr", "auto"), None, "shrinkage='auto'"),
        (NearestCentroid(shrink_threshold=0.1), None, "shrink_threshold"),
        (LinearRegression(positive=True), None, "positive=True"),
        (RidgeClassifier(solver="lsqr"), None, "solver='lsqr'"),
        (subclassed(GaussianNB()), None, "Custom has no fast engine"),
        (Lasso(), None, "Lasso has no fast engine"),
        (make_pipeline(Normalizer(), GaussianNB()), None, "step Normalizer"),
        (None, lambda m, X, y: m.score(X, y), "may read more than predictions"),
    ],
)
def test_verbose_says_why_subsets_are_refitted(estimator, scoring, reason, capsys):
    selector = sdsel.IndividualSelector(estimator, scoring=scoring, cv=2, verbose=1)
    assert selector.fit(*toy()).engine_ == "refit"
    assert reason in capsys.readouterr().out


@pytest.mark.parametrize(
    ("estimator", "scoring", "message"),
    [
        (KNeighborsClassifier(99), None, "n_neighbors"),
        (KNeighborsClassifier(0), None, "n_neighbors"),
        (GaussianNB(priors=[0.2, 0.3, 0.5]), None, "priors"),
        (RidgeClassifier(), "neg_log_loss", "predict_proba"),
    ],
)
def test_an_estimator_that_cannot_work_raises_its_own_error(
    estimator, scoring, message
):
    with pytest.raises((ValueError, AttributeError), match=message):
        sdsel.ForwardSelector(estimator, scoring=scoring, cv=2).fit(*toy())
