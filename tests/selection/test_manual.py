import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sdsel import ManualSelector

NAMES = ["StdDev", "Skew", "Kurtosis", "Moment 12", "Moment 20", "f(x)"]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame])
def frame(request):
    return request.param


@pytest.mark.parametrize(
    ("params", "kept"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"drop": True}, [0, 1, 2, 3, 4, 5]),
        ({"features": [4, -1, 0, 4]}, [0, 4, 5]),
        ({"features": ["f(x)", 1]}, [1, 5]),
        ({"features": "Skew", "drop": True}, [0, 2, 3, 4, 5]),
        ({"features": [True, False] * 3}, [0, 2, 4]),
        ({"features": pd.Series([True] + [False] * 5, NAMES[::-1])}, [5]),
        ({"pattern": "Moment|Kurt"}, [2, 3, 4]),
        ({"features": 0, "pattern": re.compile("skew", re.I)}, [0, 1]),
    ],
)
def test_ways_to_name_features(frame, params, kept):
    X = frame({name: [j, j] for j, name in enumerate(NAMES)})
    selector = ManualSelector(**params).fit(X)
    assert selector.transform(X)[0].tolist() == kept
    assert selector.get_feature_names_out().tolist() == [NAMES[j] for j in kept]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"features": "Skwe"}, "Did you mean 'Skew'"),
        ({"features": 6}, "position 6.*6 feature"),
        ({"features": [True]}, "mask of 1"),
        ({"features": [1.0]}, "positions"),
        ({"features": set()}, "none"),
        ({"features": [1, 0] * 3}, "type bool"),
        ({"pattern": "Momnet"}, "matches no column.*Moment 20"),
        ({"pattern": "("}, "regular expression"),
        ({"pattern": ".", "drop": True}, "none"),
    ],
)
def test_refusals(frame, params, message):
    with pytest.raises(ValueError, match=message):
        ManualSelector(**params).fit(frame({name: [0] for name in NAMES}))


@pytest.mark.parametrize("params", [{"features": "a"}, {"pattern": "a"}])
def test_names_asked_of_an_array(params):
    with pytest.raises(ValueError, match="no string column names"):
        ManualSelector(**params).fit(np.eye(2))


def test_any_column_passes_through_with_its_type(frame):
    day = datetime.date(2020, 1, 2)
    X = frame(
        {
            "id": [2**60 + 1, 2],
            "day": [day, None],
            "town": ["a", "b"],
            "x": [np.nan, 1.0],
        }
    )
    selector = ManualSelector("x", drop=True).fit(X)
    assert selector.transform(X).equals(X[["id", "day", "town"]])
    library = frame.__module__.partition(".")[0]
    assert (
        selector.set_output(transform=library)
        .transform(X)
        .equals(X[["id", "day", "town"]])
    )


def test_types_survive_a_change_of_library():
    X = pl.DataFrame({"count": [1, 2], "town": ["a", "b"]})
    assert (
        ManualSelector().set_output(transform="pandas").fit_transform(X)["count"].dtype
        == int
    )
    selector = ManualSelector().set_output(transform="polars")
    assert selector.fit_transform(X.to_pandas()).equals(X)
