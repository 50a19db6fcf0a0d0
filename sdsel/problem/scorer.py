"""The ``scoring`` parameter, resolved once into an object."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from sklearn.metrics import get_scorer, get_scorer_names

from sdsel.core.routing import request_of
from sdsel.core.types import Estimator

INFORMATION_CRITERIA = ("neg_aic", "neg_bic")


@dataclass(frozen=True)
class Scorer:
    """How a fitted model is scored. The default is by its own ``score``."""

    #: What the user reads in ``scoring_``.
    name: str = "score"
    #: A function of ``(estimator, X, y)``. An information criterion has none.
    function: Callable[..., float] | None = None
    #: Whether the name alone says what is computed.
    is_named: bool = False

    @classmethod
    def of(cls, scoring: Any) -> Self:
        """Resolve a name, a callable or None. ``get_scorer(name)`` is that name."""
        if scoring is None:
            return cls()
        if isinstance(scoring, str):
            return cls(scoring, _named_scorers().get(scoring), is_named=True)
        if name := _recognise(scoring):
            return cls(name, scoring, is_named=True)
        return cls(getattr(scoring, "__name__", str(scoring)), scoring)

    @property
    def is_accuracy(self) -> bool:
        """Whether one minus the score is an error rate."""
        return self.is_named and self.name in ("accuracy", "balanced_accuracy")

    @property
    def is_information(self) -> bool:
        """Whether it is AIC or BIC, which score the training rows."""
        return self.is_named and self.name in INFORMATION_CRITERIA

    @property
    def reads_predictions(self) -> bool:
        """Whether it is one of scikit-learn's, which see nothing else of a model."""
        return _is_made_scorer(self.function)

    @property
    def is_opaque(self) -> bool:
        """Whether it may read anything of the whole estimator and the user's rows."""
        return self.function is not None and not self.reads_predictions

    def takes_weights(self, model: Estimator) -> bool:
        """Tell whether it can be given ``sample_weight``, with a pipeline's `model`."""
        if self.function is None:
            return self.is_information or _has_weights(getattr(model, "score", None))
        if self.reads_predictions:
            return request_of(self.function, "score", "sample_weight") is not False
        return _has_weights(self.function)

    def __call__(self, model: Estimator, X: Any, y: Any, **params: Any) -> float:
        if self.function is None:
            return float(model.score(X, y, **params))
        target = [y] if y is not None or takes_target(self.function) else []
        return float(self.function(model, X, *target, **params))


def takes_target(function: Callable[..., Any]) -> bool:
    """Tell whether a scorer can be called with ``y``, after the estimator and ``X``."""
    try:
        inspect.signature(function).bind_partial("estimator", "X", "y")
    except TypeError:
        return False
    except ValueError:  # it has no signature
        pass
    return True


def _has_weights(function: Any) -> bool:
    return (
        callable(function) and "sample_weight" in inspect.signature(function).parameters
    )


@cache
def _named_scorers() -> dict[str, Any]:
    return {name: get_scorer(name) for name in get_scorer_names()}


def _is_made_scorer(scoring: object) -> bool:
    return type(scoring) is type(_named_scorers()["accuracy"])


def _recognise(scoring: object) -> str | None:
    """Find the name of the scorer that was made from the same metric and settings."""
    if not _is_made_scorer(scoring):
        return None
    for name, named in _named_scorers().items():
        if all(vars(scoring).get(key) == value for key, value in vars(named).items()):
            return name
    return None
