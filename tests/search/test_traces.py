"""The traces printed in chapter 12 of the perClass manual, with its 1-based indices."""

import pytest
from numpy.testing import assert_allclose

import sdsel
from tests.helpers import scripted


def replay(search, n_features, errors, **params):
    """Run a search in which every subset that is not listed has the error 0.9."""
    table = {frozenset(j - 1 for j in subset): error for subset, error in errors}
    X, y, criterion = scripted(lambda s: 1 - table.get(s, 0.9), n_features)
    return search(criterion=criterion, random_state=0, **params).fit(X, y)


def adding(start, added, errors):
    return [([*start, *added[: i + 1]], error) for i, error in enumerate(errors)]


def printed(positions):
    return [j + 1 for j in positions]


def test_five_forward_steps():
    errors = [0.28, 0.28, 0.32, 0.32, 0.30]
    selector = replay(
        sdsel.ForwardSelector, 8, adding([], [2, 7, 4, 1, 5], errors), max_steps=5
    )
    assert printed(selector.selected_) == [2]
    assert printed(selector.order_) == [2, 7, 4, 1, 5]
    assert selector.improved_
    assert_allclose(1 - selector.history_["score"], errors)


def test_forward_from_a_subset():
    path = adding([1, 3, 4], [7, 6, 8, 5, 2], [0.22, 0.22, 0.22, 0.20, 0.22])
    selector = replay(
        sdsel.ForwardSelector, 8, [([1, 3, 4], 0.24), *path], initial=[0, 2, 3]
    )
    assert printed(selector.selected_) == [1, 3, 4, 7, 6, 8, 5]
    assert printed(selector.initial_) == [1, 3, 4]
    assert selector.initial_score_ == pytest.approx(0.76)
    assert selector.improved_
    assert selector.history_["move"] == ["start"] + 5 * ["add"]


def test_five_backward_steps():
    removed, errors = [4, 6, 7, 3, 2], [0.26, 0.20, 0.20, 0.20, 0.22, 0.24]
    path = [(set(range(1, 9)) - set(removed[:i]), e) for i, e in enumerate(errors)]
    selector = replay(sdsel.BackwardSelector, 8, path, max_steps=5)
    assert printed(selector.get_support(indices=True)) == [1, 2, 3, 5, 8]
    assert printed(selector.order_) == [1, 5, 8, 2, 3, 7, 6, 4]


def test_forward_that_cannot_improve():
    start = [8, 11, 1, 3, 7, 9, 6]
    path = adding(start, [2, 10, 5, 4], [0.3160, 0.3160, 0.3527, 0.3850])
    selector = replay(
        sdsel.ForwardSelector,
        11,
        [(start, 0.2961), *path],
        initial=[j - 1 for j in start],
    )
    assert printed(selector.selected_) == start
    assert not selector.improved_


def test_floating():
    # Unlisted subsets tie, so each sweep adds or removes the lowest columns first.
    first, second, third = range(1, 26), range(4, 26), range(1, 45)
    fourth = range(4, 45)
    errors = [(first, 0.0765), (second, 0.0383), (third, 0.0281), (fourth, 0.0191)]
    selector = replay(sdsel.FloatingSelector, 60, errors, initial=range(25))
    history = selector.history_
    assert history["move"][1:] == 2 * ["backward", "forward"]
    assert history["n_features"].tolist() == [25, 22, 44, 41, 44]
    assert_allclose(1 - history["score"], [0.0765, 0.0383, 0.0281, 0.0191, 0.0281])
    assert printed(selector.selected_) == list(fourth)
