import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

import sdsel
from sdsel.tables.suspects import (
    find_row_counters,
    warn_of_misaligned_index,
    warn_of_row_counters,
)

pytestmark = pytest.mark.filterwarnings("error")
random = np.random.default_rng(0)
COUNT, CLASSES = np.arange(300), np.repeat(["b", "c", "a"], 100)
COUNTERS = {
    "from zero": COUNT,
    "downwards": 9000 - 10 * COUNT,
    "standardised": np.float32((COUNT - COUNT.mean()) / COUNT.std()),
    "with rows dropped": np.sort(random.permutation(450)[:300]),
    "in batches": COUNT + 10_000 * (COUNT // 100),
    "with wide gaps": 10**6 + random.integers(1, 500, 300).cumsum(),
}
MEASUREMENTS = {
    "normal": np.sort(random.normal(size=300)),
    "uniform": np.sort(random.random(300)),
    "ages": np.sort(random.integers(18, 90, 300)),
    "incomes": np.sort(random.lognormal(13, 1, 300).round()),
    "weights": np.sort(random.normal(1e7, 1e6, 300).round()),
    "constant": np.ones(300),
    "gaps": np.where(COUNT % 2, np.nan, 1),
}


@pytest.mark.parametrize("y", [CLASSES, COUNT**0.5, COUNT // 2, COUNT // 10 % 2])
@pytest.mark.parametrize("kind", COUNTERS)
def test_counters_in_a_sorted_file(kind, y):
    X = COUNTERS[kind][:, None]
    assert find_row_counters(X, [0], y) == [0]
    assert find_row_counters(X, [0], random.permutation(y)) == []


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_sorted_measurements_are_no_counters(kind):
    assert find_row_counters(MEASUREMENTS[kind][:, None], [0], CLASSES) == []


def test_a_counter_outlives_a_shuffled_split():
    rows = random.permutation(300)[:200]
    assert find_row_counters(COUNT[rows, None], [0], CLASSES[rows]) == [0]


def test_time_with_a_noisy_trend_is_a_real_feature():
    assert find_row_counters(COUNT[:, None], [0], random.normal(COUNT, 5)) == []


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_only_a_chosen_counter_is_named(frame):
    X = frame({"text": CLASSES, "id": COUNT, "size": MEASUREMENTS["normal"]})
    warn_of_row_counters(X, [0, 2], list(X.columns), CLASSES)
    with pytest.warns(UserWarning, match="Column 'id' was chosen"):
        warn_of_row_counters(X, [0, 1, 2], list(X.columns), CLASSES)


def test_a_sparse_counter_is_named_by_position():
    X = sparse.csr_array(np.c_[COUNT % 2, COUNT])
    with pytest.warns(UserWarning, match="Column 1 was chosen"):
        warn_of_row_counters(X, [0, 1], None, CLASSES)


@pytest.mark.parametrize(
    "index",
    [COUNT, COUNT // 2, COUNT.astype(str), pd.MultiIndex.from_arrays([CLASSES, COUNT])],
)
def test_the_same_labels_in_another_order(index):
    X, y = pd.DataFrame({"a": COUNT}, index), pd.Series(CLASSES, index)
    warn_of_misaligned_index(X, y)
    with pytest.warns(UserWarning, match="y_val has the same index labels"):
        warn_of_misaligned_index(X, y.iloc[::-1], "y_val")


@pytest.mark.parametrize(
    "y", [list(COUNT), COUNT, pl.Series(COUNT), pd.Series(COUNT, COUNT[::-1] + 1), None]
)
def test_other_targets_pass(y):
    warn_of_misaligned_index(pd.DataFrame({"a": COUNT}), y)


def purchases(start=0, seed=0):
    """Rows in runs of one class, with a saved index and two weak measurements."""
    random = np.random.default_rng(seed)
    y = np.cumsum(random.random(600) < 0.23) % 2
    X = pd.DataFrame(
        random.normal(size=(600, 2)) + 0.4 * y[:, None], columns=["a", "b"]
    )
    return X.assign(row=np.arange(start, start + 600)), y


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    "selector",
    [
        sdsel.ForwardSelector(),
        sdsel.BackwardSelector(KNeighborsClassifier(1)),
        sdsel.ForwardSelector(initial=sdsel.IndividualSelector(n_features_to_select=1)),
        sdsel.RankingSelector(),
        sdsel.TreeSelector(),
        sdsel.StabilitySelector(n_resamples=3),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_a_saved_index_is_left_out_and_named_once(selector, start):
    with pytest.warns(UserWarning, match="'row' only numbers the rows") as caught:
        selector.set_params(random_state=0).fit(*purchases(start))
    assert "row" not in selector.get_feature_names_out()
    assert sum("'row'" in str(each.message) for each in caught) == 1


def test_a_saved_index_is_known_after_a_shuffled_split_and_in_an_array():
    X, y = purchases()
    part = X.sample(frac=0.75, random_state=0)
    for table, labels in [(part, y[part.index]), (X.to_numpy(), y)]:
        with pytest.warns(UserWarning, match="only numbers the rows"):
            assert (
                not sdsel.ForwardSelector(random_state=0).fit(table, labels).support_[2]
            )


def test_assess_leaves_a_saved_index_out_of_all_features_too():
    X, y = purchases()
    with pytest.warns(UserWarning, match="only numbers the rows"):
        report = sdsel.assess(sdsel.ForwardSelector(), X, y, random_state=0)
    clean = sdsel.assess(sdsel.ForwardSelector(), X[["a", "b"]], y, random_state=0)
    assert report.scores.tolist() == clean.scores.tolist()
    assert report.baseline_scores.tolist() == clean.baseline_scores.tolist()


def test_fixed_keeps_a_saved_index_and_measurements_stay():
    warnings.filterwarnings("ignore", ".*looks like a row counter")
    X, y = purchases()
    assert sdsel.ForwardSelector(fixed="row", random_state=0).fit(X, y).support_[2]
    ranks = (y + np.random.default_rng(0).normal(0, 0.3, 600)).argsort().argsort()
    for column in (ranks, 1400 + X["row"], X["row"] / 599, 2 * X["row"]):
        table = X.assign(row=column)
        assert sdsel.ForwardSelector(random_state=0).fit(table, y).support_[2]
