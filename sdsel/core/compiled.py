"""The decorator of every numba kernel.

Importing this module imports numba, which is slow, so kernel modules are imported
where they are first used. numba's cache watches only a kernel's own file: keep
kernels that call each other in one module.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_F = TypeVar("_F", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}


def kernel(function: _F) -> _F:
    """Compile a function on first use, to run without the GIL, and cache it."""
    try:
        return cast(_F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(_F, numba.njit(**_OPTIONS)(function))
