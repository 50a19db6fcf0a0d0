"""Timing and memory measurements that every benchmark shares."""

import time
import tracemalloc
from dataclasses import dataclass
from statistics import median

from sklearn.naive_bayes import GaussianNB

import sdsel
from benchmarks.data import generate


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


def measure(run, *, repeats=9, seconds=3.0):
    """Return the median time of `run` after a warm-up, and its result.

    Repeats stop once they have taken `seconds`. A run that takes longer than that
    alone is timed once, so `warm_up` must have come first.
    """
    times = []
    while len(times) <= repeats and sum(times) < seconds:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times), result


def warm_up():
    """Compile the kernels and start the worker processes."""
    X, y = generate(300, 12)
    for estimator in (None, GaussianNB()):
        sdsel.FloatingSelector(estimator, random_state=0).fit(X, y)
    sdsel.assess(sdsel.IndividualSelector(), X, y, n_jobs=2)


def peak_megabytes(run):
    """Return the most memory that `run` allocates at once through Python and numpy."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
