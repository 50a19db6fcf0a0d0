"""Threads for kernels that release the GIL."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import joblib
from sklearn import get_config, set_config

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: On Windows, Ctrl-C does not interrupt a wait that has no limit.
_WAKE_SECONDS = 0.2


def active_backend() -> Any:
    """Return the joblib backend that is in force, or None if it is the default."""
    with joblib.parallel_config() as config:
        backend = config["backend"]
    return backend if hasattr(backend, "nesting_level") else None


def is_dask(backend: Any) -> bool:
    """Tell whether a backend is joblib's own for dask."""
    return _is_joblibs(backend) and hasattr(backend, "client")


def is_remote(backend: Any) -> bool:
    """Tell whether a backend may run its tasks on other machines.

    Any other library's may, even if it extends a local one, as Ray's does.
    """
    return backend is not None and (is_dask(backend) or not _is_joblibs(backend))


def _is_joblibs(backend: Any) -> bool:
    return type(backend).__module__.partition(".")[0] == "joblib"


def count_jobs(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, but to 1 inside another parallel loop."""
    backend = active_backend()
    if backend is not None and backend.nesting_level and not is_remote(backend):
        return 1
    return int(joblib.effective_n_jobs(n_jobs))


class Threads:
    """The threads of one ``fit``, as many as joblib grants and the machine has.

    A ``joblib.Parallel`` call polls for its results every 10 ms, which is longer
    than most search steps, so the threads are kept in a pool of their own.
    """

    def __init__(self, n_jobs: int | None) -> None:
        # A cluster's size says nothing about the cores that are free here.
        at_home = n_jobs is None and is_remote(active_backend())
        jobs = 1 if at_home else count_jobs(n_jobs)
        self.count = 1 if jobs == 1 else min(jobs, joblib.cpu_count())
        self._pool = None
        if self.count > 1:  # each thread has its own settings of scikit-learn
            configure = partial(set_config, **get_config())
            self._pool = ThreadPoolExecutor(self.count, initializer=configure)
        self._owner = threading.current_thread()
        self._queues: list[list[int]] = []

    @property
    def idle(self) -> bool:
        """Whether a thread might be free, so that cutting work finer would help."""
        return self._pool is not None and not any(self._queues)

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        *,
        parallel: bool = True,
    ) -> list[_Result]:
        """Apply a function to each item, in order. Calls may nest.

        The outermost caller only waits, so that whichever thread runs out of items is
        free to join an inner call. An inner caller works too, and never waits for a
        thread that has not started.
        """
        if self._pool is None or not parallel or len(items) < 2:
            return [function(item) for item in items]
        waiting = list(reversed(range(len(items))))
        results: dict[int, _Result] = {}

        def work() -> None:
            try:
                while (index := _pop(waiting)) is not None:
                    results[index] = function(items[index])
            finally:
                waiting.clear()  # after an error, the others stop too

        self._queues = [*filter(None, self._queues), waiting]
        inner = threading.current_thread() is not self._owner
        n_helpers = min(self.count, len(items)) - inner
        if inner:
            helpers = [self._pool.submit(work) for _ in range(n_helpers)]
            work()
        else:
            # scikit-learn's input checks swap the process's warning filters, and on
            # several threads may put back the wrong ones.
            with warnings.catch_warnings():
                try:
                    helpers = [self._pool.submit(work) for _ in range(n_helpers)]
                    while wait(helpers, _WAKE_SECONDS).not_done:
                        pass
                finally:
                    waiting.clear()  # Ctrl-C reaches only this thread
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[index] for index in range(len(items))]

    def close(self) -> None:
        """Let the threads end."""
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)


def _pop(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
