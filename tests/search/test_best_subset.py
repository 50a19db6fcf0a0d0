"""Branch and bound against fitting every subset."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdsel.scoring.design_matrix import DesignMatrix
from sdsel.search.best_subset.full_model import fit_full_model
from sdsel.search.best_subset.solver import BranchAndBound

KINDS = ["plain", "correlated", "copies", "sums", "one-hot", "constant", "perfect"]


def make_problem(random, kind, n_rows, n_features):
    """Return each feature's columns, and a target."""
    X = random.normal(size=(n_rows, n_features))
    if kind == "correlated":
        X = X.cumsum(axis=1).cumsum(axis=1)
    elif kind == "copies":
        X[:, 1::2] = X[:, random.integers(n_features, size=n_features // 2)]
    elif kind == "sums":
        X[:, -1], X[:, 0] = X[:, 1:3].sum(axis=1), X[:, :-1].sum(axis=1)
    elif kind == "constant":
        X[:, ::3] = 0.1
    features = np.hsplit(X, n_features)
    if kind == "one-hot":
        shared = random.random(n_rows) < 0.3
        for index in range(0, n_features, 2):
            n_levels = random.integers(2, 6)
            codes = np.where(shared, 0, random.integers(1, n_levels, n_rows))
            features[index] = np.eye(n_levels)[codes]
    y = sum(f @ random.normal(size=f.shape[1]) * random.integers(2) for f in features)
    return features, y + random.normal(size=n_rows) * (kind != "perfect")


def naive_loss(features, y, weights, intercept, penalty):
    design = np.hstack([np.full((len(y), 1), float(intercept)), *features])
    roots = np.sqrt(weights)
    design, y = design * roots[:, None], y * roots
    coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
    return np.sum((y - design @ coefficients) ** 2) * np.exp(penalty * rank)


def start(features, y, sizes, weights=None, *, n_fixed=0, intercept=True, penalty=0):
    X, widths = np.hstack(features), np.array([f.shape[1] for f in features])
    design = DesignMatrix.reduce(X, y, weights, widths, intercept=intercept)
    fixed, free = np.split(np.arange(len(features)), [n_fixed])
    model = fit_full_model(design, free, fixed)
    return BranchAndBound(model, sizes, penalty)


def finish(solver, n_moves=None):
    while not solver.finished:
        solver.advance(n_moves)
    return [sorted(row[row >= 0].tolist()) for row in solver.best_subsets()]


def check_against_brute_force(seed, kind, n_features):
    random = np.random.default_rng(seed)
    n_rows, n_fixed = random.choice([6, 15, 80]), random.integers(3)
    features, y = make_problem(random, kind, n_rows, n_features + n_fixed)
    weights = random.integers(4, size=n_rows) ** random.integers(2) * 1.0
    weights[0] = 1
    model = {"intercept": random.random() < 0.8, "penalty": random.choice([0, 0.1])}
    low, high = np.sort(random.integers(n_features + 1, size=2))
    sizes = range(low, high + 1) if seed % 2 else range(n_features + 1)

    def loss(subset):
        chosen = features[:n_fixed] + [features[n_fixed + f] for f in subset]
        return naive_loss(chosen, y, weights, **model)

    found = finish(start(features, y, sizes, weights, n_fixed=n_fixed, **model))
    assert [len(set(subset)) for subset in found] == list(sizes)
    best = [min(map(loss, combinations(range(n_features), size))) for size in sizes]
    assert list(map(loss, found)) == pytest.approx(best, rel=1e-8, abs=1e-12)


@settings(max_examples=50)
@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.integers(3, 7))
def test_each_size_gets_the_least_loss(seed, kind, n_features):
    check_against_brute_force(seed, kind, n_features)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_deeper_trees_get_the_least_loss(kind):
    for seed in range(12):
        check_against_brute_force(seed, kind, 11)


def test_units_and_shifts_change_nothing():
    random = np.random.default_rng(0)
    features, y = make_problem(random, "correlated", 5000, 14)
    moved = [(f + 1e8) * 10.0 ** random.integers(-200, 200) for f in features]
    sizes = range(1, 15)
    expected = finish(start(features, y, sizes))
    assert finish(start(moved, (y + 1e8) * 1e-170, sizes)) == expected


def test_a_dominant_feature_does_not_hide_the_weak_ones():
    features, y = make_problem(np.random.default_rng(1), "plain", 80, 10)
    others = finish(start(features, y, range(10), n_fixed=1))
    found = finish(start(features, y + 1e8 * features[0][:, 0], range(1, 11)))
    assert found == [[0, *(f + 1 for f in subset)] for subset in others]


def test_pausing_after_every_move_changes_nothing():
    features, y = make_problem(np.random.default_rng(2), "one-hot", 80, 12)
    paused, whole = (finish(start(features, y, range(13)), n) for n in (1, None))
    assert paused == whole


@pytest.mark.parametrize("kind", ["plain", "perfect"])
def test_forty_features_take_few_moves(kind):
    solver = start(*make_problem(np.random.default_rng(3), kind, 1000, 40), range(41))
    solver.advance(100_000)
    assert solver.finished
