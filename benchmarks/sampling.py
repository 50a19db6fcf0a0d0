"""Estimating a peer's time from a sample of the subsets that it would score.

Only the scoring is timed, so whatever else the peer does counts in its favour.
"""

import os
import time
from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed

from benchmarks.timing import Timing, timed

#: A sample is about so many seconds of work for one job, and at least so many subsets.
_SAMPLE_SECONDS, _FEWEST = 1.0, 6


def seconds_for_one(score, subsets):
    """Time the scoring of a subset from the middle of the search."""
    subset = subsets[len(subsets) // 2]
    first, _ = timed(lambda: score(subset))
    return first if first > 0.1 else timed(lambda: score(subset))[0]


def draw(n_subsets, seconds_each):
    """Draw one position from each of some equal stretches of the search."""
    count = min(max(2 * round(_SAMPLE_SECONDS / seconds_each / 2), _FEWEST), n_subsets)
    edges = np.arange(count + 1) * n_subsets // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def estimate(score, sample, n_subsets, step):
    """Return the time of all subsets with the faster of one job and two.

    `step` is how many subsets the peer hands to joblib at once, one task each. With
    None, each worker gets half of them as one task.
    """
    if step is not None and step <= len(sample):
        each, scores = _whole_steps(score, sample, step)
    else:
        halves = np.arange(len(sample)) % 2
        tasks = halves if step is None else np.arange(len(sample))
        each, scores = _while_busy(score, sample, tasks)
    alone = _one_job(score, sample, give_up_after=each * len(sample))
    jobs = "1 job" if alone < each else "2 jobs"
    return Timing(min(alone, each) * n_subsets, scores, jobs)


def _one_job(score, sample, give_up_after):
    start = time.perf_counter()
    for subset in sample:
        score(subset)
        if time.perf_counter() - start > give_up_after:
            return np.inf
    return (time.perf_counter() - start) / len(sample)


def _whole_steps(score, sample, step):
    """Time calls of joblib that are no shorter than the peer's, with their overhead."""

    def call(subsets):
        return Parallel(2)(delayed(score)(subset) for subset in subsets)

    call(sample[:4])
    steps = np.array_split(np.arange(len(sample)), len(sample) // step)
    seconds, scores = timed(lambda: [call([sample[i] for i in s]) for s in steps])
    return seconds / len(sample), np.concatenate(scores)


def _while_busy(score, sample, task_of):
    """Time each worker from its first task to its last, as a long call would go.

    The start of the call and the wait for the slower worker would weigh more in a
    sample than in the search, so they are left out.
    """
    tasks = [np.flatnonzero(task_of == task) for task in np.unique(task_of)]
    results = Parallel(2)(
        delayed(_stamped)(score, [sample[i] for i in task]) for task in tasks
    )
    stamps, scores = defaultdict(list), np.empty(len(sample))
    for task, (worker, start, stop, values) in zip(tasks, results, strict=True):
        stamps[worker] += [start, stop]
        scores[task] = values
    return sum(map(np.ptp, stamps.values())) / 2 / len(sample), scores


def _stamped(score, subsets):
    start = time.perf_counter()
    scores = [score(subset) for subset in subsets]
    return os.getpid(), start, time.perf_counter(), scores
