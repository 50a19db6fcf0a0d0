"""Whole numbers that float64 would merge, and types that numpy does not have."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sdsel
from sdsel.tables.categories import code_tables
from sdsel.tables.copies import find_copies

RANDOM = np.random.default_rng(0)
SHOP, NOISE = RANDOM.integers(4, size=200), RANDOM.normal(size=200)
IDS, y = 2**60 + SHOP, SHOP % 2
FRAME = pd.DataFrame({"noise": NOISE, "shop": IDS})
CATEGORIES = {
    "category": FRAME.astype({"shop": "category"}),
    "enum": pl.DataFrame({"noise": NOISE, "shop": IDS.astype(str)}).cast(
        {"shop": pl.Enum(np.unique(IDS).astype(str))}
    ),
}
TABLES = CATEGORIES | {
    "int64": FRAME,
    "negative": FRAME.assign(shop=-IDS),
    "objects": FRAME.astype({"shop": object}),
    "polars": pl.from_pandas(FRAME),
    "array": np.c_[RANDOM.integers(9, size=200), IDS],
}


@pytest.mark.parametrize("name", CATEGORIES)
def test_each_id_is_a_level(name):
    assert_array_equal(code_tables([CATEGORIES[name]]).values[:, 1], SHOP)


@pytest.mark.parametrize("name", CATEGORIES)
@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.RankingSelector])
def test_a_category_of_vast_ids_is_chosen(name, cls):
    selector = cls(n_features_to_select=1, random_state=0).fit(CATEGORIES[name], y)
    assert selector.support_.tolist() == [False, True]
    assert selector.best_score_ == 1


@pytest.mark.parametrize("name", TABLES)
def test_vast_ids_reach_the_users_encoder(name):
    steps = make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression())
    selector = sdsel.ForwardSelector(model, n_features_to_select=1, random_state=0)
    assert selector.fit(TABLES[name], y).support_.tolist() == [False, True]
    assert selector.best_score_ == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_rows_that_differ_in_a_vast_id_are_no_copies(frame):
    columns = {name: np.tile(RANDOM.normal(size=50), 4) for name in "ab"}
    assert find_copies(frame(columns | {"shop": np.full(200, 2**60)})) is not None
    assert find_copies(frame(columns | {"shop": 2**60 + np.arange(200) // 50})) is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_selector_tells_such_rows_apart_too(frame):
    columns = {name: np.tile(RANDOM.normal(size=50), 4) for name in "ab"}
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    scores = [
        sdsel.ForwardSelector(model, n_features_to_select=1, random_state=0)
        .fit(
            frame(columns | {"shop": first + np.arange(200) // 50}), np.tile(y[:50], 4)
        )
        .best_score_
        for first in (0, 2**60)
    ]
    assert scores[0] == scores[1]


@pytest.mark.filterwarnings("error:.*exact copy")
def test_validation_rows_with_other_vast_ids_are_no_copies():
    X = pd.DataFrame({"a": NOISE, "b": NOISE[::-1], "shop": 2**60})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    selector = sdsel.ForwardSelector(model, n_features_to_select=1)
    with pytest.warns(UserWarning, match="exact copy"):
        selector.fit(X, y, X_val=X, y_val=y)
    selector.fit(X, y, X_val=X.assign(shop=2**60 + 1), y_val=y)


WIDE = [getattr(pl, name) for name in ("Int128", "UInt128") if hasattr(pl, name)]


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("unit", [1, 2**61, 2**100])
def test_128_bit_columns_are_numbers(dtype, unit):
    cells = [unit * shop for shop in SHOP.tolist()]
    X = pl.DataFrame({"noise": NOISE, "size": pl.Series(cells, dtype=dtype)})
    selector = sdsel.ForwardSelector(LinearRegression(), n_features_to_select=1)
    assert selector.fit(X, SHOP).best_score_ == pytest.approx(1)
    assert selector.transform(X)[:, 0].tolist() == cells
    assert find_copies(X) is None


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("first", [2**60, 2**63, 2**100])
def test_128_bit_ids_keep_their_levels(dtype, first):
    X = pl.DataFrame(
        {"shop": pl.Series([first + s for s in SHOP.tolist()], dtype=dtype)}
    )
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    assert sdsel.ForwardSelector(model).fit(X, y).best_score_ == 1
