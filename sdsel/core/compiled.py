"""The decorators of numba kernels.

Importing this module imports numba, which is slow, so kernel modules are imported
where they are first used. Kernels get all their arrays from the caller.
"""

import inspect
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Reordering sums and ruling out NaN let loops vectorise. Infinity stays valid.
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
    # Counting references would take half a kernel's time. This option is documented
    # under register_jitable.
    "_nrt": False,
}


def kernel(function: _F) -> _F:
    """Compile a function on first use, to run without the GIL, and cache it."""
    # numba's cache watches only the kernel's own file. Naming the kernel after its
    # whole folder makes it notice a change to a helper or a layout too.
    sources = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
    sources += [Path(__file__), Path(__file__).with_name("vectors.py")]
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):x}"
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
