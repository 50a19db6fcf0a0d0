"""Memory, growth, the second core and start-up, each in a fresh Linux process."""

import os
import subprocess
import sys
import tempfile
from statistics import median

from benchmarks.report import duration

COLUMNS = ["what", "measured", "limit"]

_SEARCH = """
import time, sdsel
from benchmarks.data import generate
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
one = sdsel.HoldOut(n_repeats=1, random_state=0)
def grid(n_jobs):
    steps = make_pipeline(sdsel.ForwardSelector(n_jobs=n_jobs, cv=one), LDA())
    return GridSearchCV(steps, {{"forwardselector__parsimony": [0, 0.01]}}, n_jobs=2)
X, y = generate{shape}
search = {search}
search.fit(X[:300, :60], y[:300])
times = []
while len(times) < 5 and sum(times) < 3:
    start = time.perf_counter()
    search.fit(X, y)
    times.append(time.perf_counter() - start)
status = open("/proc/self/status").read()
print(sorted(times)[len(times) // 2], int(status.split("VmHWM:")[1].split()[0]) / 1024)
"""
_START = """
import time
from sklearn.datasets import load_wine
from sklearn.feature_selection import SequentialFeatureSelector
X, y = load_wine(return_X_y=True)
start = time.perf_counter()
import sdsel
imported = time.perf_counter()
sdsel.ForwardSelector().fit(X, y)
fitted = time.perf_counter()
sdsel.ForwardSelector().fit(X, y)
print(imported - start, 2 * fitted - imported - time.perf_counter())
"""


def _python(code, **environment):
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment
    )
    return [float(word) for word in output.split()]


def _search(shape, settings="", cls="ForwardSelector"):
    """Return a search's seconds, and the peak megabytes of its whole process."""
    return _python(_SEARCH.format(shape=shape, search=f"sdsel.{cls}({settings})"))


def limits():
    """Yield the rows of the table."""
    for label, estimator in ("1-NN", "None"), ("LDA", "LDA()"):
        for large, small, steps in [
            ((200_000, 20), (20_000, 20), 20),
            ((200, 20_000), (200, 2000), 50),
        ]:
            settings = f"{estimator}, max_steps={steps}, random_state=0"
            seconds, megabytes = _search(large, settings)
            before, _ = _search(small, settings)
            work = f"forward {label} on {large[0]:,} x {large[1]:,}, {steps} steps"
            yield [f"{work}: peak memory", f"{megabytes:.0f} MB", "1 GB"]
            tall = large[0] > small[0]
            growth = (
                f"{duration(before)} to {duration(seconds)}, {seconds / before:.0f}x"
            )
            yield [
                f"the same, from a tenth of the {'rows' if tall else 'features'}",
                growth,
                "25x to 100x" if tall else "10x",
            ]
    for cls in ("ForwardSelector", "BackwardSelector"):
        before, seconds = (
            _search((n, 11), "cv=one", cls)[0] for n in (20_000, 200_000)
        )
        growth = f"{duration(before)} to {duration(seconds)}, {seconds / before:.0f}x"
        yield [f"{cls}, 1-NN, from 20,000 to 200,000 x 11", growth, "25x to 100x"]

    for shape in (150, 10), (6400, 11), (20_000, 20), (200, 20_000):
        one, two = (_search(shape, f"max_steps=10, n_jobs={n}")[0] for n in (1, 2))
        work = f"gain from a second core, forward 1-NN on {shape[0]:,} x {shape[1]:,}"
        yield [work, f"{one / two:.2f}x", "not much below 1x"]
    one, two = (
        _python(_SEARCH.format(shape=(20_000, 11), search=f"grid({n})"))[0]
        for n in (1, 2)
    )
    yield [
        "the same inside a GridSearchCV with two jobs",
        f"{one / two:.2f}x",
        "not much below 1x",
    ]

    imports, firsts = zip(*(_python(_START) for _ in range(5)), strict=True)
    yield [
        "import sdsel, after scikit-learn's selectors",
        duration(median(imports)),
        "100 ms",
    ]
    yield ["a process's first 1-NN fit adds", duration(median(firsts)), "600 ms"]
    compilations = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            compilations.append(_python(_START, NUMBA_CACHE_DIR=folder)[1])
    yield [
        "the first ever, which compiles, adds",
        duration(median(compilations)),
        "6 s",
    ]
