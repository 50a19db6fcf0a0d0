"""Sending refits to joblib's workers, wherever those are."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from sdsel.core.threads import count_jobs, is_remote

_Result = TypeVar("_Result")


class Workers:
    """joblib's workers, held for one ``fit``, with the data that all tasks share."""

    def __init__(self, shared: object, n_jobs: int | None) -> None:
        self.count = count_jobs(n_jobs)
        self._backend, _ = get_active_backend()
        #: Whether the user chose a cluster, which gets every task however small.
        self.remote = n_jobs != 1 and is_remote(self._backend)
        self._shared = shared
        self._connection: Any = None
        self._stack = ExitStack()

    def map(
        self, function: Callable[[Any, Any], _Result], tasks: Iterable[object]
    ) -> Iterator[_Result]:
        """Yield ``function(shared, task)`` for each task, in order."""
        if hasattr(self._backend, "client"):
            return self._map_on_dask(function, tasks)
        if self._connection is None:
            kind = "generator" if self._backend.supports_return_generator else "list"
            parallel = Parallel(n_jobs=self.count, return_as=kind, batch_size=1)
            self._connection = self._stack.enter_context(parallel)
        calls = (delayed(function)(self._shared, task) for task in tasks)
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
        run = partial(_run_configured, get_config(), function)
        futures = [submit(partial(run, task), self._connection) for task in tasks]
        with self._backend.retrieval_context():
            for future in futures:
                yield future.result()


def _unpack(shared: object) -> object:
    return shared


def _run_configured(
    config: dict[str, Any],
    function: Callable[[Any, Any], _Result],
    task: object,
    shared: object,
) -> _Result:
    with config_context(**config):
        return function(shared, task)
