import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sdsel
from tests.evaluation.test_validation import patients
from tests.helpers import awkward, splits_of, toy


@pytest.mark.parametrize(
    ("selector", "model", "scoring"),
    [
        (
            sdsel.ForwardSelector(random_state=0),
            KNeighborsClassifier(1),
            "balanced_accuracy",
        ),
        (sdsel.BackwardSelector(Ridge(), cv=3), Ridge(), "r2"),
        (
            sdsel.PCACV(LogisticRegression(), scoring="f1", cv=2),
            LogisticRegression(),
            "f1",
        ),
        (SelectKBest(k=2), KNeighborsClassifier(1), "balanced_accuracy"),
    ],
)
def test_equals_cross_validating_a_pipeline(selector, model, scoring):
    X, y = awkward("plain", 100, 6, 2, seed=0)
    X /= X.std(axis=0)  # as the default estimator has it
    result = sdsel.assess(selector, X, y, cv=5)
    outer = {"X": X, "y": y, "cv": 5, "scoring": scoring}
    expected = cross_validate(
        make_pipeline(selector, model), **outer, return_estimator=True
    )
    fitted = [pipeline[0] for pipeline in expected["estimator"]]
    assert_allclose(result.scores, expected["test_score"])
    assert_allclose(
        result.baseline_scores, cross_validate(model, **outer)["test_score"]
    )
    assert_allclose(
        result.selection_scores, [getattr(s, "best_score_", np.nan) for s in fitted]
    )
    assert_array_equal(result.n_features, [s.transform(X).shape[1] for s in fitted])
    if not isinstance(selector, sdsel.PCACV):
        chosen = np.array([s.get_support() for s in fitted])
        share, density = chosen.mean(axis=0), chosen.mean()
        assert result.subsets == [tuple(np.flatnonzero(mask)) for mask in chosen]
        assert_allclose(result.frequency, share)
        nogueira = 1 - (5 / 4 * share * (1 - share)).mean() / (density * (1 - density))
        assert result.stability == pytest.approx(nogueira)


def test_the_default_folds_shuffle_ordered_rows():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X = X[np.argsort(X[:, 0])]
    y, selector = np.exp(X[:, 0] / 2), sdsel.ForwardSelector(Ridge())
    assert sdsel.assess(selector, X, y, random_state=0).scores.mean() > 0.8
    assert sdsel.assess(selector, X, y, cv=5).scores.mean() < 0


def test_on_noise_it_reports_chance():
    X, y = np.random.default_rng(0).normal(size=(200, 60)), np.arange(200) % 2
    result = sdsel.assess(sdsel.ForwardSelector(), X, y, random_state=0)
    assert result.selection_scores.mean() > 0.62
    assert result.scores.mean() == pytest.approx(0.5, abs=0.07)
    assert abs(result.stability) < 0.2
    assert "no clear difference" in str(result)


def test_the_report_says_whether_selection_helped():
    X, y = toy(80, 200)
    frame = pd.DataFrame(X).add_prefix("gene ")
    helped = str(sdsel.assess(sdsel.IndividualSelector(), frame, y, random_state=0))
    assert "Selection helped" in helped
    assert "'gene 2'" in helped
    assert "Selection hurt" in str(
        sdsel.assess(sdsel.ManualSelector(0), X[:, :4], y, cv=5)
    )


def test_an_estimator_that_fails_on_all_features():
    result = sdsel.assess(
        sdsel.IndividualSelector(QuadraticDiscriminantAnalysis()), *toy(30)
    )
    assert np.isnan(result.baseline_scores).all()
    assert "nothing to compare" in str(result)


def test_groups_reach_both_levels():
    X, y, groups = patients()
    result = sdsel.assess(sdsel.ForwardSelector(), X, y, groups=groups, random_state=0)
    assert result.frequency.tolist() == [0, 1]
    assert (
        sdsel.assess(
            sdsel.ManualSelector(0), X, y, groups=groups, random_state=0
        ).scores.mean()
        < 0.5
    )


def test_workers_give_the_same_result():
    X, y = awkward("plain", 100, 6, 2, seed=0)
    one, two = (
        sdsel.assess(sdsel.RandomSelector(n_jobs=2), X, y, random_state=0, n_jobs=n)
        for n in (1, 2)
    )
    assert_array_equal(one.scores, two.scores)


@pytest.mark.parametrize(
    ("selector", "params", "message"),
    [
        (Ridge(), {}, "selector must"),
        (FrozenEstimator(sdsel.ManualSelector(0).fit(toy()[0])), {}, "frozen"),
        (
            sdsel.ForwardSelector(
                initial=FrozenEstimator(SelectKBest(k=1).fit(*toy()))
            ),
            {},
            "frozen",
        ),
        (sdsel.ForwardSelector(cv=splits_of(*toy())), {}, "splitter or a fold count"),
        (sdsel.ForwardSelector(), {"cv": LeaveOneOut()}, "more than one row"),
    ],
)
def test_refusals(selector, params, message):
    with pytest.raises(ValueError, match=message):
        sdsel.assess(selector, *toy(), **params)


def test_a_claim_by_another_measure_is_not_shown():
    selector = sdsel.IndividualSelector(criterion="fisher")
    assert "claimed" not in str(sdsel.assess(selector, *toy()))
    assert "claimed" in str(sdsel.assess(sdsel.IndividualSelector(), *toy()))


def test_it_says_in_what_order_features_came_and_what_they_added():
    X, y = awkward("plain", 100, 4, 2, seed=0)
    splits = splits_of(X, y)
    selector = sdsel.ForwardSelector(n_features_to_select=4, random_state=0)
    result = sdsel.assess(selector, X, y, cv=splits)
    steps, gains = np.zeros((2, 4))
    for train, _ in splits:
        order = selector.fit(X[train], y[train]).order_
        steps[order] += np.arange(1, 5) / 2
        gains[order] += np.diff(selector.history_["score"], prepend=0.5) / 2
    assert_allclose(result.mean_steps, steps)
    assert_allclose(result.mean_gains, gains)
    assert "mean gain" in result._repr_html_()
