"""The decorators of numba kernels.

Importing this module imports numba, which is slow, so kernel modules are imported
where they are first used. Kernels get all their arrays from the caller.

With ``NUMBA_BOUNDSCHECK=1`` in the environment, a kernel raises ``IndexError`` if it
reaches outside an array, with a scalar or with a vector.
"""

import inspect
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
    try:
        # numba's cache watches only the kernel's own file, and ignores its settings.
        function.__qualname__ += f"_{_fingerprint(function):x}"
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except (OSError, RuntimeError):  # no source files, or no writable cache folder
        compiled = numba.njit(**_OPTIONS)(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        _survive_a_bad_cache(compiled)
    return cast(_F, compiled)


def _fingerprint(function: Callable[..., Any]) -> int:
    """Hash all that a kernel is made from, which includes the helpers in its folder."""
    sources = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
    sources += sorted(Path(__file__).parent.glob("*.py"))
    checked = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)), checked)


def _survive_a_bad_cache(dispatcher: Any) -> None:
    """Mend a damaged cache, and do without one that cannot be read or written.

    numba has no public hook for this. A wrapper would not do, as kernels call kernels.
    """
    load_or_compile = dispatcher.compile

    def compile_anyway(signature: object) -> object:
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                return load_or_compile(signature)
            dispatcher.recompile()  # which empties the kernel's cache
            return load_or_compile(signature)
        except OSError:
            dispatcher._cache.disable()
            return load_or_compile(signature)

    dispatcher.compile = compile_anyway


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
