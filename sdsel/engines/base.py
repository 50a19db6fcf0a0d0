"""What an engine is given, and what it must answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from sdsel.core.batches import Batch
from sdsel.core.types import Array, Estimator
from sdsel.engines.folds import Folds


class Unsupported(Exception):
    """An engine cannot reproduce this job. The message says which setting is why."""


@dataclass(frozen=True)
class Job:
    """An estimator and a scorer, to be tried on subsets of the folds' columns."""

    estimator: Estimator
    scoring: str | Callable[..., Any]
    folds: Folds
    n_jobs: int | None


class Engine:
    """Scores batches of column subsets."""

    name: ClassVar[str]
    #: What a verbose user is told before the first score.
    notice: str | None = None

    def __init__(self) -> None:
        #: Called, from any thread, with the number of subsets just scored.
        self.tick: Callable[[float], None] = lambda count: None

    def score(self, batch: Batch) -> Array:
        """Return a row of scores per subset, one per split, NaN where it failed."""
        raise NotImplementedError

    def explain(self, subset: Array) -> None:
        """Raise whatever scoring this subset raises."""
        raise NotImplementedError

    def close(self) -> None:
        """Release threads and workers."""
