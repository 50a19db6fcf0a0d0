import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from sdsel import HoldOut
from sdsel.evaluation.holdout import with_enough_repeats
from tests.helpers import toy


def classes(*sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.zeros((len(y), 1)), y


def test_the_manuals_split_in_half():
    X, y = classes(1495, 4267, 638)
    ((train, _),) = HoldOut(0.5).split(X, y)
    assert np.bincount(y[train]).tolist() == [747, 2133, 319]


@given(
    sizes=st.lists(st.integers(2, 40), min_size=1, max_size=5),
    percent=st.integers(1, 99),
)
def test_each_class_is_on_both_sides(sizes, percent):
    X, y = classes(*sizes)
    for train, held in HoldOut(percent / 100, n_repeats=2, random_state=0).split(X, y):
        assert sorted([*train, *held]) == list(range(len(y)))
        expected = [max(size * (100 - percent) // 100, 1) for size in sizes]
        assert np.bincount(y[train]).tolist() == expected


@pytest.mark.parametrize(
    ("n_rows", "expected"), [(6400, 1), (4000, 2), (1200, 5), (40, 8)]
)
def test_small_data_gets_more_splits(n_rows, expected):
    X, y = classes(n_rows // 2, n_rows // 2)
    assert len(list(HoldOut().split(X, y))) == HoldOut().get_n_splits(X, y) == expected


def test_a_class_of_one_row_only_trains():
    y = np.array(["a"] * 9 + ["rare"])
    with pytest.warns(UserWarning, match="'rare'") as caught:
        splits = list(HoldOut().split(np.zeros((10, 1)), y))
    assert len(caught) == 1
    assert all(9 in train for train, _ in splits)


def test_quantities_are_not_stratified():
    ((_, held),) = HoldOut(n_repeats=1).split(np.zeros((40, 1)), np.linspace(0, 1, 40))
    assert len(held) == 10


@given(seed=st.integers(0, 999), n_groups=st.integers(12, 60), pure=st.booleans())
def test_whole_groups_move_and_every_class_is_on_both_sides(seed, n_groups, pure):
    groups = np.random.default_rng(seed).integers(n_groups, size=600)
    y = groups % 3 if pure else np.arange(600) % 3
    for train, held in HoldOut(n_repeats=2, random_state=seed).split(
        y[:, None], y, groups
    ):
        assert not set(groups[train]) & set(groups[held])
        assert set(y[train]) == set(y[held]) == {0, 1, 2}
        assert 0.15 < len(held) / 600 < 0.35


def test_groups_that_each_hold_a_whole_class():
    X, y = classes(5, 5)
    with pytest.raises(ValueError, match="two groups"):
        list(HoldOut().split(X, y, groups=y))


def test_it_serves_scikit_learn():
    assert len(cross_val_score(GaussianNB(), *toy(), cv=HoldOut())) == 8


@pytest.mark.parametrize(
    "params", [{"validation_fraction": 1}, {"n_repeats": 0}, {"stratify": "yes"}]
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        list(HoldOut(**params).split(*toy()))


def test_seeded_splits_of_clean_data_are_those_of_the_first_release():
    X, y = np.random.default_rng(0).normal(size=(16, 3)), np.arange(16) % 2
    splits = HoldOut(n_repeats=2, random_state=0).split(X, y)
    assert [held.tolist() for _, held in splits] == [[1, 6, 8, 9], [2, 3, 9, 14]]


@pytest.mark.parametrize("X", [["a", "b"] * 4, [[1], [1, 2]] * 4, np.zeros((8, 0))])
def test_anything_with_rows_is_split(X):
    assert [len(held) for _, held in HoldOut(n_repeats=1).split(X)] == [2]


@pytest.mark.parametrize(
    ("n_rows", "asked", "expected"), [(10_000, "auto", 5), (40, "auto", 8), (40, 2, 2)]
)
def test_enough_repeats_for_a_standard_error(n_rows, asked, expected):
    X, y = classes(n_rows // 2, n_rows // 2)
    holdout = HoldOut(n_repeats=asked)
    assert len(list(with_enough_repeats(holdout, X, y).split(X, y))) == expected
    assert holdout.n_repeats == asked
