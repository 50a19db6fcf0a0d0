import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from sdsel import (
    LDA,
    PCA,
    PCACV,
    AffineMap,
    ForwardSelector,
    ManualSelector,
    PolynomialExpansion,
)
from tests.helpers import awkward

X, y = awkward("offset", 90, 6, 3, seed=0)
FRAME = pd.DataFrame(X, columns=["a", "<b>", "$c$", "d", "é", "f"])
STORED = {
    "format": "sdsel.AffineMap",
    "version": 1,
    "input_indices": [1, 4],
    "input_names": ["b", "e"],
    "weights": [[2.0], [0.5]],
    "offset": [1.0],
}


@pytest.mark.parametrize(
    "steps",
    [
        [ManualSelector([4, 1])],
        [
            StandardScaler(),
            ForwardSelector(n_features_to_select=4, random_state=0),
            PCA(3, whiten=True),
            LDA(),
        ],
        [
            MinMaxScaler((-1, 3)),
            PCACV(sizes=[3], random_state=0),
            ManualSelector([0, 2]),
            MaxAbsScaler(),
        ],
        [
            RobustScaler(),
            "passthrough",
            make_pipeline(SelectKBest(k=4), decomposition.PCA(2, whiten=True)),
        ],
        [StandardScaler(with_mean=False), LinearDiscriminantAnalysis(n_components=1)],
        [StandardScaler(with_std=False), LinearDiscriminantAnalysis(solver="eigen")],
        [FrozenEstimator(ManualSelector([0, 5]).fit(X)), PCA()],
    ],
)
def test_equals_the_pipeline_after_a_trip_through_json(steps):
    pipeline = make_pipeline(*steps).fit(X, y)
    original = AffineMap.from_estimator(pipeline)
    restored = AffineMap.from_dict(json.loads(json.dumps(original.to_dict())))
    assert restored == original == pickle.loads(pickle.dumps(original))
    assert_allclose(
        restored.transform(X[:, restored.input_indices]),
        pipeline.transform(X),
        atol=1e-9,
    )


def test_only_columns_that_matter_are_needed():
    frame = FRAME.assign(a=7.0)
    pipeline = make_pipeline(StandardScaler(), ManualSelector([0, 1, 4]), LDA()).fit(
        frame, y
    )
    affine = AffineMap.from_estimator(pipeline)
    assert affine.input_names == ("<b>", "é")
    extra = frame[["é", "f", "<b>"]].assign(f="text")
    for table in (extra, pl.from_pandas(extra), X[:, [1, 4]].tolist()):
        assert_allclose(affine.transform(table), pipeline.transform(frame), atol=1e-9)
    with pytest.raises(ValueError, match=r"lacks the column.*'é'"):
        affine.transform(frame[["<b>", "f"]])
    with pytest.raises(ValueError, match=r"6 columns.*2 inputs"):
        affine.transform(X)
    with pytest.raises(ValueError, match=r"NaN.*'é'"):
        affine.transform(frame.assign(é=np.nan))


def test_integer_named_columns_in_another_order():
    affine = AffineMap.from_estimator(ManualSelector([1, 4]).fit(pd.DataFrame(X)))
    assert_allclose(affine.transform(pd.DataFrame(X)[[1, 4]]), X[:, [1, 4]])
    assert_allclose(affine.transform(pd.DataFrame(X)[[4, 0, 1]]), X[:, [1, 4]])
    nameless = AffineMap.from_estimator(ManualSelector([1, 4]).fit(X))
    with pytest.raises(ValueError, match="only by position"):
        nameless.transform(pd.DataFrame(X)[[4, 1]])


@pytest.mark.parametrize(
    "step", [MinMaxScaler(clip=True), PolynomialExpansion(), GaussianNB()]
)
def test_a_step_that_is_not_affine_is_named(step):
    with pytest.raises(ValueError, match=type(step).__name__):
        AffineMap.from_estimator(make_pipeline(PCA(), step).fit(X, y))


def test_an_unfitted_step():
    with pytest.raises(NotFittedError):
        AffineMap.from_estimator(PCA())


def test_format_version_1_opens_and_is_immutable():
    affine = AffineMap.from_dict(STORED)
    assert affine.transform([[1, 2]]).tolist() == [[4.0]]
    with pytest.raises(dataclasses.FrozenInstanceError):
        affine.offset = None
    with pytest.raises(ValueError, match="read-only"):
        affine.weights[0] = 0


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (STORED | {"version": 2}, "version 2.*Upgrade"),
        (json.dumps(STORED), "not a stored AffineMap"),
        (STORED | {"version": "1"}, "damaged"),
        ({k: v for k, v in STORED.items() if k != "offset"}, "lacks 'offset'"),
        (STORED | {"weights": [[2.0]]}, "damaged: weights"),
        (STORED | {"weights": [[2.0], [1, 2]]}, "damaged: weights"),
        (STORED | {"weights": [["2"], [None]]}, "damaged: weights"),
        (STORED | {"offset": [float("nan")]}, "damaged: offset"),
        (STORED | {"input_indices": [1, 1]}, "damaged: input_indices"),
        (STORED | {"input_names": "be"}, "damaged: input_names"),
    ],
)
def test_damaged_or_newer_data(data, message):
    with pytest.raises(ValueError, match=message):
        AffineMap.from_dict(data)
