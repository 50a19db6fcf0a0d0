import inspect

import pytest
from sdsel.engines.recipes import SCALERS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import sdsel
from sdsel.engines.choose import FAST_ENGINES
from tests.helpers import subclassed, toy

RECIPES = [
    item for r in (SCALERS, *(e.recipes for e in FAST_ENGINES)) for item in r.items()
]


@pytest.mark.parametrize(
    ("cls", "rules"), RECIPES, ids=[cls.__name__ for cls, _ in RECIPES]
)
def test_recipes_know_every_parameter(cls, rules):
    """If scikit-learn has added one, read what it does and give it a rule."""
    assert set(inspect.signature(cls).parameters) == set(rules)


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
        (LogisticRegression(), None, "LogisticRegression has no fast engine"),
        (make_pipeline(RobustScaler(), GaussianNB()), None, "steps other than"),
        (None, "average_precision", "scoring='average_precision'"),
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
