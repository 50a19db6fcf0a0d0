"""``get_estimator()`` scores about what was claimed, whatever the columns' units."""

from unittest import mock

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdsel
from tests.helpers import SEARCHES, chosen, letters, quick, splits_of

pytestmark = pytest.mark.filterwarnings("ignore")


def with_time_stamps(n_rows=600):
    X, _ = letters(n_rows)
    noise, drift = np.random.default_rng(1).normal(size=(2, n_rows))
    y = X["b"] + X["d"] + 0.7 * drift + 0.5 * noise > 0
    return X.assign(time=1.7e9 + 1e7 * drift), y


@pytest.mark.parametrize("cls", [*SEARCHES[:4], sdsel.RankingSelector])
def test_a_solver_that_cannot_use_a_column_gets_the_choice_of_refits(cls):
    X, y = with_time_stamps()
    selector = quick(cls, LogisticRegression(), cv=splits_of(X, y)).fit(X, y)
    ours = chosen(selector), selector.best_score_
    assert selector.engine_ == "refit"
    selector.set_params(engine="refit").fit(X, y)
    assert ours == (chosen(selector), selector.best_score_)


def test_the_claim_holds_and_says_why_it_took_longer(capsys):
    X, y = with_time_stamps()
    selector = sdsel.ForwardSelector(LogisticRegression(), cv=3, verbose=1).fit(X, y)
    model, kept = selector.get_estimator(), selector.transform(X)
    true = cross_val_score(model, kept, y, cv=3, scoring="balanced_accuracy").mean()
    assert selector.best_score_ == pytest.approx(true)
    assert true > 0.75
    assert "StandardScaler in front" in capsys.readouterr().out


def test_under_leave_one_out_too():
    selector = sdsel.ForwardSelector(
        LogisticRegression(), cv=LeaveOneOut(), fixed=["b", "time"], max_steps=1
    )
    X, y = with_time_stamps(30)
    assert selector.fit(X[["b", "d", "time"]], y).engine_ == "refit"


def test_assess_reports_what_the_solver_achieves_on_all_features():
    report = sdsel.assess(
        sdsel.ManualSelector(["b", "d"]),
        *with_time_stamps(),
        estimator=LogisticRegression(),
    )
    assert report.baseline_scores.mean() < 0.6 < report.scores.mean()


def test_the_engine_is_kept_where_the_solver_does_about_as_well():
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    selector = sdsel.ForwardSelector(scaled, random_state=0).fit(*with_time_stamps())
    assert (selector.engine_, "time" in chosen(selector)) == ("logistic", True)
    X, y = load_breast_cancer(return_X_y=True)  # in units from 0.003 to 600
    unscaled = sdsel.ForwardSelector(LogisticRegression(), n_features_to_select=4, cv=3)
    assert unscaled.fit(X, y).engine_ == "logistic"


@pytest.mark.parametrize(
    ("unit", "tol", "is_checked"),
    [(1, 1e-4, False), (1e3, 1e-4, True), (1e-3, 1e-4, True), (1, 0.1, True)],
)
def test_only_a_doubtful_result_costs_a_fit(unit, tol, is_checked):
    X, y = letters()
    fit, model = LogisticRegression.fit, LogisticRegression(tol=tol)
    with mock.patch.object(
        LogisticRegression, "fit", autospec=True, side_effect=fit
    ) as spy:
        sdsel.ForwardSelector(model, fixed="b", cv=2).fit(X.assign(b=X["b"] * unit), y)
    assert spy.called == is_checked
