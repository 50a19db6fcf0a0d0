"""The ``ranker`` parameter, and running a ranker on the rows of each split."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sdsel.core.budget import Budget
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.parameters import require
from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.core.types import Array, Table
from sdsel.problem.problem import Problem
from sdsel.ranking.columns import Numbers, read_numbers
from sdsel.ranking.f_statistic import rank_by_f
from sdsel.ranking.importance import rank_by_importance
from sdsel.ranking.mrmr import rank_by_mrmr
from sdsel.ranking.nca import rank_by_nca
from sdsel.ranking.order import best_first
from sdsel.ranking.relieff import rank_by_relieff
from sdsel.scoring.workers import Workers
from sdsel.tables.reading import fits_dense, take_rows

Ranker = str | Callable[[Table, Any], Any]
#: The rankers that need no estimator. Each orders the columns of an array.
FILTERS: dict[str, Callable[[Table, Array, Scheduler], Array]] = {
    "f": rank_by_f,
    "mrmr": rank_by_mrmr,
    "relieff": rank_by_relieff,
    "nca": rank_by_nca,
}
_NAMES = (*FILTERS, "importance")
_AUTO = ("f", "relieff", "nca")
#: No filter makes more rows than this dense.
_MOST_DENSE_ROWS = 10_000


def read_rankers(ranker: Any) -> list[Ranker]:
    """Return the rankers that the parameter names."""
    if isinstance(ranker, str) and ranker == "auto":
        return list(_AUTO)
    rankers = list(ranker) if isinstance(ranker, list | tuple) else [ranker]
    valid = all(
        each in _NAMES if isinstance(each, str) else callable(each) for each in rankers
    )
    expected = (
        f"'auto', or one or a list of {', '.join(map(repr, _NAMES))} or a function"
    )
    require(valid and rankers, "ranker", expected, ranker)
    return rankers


@dataclass(frozen=True)
class Contenders:
    """The features of a problem, to be ordered from samples of its rows."""

    problem: Problem
    #: The user's table, and its columns that each feature stands for.
    X: Table
    features: ColumnMap
    fixed: Array

    def rank(
        self,
        ranker: Ranker,
        samples: Sequence[Array],
        n_jobs: int | None,
        budget: Budget,
    ) -> list[Array]:
        """Return an order of all the features for each sample, the fixed ones first."""
        if isinstance(ranker, str) and ranker in FILTERS:
            with closing(Threads(n_jobs)) as threads:
                scheduler = Scheduler(threads, budget)
                run = partial(_run_filter, FILTERS[ranker], self._numbers, scheduler)
                orders = scheduler.map(run, samples)
        else:
            orders = self._rank_on_workers(ranker, samples, n_jobs, budget)
        return [_first_of_each(np.concatenate([self.fixed, o])) for o in orders]

    @cached_property
    def _numbers(self) -> Numbers:
        return read_numbers(self.problem, self.X, self.features)

    def _rank_on_workers(
        self,
        ranker: Ranker,
        samples: Iterable[Array],
        n_jobs: int | None,
        budget: Budget,
    ) -> list[Array]:
        """Run the user's code, which may hold the GIL, where refits would run."""
        # Another machine shares the time of day with us, but no other clock.
        run = partial(_run_users_code, ranker, time.time() + budget.seconds_left)
        with closing(Workers(self, n_jobs)) as workers:
            if workers.remote or workers.count > 1:
                return list(workers.map(run, samples))
        return [run(self, rows) for rows in samples]


def _run_filter(
    rank: Callable[[Table, Array, Scheduler], Array],
    numbers: Numbers,
    scheduler: Scheduler,
    rows: Array,
) -> Array:
    X, y, owners = numbers.encode(rows)
    if fits_dense(X):
        return owners[rank(X, y, scheduler)]
    # Of a sparse table too large to make dense, refine only the columns with most F.
    order = rank_by_f(X, y, scheduler)
    count = MEMORY_BUDGET // (32 * min(len(y), _MOST_DENSE_ROWS))
    order[:count] = order[rank(X[:, order[:count]], y, scheduler)]
    return owners[order]


def _run_users_code(
    ranker: Ranker, deadline: float, contenders: Contenders, rows: Array
) -> Array:
    problem, X = contenders.problem, contenders.X
    if isinstance(ranker, str):
        budget = Budget(deadline - time.time())
        return rank_by_importance(problem, contenders.fixed, rows, budget)
    scores = ranker(take_rows(X, rows), problem.rows.take(rows).y)
    # scikit-learn's score functions return p-values too.
    scores = np.asarray(scores[0] if isinstance(scores, tuple) else scores, dtype=float)
    if scores.shape != (X.shape[1],):
        raise ValueError(
            f"ranker must return a score for each of the {X.shape[1]} columns of X, "
            f"but {ranker!r} returned the shape {scores.shape}."
        )
    order = contenders.features.owners(X.shape[1])[best_first(scores)]
    return order[order >= 0]


def _first_of_each(order: Array) -> Array:
    """Give a feature of several columns the place of its best."""
    return order[np.sort(np.unique(order, return_index=True)[1])]
