"""What users stored with a release opens whole, prints and refits."""

import json
import pickle
from dataclasses import fields
from pathlib import Path

import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

import sdsel
from sdsel.core.migrations import STATE_VERSION
from tests.stored.record import estimators, load_table, predictions, texts

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
X, y = load_table()


def stored_in(release):
    return json.loads((release / "expected.json").read_text())


def cases(names):
    """Pair each release with those of the names that it had."""
    pairs = [
        pytest.param(release, name, id=f"{release.name}-{name}")
        for release in RELEASES
        for name in stored_in(release)
        if name in names
    ]
    return pytest.mark.parametrize(("release", "name"), pairs)


def load(release, name):
    expected = stored_in(release)[name]
    # That version cannot open its own older trees and logistic regressions.
    if name in ("tree", "forward_pipeline") and sklearn.__version__[:4] != "1.9.":
        name += ".sklearn-1.10"
    return pickle.loads((release / f"{name}.pickle").read_bytes()), expected


@cases(estimators())
def test_an_estimator_gives_its_old_answers(release, name):
    stored, expected = load(release, name)
    for each in (stored, pickle.loads(pickle.dumps(stored))):
        assert_allclose(each.transform(X[::60]), expected["output"], atol=1e-9)
        assert each.get_feature_names_out().tolist() == expected["names"]
        assert each.summary().startswith(expected["summary"])
        assert (
            list(getattr(each, "history_", {}).get("score", [])) == expected["scores"]
        )
    assert type(stored).__name__ in repr(stored)
    assert type(stored).__name__ in estimator_html_repr(stored)


@cases(estimators())
def test_an_estimator_has_all_of_todays_state_and_refits(release, name):
    stored, _ = load(release, name)
    before, fresh = set(vars(stored)), clone(stored).fit(X, y)
    assert before == set(vars(fresh))
    assert getattr(stored, "scoring_", None) == getattr(fresh, "scoring_", None)
    assert stored.fit(X, y).summary() == fresh.summary()


@cases(["forward"])
def test_an_old_search_has_the_new_columns_and_its_own_estimator(release, name):
    stored, _ = load(release, name)
    assert stored.history_["feature"] == X.columns[stored.order_].tolist()
    assert "KNeighborsClassifier(n_neighbors=1)" in repr(stored.get_estimator())
    assert sdsel.SearchDisplay.from_estimator(stored).choice[1] == stored.best_error_


@cases(["model"])
def test_a_model_gives_its_old_predictions_and_refits(release, name):
    stored, expected = load(release, name)
    assert_allclose(predictions(stored, X), expected, atol=1e-9)
    assert stored.pipeline_[-1] is stored.estimator_
    assert set(vars(stored)) == set(vars(clone(stored).fit(X, y)))


@cases(["explanation"])
def test_an_explanation(release, name):
    stored, expected = load(release, name)
    assert repr(stored) == expected
    assert stored.measure in stored.plot().get_xlabel()
    assert set(vars(stored)) == {field.name for field in fields(sdsel.Explanation)}


@cases(["assessment"])
def test_an_assessment(release, name):
    stored, expected = load(release, name)
    assert repr(stored) == expected
    assert set(vars(stored)) == set(vars(sdsel.assess(sdsel.ManualSelector(0), X, y)))


@cases(
    [f"{kind}_display" for kind in ("search", "stability", "projection", "assessment")]
)
def test_a_display_draws_its_old_plot(release, name):
    stored, expected = load(release, name)
    assert texts(stored) == expected


@cases(["holdout"])
def test_a_splitter_draws_its_old_splits(release, name):
    stored, expected = load(release, name)
    assert [held.tolist() for _, held in stored.split(X, y)] == expected


def test_every_public_class_has_been_stored():
    kinds = {type(load(r, name)[0]) for r in RELEASES for name in stored_in(r)}
    public = [getattr(sdsel, name) for name in sdsel.__all__]
    assert kinds == {item for item in public if isinstance(item, type)}


@cases(["map"])
def test_an_affine_map(release, name):
    stored, expected = load(release, name)
    read = sdsel.AffineMap.from_dict(json.loads((release / "map.json").read_text()))
    for each in (stored, read):
        assert_allclose(each.transform(X[::60][list(each.input_names)]), expected)


def test_state_from_a_newer_release_is_refused():
    state = sdsel.PCA().__getstate__()
    assert state["_sdsel_state_version"] == STATE_VERSION
    with pytest.raises(ValueError, match="newer sdsel"):
        sdsel.PCA().__setstate__(state | {"_sdsel_state_version": STATE_VERSION + 1})
