"""The driver's threads, budget and progress, as lent to a model for one batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from sdsel.core.budget import Budget
from sdsel.core.limits import blocks, count_blocks
from sdsel.core.threads import Threads

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

#: Waking a thread costs about as much as work of this many seconds saves.
WORTH_A_THREAD = 3e-4
#: A task of at most this many seconds lets Ctrl-C and the time limit through.
_LONGEST_TASK = 0.2
#: Long work is cut into this many tasks a thread, so that they finish together.
_MOST_TASKS = 4


@dataclass(frozen=True)
class Scheduler:
    """Runs a model's independent tasks. The default runs them one after another.

    `seconds` is always a rough guess at the time of all the work on one thread.
    """

    threads: Threads = field(default_factory=lambda: Threads(1))
    budget: Budget = field(default_factory=Budget)
    #: Called, from any thread, with the share of a `map` that was just done.
    report: Callable[[float], None] = lambda share: None

    def divide(
        self, count: int, seconds: float, *, most: int | None = None
    ) -> list[slice]:
        """Cut ``range(count)`` into short tasks, enough to keep idle threads busy."""
        n_tasks = math.ceil(seconds / _LONGEST_TASK)
        if seconds >= WORTH_A_THREAD and self.threads.idle:
            each = min(1 + int(seconds / (8 * WORTH_A_THREAD)), _MOST_TASKS)
            n_tasks = max(n_tasks, self.threads.count * each)
        return blocks(count, min(count_blocks(count, max(n_tasks, 1)), most or count))

    def map(
        self,
        function: Callable[[_Task], _Result],
        tasks: Sequence[_Task],
        seconds: float = math.inf,
    ) -> list[_Result]:
        """Apply a function to each task, on several threads if that is worthwhile."""

        def run(task: _Task) -> _Result:
            self.budget.check()
            result = function(task)
            self.report(1 / len(tasks))
            return result

        return self.threads.map(run, tasks, parallel=seconds >= WORTH_A_THREAD)

    def quiet(self) -> "Scheduler":
        """Return a scheduler for inner or preliminary work, which is no progress."""
        return replace(self, report=lambda share: None)
