"""The searches on scripted scores, against brute force and plain loops."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import sdsel
from tests.helpers import SEARCHES, evaluations, make, quick, scripted

seeds = st.integers(0, 9999)


def landscape(seed, n, levels=None):
    """Give every subset a random score, from a few `levels` if ties are wanted."""
    random = np.random.default_rng(seed)
    subsets = [s for k in range(1, n + 1) for s in combinations(range(n), k)]
    values = (
        random.integers(levels, size=len(subsets))
        if levels
        else random.random(len(subsets))
    )
    return {frozenset(s): float(v) for s, v in zip(subsets, values, strict=True)}


def run(search, score, n, **params):
    X, y, criterion = scripted(score, n)
    return make(search, criterion=criterion, **params).fit(X, y)


def chosen(selector):
    return frozenset(selector.selected_.tolist())


@given(
    seed=seeds,
    low=st.integers(1, 3),
    extra=st.integers(0, 3),
    fixed=st.sampled_from([[], [4]]),
)
def test_exhaustive_equals_brute_force(seed, low, extra, fixed):
    scores = landscape(seed, 6, levels=8)
    allowed = [s for s in scores if low <= len(s) <= low + extra and s >= set(fixed)]
    selector = run(
        sdsel.ExhaustiveSelector,
        scores.get,
        6,
        n_features_to_select=(low, low + extra),
        fixed=fixed,
    )
    assert chosen(selector) == max(allowed, key=scores.get)
    assert len(evaluations(selector)) == len(allowed)


@given(seed=seeds, grow=st.booleans())
def test_greedy_searches_equal_a_plain_loop_with_ties(seed, grow):
    scores, everything = landscape(seed, 6, levels=3), frozenset(range(6))
    path = [frozenset() if grow else everything]
    for _ in range(6 if grow else 5):
        moves = sorted(everything - path[-1] if grow else path[-1])
        path.append(max((path[-1] ^ {j} for j in moves), key=scores.get))
    path = path[grow:]
    selector = run(
        sdsel.ForwardSelector if grow else sdsel.BackwardSelector, scores.get, 6
    )
    assert [frozenset(s) for s in selector.history_["subset"]] == path
    assert chosen(selector) == max(path, key=lambda s: (scores[s], -len(s)))
    assert all(set(selector.order_[: len(s)]) == s for s in path)


@given(
    seed=seeds,
    grow=st.booleans(),
    fixed=st.sampled_from([(), (3,), (0, 5)]),
    levels=st.sampled_from([None, 3]),
)
def test_sequential_floating_equals_pudils_algorithm(seed, grow, fixed, levels):
    scores, everything, fixed = (
        landscape(seed, 7, levels),
        frozenset(range(7)),
        frozenset(fixed),
    )

    def step(subset, add):
        moves = sorted(everything - subset if add else subset - fixed)
        return max((subset ^ {j} for j in moves), key=scores.get)

    subset = start = fixed if grow else everything
    records, path = {len(start): scores.get(start, np.inf)}, [start] * bool(start)
    while len(subset) != (7 if grow else max(len(fixed), 1)):
        path.append(subset := step(subset, grow))
        records[len(subset)] = max(scores[subset], records.get(len(subset), -1))
        while len(subset) != len(start) and not (grow and len(subset) == 1):
            back = step(subset, not grow)
            if scores[back] <= records[len(back)]:
                break
            records[len(back)] = scores[back]
            path.append(subset := back)

    direction = "forward" if grow else "backward"
    selector = run(
        sdsel.SequentialFloatingSelector,
        scores.get,
        7,
        direction=direction,
        fixed=sorted(fixed),
    )
    assert [frozenset(s) for s in selector.history_["subset"]] == path


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."),
    reason="mlxtend 0.25 compares versions as text, and fails on scikit-learn 1.10",
)
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_sequential_floating_agrees_with_mlxtend_on_diabetes(direction):
    X, y = load_diabetes(return_X_y=True)
    mlxtend = pytest.importorskip("mlxtend.feature_selection")
    theirs = mlxtend.SequentialFeatureSelector(
        LinearRegression(),
        k_features="best",
        forward=direction == "forward",
        floating=True,
        cv=3,
    ).fit(X, y)
    ours = sdsel.SequentialFloatingSelector(
        LinearRegression(), direction=direction, cv=3
    ).fit(X, y)
    assert tuple(ours.selected_) == theirs.k_feature_idx_
    assert ours.best_score_ == pytest.approx(theirs.k_score_)


@given(
    search=st.sampled_from(SEARCHES),
    seed=seeds,
    size=st.sampled_from(["best", 2, 4, (2, 3), 0.5]),
    fixed=st.sampled_from([[], [4], [1, 5]]),
    groups=st.sampled_from([[], [[0, 3]], [[6, 1], [2, 0]]]),
    parsimony=st.sampled_from([0.0, 0.2]),
)
def test_every_search_honours_every_control(
    search, seed, size, fixed, groups, parsimony
):
    scores = landscape(seed, 7)
    X, y, criterion = scripted(scores.get, 7)
    params = {
        "n_features_to_select": size,
        "fixed": fixed,
        "feature_groups": groups,
        "parsimony": parsimony,
    }
    selector = quick(search, criterion=criterion, **params).fit(X, y)
    units = [set(g) for g in groups] + [
        {j} for j in range(7) if not any(j in g for g in groups)
    ]
    low, high = {"best": (1, 7), (2, 3): (2, 3), 0.5: (len(units) // 2,) * 2}.get(
        size, (size, size)
    )

    def count(subset):
        assert all(unit <= subset or not unit & subset for unit in units)
        return sum(unit <= subset for unit in units)

    tried = [
        frozenset(s)
        for s, score in evaluations(selector)
        if score == scores[frozenset(s)]
    ]
    assert len(tried) == len(evaluations(selector))
    allowed = [s for s in tried if low <= count(s) <= high and s >= set(fixed)]
    good = [
        s for s in allowed if scores[s] >= max(map(scores.get, allowed)) - parsimony
    ]
    assert chosen(selector) == min(good, key=lambda s: (count(s), -scores[s]))
    assert selector.best_score_ == scores[chosen(selector)]
    assert selector.n_features_to_select_ == len(chosen(selector))


def test_scores_within_the_tolerance_tie():
    selector = run(sdsel.ForwardSelector, lambda s: 1 + 1e-14 * sum(s), 5)
    assert selector.selected_.tolist() == [0]


@pytest.mark.parametrize(
    ("patience", "size", "n_steps"), [(1, "best", 3), (3, "best", 5), (1, (5, 9), 6)]
)
def test_patience(patience, size, n_steps):
    selector = run(
        sdsel.ForwardSelector,
        lambda s: -abs(len(s) - 2),
        9,
        patience=patience,
        n_features_to_select=size,
    )
    assert len(selector.history_["move"]) == n_steps


def test_individual_ranks_alone_and_keeps_the_best_prefix():
    worth = [0.2, 0.9, -0.5, 0.9, 0.4]
    selector = run(
        sdsel.IndividualSelector,
        lambda s: sum(worth[j] for j in s),
        5,
        n_features_to_select="best",
    )
    assert selector.scores_.tolist() == worth
    assert selector.order_.tolist() == [1, 3, 4, 0, 2]
    assert selector.selected_.tolist() == [1, 3, 4, 0]
    assert selector.history_["subset"] == [(1,), (3,), (4,), (0,), (2,)]


def test_random_subsets_are_distinct_with_uniform_sizes():
    history = run(
        sdsel.RandomSelector, len, 40, n_subsets=2000, n_features_to_select=(5, 8)
    ).history_
    assert len(set(history["subset"])) == 2000
    assert all(430 < n < 570 for n in Counter(history["n_features"].tolist()).values())


@pytest.mark.parametrize(("n_subsets", "expected"), [(200, 31), (30, 30)])
def test_random_takes_all_subsets_if_there_are_fewer(n_subsets, expected):
    subsets = run(sdsel.RandomSelector, len, 5, n_subsets=n_subsets).history_["subset"]
    assert len(set(subsets)) == len(subsets) == expected


def test_floating_starts_from_the_random_winner():
    scores = landscape(0, 9)
    winner = run(sdsel.RandomSelector, scores.get, 9, n_subsets=20)
    selector = run(sdsel.FloatingSelector, scores.get, 9, n_subsets=20, max_sweeps=1)
    assert selector.initial_.tolist() == winner.selected_.tolist()
    assert selector.history_["move"] == ["random", "backward"]


def test_floating_tries_forward_after_a_fruitless_backward_sweep():
    selector = run(sdsel.FloatingSelector, len, 5, initial=[0, 1])
    assert selector.history_["move"] == ["start", "backward", "forward", "backward"]
    assert selector.n_features_to_select_ == 5


def test_genetic_finds_a_hidden_subset_and_never_loses_its_best():
    target = frozenset(range(0, 30, 4))
    selector = run(sdsel.GeneticSelector, lambda s: -len(s ^ target), 30)
    assert chosen(selector) == target
    assert (np.diff(selector.history_["score"]) >= 0).all()
    assert selector.history_["score"][-12:].tolist().count(0) == 11  # its patience


def test_genetic_keeps_a_good_initial_subset():
    selector = run(
        sdsel.GeneticSelector, lambda s: float(s == {3, 17}), 30, initial=[3, 17]
    )
    assert chosen(selector) == {3, 17}
    assert not selector.improved_
    assert (selector.history_["score"] == 1).all()
