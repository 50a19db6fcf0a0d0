import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, log_loss, matthews_corrcoef, roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

import sdsel
from tests.helpers import (
    SEARCHES,
    awkward,
    balanced,
    evaluations,
    neighbor_credit,
    neighbor_score,
    quick,
    splits_of,
    vote_shares,
)

# The data is awkward on purpose, and a search may well say so.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ONE_NN = KNeighborsClassifier(1)
KINDS = [
    "plain",
    "tied",
    "binary",
    "mostly zero",
    "duplicate rows",
    "shifted",
    "wild scales",
    "outliers",
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(
    search=st.sampled_from(SEARCHES),
    n_rows=st.sampled_from([30, 200, 700, 1500]),
    n_columns=st.integers(2, 11),
    n_classes=st.integers(2, 5),
    k=st.sampled_from([1, 1, 2, 3, 8]),
    seed=st.integers(0, 999),
)
def test_scores_equal_a_naive_reference(
    kind, search, n_rows, n_columns, n_classes, k, seed
):
    if search is sdsel.ExhaustiveSelector:
        n_columns = min(n_columns, 6)
    X, y = awkward(kind, n_rows, n_columns, n_classes, seed)
    splits = splits_of(X, y, 1 + (n_rows < 500))
    selector = quick(search, KNeighborsClassifier(k), cv=splits).fit(X, y)
    assert selector.engine_ == "neighbors"
    for subset, score in evaluations(selector, most=8):
        assert score == pytest.approx(
            neighbor_score(X, y, splits, subset, k), abs=1e-12
        )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "binary", "mostly zero"])
@pytest.mark.parametrize(
    "search", [sdsel.ForwardSelector, sdsel.BackwardSelector, sdsel.IndividualSelector]
)
def test_tall_data_with_several_branches(kind, search):
    X, y = awkward(kind, 30_000, 6, 3, seed=0)
    splits = [(np.arange(90, len(y)), np.arange(90))]
    for subset, score in evaluations(
        quick(search, ONE_NN, cv=splits).fit(X, y), most=6
    ):
        assert score == pytest.approx(neighbor_score(X, y, splits, subset), abs=1e-12)


