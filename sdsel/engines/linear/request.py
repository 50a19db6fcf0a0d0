"""What a batch of subsets is asked for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array

#: What a report writes: the wrong and right predictions of each class, each row's
#: class, all outputs, the second less the first, or the squared error.
COUNTS, LABELS, OUTPUTS, DIFFERENCE, SQUARES = range(5)


class Request(NamedTuple):
    """A response to compute for some rows."""

    response: int
    #: That of one subset's response.
    shape: tuple[int, ...]
    scheduler: Scheduler
    #: The rows in chunks, or for `SQUARES` the cross-products that stand for them.
    rows: Array = NOTHING
    n_rows: int = 0
    #: The true classes, for `COUNTS`, with any numbers to fill the last chunk.
    codes: Array = NOTHING

    def allocate(self, count: int) -> Array:
        """Return zeros for the response of some subsets."""
        whole = self.response in (COUNTS, LABELS)
        return np.zeros((count, *self.shape), dtype=np.int64 if whole else np.float64)

    def part(self, share: float) -> "Request":
        """Return the request for some share of the subsets, as progress counts it."""
        if share == 1:
            return self
        report = self.scheduler.report
        scheduler = replace(self.scheduler, report=lambda done: report(done * share))
        return self._replace(scheduler=scheduler)
