import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

from sdsel import ForwardSelector, HoldOut
from sdsel.evaluation.copies import shuffled_folds, warn_of_divided_copies
from sdsel.tables.copies import find_copies

SEEDS = st.integers(0, 9999)


def oversampled(n_rare=30, n_common=300, n_columns=6, seed=0):
    """Return noise whose rare class is copied until it balances, and each original."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_common + n_rare, n_columns))
    rows = np.r_[np.arange(n_common), n_common + np.arange(n_common) % n_rare]
    rows = random.permutation(rows)
    return X[rows], (rows >= n_common).astype(int), rows


def mixed(rows):
    random = np.random.default_rng(0)
    n = rows.max() + 1
    columns = {
        "income": np.where(random.random(n) < 0.1, None, random.normal(size=n)),
        "debt": random.normal(size=n),
        "region": random.choice(["north", "south", None], n),
        "member": random.choice([True, False, None], n),
        "joined": random.integers(900, size=n).astype("datetime64[D]"),
    }
    return {name: cells[rows].tolist() for name, cells in columns.items()}


def assert_same_partition(labels, originals):
    pairs = set(zip(labels, originals, strict=True))
    assert len(pairs) == len(set(labels)) == len(set(originals))


def assert_undivided(labels, splits):
    for train, validation in splits:
        assert sorted([*train, *validation]) == list(range(len(labels)))
        assert not set(labels[train]) & set(labels[validation])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: X.astype(object),
        lambda X: X.reshape(len(X), 3, -1),
        lambda X: (X * 1e6).astype(int),
    ],
)
def test_copies_are_found_in_any_container(convert):
    X, _, rows = oversampled(n_columns=30)
    assert_same_partition(find_copies(convert(X.clip(min=0))), rows)
    assert find_copies(convert(X[np.unique(rows, return_index=True)[1]])) is None


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda table: pd.DataFrame(table).convert_dtypes(),
        lambda table: pd.DataFrame(table).astype({"region": "category"}),
        lambda table: pd.DataFrame(table).assign(tags=lambda t: [[1]] * len(t)),
        lambda table: pd.DataFrame(table).to_numpy(),
        pl.DataFrame,
        lambda table: pl.DataFrame(table).cast({"region": pl.Categorical}),
    ],
)
def test_copies_are_found_in_mixed_tables_with_gaps(convert):
    rows = oversampled()[2]
    assert_same_partition(find_copies(convert(mixed(rows))), rows)


def test_zeros_of_either_sign_and_any_nan_are_equal():
    X = np.random.default_rng(0).normal(size=(50, 4))
    X[0, :2], X[1] = (0.0, np.nan), (-0.0, -np.nan, *X[0, 2:])
    assert find_copies(X).tolist() == [0, *range(49)]


def test_one_measurement_among_flags_is_variety_enough():
    X, _, rows = oversampled(n_columns=5)
    X[:, 1:] = X[:, 1:] > 0
    assert_same_partition(find_copies(X), rows)


def test_a_common_row_beside_copies_is_not_one():
    X, _, rows = oversampled(n_columns=10)
    X = np.r_[X * (X > 0.5), np.zeros((100, 10))]
    labels = find_copies(X)
    assert len(set(labels[-100:])) == 100
    assert len(set(labels[: len(rows)])) < 0.7 * len(rows)


FEW_VALUED = {
    "four bits": lambda r, n: r.integers(2, size=(n, 4)),
    "four bits, many times over": lambda r, n: np.tile(r.integers(2, size=(n, 4)), 6),
    "sixteen bits": lambda r, n: r.integers(2, size=(n, 16)),
    "rare flags": lambda r, n: r.random((n, 100)) < 0.02,
    "counts": lambda r, n: r.poisson(0.2, (n, 15)),
    "mostly zero": lambda r, n: (r.random((n, 6)) < 0.15) * r.random((n, 6)),
    "symptoms of a cause": lambda r, n: (
        (r.random((n, 30)) < 0.05) ^ (r.random((n, 1)) < 0.5)
    ),
    "one-hot": lambda r, n: np.eye(100)[r.integers(100, size=n)],
    "ages": lambda r, n: r.integers(18, 90, size=(n, 1)),
}


@pytest.mark.parametrize("kind", FEW_VALUED)
@settings(max_examples=10)
@given(seed=SEEDS, n_rows=st.integers(200, 2000))
def test_rows_that_are_equal_by_chance_are_no_copies(kind, seed, n_rows):
    assert find_copies(FEW_VALUED[kind](np.random.default_rng(seed), n_rows)) is None


def test_the_parity_of_four_bits_is_solved():
    X = np.random.default_rng(0).integers(2, size=(400, 4))
    selector = ForwardSelector(n_features_to_select=4, random_state=0)
    assert selector.fit(X, X.sum(axis=1) % 2).best_score_ == 1


@settings(max_examples=10)
@given(seed=SEEDS, n_rare=st.integers(2, 60), n_columns=st.integers(2, 12))
def test_copies_never_make_noise_look_predictive(seed, n_rare, n_columns):
    X, y, _ = oversampled(n_rare, n_columns=n_columns, seed=seed)

    def recall(splits):
        model = KNeighborsClassifier(1)
        return np.mean(
            [model.fit(X[a], y[a]).predict(X[b][y[b] == 1]).mean() for a, b in splits]
        )

    # A new rare row is nearest to a rare one as often as those occur.
    assert recall(HoldOut(random_state=seed).split(X, y)) < 0.4
    assert recall(shuffled_folds(X, y, None, classify=True, random_state=seed)) < 0.4
    assert recall(HoldOut(n_repeats=1, group_copies=False).split(X, y)) > 0.9


def test_a_selector_finds_nothing_in_oversampled_noise():
    X, y, _ = oversampled()
    assert ForwardSelector(random_state=0).fit(X, y).best_score_ < 0.62


@given(seed=SEEDS, n_rare=st.integers(2, 299))
@settings(max_examples=30)
def test_holdout_keeps_copies_together_and_classes_in_proportion(seed, n_rare):
    X, y, rows = oversampled(n_rare, seed=seed)
    splits = list(HoldOut(n_repeats=2, random_state=seed).split(X, y))
    assert_undivided(rows, splits)
    for _, validation in splits:
        common, rare = np.bincount(y[validation])
        assert common == 75
        assert abs(rare - 75) <= np.bincount(rows).max() / 2


@given(seed=SEEDS, n_distinct=st.integers(17, 40), n_classes=st.integers(2, 5))
@settings(max_examples=30)
def test_copies_that_differ_in_class(seed, n_distinct, n_classes):
    random = np.random.default_rng(seed)
    rows = np.r_[np.arange(n_distinct), random.integers(n_distinct, size=60)]
    X = random.normal(size=(n_distinct, 5))[rows]
    y = random.permutation(len(rows)) % n_classes
    splits = list(HoldOut(n_repeats=2, random_state=seed).split(X, y))
    assert_undivided(rows, splits)
    assert all(len(set(y[side])) == n_classes for split in splits for side in split)


def test_a_class_of_one_copied_row_only_trains():
    X, y, _ = oversampled(n_rare=1)
    with pytest.warns(UserWarning, match="Class 1 has only copies of one row"):
        splits = list(HoldOut().split(X, y))
    assert not any(y[validation].any() for _, validation in splits)


@pytest.mark.parametrize("classify", [True, False])
def test_copies_combine_with_groups(classify):
    X, y, rows = oversampled(n_rare=150)
    groups = np.where(y == 1, np.arange(len(y)), -1 - rows // 3)
    holdout = HoldOut(stratify=classify, random_state=0)
    folds = shuffled_folds(X, y, groups, classify=classify, random_state=0)
    for splits in list(holdout.split(X, y, groups)), folds:
        assert_undivided(rows, splits)
        assert_undivided(groups, splits)


def test_copies_that_tie_all_groups_together_are_divided_with_a_warning():
    X, y, _ = oversampled()
    groups = np.arange(len(y)) % 8
    with pytest.warns(UserWarning, match="of class 1 have an exact copy"):
        assert_undivided(groups, list(HoldOut().split(X, y, groups)))


@pytest.mark.parametrize(
    ("classify", "kind"), [(True, StratifiedKFold), (False, KFold)]
)
def test_folds_of_clean_data_are_scikit_learns(classify, kind):
    X, y, _ = oversampled(n_rare=300)
    folds = shuffled_folds(X, y, None, classify=classify, random_state=3)
    expected = kind(5, shuffle=True, random_state=3).split(X, y)
    assert_array_equal([b for _, b in folds], [b for _, b in expected])


@pytest.mark.parametrize(("n_rare", "n_folds"), [(3, 3), (5, 5), (30, 5), (250, 5)])
def test_folds_share_out_each_class(n_rare, n_folds):
    X, y, rows = oversampled(n_rare)
    folds = shuffled_folds(X, y, None, classify=True, random_state=0)
    assert_undivided(rows, folds)
    assert sorted(np.concatenate([b for _, b in folds])) == list(range(len(y)))
    counts = [np.bincount(y[b]).tolist() for _, b in folds]
    assert counts == [[300 // n_folds] * 2] * n_folds


def test_the_users_splits_are_checked():
    X, y, _ = oversampled()
    classes, splits = np.array(["common", "rare"]), list(KFold(3).split(X))
    with pytest.warns(UserWarning, match="100% of the validation rows of class 'rare'"):
        warn_of_divided_copies(X, y, classes, splits)
    with pytest.warns(UserWarning, match="50% of the validation rows have"):
        warn_of_divided_copies(X, None, None, splits)


@pytest.mark.filterwarnings("error")
def test_a_few_divided_copies_pass():
    X, y, _ = oversampled(n_rare=280)
    assert find_copies(X) is not None
    warn_of_divided_copies(X, y, np.arange(2), KFold(3).split(X))


def test_leave_one_out_is_checked():
    X, y, _ = oversampled()
    with pytest.warns(UserWarning, match="100% of the validation rows of class 1"):
        ForwardSelector(cv=LeaveOneOut(), n_features_to_select=1).fit(X, y)
