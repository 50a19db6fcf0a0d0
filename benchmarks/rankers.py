"""The rankers beside their own packages, and RankingSelector beside RFECV."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import sdsel
from benchmarks.timing import Row, measure, measure_ours, measure_peers, timed
from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.ranking.mrmr import rank_by_mrmr
from sdsel.ranking.relieff import rank_by_relieff


def rankers(data):
    """Yield the races of single rankings, and then of the selector on every set."""
    X, y = data.load("madelon")
    yield _relieff(X, y, data.title("madelon"))
    yield _mrmr(X, y, data.title("madelon"))
    for name in data.names():
        yield _rfecv(*data.load(name), name)


def _with_threads(rank, X, y, n_jobs):
    threads = Threads(n_jobs)
    try:
        return rank(X, y, Scheduler(threads))
    finally:
        threads.close()


def _in_common(ours, theirs):
    return f"{len(set(ours[:20]) & set(theirs))} of the first 20 in common"


def _relieff(X, y, title):
    from fast_select import ReliefF

    def peer(n_jobs):
        settings = {"n_neighbors": 10, "discrete_limit": 0, "backend": "cpu"}
        return ReliefF(20, n_jobs=n_jobs, **settings).fit(X, y).top_features_

    peer_seconds, theirs, name = measure_peers({"fast-select": peer})
    seconds, ours, _ = measure_ours(partial(_with_threads, rank_by_relieff, X, y))
    note = _in_common(ours, theirs)
    return Row(f"ReliefF on {title}", name, peer_seconds, seconds, 2, note)


def _mrmr(X, y, title):
    import mrmrs
    import polars

    table, target = polars.DataFrame(X), polars.Series(y)
    peer_seconds, chosen = measure(
        lambda: mrmrs.mrmr(table, target, 20, "classification")
    )
    seconds, ours = measure(lambda: rank_by_mrmr(X, y, Scheduler(), depth=20))
    note = _in_common(ours, [table.get_column_index(each.name) for each in chosen])
    return Row(f"mRMR's first 20 on {title}", "mrmrs", peer_seconds, seconds, 1, note)


def _rfecv(X, y, title):
    """RFECV would take minutes, so time one of its fits and count them.

    With ``step=0.1``, each of five folds fits every size, and then all rows do down
    to the best size, which is left out here. A second job is taken to halve its time.
    """
    sizes = [*range(X.shape[1], 1, -max(X.shape[1] // 10, 1)), 1]
    columns = np.random.default_rng(0).permutation(X.shape[1])[: sizes[len(sizes) // 2]]
    train, test, y_train, _ = train_test_split(
        X[:, columns], y, test_size=0.2, random_state=0
    )
    forest = RandomForestClassifier(random_state=0)
    one_fit, _ = timed(lambda: forest.fit(train, y_train).predict(test))
    peer_seconds = one_fit * 5 * len(sizes) / 2

    def run(n_jobs):
        return sdsel.RankingSelector(random_state=0, n_jobs=n_jobs).fit(X, y)

    seconds, _, jobs = measure_ours(run)
    note = f"{jobs}; the peer's time is from its middle fit"
    peer = "RFECV with a forest, 2 jobs"
    return Row(f"RankingSelector on {title}", peer, peer_seconds, seconds, 10, note)
