"""Sending refits to joblib's workers, wherever those are."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

from joblib.parallel import LokyBackend, SequentialBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from sdsel.core.threads import count_jobs

_Result = TypeVar("_Result")


class Workers:
    """joblib's workers, held for one ``fit``, with the data that all tasks share."""

    def __init__(self, shared: object, n_jobs: int | None) -> None:
        self.count = count_jobs(n_jobs)
        self._shared, self._n_jobs = shared, n_jobs
        self._backend, _ = get_active_backend()
        #: Whether the user chose a cluster, which gets every task however small.
        self.remote = n_jobs != 1 and not (
            isinstance(self._backend, LokyBackend | SequentialBackend)
            or getattr(self._backend, "supports_sharedmem", False)
        )
        self._parallel: Any = None
        self._stack = ExitStack()

    def map(
        self, function: Callable[[Any, Any], _Result], tasks: Iterable[object]
    ) -> Iterator[_Result]:
        """Yield ``function(shared, task)`` for each task, in order."""
        if self._parallel is None:
            self._start()
        yield from self._parallel(delayed(function)(self._shared, t) for t in tasks)

    def close(self) -> None:
        """Let the workers and their copy of the data go."""
        self._stack.close()

    def _start(self) -> None:
        streams = self._backend.supports_return_generator
        self._parallel = self._stack.enter_context(
            Parallel(
                n_jobs=self._n_jobs if self.remote else self.count,
                return_as="generator" if streams else "list",
                batch_size=1,
            )
        )
        if self.remote and hasattr(self._backend, "client"):
            # As a task's result, the data goes to dask once. Unlike scattered data,
            # it also survives the death of the worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._shared = self._backend.client.submit(
                    _Parcel(self._shared), pure=False
                )


class _Parcel:
    """A callable that returns its contents, which dask cannot look into."""

    def __init__(self, contents: object) -> None:
        self.contents = contents

    def __call__(self) -> object:
        return self.contents
