"""What scores batches of subsets for a search: the driver of an engine, or refits."""

from collections.abc import Callable

from sdsel.core.batches import Batch
from sdsel.core.types import Array


class BatchScorer:
    """Scores batches of a problem's features."""

    #: What the user reads in ``engine_``.
    name: str
    #: Whether it may compile kernels.
    compiles = False
    #: What a verbose user is told before the first score.
    notice: str | None = None
    #: The latest error that a fit raised, as text.
    last_error: str | None = None

    def __init__(self) -> None:
        #: Called, from any thread, with the number of subsets just scored.
        self.tick: Callable[[float], None] = lambda count: None
        #: Tells about how many subsets the search has still to score.
        self.count_left: Callable[[], int] = lambda: 0
        #: Called with whatever else a verbose user should be told.
        self.tell: Callable[[str], None] = lambda message: None

    def score(self, batch: Batch) -> Array:
        """Return a row of scores per subset, one per split, NaN where it failed.

        When time runs out, only the first subsets get their row.
        """
        raise NotImplementedError

    def explain(self, subset: Array) -> None:
        """Raise whatever scoring this subset raises."""
        raise NotImplementedError

    def close(self) -> None:
        """Release threads and workers."""
