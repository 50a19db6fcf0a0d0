"""The decorator of every numba kernel.

Importing this module imports numba, which is slow, so kernel modules are imported
where they are first used. numba's cache watches only a kernel's own file: keep
kernels that call each other in one module.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])

# Reordering sums and ruling out NaN let reductions vectorise. Infinity stays valid.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Kernels allocate nothing, so they need not count references, which would take
    # half their time. The documentation of register_jitable describes the option.
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
}


def kernel(function: _F) -> _F:
    """Compile a function on first use, to run without the GIL, and cache it."""
    try:
        return cast(_F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(_F, numba.njit(**_OPTIONS)(function))


def inlined(function: _F) -> _F:
    """Compile a kernel's helper, to become part of each kernel that calls it."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@contextmanager
def when_compiling(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` the first time that a kernel is not found in the cache."""
    pending = [announce]

    class Listener(event.Listener):
        def on_start(self, event: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
