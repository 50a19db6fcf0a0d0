"""Timing and memory measurements that every benchmark shares."""

import time
import tracemalloc
from dataclasses import dataclass
from statistics import median


@dataclass
class Row:
    """One line of a speed table. Times are in seconds."""

    work: str
    peer: str
    peer_seconds: float
    seconds: float
    target: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def measure(run, *, repeats=7, seconds=6.0):
    """Return the median time of `run` after a warm-up, and its result.

    Repeats stop early once they have taken `seconds`. A run that takes longer than
    that alone needs no warm-up, and is timed once.
    """
    times = []
    while len(times) <= repeats and sum(times) < seconds:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times), result


def peak_megabytes(run):
    """Return the most memory that `run` allocates at once through Python and numpy."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
