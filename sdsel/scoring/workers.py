"""Sending refits to joblib's workers, wherever those are."""

import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import joblib
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from sdsel.core.threads import active_backend, count_jobs, is_dask, is_remote

_Result = TypeVar("_Result")


class Workers:
    """joblib's workers, held for one ``fit``, with the data that all tasks share."""

    def __init__(self, shared: object, n_jobs: int | None) -> None:
        self.count = count_jobs(n_jobs)
        self._backend = active_backend()
        #: Whether the user chose a cluster, which gets every task however small.
        self.remote = n_jobs != 1 and is_remote(self._backend)
        self._shared = shared
        self._connection: Any = None
        self._stack = ExitStack()

    @property
    def are_running(self) -> bool:
        """Whether joblib still has its worker processes from an earlier call."""
        children = multiprocessing.active_children()
        return self._connection is not None or any(
            child.name.startswith("LokyProcess") for child in children
        )

    def map(
        self, function: Callable[[Any, Any], _Result], tasks: Iterable[object]
    ) -> Iterator[_Result]:
        """Yield ``function(shared, task)`` for each task, in order."""
        if is_dask(self._backend):
            return self._map_on_dask(function, tasks)
        if self._connection is None:
            streams = self._backend is None or self._backend.supports_return_generator
            kind = "generator" if streams else "list"
            # On joblib's threads, scikit-learn may put back the wrong warning filters.
            self._stack.enter_context(warnings.catch_warnings())
            parallel = Parallel(n_jobs=self.count, return_as=kind, batch_size=1)
            self._connection = self._stack.enter_context(parallel)
        run = delayed(_run_within_cores)
        calls = (run(os.getpid(), function, self._shared, task) for task in tasks)
        results: Iterable[_Result] = self._connection(calls)
        return iter(results)

    def close(self) -> None:
        """Let the workers and their copy of the data go."""
        self._stack.close()
        self._connection = None

    def _map_on_dask(
        self, function: Callable[[Any, Any], _Result], tasks: Iterable[object]
    ) -> Iterator[_Result]:
        """Use the backend's own client, so that the data is sent once per ``fit``.

        joblib would scatter it on every call, and scattered data dies with its worker.
        dask recomputes the result of a task, so the data is made into one.
        """
        options = {**self._backend.submit_kwargs, "pure": False}
        submit = partial(self._backend.client.submit, **options)
        if self._connection is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._connection = submit(partial(_unpack, self._shared))
        function = partial(_run_within_cores, os.getpid(), function)
        run = partial(_run_configured, get_config(), list(warnings.filters), function)
        futures = [submit(partial(run, task), self._connection) for task in tasks]
        with self._backend.retrieval_context():
            for future in futures:
                yield future.result()


class _ProcessSetting:
    """A change to a whole process, which lasts until the last task in it has ended.

    A worker may run several tasks at once, and one must not undo it for the others.
    """

    def __init__(self) -> None:
        self._lock, self._n_tasks, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, change: AbstractContextManager[None]) -> Iterator[None]:
        with self._lock:
            if not self._n_tasks:
                self._undo.enter_context(change)
            self._n_tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_tasks -= 1
                if not self._n_tasks:
                    self._undo.close()


_CORES, _FILTERS = _ProcessSetting(), _ProcessSetting()


def _unpack(shared: object) -> object:
    return shared


def _run_configured(
    config: dict[str, Any],
    filters: list[Any],
    function: Callable[[Any, Any], _Result],
    task: object,
    shared: object,
) -> _Result:
    with config_context(**config), _FILTERS.held(_warning_filters(filters)):
        return function(shared, task)


def _run_within_cores(
    caller: int, function: Callable[[Any, Any], _Result], shared: object, task: object
) -> _Result:
    if os.getpid() == caller:
        return function(shared, task)
    with _CORES.held(_own_share_of_cores()):
        return function(shared, task)


@contextmanager
def _warning_filters(filters: list[Any]) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.filters.extend(filters)  # type: ignore[attr-defined]
        yield


@contextmanager
def _own_share_of_cores() -> Iterator[None]:
    """Make ``joblib.cpu_count`` report a worker's share of the cores.

    joblib and dask set that share as OpenMP's default, which XGBoost and scikit-learn
    follow. LightGBM, and any ``n_jobs=-1``, ask joblib for the count instead.
    """
    name, share = "LOKY_MAX_CPU_COUNT", os.environ.get("OMP_NUM_THREADS", "")
    with ExitStack() as undo:
        if share.isdigit() and int(share) < joblib.cpu_count():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name)
            os.environ[name] = share
        yield
