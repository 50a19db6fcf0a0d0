"""The boosted trees beside a naive reference, and on data whose answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sdsel.ranking.boosting.gains import bin_columns, boosted_gains
from sdsel.ranking.boosting.trees import Settings, grow_trees


def naive_gains(bins, residuals, weights, draws, directions, rules):
    gains = np.zeros((2, bins.shape[1]))

    def mean(rows):
        return np.average(residuals[rows], axis=0, weights=weights[rows])

    def explained(parts, direction):
        return sum(
            weights[part].sum() * (mean(part) @ direction) ** 2 for part in parts
        )

    def grow(node, drawn, direction, depth):
        own = node & drawn
        splits = [
            (explained([own & left, own & ~left], direction), j, left)
            for j, column in enumerate(bins.T)
            for left in column <= np.unique(column[own])[:, None]
            if min(weights @ (own & left), weights @ (own & ~left)) >= rules.least_leaf
        ]
        if depth == rules.depth or not splits:
            residuals[node] -= rules.rate * mean(own)
            return
        _, j, left = max(splits, key=lambda split: split[0])
        steps = np.where(left[:, None], mean(own & left), mean(own & ~left))
        for kind, rows in enumerate([own, node & ~drawn]):
            if rows.any():
                products = steps * (residuals - mean(rows))
                gains[kind, j] += weights[rows] @ products[rows].sum(axis=1)
        for child in node & left, node & ~left:
            grow(child, drawn, direction, depth + 1)

    for drawn, direction in zip(draws, directions, strict=True):
        grow(np.ones(len(bins), dtype=bool), drawn, direction, 0)
    return gains


@given(st.integers(0, 999), st.sampled_from([1, 5, 17]), st.integers(1, 3))
@settings(max_examples=10, deadline=None)
def test_the_kernel_matches_plain_recursion(seed, n_columns, n_targets):
    random = np.random.default_rng(seed)
    bins = random.integers(0, 5, (150, n_columns), dtype=np.uint8)
    residuals = random.normal(size=(150, n_targets)) + (bins[:, -1:] > 2)
    weights, rules = random.uniform(0.5, 2, 150), Settings(3, 0.3, 12.0)
    trees = random.random((3, 150)) < 0.6, random.normal(size=(3, n_targets))
    table = np.vstack([weights, residuals.T * weights]).copy()
    gains = grow_trees(bins, 5, table, *trees, rules)
    expected = naive_gains(bins, residuals, weights, *trees, rules)
    assert_allclose(gains, expected, atol=1e-8)
    assert_allclose(table[1:], residuals.T * weights, atol=1e-10)


def test_bins_keep_the_order_and_set_gaps_and_rare_flags_apart():
    rare = np.arange(900) < 3
    X = np.column_stack([np.arange(900), rare, ~rare, np.where(rare, np.nan, 1)])
    bins = bin_columns(X)
    assert_array_equal(np.bincount(bins[:, 0]), [0, 1, *[30] * 29, 29])
    assert_array_equal(bins[:, 0], np.sort(bins[:, 0]))
    for flag in bins.T[1:]:
        assert_array_equal(flag == flag[0], rare)


@pytest.mark.parametrize("n_classes", [0, 2, 12])
def test_noise_gains_next_to_nothing(n_classes):
    X = np.random.default_rng(0).normal(size=(600, 40))
    y = X[:, 3] + X[:, 20] * X[:, 3]
    y = y.argsort().argsort() * n_classes // 600 if n_classes else y[:, None]
    gains = boosted_gains(bin_columns(X), y)
    assert gains[[3, 20]].min() > 5 * abs(np.delete(gains, [3, 20])).max()


def test_a_column_gains_only_what_it_adds_to_the_fixed_ones():
    X = np.random.default_rng(0).normal(size=(500, 4))
    X[:, 1] = X[:, 0] + X[:, 1] / 10
    y = (3 * X[:, 1] + X[:, 2])[:, None]
    assert boosted_gains(bin_columns(X), y).argmax() == 1
    assert boosted_gains(bin_columns(X), y, fixed=np.array([0])).argmax() == 2
