"""The p-values against exact tests, and the false share in a part of the benchmark."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from benchmarks.relevance_designs import HARD
from sdsel import RelevanceSelector
from sdsel.core.threads import Threads
from sdsel.relevance.alone import rate_alone
from sdsel.relevance.study import Study, shuffle_within
from sdsel.relevance.together import p_values_of_means, rate_together

pytestmark = pytest.mark.filterwarnings("ignore:No column was found")
QUICK = [
    "a skewed target",
    "groups, a class for each",
    "oversampled copies",
    "proxies, curved effect",
]


def study_of(y, groups=None):
    groups = np.arange(len(y)) if groups is None else groups
    return Study(y[:, None] * 1.0, groups, np.empty((len(y), 0)), np.empty(0, bool))


def alone(X, y, groups=None, resolution=2e-5, seed=0):
    random, plain = np.random.default_rng(seed), np.zeros(X.shape[1], bool)
    study = study_of(y, groups)
    return rate_alone(X * 1.0, plain, study, resolution, random, Threads(1))[0]


@pytest.mark.parametrize("n_shared", [2, 3])
def test_a_rare_flag_and_a_rare_class_get_fishers_p_value(n_shared):
    y, flag = np.arange(100) < 5, np.roll(np.arange(100) < 4, 5 - n_shared)
    exact = stats.hypergeom.sf(n_shared - 1, 100, 5, 4)
    assert stats.pearsonr(flag * 1, y * 1).pvalue < exact / 100
    p_values = [alone(flag[:, None], y, seed=seed) for seed in range(8)]
    assert 0.8 < np.mean(p_values) / exact < 1.4


def test_pairs_get_the_p_value_of_the_sign_test():
    rose = np.arange(12) < 11
    flag, y = np.append(~rose, rose), np.arange(24) >= 12
    exact = stats.binomtest(11, 12).pvalue
    p_values = [alone(flag[:, None], y, np.arange(24) % 12, seed=s) for s in range(8)]
    assert 0.8 < np.mean(p_values) / exact < 1.6  # it is the larger of two estimates


def test_series_that_wander_within_their_groups_seem_unrelated():
    walks = np.random.default_rng(0).normal(size=(20, 30, 301)).cumsum(axis=1)
    table = (walks - walks.mean(axis=1, keepdims=True)).reshape(600, -1)
    p_values = alone(table[:, 1:], table[:, 0], np.arange(600) // 30, resolution=0.1)
    assert np.mean(p_values <= 0.05) < 0.08


def test_stopping_early_keeps_the_p_values_of_noise_uniform():
    X = np.random.default_rng(1).normal(size=(60, 10_000))
    p_values = alone(X, np.arange(60) % 2, resolution=0.1)
    for level in 0.003, 0.03, 0.3:
        low, high = stats.binom.interval(0.99, 10_000, level)
        assert 0.8 * low < np.sum(p_values <= level) < high


def test_the_bound_on_a_mean_holds_where_most_draws_are_zero():
    singles = (np.arange(10_000) < 100) * 1.0
    n_hits = np.arange(21)
    bounds = p_values_of_means(n_hits / 20, singles)
    assert (bounds >= stats.binom.sf(n_hits - 1, 20, 0.01)).all()
    assert bounds[-1] == pytest.approx(0.01, rel=0.02)  # if all draws are equal


def test_a_number_among_flags_has_no_advantage_in_the_trees():
    p_values = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        X = np.c_[random.normal(size=100), random.random((100, 99)) < 0.08]
        study = study_of(np.arange(100) % 2)
        p_values.append(rate_together(X, study, 10, random, Threads(1))[0])
    assert np.sum(np.array(p_values) <= 0.05) <= 2


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30))
def test_a_shuffle_swaps_only_rows_of_one_label(labels):
    labels = np.array(labels)
    for order in shuffle_within(labels, 3, np.random.default_rng(0)).T:
        assert_array_equal(np.sort(order), np.arange(len(labels)))
        assert_array_equal(labels[order], labels)


def test_every_shuffle_is_equally_likely():
    orders = shuffle_within(np.array([1, 0, 1, 0, 1]), 6000, np.random.default_rng(0))
    counts = np.unique(orders, axis=1, return_counts=True)[1]
    assert len(counts) == 12
    assert stats.chisquare(counts).pvalue > 0.01


def test_q_values_follow_benjamini_and_hochberg():
    X, y, *_ = HARD["correlated blocks"](np.random.default_rng(0))
    selector = RelevanceSelector(fdr=0.2, random_state=0).fit(X, y)
    p = selector.p_values_
    naive = [min(60 * t / np.sum(p <= t) for t in p[p >= own]) for own in p]
    assert_allclose(selector.q_values_, naive)
    assert_array_equal(selector.support_, np.array(naive) <= 0.2)
    assert (np.diff(p[selector.selected_]) >= 0).all()


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in HARD]
)
def test_few_unrelated_columns_get_a_low_p_value(name):
    shares, p_values = [], []
    for seed in range(2000, 2015):
        study = HARD[name](np.random.default_rng(seed))
        selector = RelevanceSelector(fixed=study.fixed, random_state=seed)
        found = selector.fit(study.X, study.y, groups=study.groups).q_values_ <= 0.1
        shares.append(found[study.n_real :].sum() / max(found.sum(), 1))
        p_values.append(selector.p_values_[study.n_real : 60])
    assert np.mean(shares) <= 0.1 + 2 * stats.sem(shares)
    low = np.mean(np.array(p_values) <= 0.02, axis=1)
    assert low.mean() <= 0.02 + 2 * stats.sem(low)


@pytest.mark.parametrize(("width", "wiggly"), [(1, True), (5, False)])
def test_tight_proxies_add_nothing_to_their_covariates_in_many_rows(width, wiggly):
    p_values = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        Z = random.normal(size=(2000, width))
        driver = np.sin(3 * Z[:, 0]) if wiggly else Z.sum(axis=1) / 2
        flags = driver[:, None] + 0.2 * random.normal(size=(2000, 3)) > [0, 0.5, 1]
        y = random.random(2000) < expit(4 * driver - 3)
        selector = RelevanceSelector(fixed=range(width), n_repeats=2, random_state=0)
        p_values += list(selector.fit(np.c_[Z, flags], y).p_values_[width:])
    assert np.sum(np.array(p_values) < 0.02) <= 2
