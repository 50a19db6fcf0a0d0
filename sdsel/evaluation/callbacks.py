"""scikit-learn's callbacks. Their API is experimental, so only this module uses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.callback import CallbackSupportMixin, with_callbacks

from sdsel.core.types import Estimator, Table

__all__ = ["CallbackSupportMixin", "Tasks", "tears_down_callbacks"]

_F = TypeVar("_F", bound=Callable[..., Any])


def tears_down_callbacks(fit: _F) -> _F:
    """Decorate a ``fit`` that opens `Tasks`."""
    return cast(_F, with_callbacks(fit))


class Tasks:
    """Reports a ``fit``, and each of its steps, to the estimator's callbacks.

    A `state` builds the fitted attributes that the estimator would have if it
    stopped now. It is called only for a callback that asks for them.
    """

    def __init__(
        self, estimator: Estimator, X: Table, y: Any, metadata: dict[str, Any]
    ) -> None:
        data = {"estimator": estimator, "X": X, "y": y}
        self._begin = data | {"metadata": metadata.get("on_fit_task_begin")}
        self._end = data | {"metadata": metadata.get("on_fit_task_end")}
        # This is the mixin's documented hook. A search's length is not known ahead.
        self._fit = estimator._init_callback_context(max_subtasks=None)
        self._fit.call_on_fit_task_begin(**self._begin)
        self._step: Any = None
        #: Whether a callback has asked to stop, at any step so far.
        self.stop_asked = False

    def begin_step(self) -> None:
        """Report that a step begins, unless one is under way."""
        if self._step is None:
            self._step = self._fit.subcontext(task_name="step")
            self._step.call_on_fit_task_begin(**self._begin)

    def end_step(self, state: Callable[[], dict[str, Any] | None]) -> bool:
        """Report that the step has ended, and tell whether a callback asks to stop."""
        step, self._step = self._step, None
        self.stop_asked |= step is not None and bool(
            step.call_on_fit_task_end(**self._end, reconstruction_attributes=state)
        )
        return self.stop_asked

    def end(self) -> None:
        """Report that the estimator is fitted."""
        fitted = {"_fitted_": True}
        self.end_step(lambda: fitted)
        self._fit.call_on_fit_task_end(**self._end, reconstruction_attributes=fitted)
