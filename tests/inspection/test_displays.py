from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import sdsel
from tests.helpers import SEARCHES, awkward, quick, toy

# As mathematics, the first would fail to draw. A legend would hide the second.
NAMES = [r"$\nope$", "_hidden", "<b>", "$cost$"]


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV])
def test_a_search_shows_its_path_and_its_choice(cls):
    estimator = quick(cls).fit(*toy())
    _, ax = pyplot.subplots()
    display = sdsel.SearchDisplay.from_estimator(estimator, ax=ax, lw=3)
    display.figure_.canvas.draw()
    assert display.ax_ is ax
    kept = estimator.transform(toy()[0]).shape[1]
    assert_allclose(ax.lines[-1].get_xydata(), [[kept, estimator.best_error_]])
    assert [kept, estimator.best_error_] in display.line_.get_xydata().tolist()
    if cls is not sdsel.IndividualSelector:
        assert_array_equal(display.line_.get_ydata(), estimator.history_["error"])
    assert len(display.figure_.axes) == 1 + (cls is sdsel.PCACV)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_projection_shows_class_names_as_text(n_classes):
    X, codes = awkward("plain", 80, 5, n_classes, seed=0)
    y = np.array(NAMES)[codes]
    lda = sdsel.LDA().fit(X, y)
    display = sdsel.ProjectionDisplay.from_estimator(lda, X, y)
    display.figure_.canvas.draw()
    assert [t.get_text() for t in display.ax_.get_legend().get_texts()] == sorted(
        set(y)
    )
    if n_classes > 2:
        assert_allclose(
            display.ax_.collections[0].get_offsets(), lda.transform(X)[y == min(y), :2]
        )


@pytest.mark.parametrize(("y", "n_axes"), [(None, 1), (np.linspace(0, 1, 40), 2)])
def test_a_projection_without_classes(y, n_axes):
    X, _ = toy()
    display = sdsel.ProjectionDisplay.from_estimator(sdsel.PCA().fit(X), X, y)
    assert len(display.ax_.collections[0].get_offsets()) == 40
    assert len(display.figure_.axes) == n_axes


def test_an_assessment_shows_feature_names_as_text():
    X, y = toy()
    result = sdsel.assess(sdsel.ManualSelector(), pd.DataFrame(X, columns=NAMES), y)
    display = sdsel.AssessmentDisplay.from_assessment(result, max_features=3)
    display.figure_.canvas.draw()
    assert [label.get_text() for label in display.ax_[1].get_yticklabels()] == NAMES[:3]


def test_an_assessment_of_a_projection_shows_its_sizes():
    result = sdsel.assess(sdsel.PCACV(), *toy(), random_state=0)
    bars = sdsel.AssessmentDisplay.from_assessment(result).ax_[1].patches
    assert_array_equal([bar.get_height() for bar in bars], result.n_features)


@pytest.mark.parametrize("n_components", [1, 2])
def test_many_long_class_names_stay_distinct(n_components):
    X, codes = awkward("plain", 120, 5, 12, seed=0)
    y = [f"Diagnosis group type {code} (confirmed by the laboratory)" for code in codes]
    ax = sdsel.ProjectionDisplay.from_estimator(
        sdsel.LDA(n_components).fit(X, y), X, y, lw=1
    ).ax_
    texts = ax.get_yticklabels() if n_components == 1 else ax.get_legend().get_texts()
    assert len({text.get_text() for text in texts if len(text.get_text()) <= 24}) == 12


def drawn(selector):
    display = sdsel.SearchDisplay.from_estimator(selector)
    display.figure_.canvas.draw()
    return display


@pytest.mark.parametrize(
    ("selector", "sign"),
    [
        (sdsel.ForwardSelector(), "+ "),
        (sdsel.BackwardSelector(), "\N{MINUS SIGN} "),
        (sdsel.IndividualSelector(), ""),
    ],
)
def test_each_step_is_named_at_its_point(selector, sign):
    X, y = toy()
    display = drawn(selector.set_params(cv=3).fit(pd.DataFrame(X, columns=NAMES), y))
    steps = zip(selector.history_["feature"], display.line_.get_xydata(), strict=True)
    expected = {sign + name: tuple(point) for name, point in steps if name}
    assert {label.get_text(): label.xy for label in display.labels_} == expected
    assert display.ax_.get_ylabel() == "1-NN error on validation rows"


def test_the_prefixes_of_a_ranking_are_named_by_their_last_group():
    selector = sdsel.IndividualSelector(
        n_features_to_select="best", feature_groups={"pair": [0, 3]}, random_state=0
    ).fit(*toy())
    texts = [label.get_text() for label in drawn(selector).labels_]
    names = selector.history_["feature"]
    assert texts == ["up to pair" if name == "pair" else f"+ {name}" for name in names]


def test_a_ranking_on_a_grid_of_sizes():
    selector = sdsel.RankingSelector(ranker="f", random_state=0).fit(*toy(60, 300))
    display = drawn(selector)
    assert display.labels_[-1].get_text().startswith("up to ")
    for label in display.labels_:
        assert label.get_text().endswith(f" x{selector.order_[int(label.xy[0]) - 1]}")


@pytest.mark.parametrize(
    ("cls", "n_columns"),
    [
        (sdsel.ForwardSelector, 30),
        (sdsel.ForwardSelector, 150),
        (sdsel.SequentialFloatingSelector, 20),
    ],
)
def test_long_names_neither_overlap_nor_leave_the_axes(cls, n_columns):
    X = np.random.default_rng(0).normal(size=(400, n_columns))
    names = [
        f"{j} is the\nnumber of this {'very ' * 9}long name" for j in range(n_columns)
    ]
    selector = cls(LinearRegression(), patience=None, cv=3)
    y = X @ (1 / np.arange(1, n_columns + 1)) + np.sin(np.arange(400))
    display = drawn(selector.fit(pd.DataFrame(X, columns=names), y))
    boxes = [label.get_window_extent() for label in display.labels_]
    assert len(boxes) == 30 if n_columns == 30 else len(boxes) >= 15
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(display.figure_.bbox.count_contains(b.corners()) == 4 for b in boxes)
    if cls is sdsel.ForwardSelector:
        assert display.labels_[0].get_text().startswith("+ 0 is")
        assert ("named" in display.ax_.get_xlabel()) == (n_columns > 30)


@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.PCACV])
@pytest.mark.parametrize(("n_splits", "n_bands"), [(1, 0), (2, 0), (3, 1)])
def test_the_spread_needs_three_splits(cls, n_splits, n_bands):
    selector = cls(cv=sdsel.HoldOut(n_repeats=n_splits), random_state=0).fit(*toy())
    assert len(drawn(selector).ax_.collections) == n_bands


def test_a_criterion_is_not_called_validation():
    selector = sdsel.ForwardSelector(criterion="fisher", n_features_to_select=2)
    assert drawn(selector.fit(*toy())).ax_.get_ylabel() == "fisher on the training rows"
