"""On a scikit-learn newer than the tested ones, an engine checks itself."""

import pytest
import sklearn
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import sdsel
from sdsel.engines.forest.engine import ForestEngine
from sdsel.scoring.choose import ENGINES
from tests.helpers import awkward, evaluations, toy


@pytest.fixture(autouse=True)
def _newer_version(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "1.99.0.dev0")


@pytest.mark.filterwarnings("error:Refitting")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("engine", "cls"), [(e.name, cls) for e in ENGINES for cls in e.supported]
)
def test_an_engine_that_agrees_is_used(engine, cls, n_classes):
    model = cls()
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=10)
    selector = sdsel.IndividualSelector(make_pipeline(MaxAbsScaler(), model), cv=2)
    assert selector.fit(*awkward("plain", 60, 3, n_classes, seed=0)).engine_ == engine


def test_an_estimator_that_has_changed_is_refitted(monkeypatch):
    def with_another_divisor(self, X, y, fit=QDA.fit):
        fit(self, X, y)
        self.scalings_ = [
            scalings * len(X) / (len(X) - 1) for scalings in self.scalings_
        ]
        return self

    monkeypatch.setattr(QDA, "fit", with_another_divisor)
    selector = sdsel.ForwardSelector(QDA(), scoring="neg_log_loss", cv=2)
    with pytest.warns(UserWarning, match="gaussian engine differs from a refit"):
        scores = evaluations(selector.fit(*toy()))
    assert selector.engine_ == "refit"
    assert scores == evaluations(selector.set_params(engine="refit").fit(*toy()))


@pytest.mark.parametrize("cls", ForestEngine.supported)
def test_so_are_trees_that_have_become_stumps(cls, monkeypatch):
    def as_stumps(self, X, y, *args, fit=cls.fit, **params):
        return fit(self.set_params(max_depth=1), X, y, *args, **params)

    monkeypatch.setattr(cls, "fit", as_stumps)
    model = cls(5) if "n_estimators" in cls().get_params() else cls()
    with pytest.warns(UserWarning, match="forest engine differs from a refit"):
        assert sdsel.IndividualSelector(model, cv=2).fit(*toy()).engine_ == "refit"


@pytest.mark.filterwarnings("error:Refitting")
@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize(
    "limits", [{"max_depth": 4}, {"min_samples_leaf": 5}, {"max_samples": 0.5}], ids=str
)
def test_trees_that_are_limited_on_purpose_agree(cls, limits):
    assert (
        sdsel.IndividualSelector(cls(9, **limits), cv=2).fit(*toy()).engine_ == "forest"
    )
