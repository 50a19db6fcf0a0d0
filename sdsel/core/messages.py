"""Wording that errors and warnings share."""

import contextlib
import inspect
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

import joblib
import numpy as np
import sklearn
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

#: Our own code, and that which stands between it and the user's call.
_NOT_THE_USERS = (
    f"{Path(__file__).parents[1]}{os.sep}",
    *(f"{Path(module.__file__).parent}{os.sep}" for module in (sklearn, joblib)),
    contextlib.__file__,
)
_MUTED = ContextVar[tuple[str, ...]]("muted", default=())


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items and count the rest."""
    plain = [item.item() if isinstance(item, np.generic) else item for item in items]
    shown = ", ".join(map(repr, plain[:limit]))
    return shown if len(plain) <= limit else f"{shown} and {len(plain) - limit} more"


def brief(value: object) -> str:
    """Quote a value, but only name an estimator whose text would fill lines."""
    text = repr(value)
    is_long = isinstance(value, BaseEstimator) and "\n" in text
    return f"{type(value).__name__}(...)" if is_long else text


def percent(share: float) -> str:
    """Format a share, with a decimal if it would round to none or all."""
    misleading = 0 < share < 0.005 or 0.995 <= share < 1 - 1e-9
    return f"{min(share, 0.999):.1%}" if misleading else f"{share:.0%}"


def number_format(values: ArrayLike) -> str:
    """Return a format that suits all of some scores, whatever their unit."""
    sizes = np.abs(values)
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if 0 < largest < 0.005 or largest >= 1e9:
        return ".2e"
    return ".3f" if largest < 1000 else ".0f"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line."""
    if any(re.match(pattern, message) for pattern in _MUTED.get()):
        return
    level = 1
    frame: FrameType | None = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def muted(*patterns: str) -> Iterator[None]:
    """Drop some of our warnings on this thread. A filter would act on all threads."""
    token = _MUTED.set((*_MUTED.get(), *patterns))
    try:
        yield
    finally:
        _MUTED.reset(token)
