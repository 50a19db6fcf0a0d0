"""Awkward inputs, each on every estimator that it can apply to."""

import datetime
import decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

import sdsel
from tests.helpers import ESTIMATORS, SEARCHES, make, quick, toy

X, y = toy()
X = (8 * X).round()  # whole numbers, which every type below holds exactly
NAMES = ["a", "b", "c", "d"]
FRAME = pd.DataFrame(X, columns=NAMES)

NUMERIC = [cls for cls in ESTIMATORS if cls is not sdsel.ManualSelector]
CHOOSERS = [*SEARCHES, sdsel.RankingSelector, sdsel.TreeSelector]
EXTRACTORS = [sdsel.PCA, sdsel.PCACV, sdsel.LDA, sdsel.PolynomialExpansion]
SUPERVISED = [*CHOOSERS, sdsel.PCACV, sdsel.LDA]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def with_cell(value, dtype=object):
    column = FRAME["b"].astype(dtype)
    column[3] = value
    return FRAME.assign(b=column)


def cases(*rows):
    """Cross each row's classes with the rest of the row."""
    return [
        pytest.param(cls, *rest, id=f"{cls.__name__}-{name}")
        for name, classes, *rest in rows
        for cls in classes
    ]


SAME_AS_CLEAN = cases(
    ("lists", ESTIMATORS, X.tolist(), y.tolist()),
    ("integers", ESTIMATORS, X.astype(np.int8), y),
    ("float16", ESTIMATORS, X.astype(np.float16), y),
    ("big-endian", ESTIMATORS, X.astype(">f8"), y),
    ("objects", ESTIMATORS, X.astype(object), y.astype(object)),
    ("column-major", ESTIMATORS, np.asfortranarray(X), y),
    ("strided", ESTIMATORS, np.repeat(X, 2, axis=1)[:, ::2], y),
    ("read-only", ESTIMATORS, read_only(X), read_only(y)),
    ("pandas", ESTIMATORS, FRAME.set_axis(range(90, 50, -1)), pd.Series(y)),
    ("nullable", ESTIMATORS, FRAME.astype({"a": "Int64", "b": "Float64"}), pd.array(y)),
    (
        "arrow",
        ESTIMATORS,
        FRAME.astype("float64[pyarrow]"),
        pd.array(y, "int8[pyarrow]"),
    ),
    ("object column", ESTIMATORS, FRAME.astype({"b": object}), y),
    ("categorical column", EXTRACTORS, FRAME.astype({"b": "category"}), y),
    ("pandas sparse", ESTIMATORS, FRAME.astype(pd.SparseDtype(float, 0)), y),
    ("decimals", ESTIMATORS, FRAME.assign(b=FRAME["b"].map(decimal.Decimal)), y),
    ("integer names", ESTIMATORS, pd.DataFrame(X, columns=[400, 9, 7, 0]), y),
    ("polars", ESTIMATORS, pl.from_pandas(FRAME).cast({"a": pl.Int16}), pl.Series(y)),
    (
        "polars decimals",
        ESTIMATORS,
        pl.from_pandas(FRAME).cast({"a": pl.Decimal(9, 2)}),
        y,
    ),
    *(
        (
            f"polars {dtype}",
            ESTIMATORS,
            pl.from_pandas(FRAME).cast({"a": pl.Int128}),
            pl.Series(y, dtype=dtype),
        )
        for dtype in (pl.Int128, getattr(pl, "UInt128", pl.UInt64))
    ),
    ("sparse", ESTIMATORS[:-1], sparse.coo_array(X), y),
    ("text labels", SUPERVISED, X, np.array(["no", "yes"])[y]),
    (
        "categorical labels",
        SUPERVISED,
        X,
        pd.Categorical.from_codes(y, ["no", "yes", "?"]),
    ),
    (
        "polars labels",
        SUPERVISED,
        X,
        pl.Series(np.array(["no", "yes"])[y], dtype=pl.Categorical),
    ),
    ("StringDType labels", SUPERVISED, X, np.array(["no", "yes"], "T")[y]),
    ("boolean labels", SUPERVISED, X, y == 1),
    ("float labels", SUPERVISED, X, y * 1.0),
    ("column-vector labels", SUPERVISED, X, pd.DataFrame({"y": y})),
)


@pytest.mark.parametrize(("cls", "table", "labels"), SAME_AS_CLEAN)
def test_gives_the_result_of_clean_data(cls, table, labels):
    clean, estimator = make(cls).fit(X, y), make(cls).fit(table, labels)
    result = estimator.transform(table)
    assert sparse.issparse(result) == (
        sparse.issparse(table) and hasattr(clean, "support_")
    )
    result = result.toarray() if sparse.issparse(result) else result.astype(float)
    assert_allclose(result, clean.transform(X), atol=1e-9)
    assert getattr(estimator, "best_score_", 0) == getattr(clean, "best_score_", 0)


