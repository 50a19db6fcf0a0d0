"""Memory, growth, the second core and start-up, each in a new Linux process."""

import tempfile
from statistics import median

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sdsel
from benchmarks.data import generate
from benchmarks.report import duration, times
from benchmarks.timing import in_new_process, measure

COLUMNS = ["what", "measured", "target"]
GROWTH_COLUMNS = ["work", "from", "to", "time", "growth", "peak memory", "target"]

ONE_NN, LDA = KNeighborsClassifier(1), LinearDiscriminantAnalysis()
ONE_SPLIT = sdsel.HoldOut(n_repeats=1, random_state=0)
TALL, WIDE = ((20_000, 20), (200_000, 20)), ((200, 2000), (200, 20_000))

#: Prints a search's seconds on each shape, and the peak megabytes of the process.
_GROW = """
import pickle, sys
from benchmarks.data import generate
from benchmarks.timing import measure
search, (small, large), n_classes = pickle.load(sys.stdin.buffer)
X, y = generate(*small, n_classes=n_classes)
search.fit(X[:300, :60], y[:300])
print(measure(lambda: search.fit(X, y))[0])
X, y = generate(*large, n_classes=n_classes)
print(measure(lambda: search.fit(X, y))[0])
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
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


def _forward(estimator, steps=None, **settings):
    return sdsel.ForwardSelector(
        estimator, max_steps=steps, patience=None, random_state=0, **settings
    )


def _grow(work, search, shapes, n_classes=3):
    before, after, megabytes = in_new_process(_GROW, (search, shapes, n_classes))
    return [
        work,
        *("{:,} x {:,}".format(*shape) for shape in shapes),
        f"{duration(before)} to {duration(after)}",
        f"{after / before:.0f}x",
        f"{megabytes:.0f} MB",
        "1 GB",
    ]


def growth(data):
    """Yield each engine's time and memory on ten times the rows or the columns."""
    for label, estimator in ("1-NN", ONE_NN), ("LDA", LDA):
        for shapes, steps in (TALL, 20), (WIDE, 50):
            work = f"forward {label}, {steps} steps"
            yield _grow(work, _forward(estimator, steps), shapes)
    backward = sdsel.BackwardSelector(ONE_NN, cv=ONE_SPLIT)
    yield _grow("backward 1-NN, one split", backward, ((20_000, 11), (200_000, 11)))
    for label, estimator, steps, shapes in [
        ("least squares", LinearRegression(), 20, TALL),
        ("logistic regression", LogisticRegression(), 10, TALL),
        ("SVC", SVC(), 2, ((2000, 20), (20_000, 20))),
        ("forest of 10 trees", RandomForestClassifier(10, random_state=0), 3, TALL),
    ]:
        search = _forward(estimator, steps, cv=ONE_SPLIT, n_jobs=2)
        work = f"forward {label}, {steps} steps, one split, 2 jobs"
        yield _grow(work, search, shapes, n_classes=2)


def ranker_growth(data):
    """Yield the same for the rankers, with LDA so that the ranking is most of it."""
    for ranker in ("boosting", "lasso", "f", "mrmr", "relieff", "nca", "importance"):
        search = sdsel.RankingSelector(
            LDA, ranker=ranker, n_features_to_select=(1, 20), cv=ONE_SPLIT, n_jobs=2
        )
        for shapes in TALL, WIDE:
            yield _grow(f"ranking by {ranker}, LDA, one split, 2 jobs", search, shapes)
    for shapes in TALL, WIDE:
        search = sdsel.RankingSelector(random_state=0, n_jobs=2)
        yield _grow("RankingSelector at its defaults, 2 jobs", search, shapes)


def limits(data):
    """Yield the gain from a second core, and the costs of starting."""
    for shape in (150, 10), (6400, 11), (20_000, 20), (200, 20_000):
        work = f"gain from a second core, forward 1-NN on {shape[0]:,} x {shape[1]:,}"
        yield _second_core(work, lambda n: _forward(ONE_NN, 10, n_jobs=n), shape)
    work = "the same inside a GridSearchCV with two jobs"
    yield _second_core(work, _grid_search, (20_000, 11))

    imports, firsts = zip(*(in_new_process(_START) for _ in range(3)), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        _, compiling = in_new_process(_START, NUMBA_CACHE_DIR=folder)
    for what, seconds, target in [
        ("import sdsel, after scikit-learn's selectors", median(imports), "100 ms"),
        ("a process's first 1-NN fit adds", median(firsts), "600 ms"),
        ("the first ever, which compiles, adds", compiling, "6 s"),
    ]:
        yield [what, duration(seconds), target]


def _grid_search(n_jobs):
    steps = make_pipeline(_forward(ONE_NN, n_jobs=n_jobs, cv=ONE_SPLIT), LDA)
    return GridSearchCV(steps, {"forwardselector__parsimony": [0, 0.01]}, n_jobs=2)


def _second_core(work, build, shape):
    X, y = generate(*shape)
    one, two = (measure(lambda n=n: build(n).fit(X, y))[0] for n in (1, 2))
    return [work, times(one / two), "not much below 1x"]
