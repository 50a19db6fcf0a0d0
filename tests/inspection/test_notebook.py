from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LinearRegression

import sdsel
from sdsel.core import html
from tests.helpers import SEARCHES, quick, toy

NAMES = ["<b>bold", "$x$ & \"y\" 'z'", "two\nlines", "</table><i>"]
X, y = pd.DataFrame(toy()[0], columns=NAMES), toy()[1]


def parse(shown):
    """Return our part of a view, which precedes scikit-learn's diagram."""
    return ElementTree.fromstring(
        "<style>".join(shown._repr_html_().split("<style>")[:2])
    )


def rows(view, which="tr"):
    return [
        ["".join(cell.itertext()) for cell in row]
        for row in view.iterfind(f".//tbody/{which}")
    ]


@pytest.mark.parametrize(
    "selector",
    [
        *map(quick, SEARCHES),
        sdsel.TreeSelector(),
        sdsel.StabilitySelector(n_resamples=3),
        sdsel.ManualSelector([3, 0]),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_a_selector_shows_its_choice_as_text(selector):
    assert "Chosen:" not in selector._repr_html_()
    view = parse(selector.fit(X, y))
    chosen = [code.text for code in view.find("p[@class='names']")]
    assert chosen == [NAMES[j] for j in selector.selected_]
    assert view.find("p/b").text == selector.summary()
    for page in selector._repr_html_(), selector._repr_mimebundle_()["text/html"]:
        assert "Chosen:" in page
        assert "<b>bold" not in page


def test_the_steps_are_those_of_the_history():
    selector = sdsel.ForwardSelector(random_state=0).fit(X, y)
    expected = [
        [str(i), "add", s.feature, str(i), f"{s.error:.3f}", f"{s.gain:+z.3f}", ""]
        for i, s in enumerate(pd.DataFrame(selector.history_).itertuples(), 1)
    ]
    view = parse(selector)
    assert rows(view) == expected
    marked = rows(view, "tr[@class='marked']")
    assert marked == [expected[selector.n_features_to_select_ - 1]]


def test_a_ranking_marks_the_chosen_features():
    selector = sdsel.IndividualSelector(n_features_to_select=2, fixed=3).fit(X, y)
    marked = rows(parse(selector), "tr[@class='marked']")
    assert {row[1] for row in marked} == set(selector.get_feature_names_out())


def test_a_long_table_is_cut_short(monkeypatch):
    monkeypatch.setattr(html, "MOST_SHOWN", 3)
    view = parse(sdsel.ForwardSelector(n_features_to_select=4).fit(X, y))
    assert len(rows(view)) == 3
    assert "".join(view.itertext()).count("and 1 more") == 2


def test_tiny_scores_keep_their_digits():
    target = X.iloc[:, 0] * 1e-7 + np.sin(np.arange(len(X))) * 1e-8
    selector = sdsel.ForwardSelector(
        LinearRegression(), scoring="neg_mean_squared_error"
    )
    first = rows(parse(selector.fit(X, target)))[0]
    assert float(first[4]) == pytest.approx(selector.history_["score"][0], 0.01, 0)
    assert "0.000" not in repr(sdsel.assess(selector, X, target))


def test_text_display_turns_the_view_off():
    selector = sdsel.ManualSelector(0).fit(X)
    with config_context(display="text"):
        assert not hasattr(selector, "_repr_html_")
        assert list(selector._repr_mimebundle_()) == ["text/plain"]


def test_an_assessment_shows_its_scores_and_the_features():
    result = sdsel.assess(sdsel.ManualSelector([0, 3]), X, y, random_state=0)
    errors = 1 - result.scores
    reduced, _, *features = rows(parse(result))
    assert reduced[1:] == [f"{errors.mean():.3f}", f"{errors.std():.3f}"]
    assert features == [[NAMES[0], "5 of 5", ""], [NAMES[3], "5 of 5", ""]]


def test_an_assessment_of_a_projection():
    result = sdsel.assess(sdsel.PCA(2), X, y, random_state=0)
    assert "Kept 2 components of 4" in "".join(parse(result).itertext())
