"""The rankers beside their own packages, and RankingSelector beside RFECV."""

from functools import partial

from sklearn.feature_selection import RFECV
from threadpoolctl import threadpool_limits

import sdsel
from benchmarks.own_model_tasks import trials
from benchmarks.report import skip
from benchmarks.timing import Row, measure, measure_ours, measure_peers
from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.ranking.mrmr import rank_by_mrmr
from sdsel.ranking.relieff import rank_by_relieff
from sdsel.ranking.sample import Sample

RFECV_TASKS = "ad_data", "loanapp", "spambase", "satellite", "chem_yield", "chicago"


def rankers(data):
    """Yield the races of single rankings."""
    X, y = data.load("madelon")
    yield _relieff(X, y, data.title("madelon"))
    yield _mrmr(X, y, data.title("madelon"))


def _with_threads(rank, X, y, n_jobs):
    threads = Threads(n_jobs)
    try:
        return rank(Sample(X, y), Scheduler(threads))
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
    seconds, ours = measure(lambda: rank_by_mrmr(Sample(X, y), Scheduler(), depth=20))
    note = _in_common(ours, [table.get_column_index(each.name) for each in chosen])
    return Row(f"mRMR's first 20 on {title}", "mrmrs", peer_seconds, seconds, 1, note)


def rfecv(data):
    """Yield the races against RFECV: the same model, default splits, and one thread."""
    if not data.has_tasks():
        return skip("RFECV", "it needs --data with a folder tasks/")
    for kind, target in {"linear": 1, "forest": 10, "LightGBM": 2}.items():
        for name in RFECV_TASKS:
            yield _rfecv(next(trials(data, name)), kind, target)


def _rfecv(trial, kind, target):
    X, y, model = trial.codes[0], trial.y, trial.bare_model(kind)
    with threadpool_limits(1):
        peer_seconds, peer = measure(lambda: RFECV(model, step=0.1).fit(X, y))
        selector = sdsel.RankingSelector(model, random_state=0)
        seconds, _ = measure(lambda: selector.fit(X, y))
    work = f"{type(model).__name__} on {trial.name}, {len(X)} x {X.shape[1]}"
    note = f"keeps {selector.n_features_to_select_} against {peer.n_features_}"
    return Row(work, "RFECV, step=0.1", peer_seconds, seconds, target, note)