@pytest.mark.parametrize("search", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_wide_data_in_several_passes(search):
    X, y = awkward("tied", 200, 300, 2, seed=0)
    splits = splits_of(X, y, 1)
    selector = search(ONE_NN, cv=splits, max_steps=3).fit(X, y)
    for subset, score in evaluations(selector, most=20):
        assert score == pytest.approx(neighbor_score(X, y, splits, subset), abs=1e-12)


@pytest.mark.parametrize("kind", ["plain", "binary", "duplicate rows"])
@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("n_rows", [40, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("search", SEARCHES[:4])
def test_leave_one_out(kind, k, n_rows, search):
    X, y = awkward(kind, n_rows, 5, 3, seed=1)
    selector = quick(search, KNeighborsClassifier(k), cv=LeaveOneOut()).fit(X, y)
    for subset, score in evaluations(selector, most=3):
        credit = [neighbor_credit(X, y, s, subset, k) for s in LeaveOneOut().split(X)]
        assert score == pytest.approx(balanced(np.ravel(credit), y), abs=1e-12)


def test_any_splitter_of_single_rows_is_pooled():
    X, y = awkward("tied", 30, 4, 2, seed=0)
    one, other = (
        sdsel.ForwardSelector(ONE_NN, cv=cv).fit(X, y)
        for cv in (LeaveOneOut(), KFold(30))
    )
    assert_allclose(one.history_["score"], other.history_["score"], atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", ["plain", "tied"])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_threads_change_no_bit(search, kind, scoring):
    X, y = awkward(kind, 6000, 6, 3, seed=0)
    one, two = (
        quick(search, ONE_NN, scoring=scoring, n_jobs=n).fit(X, y).get_evaluations()
        for n in (1, 2)
    )
    assert one["subset"] == two["subset"]
    assert_array_equal(one["score"], two["score"])


def test_scores_ignore_row_order_column_order_and_path():
    X, y = awkward("tied", 900, 5, 3, seed=0)
    ((train, held),) = splits = splits_of(X, y, 1)
    everything = dict(
        evaluations(sdsel.ExhaustiveSelector(ONE_NN, cv=splits).fit(X, y))
    )
    shuffled = [(np.random.default_rng(0).permutation(train), held[::-1])]
    for search in (sdsel.ForwardSelector, sdsel.BackwardSelector):
        for subset, score in evaluations(
            search(ONE_NN, cv=shuffled).fit(X[:, ::-1], y)
        ):
            assert score == everything[tuple(sorted(4 - j for j in subset))]


@pytest.mark.parametrize("factor", [1e-170, 1e170])
def test_squares_beyond_the_range_of_floats(factor):
    X, y = awkward("plain", 300, 4, 2, seed=0)
    plain, scaled = (
        quick(sdsel.ForwardSelector, ONE_NN).fit(X * f, y) for f in (1, factor)
    )
    assert_allclose(plain.history_["score"], scaled.history_["score"])


@pytest.mark.parametrize("k", [1, 3])
def test_metrics_of_probabilities_use_the_vote_shares(k):
    X, y = awkward("tied", 400, 4, 2, seed=0)
    (split,) = splits = splits_of(X, y, 1)
    references = {
        "roc_auc": lambda shares: roc_auc_score(y[split[1]], shares[:, 1]),
        "neg_log_loss": lambda shares: -log_loss(y[split[1]], shares),
    }
    for scoring, reference in references.items():
        selector = sdsel.ForwardSelector(
            KNeighborsClassifier(k), scoring=scoring, cv=splits
        )
        for subset, score in evaluations(selector.fit(X, y)):
            assert score == pytest.approx(
                reference(vote_shares(X, y, split, subset, k))
            )


def test_metrics_of_counts_use_the_fractional_confusion_matrix():
    X, y = awkward("tied", 200, 3, 3, seed=0)
    (split,) = splits = splits_of(X, y, 1)
    truth, guesses = np.repeat(y[split[1]], 3), np.tile([0, 1, 2], len(split[1]))
    references = {
        "f1_macro": lambda w: f1_score(
            truth, guesses, average="macro", sample_weight=w
        ),
        "matthews_corrcoef": lambda w: matthews_corrcoef(
            truth, guesses, sample_weight=w
        ),
    }
    for scoring, reference in references.items():
        for subset, score in evaluations(
            sdsel.ForwardSelector(ONE_NN, scoring=scoring, cv=splits).fit(X, y)
        ):
            assert score == pytest.approx(
                reference(vote_shares(X, y, split, subset).ravel())
            )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "binary", "mostly zero"])
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("search", [sdsel.RandomSelector, sdsel.ExhaustiveSelector])
@pytest.mark.parametrize("n_held", [40, 500])
def test_unrelated_subsets_by_brute_force_and_by_trees(kind, k, search, n_held):
    X, y = awkward(kind, 9000, 5, 3, seed=0)
    splits = [(np.arange(n_held, len(y)), np.arange(n_held))]
    selector = quick(search, KNeighborsClassifier(k), cv=splits).fit(X, y)
    for subset, score in evaluations(selector, most=4):
        assert score == pytest.approx(
            neighbor_score(X, y, splits, subset, k), abs=1e-12
        )


@pytest.mark.parametrize("search", SEARCHES[:4])
@pytest.mark.parametrize("n_rows", [60, 900])
def test_splits_that_repeat_rows(search, n_rows):
    X, y = awkward("tied", n_rows, 5, 2, seed=0)
    random, half = np.random.default_rng(0), n_rows // 2
    split = random.integers(half, size=n_rows), random.integers(half, n_rows, size=half)
    selector = quick(search, KNeighborsClassifier(3), cv=[split], scoring="roc_auc")
    for subset, score in evaluations(selector.fit(X, y), most=6):
        shares = vote_shares(X, y, split, subset, 3)
        assert score == pytest.approx(roc_auc_score(y[split[1]], shares[:, 1]))


@pytest.mark.parametrize("k", [1, 3, 300])
def test_scattered_candidates_and_more_neighbours_than_wait_at_once(k):
    X, y = awkward("tied", 700, 90, 3, seed=0)
    splits, some = splits_of(X, y, 1), np.arange(0, 90, 9)
    for selector in (
        sdsel.BackwardSelector(initial=some),
        sdsel.ForwardSelector(initial=np.delete(np.arange(90), some)),
    ):
        selector.set_params(estimator=KNeighborsClassifier(k), cv=splits, max_steps=2)
        for subset, score in evaluations(selector.fit(X, y), most=5):
            assert score == pytest.approx(
                neighbor_score(X, y, splits, subset, k), abs=1e-12
            )


@pytest.mark.parametrize("kind", ["plain", "binary"])
def test_many_prefixes_in_one_pass(kind):
    X, y = awkward(kind, 400, 120, 2, seed=0)
    splits = splits_of(X, y, 1)
    for subset, score in evaluations(
        quick(sdsel.IndividualSelector, ONE_NN, cv=splits).fit(X, y)
    )[120::7]:
        assert score == pytest.approx(neighbor_score(X, y, splits, subset), abs=1e-12)


@pytest.mark.parametrize("kind", ["plain", "tied", "duplicate rows"])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("factor", [1, 300, 1e4, 1e9])
@pytest.mark.parametrize("one_out", [False, True])
def test_similar_subsets_that_drop_a_column_which_dwarfs_the_rest(
    kind, k, factor, one_out
):
    X, y = awkward(kind, 150, 14, 3, seed=0)
    X[:, 0] *= factor
    splits = list(LeaveOneOut().split(X)) if one_out else splits_of(X, y, 1)
    selector = sdsel.BackwardSelector(
        KNeighborsClassifier(k),
        cv=LeaveOneOut() if one_out else splits,
        feature_groups=np.arange(14).reshape(-1, 2),
        max_steps=1,
    )
    truth = np.concatenate([y[held] for _, held in splits])
    for subset, score in evaluations(selector.fit(X, y)):
        credit = [neighbor_credit(X, y, split, subset, k) for split in splits]
        assert score == pytest.approx(balanced(np.ravel(credit), truth), abs=1e-12)


@pytest.mark.parametrize("search", SEARCHES)
def test_groups_of_one_hot_columns(search):
    X, y = awkward("tied", 500, 5, 3, seed=0)
    blocks = [np.eye(4)[x.astype(int) % 4] for x in X.T[:3]]
    X, splits = np.hstack([*blocks, X[:, 3:]]), splits_of(X, y, 1)
    X /= X.std(axis=0)
    groups = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12], [13]]
    selector = quick(search, ONE_NN, cv=splits, feature_groups=groups).fit(X, y)
    assert selector.engine_ == "neighbors"
    for subset, score in evaluations(selector, most=6):
        assert score == pytest.approx(neighbor_score(X, y, splits, subset), abs=1e-12)
