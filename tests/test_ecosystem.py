"""Living among scikit-learn's tools, and in threads and other processes."""

import io
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_html_repr

import sdsel
from sdsel.core.threads import Threads
from tests.helpers import ESTIMATORS, awkward, make, toy

X, y = toy()
FRAME = pd.DataFrame(X, columns=["a", "$cost$", "<blink>", "f(x)"])


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_in_a_grid_search_and_cross_validation(cls):
    pipeline = Pipeline([("reduce", make(cls)), ("model", GaussianNB())])
    grid = GridSearchCV(
        pipeline,
        {"reduce": [make(cls), sdsel.ManualSelector(0)]},
        cv=2,
        error_score="raise",
    )
    assert isinstance(grid.fit(FRAME, y).best_estimator_[0], cls)
    assert cross_validate(pipeline, FRAME, y, cv=2)["test_score"].mean() > 0.8


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_in_a_column_transformer(cls):
    columns = list(FRAME)[1:]
    transformer = ColumnTransformer([("part", make(cls), columns)]).set_output(
        transform="pandas"
    )
    result, alone = (
        transformer.fit_transform(FRAME, y),
        make(cls).fit(FRAME[columns], y),
    )
    assert list(result) == [f"part__{name}" for name in alone.get_feature_names_out()]
    assert_array_equal(result, alone.transform(FRAME[columns]))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_frozen(cls):
    fitted = make(cls).fit(X, y)
    pipeline = clone(make_pipeline(FrozenEstimator(fitted), GaussianNB())).fit(
        X[:, ::-1], y
    )
    assert_array_equal(pipeline[0].transform(X), fitted.transform(X))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_the_html_view_shows_names_as_text(cls):
    html = estimator_html_repr(make(cls).fit(FRAME, y))
    assert cls.__name__ in html
    assert "<blink>" not in html


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_pickle_holds_none_of_our_internals(cls):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("sdsel") or name in sdsel.__all__
            return super().find_class(module, name)

    fitted = make(cls).fit(FRAME, y)
    restored = Strict(io.BytesIO(pickle.dumps(fitted))).load()
    assert_array_equal(restored.transform(FRAME), fitted.transform(FRAME))
    assert restored.summary() == fitted.summary()


def history(table):
    selectors = [
        make(sdsel.ForwardSelector, model, n_jobs=2) for model in (None, GaussianNB())
    ]
    return [
        s.fit(table, np.arange(len(table)) % 3).history_["score"] for s in selectors
    ]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "place", ["threads", *multiprocessing.get_all_start_methods()[:2]]
)
def test_the_same_result_in_threads_and_processes(place):
    table, _ = awkward("plain", 4000, 5, 3, seed=0)
    expected = history(table)
    if place == "threads":
        pool = ThreadPoolExecutor(3)
    else:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context(place))
    with pool:
        for result in pool.map(history, [table] * 3):
            assert_array_equal(result, expected)


def test_a_memory_mapped_table(tmp_path):
    table, _ = awkward("plain", 300, 5, 3, seed=0)
    np.save(tmp_path / "X.npy", table)
    assert_array_equal(
        history(np.load(tmp_path / "X.npy", mmap_mode="r")), history(table)
    )


def count_threads():
    return Threads(2).count


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_one_thread_inside_another_parallel_loop(backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert Threads(None).count == min(2, joblib.cpu_count())
        assert joblib.Parallel()([joblib.delayed(count_threads)()] * 2) == [1, 1]


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, sdsel; print({'numba', 'matplotlib', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