DAY = datetime.date(2020, 1, 1)
GAPS = {
    "nan": with_cell(np.nan, float),
    "NA": with_cell(pd.NA, "Int64"),
    "NA in objects": with_cell(pd.NA),
    "null": pl.from_pandas(with_cell(pd.NA, "Int64")),
}
BAD_TABLES = [
    *((name, EXTRACTORS, table, "missing.*'b'") for name, table in GAPS.items()),
    ("inf", NUMERIC, with_cell(-np.inf, float), "infinity.*'b'|'b'.*infinity"),
    ("text", NUMERIC, with_cell("1,5"), "'b' holds text.*1,5"),
    ("numbers as text", NUMERIC, FRAME.astype({"b": str}), "'b' holds text"),
    ("polars text", EXTRACTORS, pl.from_pandas(FRAME.assign(b="x")), "'b' holds text"),
    ("dates", NUMERIC, FRAME.assign(b=pd.Timestamp(DAY)), "'b' holds text or dates"),
    (
        "polars dates",
        NUMERIC,
        pl.from_pandas(FRAME).with_columns(b=DAY),
        "'b' holds text or dates",
    ),
    (
        "duplicate names",
        ESTIMATORS,
        FRAME.set_axis(list("abbd"), axis=1),
        "duplicate.*'b'",
    ),
]
REFUSED = cases(
    *(
        (name, classes, table, y, message)
        for name, classes, table, message in BAD_TABLES
    ),
    ("masked", EXTRACTORS, np.ma.masked_equal(X, X[:, 2].max()), y, r"NaN.*\(s\) 2"),
    (
        "text in a list",
        NUMERIC,
        with_cell("x").to_numpy().tolist(),
        y,
        "Column 1 holds text",
    ),
    ("all constant", [*SUPERVISED, sdsel.PCA], np.full((40, 3), 0.1), y, "constant"),
    ("lazy", ESTIMATORS, pl.from_pandas(FRAME).lazy(), y, "collect"),
    ("no rows", ESTIMATORS, FRAME[:0], y[:0], "0 sample"),
    ("one class", SUPERVISED, X, 0 * y, "one class"),
    ("labels too short", SUPERVISED, X, y[1:], "40 rows, but 39"),
    ("NaN label", SUPERVISED, X, [np.nan, *y[1:]], r"missing.*row\(s\) 0"),
    (
        "NaN among text",
        SUPERVISED,
        X,
        [*y[1:].astype(str), np.nan],
        r"missing.*row\(s\) 39",
    ),
    ("NA label", SUPERVISED, X, pd.array([None, *(y[1:] > 0)], "boolean"), "missing"),
    (
        "gap in StringDType labels",
        SUPERVISED,
        X,
        np.array([None, *y[1:].astype(str)], np.dtypes.StringDType(na_object=None)),
        r"missing.*row\(s\) 0",
    ),
    ("mixed labels", SUPERVISED, X, ["0", *y[1:]], "mixes"),
    ("continuous", SUPERVISED, X, np.linspace(0, 1, 40), "continuous.*regressor"),
    (
        "whole-number targets",
        SUPERVISED,
        *load_diabetes(return_X_y=True),
        "214.*regressor",
    ),
)


@pytest.mark.parametrize(("cls", "table", "labels", "message"), REFUSED)
def test_is_refused_and_leaves_the_estimator_unfitted(cls, table, labels, message):
    estimator = make(cls).fit(X, y)
    with pytest.raises(ValueError, match=message):
        estimator.fit(table, labels)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)


@pytest.mark.parametrize(
    ("cls", "table", "message"),
    cases(*((name, EXTRACTORS, *rest) for name, _, *rest in BAD_TABLES)),
)
def test_transform_refuses_what_fit_does(cls, table, message):
    with pytest.raises(ValueError, match=message):
        make(cls).fit(FRAME, y).transform(table)


@pytest.mark.parametrize("table", GAPS.values(), ids=GAPS)
@pytest.mark.parametrize("cls", CHOOSERS)
def test_gaps_are_filled_only_if_no_estimator_is_given(cls, table):
    filled = with_cell(FRAME["b"].drop(3).median(), float)
    with_gap, expected = make(cls).fit(table, y), make(cls).fit(filled, y)
    assert_array_equal(with_gap.selected_, expected.selected_)
    assert getattr(with_gap, "best_score_", 0) == getattr(expected, "best_score_", 0)
    given = cls(GradientBoostingClassifier(n_estimators=1), cv=2)
    with pytest.raises(ValueError, match=r"missing.*'b'"):
        given.fit(table, y)


