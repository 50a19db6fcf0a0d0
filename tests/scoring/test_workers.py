import os
import threading
import time
import warnings
from contextlib import closing

import joblib
import pytest
from distributed import Client, LocalCluster
from joblib.parallel import LokyBackend, ThreadingBackend

from sdsel.core.threads import Threads
from sdsel.scoring.workers import Workers


def run(function, n_tasks=4, n_jobs=2):
    with closing(Workers(10, n_jobs)) as workers:
        return list(workers.map(function, range(n_tasks)))


class WithClient(ThreadingBackend):
    """Another library's backend, which extends a local one and has its own client."""

    client = object()


def test_another_librarys_backend_gets_plain_parallel_calls():
    with joblib.parallel_config(WithClient(), n_jobs=2):
        assert Workers(None, None).remote
        assert Threads(None).count == 1
        assert run(lambda shared, task: shared + task) == [10, 11, 12, 13]


@pytest.mark.parametrize("backend", ["threading", "sequential", LokyBackend()])
def test_joblibs_own_backends_are_local(backend):
    with joblib.parallel_config(backend):
        assert not Workers(None, 2).remote


def test_one_job_inside_another_parallel_loop():
    with joblib.parallel_config("threading"):
        assert run(lambda *_: Workers(None, 2).count) == [1] * 4


def test_a_worker_process_counts_only_its_share_of_the_cores(monkeypatch):
    """LightGBM, and any estimator with n_jobs=-1, start a thread per counted core."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = dict(os.environ)
    counts = run(lambda *_: joblib.cpu_count(only_physical_cores=True))
    assert max(counts) <= max(joblib.cpu_count() // 2, 1)
    assert dict(os.environ) == before
    later = joblib.Parallel(2)(joblib.delayed(joblib.cpu_count)() for _ in range(4))
    assert later == [joblib.cpu_count()] * 4


@pytest.mark.slow
def test_warning_filters_reach_every_thread_of_a_dask_worker():
    def raises(shared, task):
        time.sleep(task % 3 / 50)  # so that tasks end while others run
        try:
            warnings.warn("doubtful", stacklevel=1)
        except UserWarning:
            return True
        return False

    settings = {"n_workers": 1, "threads_per_worker": 3, "host": "127.0.0.1"}
    with (
        LocalCluster(**settings, dashboard_address=None) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        for action in "error", "ignore":
            with warnings.catch_warnings():
                warnings.filterwarnings(action, "doubt")
                assert run(raises, 12) == [action == "error"] * 12


@pytest.mark.parametrize("busy", [0, 1])
def test_whichever_thread_is_free_joins_the_inner_work_of_the_other(busy):
    threads = Threads(2)
    if threads.count < 2:
        pytest.skip("needs two cores")
    both = threading.Barrier(2, timeout=20)

    def inner(caller):
        both.wait()
        if threading.current_thread() is not caller:
            raise KeyError("from the thread that joined")

    def outer(index):
        both.wait()
        if index == busy:
            threads.map(inner, [threading.current_thread()] * 2)

    with closing(threads):
        with pytest.raises(KeyError, match="joined"):
            threads.map(outer, range(2))
        assert threads.map(abs, [-1, -2, -3]) == [1, 2, 3]
