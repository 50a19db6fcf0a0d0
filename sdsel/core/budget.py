"""Whether a search may go on: its time limit, and Ctrl-C."""

import math
import time


class BudgetSpent(Exception):
    """The work in hand is no longer wanted."""


class Budget:
    """Checked between the chunks of a batch, and between the tasks of a chunk."""

    def __init__(self, max_time: float | None = None) -> None:
        self._deadline = math.inf if max_time is None else time.monotonic() + max_time
        self._cancelled = False
        #: Whether the search has something to return. Until then it must go on.
        self.has_result = False

    @property
    def seconds_left(self) -> float:
        """The time until the limit, which may be negative or infinite."""
        return self._deadline - time.monotonic()

    @property
    def spent(self) -> bool:
        """Whether the search should end now."""
        return self._cancelled or (self.has_result and self.seconds_left < 0)

    def cancel(self) -> None:
        """Make every thread drop its work, as after Ctrl-C."""
        self._cancelled = True

    def check(self) -> None:
        """Raise `BudgetSpent` if the search should end now."""
        if self.spent:
            raise BudgetSpent
