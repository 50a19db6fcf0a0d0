"""Refits and outer folds on a real dask cluster of two local worker processes."""

import os
import signal

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import sdsel
from sdsel.scoring.fitting import EstimatorFits
from tests.helpers import awkward, evaluations, make

pytestmark = pytest.mark.slow

X, y = awkward("plain", 400, 7, 3, seed=0)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(**settings, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


class Logged(GaussianNB):
    """Notes which process fits it. The first to see `fatal_width` columns dies."""

    def __init__(self, folder=None, fatal_width=None):
        super().__init__()
        self.folder, self.fatal_width = folder, fatal_width

    def fit(self, X, y):
        (self.folder / str(os.getpid())).touch()
        if X.shape[1] == self.fatal_width:
            try:
                (self.folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGTERM)
            except FileExistsError:
                pass
        return super().fit(X, y)


def processes(folder):
    return {int(path.name) for path in folder.glob("[0-9]*")}


def test_refits_run_on_the_workers_and_the_data_goes_once(
    client, tmp_path, monkeypatch
):
    shipments = []

    def count(fits, get_state=EstimatorFits.__getstate__):
        shipments.append(fits)
        return get_state(fits)

    monkeypatch.setattr(EstimatorFits, "__getstate__", count)
    with joblib.parallel_config(backend="dask"):
        selector = make(sdsel.ForwardSelector, Logged(tmp_path)).fit(X, y)
    assert processes(tmp_path) == set(client.run(os.getpid).values())
    assert 1 <= len(shipments) <= 3  # dask pickles a task more than once as it submits
    local = make(sdsel.ForwardSelector, Logged(tmp_path)).fit(X, y)
    assert evaluations(selector) == evaluations(local)


def test_inside_a_cross_validation_that_runs_on_the_cluster(client, tmp_path):
    selector = make(sdsel.ForwardSelector, Logged(tmp_path), cv=2, max_steps=2)
    pipeline = make_pipeline(selector, GaussianNB())
    with joblib.parallel_config(backend="dask"):
        scores = cross_val_score(pipeline, X, y, cv=3, n_jobs=-1, error_score="raise")
    assert_array_equal(scores, cross_val_score(pipeline, X, y, cv=3))


def test_fast_engines_stay_at_home(client):
    with joblib.parallel_config(backend="dask"):
        selector = make(sdsel.ForwardSelector).fit(X, y)
    assert evaluations(selector) == evaluations(make(sdsel.ForwardSelector).fit(X, y))


def test_outer_folds_run_on_the_workers(client, tmp_path):
    selector = make(sdsel.ForwardSelector, Logged(tmp_path), cv=2, max_steps=2)
    with joblib.parallel_config(backend="dask"):
        result = sdsel.assess(selector, X, y, random_state=0)
    assert processes(tmp_path) <= set(client.run(os.getpid).values())
    assert_array_equal(
        result.scores, sdsel.assess(selector, X, y, random_state=0).scores
    )


@pytest.mark.parametrize("width", [1, 3])
def test_the_same_result_after_a_worker_is_killed(client, tmp_path, width):
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        selector = make(sdsel.ForwardSelector, Logged(tmp_path, width), cv=2).fit(X, y)
    assert (tmp_path / "killed").exists()
    local = make(sdsel.ForwardSelector, GaussianNB(), cv=2).fit(X, y)
    assert selector.history_["subset"] == local.history_["subset"]
    assert np.array_equal(
        selector.get_evaluations()["score"], local.get_evaluations()["score"]
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda model: sdsel.RankingSelector(model, ranker=["nca", "importance"], cv=3),
        lambda model: sdsel.StabilitySelector(
            sdsel.ForwardSelector(model, cv=2, n_features_to_select=2), n_resamples=4
        ),
    ],
)
def test_rankings_and_resamples_run_on_the_workers(client, tmp_path, build):
    selector = build(Logged(tmp_path)).set_params(random_state=0)
    with joblib.parallel_config(backend="dask"):
        selected = selector.fit(X, y).selected_
    assert processes(tmp_path) <= set(client.run(os.getpid).values())
    assert_array_equal(selected, selector.fit(X, y).selected_)
