"""Timing and memory measurements that every benchmark shares."""

import os
import pickle
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import sdsel
from benchmarks.data import generate
from sdsel.kernels.compiled import when_compiling

#: A run of more seconds than this is timed once.
LONG = 2.0


class Timing(NamedTuple):
    """How long a run took, what it returned, and who ran it with how many jobs."""

    seconds: float
    result: Any
    label: str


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


def timed(run):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def measure(run, *, repeats=9, seconds=0.4):
    """Return the median time of `run` after a warm-up, and its result.

    Repeats stop once they have taken `seconds`. A long run is its own warm-up,
    unless it had to compile.
    """
    compiled = []
    with when_compiling(lambda: compiled.append(True)):
        first, result = timed(run)
    if first > LONG and not compiled:
        return first, result
    times = []
    while len(times) < repeats and sum(times) < seconds:
        times.append(timed(run)[0])
    return median(times), result


def measure_ours(run):
    """Time ``run(n_jobs)`` with two jobs and, unless that is long, with one."""
    two = Timing(*measure(partial(run, 2)), "2 jobs")
    if two.seconds > LONG / 2:
        return two
    return fastest([two, Timing(*measure(partial(run, 1)), "1 job")])


def measure_peers(peers, one_job=()):
    """Time each ``run(n_jobs)`` with one job and two, and return the best of all."""
    return fastest(
        Timing(*measure(partial(run, n_jobs)), f"{name}, {jobs}")
        for name, run in peers.items()
        for n_jobs, jobs in [(1, "1 job"), (2, "2 jobs")][: 2 - (name in one_job)]
    )


def fastest(timings):
    """Return the `Timing` with the fewest seconds."""
    return min(timings, key=lambda timing: timing.seconds)


def warm_up():
    """Start the worker processes, and have them import what they will need."""
    X, y = generate(300, 12)
    sdsel.assess(sdsel.IndividualSelector(), X, y, n_jobs=2)


def in_new_process(code, *arguments, **environment):
    """Run code that reads pickled `arguments` from its input, and prints numbers."""
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        input=b"".join(map(pickle.dumps, arguments)),
        env=os.environ | environment,
    )
    return [float(word) for word in output.split()]


def peak_megabytes(run):
    """Return the most memory that `run` allocates at once through Python and numpy."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
