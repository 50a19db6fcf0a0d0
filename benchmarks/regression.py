"""Least squares beside abess and R's leaps."""

import shutil
import subprocess
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import sdsel
from benchmarks.contest import Contest
from benchmarks.data import generate_regression
from benchmarks.report import duration, skip
from benchmarks.timing import Row, fastest, measure, measure_ours, measure_peers, timed

REACH_COLUMNS = ["best subset of every size", "subsets", "sdsel"]
#: Prints the median seconds, then the columns in the best subset of each size.
_LEAPS = """
table <- as.matrix(read.table(commandArgs(TRUE)))
X <- table[, -1]; y <- table[, 1]; times <- c()
invisible(loadNamespace("leaps"))
while (length(times) < 9 && sum(times) < 0.5) {
  times <- c(times, system.time(fit <- leaps::regsubsets(X, y, nvmax = ncol(X)))[3])
}
cat(median(times), "\\n")
for (size in seq_len(ncol(X))) cat(which(summary(fit)$which[size, -1]) - 1, "\\n")
"""


def regression(data):
    """Forward search against abess, and best subsets against leaps."""
    if find_spec("abess"):
        yield _against_abess()
    else:
        skip("abess", "it is not installed")
    if not _has_leaps():
        return skip("leaps", "it needs Rscript and R's package leaps")
    for n_features, target in (30, 20), (40, 100):
        for correlation in (0, 0.8):
            yield _against_leaps(n_features, correlation, target)


def _against_abess():
    import abess

    X, y = generate_regression(5000, 500, 20, 0.5)
    contest = Contest(
        "least squares on 5,000 x 500", LinearRegression(), X, y, cv=KFold(5)
    )
    ours = measure_ours(contest.ours(sdsel.ForwardSelector, n_features_to_select=20))

    def run(sizes, n_jobs):
        return abess.LinearRegression(support_size=sizes, cv=5, thread=n_jobs).fit(X, y)

    # The path of sizes starts each from the last, and can be sooner than one size.
    theirs = fastest(
        measure_peers({"abess": partial(run, sizes)}) for sizes in ([20], range(1, 21))
    )
    common = np.count_nonzero(theirs.result.coef_[ours.result.get_support()])
    work = f"{contest.title}, correlation 0.5, five folds, forward to 20"
    note = f"{ours.label}; {common} of the 20 in common"
    return Row(work, theirs.label, theirs.seconds, ours.seconds, 3, note)


def _has_leaps():
    command = ["Rscript", "-e", "library(leaps)"]
    found = shutil.which(command[0])
    return found and subprocess.run(command, capture_output=True).returncode == 0


def _best_subsets(n_features, correlation, **settings):
    """Return a problem's name and data, and a function that runs our search."""
    X, y = generate_regression(1000, n_features, n_features // 4, correlation)
    selector = sdsel.ExhaustiveSelector(
        LinearRegression(), scoring="neg_bic", **settings
    )
    name = f"1,000 x {n_features}, correlation {correlation}"
    return name, X, y, partial(selector.fit, X, y)


def _against_leaps(n_features, correlation, target):
    name, X, y, run = _best_subsets(n_features, correlation)
    seconds, selector = measure(run)
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "leaps.R"), Path(folder, "table.txt")
        script.write_text(_LEAPS)
        np.savetxt(table, np.column_stack([y, X]))
        output = subprocess.check_output(["Rscript", script, table], text=True)
    peer_seconds, *lines = output.splitlines()
    subsets = [tuple(map(int, line.split())) for line in lines]
    same = subsets == selector.history_["subset"]
    note = f"1 job; {'same' if same else 'other'} subsets"
    work = f"best subset of every size, {name}"
    return Row(work, "leaps", float(peer_seconds), seconds, target, note)


def best_subset_reach(data):
    """Yield rows for ever more columns, until the next would take over a minute."""
    _best_subsets(10, 0)[-1]()
    for n_features in range(50, 81, 5):
        name, *_, run = _best_subsets(n_features, 0.8, max_time=60)
        seconds, _ = timed(run)
        took = duration(seconds) if seconds < 60 else "over a minute"
        yield [name, f"{2.0**n_features:.0e}", took]
        if seconds > 20:
            return
