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
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

import sdsel
from sdsel.core.batches import NOTHING, Additions
from sdsel.core.budget import Budget
from sdsel.engines.engine import Status
from sdsel.engines.linear.gaussian import GaussianEngine, NaiveBayes
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.splits import with_scoring
from sdsel.scoring.choose import choose_scorer
from sdsel.scoring.fitting import EstimatorFits
from tests.helpers import letters, refit_score, splits_of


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


@pytest.mark.parametrize("status", [Status.REFIT, Status.FAILED], ids=lambda s: s.name)
@pytest.mark.parametrize("doubted", [0, 1, 2])
@pytest.mark.parametrize("one_out", [False, True])
def test_what_any_one_split_says_of_a_subset_holds(
    status, doubted, one_out, monkeypatch
):
    X, y = letters(30)
    splits = list((LeaveOneOut() if one_out else KFold(3)).split(X))

    def prepare(self, split, real=GaussianEngine.prepare):
        model = real(self, split)
        count = model.count_predictions

        def doubt_the_second(*arguments):
            counts, statuses = count(*arguments)
            counts[1], statuses[1] = counts[1, ::-1], status
            return counts, statuses

        if split.validation[0] == splits[doubted][1][0]:
            model.count_predictions = doubt_the_second
        return model

    selector = sdsel.ExhaustiveSelector(GaussianNB(), cv=splits, n_features_to_select=1)
    expected = selector.fit(X, y).get_evaluations()["score"]
    expected[1] = np.nan if status is Status.FAILED else expected[1]
    monkeypatch.setattr(GaussianEngine, "prepare", prepare)
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(selector.fit(X, y).get_evaluations()["score"], expected)


def with_two_declined(budget):
    """A driver, its batch, and the true scores. Columns 1 and 3 need a refit."""
    X, y = letters()
    X = X.to_numpy() * [1, 1e120, 1, 1e120, 1]
    inputs, splits = Inputs(X, y), splits_of(X, y, 1)
    problem = read_problem(inputs, GaussianNB(), None).resample(splits)
    driver = choose_scorer(
        with_scoring(problem, inputs, "accuracy", None), budget=budget
    )
    true = [refit_score(GaussianNB(), X, y, splits, [j], "accuracy") for j in range(5)]
    return driver, Additions(NOTHING, np.arange(5)), true


def test_each_refit_lands_on_its_own_subset():
    driver, batch, true = with_two_declined(Budget())
    assert_allclose(driver.score(batch).mean(axis=1), true)


def test_subsets_that_time_leaves_unrefitted_get_no_score(monkeypatch):
    budget = Budget(1000)
    budget.has_result = True
    driver, batch, true = with_two_declined(budget)

    def slowly(*arguments, score=EstimatorFits.score):
        monkeypatch.setattr(Budget, "seconds_left", -1)
        return score(*arguments)

    monkeypatch.setattr(EstimatorFits, "score", slowly)
    assert_allclose(driver.score(batch).mean(axis=1), true[:3])