@pytest.mark.parametrize("cls", ESTIMATORS)
@pytest.mark.parametrize("names", [NAMES, [0, 1, 2, 3], [400.5, 410.5, 420.5, 430.5]])
def test_other_columns_at_transform(cls, names):
    frame = FRAME.set_axis(names, axis=1)
    estimator = make(cls).fit(frame, y)
    renamed = frame.set_axis([3, 2, 1, 0] if names == NAMES else NAMES, axis=1)
    for other in (
        frame[names[::-1]],
        frame[names[1:]],
        frame.reindex(columns=[*names, names[1] * 9], fill_value=0),
        renamed,
    ):
        with pytest.raises(ValueError, match=r"columns|feature names"):
            estimator.transform(other)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_the_callers_data_is_never_changed_or_shared(cls):
    table, labels = X.copy(), y.copy()
    make(cls).fit_transform(table, labels)[:] = 0
    assert_array_equal(table, X)
    assert_array_equal(labels, y)


@pytest.mark.parametrize("cls", CHOOSERS)
def test_a_rare_class_beside_a_constant_column(cls):
    labels = np.arange(2000) % 100 == 0
    signal = np.random.default_rng(0).normal(size=2000) + 3 * labels
    assert make(cls).fit(np.c_[np.ones(2000), signal], labels).selected_.tolist() == [1]


@pytest.mark.parametrize("cls", CHOOSERS)
@pytest.mark.parametrize("changed", [X + 1.7e9, X * 2.0**-30, np.c_[X, X, np.ones(40)]])
def test_shifts_scales_and_copies_change_no_choice(cls, changed):
    assert_array_equal(
        make(cls).fit(changed, y).selected_, make(cls).fit(X, y).selected_
    )


@pytest.mark.parametrize("cls", [*CHOOSERS, sdsel.PCACV])
def test_classes_of_one_and_two_rows(cls):
    labels = np.array(["one", "two", "two", *y[3:].astype(str)])
    with pytest.warns(UserWarning, match="Class 'one' has only one row") as caught:
        make(cls).fit(X, labels)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "position",
    [
        2,
        np.int8(2),
        (2,),
        range(2, 3),
        np.array([2]),
        -2,
        "c",
        {"c"},
        pd.Index(["c"]),
        np.arange(4) == 2,
    ],
)
def test_a_feature_in_any_form(position):
    assert sdsel.ManualSelector(position).fit(FRAME).selected_.tolist() == [2]
    assert sdsel.ForwardSelector(fixed=position).fit(FRAME, y).initial_.tolist() == [2]
    assert sdsel.BackwardSelector(initial=position).fit(FRAME, y).initial_.tolist() == [
        2
    ]


@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=3),
        make_pipeline(SimpleImputer(), GaussianNB()),
    ],
)
def test_missing_values_are_left_to_an_estimator_that_takes_them(estimator):
    table = with_cell(np.nan, float)
    selector = sdsel.IndividualSelector(
        estimator, fixed="b", n_features_to_select=2, cv=2
    )
    assert_array_equal(selector.fit_transform(table, y), table[["b", "c"]])


def test_a_pipeline_gets_a_frame_with_its_names_and_types():
    table = FRAME.assign(c=np.array(["low", "high"])[y], d="same")
    text = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer((OrdinalEncoder(), text), remainder="passthrough")
    selector = quick(sdsel.ForwardSelector, make_pipeline(encoder, GaussianNB()), cv=2)
    selector.set_output(transform="pandas").fit(table, y)
    assert selector.transform(table).equals(table[["c"]])
    assert 3 not in selector.order_


def test_large_sparse_input_is_never_made_dense():
    rows = np.arange(30_000)
    table = sparse.csr_array(
        (np.ones(30_000), (rows, rows % 2)), shape=(30_000, 30_000)
    )
    selector = sdsel.IndividualSelector(MultinomialNB(), n_features_to_select=2, cv=2)
    assert selector.fit_transform(table, rows % 2).nnz == 30_000
    assert selector.best_score_ == 1
    for cls in (sdsel.PCA, sdsel.LDA, sdsel.PCACV, sdsel.TreeSelector):
        with pytest.raises(ValueError, match="256 MB"):
            cls().fit(table, rows % 2)


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("cls", CHOOSERS)
def test_pandas_na_among_objects_is_a_gap_like_any_other(cls):
    clean, odd = (make(cls).fit(GAPS[name], y) for name in ("nan", "NA in objects"))
    assert_array_equal(odd.support_, clean.support_)
    assert getattr(odd, "best_score_", 0) == getattr(clean, "best_score_", 0)


@pytest.mark.parametrize(
    "convert", [partial(pl.Series, dtype=pl.Int128), lambda a: a.astype("T")]
)
@pytest.mark.parametrize("cv", [None, GroupKFold(2)])
def test_labels_and_groups_that_scikit_learn_cannot_read(convert, cv):
    groups = np.arange(len(y)) // 4
    selector = sdsel.ForwardSelector(
        GaussianNB(), cv=cv, engine="refit", random_state=0
    )
    clean, odd = (
        sdsel.assess(selector, X, form(y), groups=form(groups), random_state=0)
        for form in (np.asarray, convert)
    )
    assert_array_equal(odd.scores, clean.scores)
