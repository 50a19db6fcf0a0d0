"""The estimator for a user who gives none is the one that ``get_estimator`` returns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import LeaveOneOut, cross_val_score

import sdsel
from tests.helpers import SEARCHES, chosen, customers, letters, make, quick, splits_of

X, y = customers()
FORMS = {
    "pandas": X,
    "nullable": X.convert_dtypes(),
    "objects": X.convert_dtypes().astype(object),
    "categories": X.astype({"region": "category", "paperless": "category"}),
    "polars": pl.from_pandas(X),
    "array": X.to_numpy(),
    "sparse": sparse.csr_array(X[["income", "tenure"]].to_numpy()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0.8, 1.0])
def test_get_estimator_reproduces_the_best_score(form, share):
    """Tenure is in, so that no neighbours tie."""
    table, splits = FORMS[form], splits_of(X, y)
    selector = sdsel.BackwardSelector(cv=splits, fixed=1, n_features_to_select=share)
    kept, model = selector.fit(table, y).transform(table), selector.get_estimator()
    scores = cross_val_score(model, kept, y, cv=splits, scoring="balanced_accuracy")
    assert selector.best_score_ == pytest.approx(scores.mean())
    assert selector.engine_ == "neighbors"


@pytest.mark.parametrize("tick", [1.0, True, "x"])
@pytest.mark.parametrize("cls", [*SEARCHES[:4], sdsel.TreeSelector])
def test_a_box_that_is_ticked_or_blank_is_chosen(cls, tick):
    X, _ = letters(300)
    random = np.random.default_rng(0)
    ticked = random.random(300) < 0.5
    y = ticked ^ (random.random(300) < 0.1)
    X["box"] = pd.Series([tick if each else None for each in ticked])
    assert chosen(make(cls, n_features_to_select=1).fit(X, y)) == ["box"]


def test_validation_rows_set_no_scale():
    X, y = letters()
    split, altered = (np.arange(160), np.arange(160, 200)), X.copy()
    altered.loc[200:, "b"] = 1e6
    one, other = (
        quick(sdsel.ForwardSelector, cv=[split]).fit(t, y) for t in (X, altered)
    )
    assert one.best_score_ == other.best_score_


def test_leave_one_out_scales_once_and_stays_near_a_refit():
    selector = sdsel.BackwardSelector(cv=LeaveOneOut(), scoring="accuracy", fixed=1)
    numbers = X[["income", "tenure"]][:100]
    kept = selector.fit(numbers, y[:100]).transform(numbers)
    true = cross_val_score(selector.get_estimator(), kept, y[:100], cv=LeaveOneOut())
    assert selector.best_score_ == pytest.approx(true.mean(), abs=0.011)
