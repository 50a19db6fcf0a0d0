"""The ``ranker`` parameter, and running a ranker on the rows of each split."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from sdsel.core.budget import Budget, BudgetSpent
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.messages import warn
from sdsel.core.parameters import require
from sdsel.core.scheduler import Scheduler
from sdsel.core.threads import Threads
from sdsel.core.types import Array, Table
from sdsel.problem.problem import Problem
from sdsel.ranking.boosting.ranker import rank_by_boosting
from sdsel.ranking.columns import Numbers, has_plain_target, read_numbers
from sdsel.ranking.f_statistic import rank_by_f
from sdsel.ranking.importance import rank_by_importance
from sdsel.ranking.lasso import rank_by_lasso
from sdsel.ranking.mrmr import rank_by_mrmr
from sdsel.ranking.nca import rank_by_nca
from sdsel.ranking.order import best_first, first_of_each
from sdsel.ranking.relieff import rank_by_relieff
from sdsel.ranking.sample import Sample
from sdsel.ranking.suits import suited_rankers
from sdsel.scoring.driver import is_from_compiler
from sdsel.scoring.workers import Workers
from sdsel.tables.reading import fits_dense, take_rows

Ranker = str | Callable[[Table, Any], Any]
#: The rankers that need no estimator. Each orders the columns of a sample.
FILTERS: dict[str, Callable[[Sample, Scheduler], Array]] = {
    "boosting": rank_by_boosting,
    "lasso": rank_by_lasso,
    "f": rank_by_f,
    "mrmr": rank_by_mrmr,
    "relieff": rank_by_relieff,
    "nca": rank_by_nca,
}
_NAMES = (*FILTERS, "importance")
#: No filter makes more rows than this dense.
_MOST_DENSE_ROWS = 20_000


def read_rankers(ranker: Any) -> list[Ranker]:
    """Return the rankers that the parameter names, which are none for "auto"."""
    if isinstance(ranker, str) and ranker == "auto":
        return []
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

    def suited_rankers(self) -> dict[str, float]:
        """Return the rankers that "auto" stands for, each with its head start."""
        if self.problem.estimator is None or has_plain_target(self.problem):
            return suited_rankers(self.problem.estimator)
        return {"importance": 0}

    def take(self, features: Array, fixed: Array) -> Self:
        """Keep some features, numbered in the order given, and fix some of those."""
        problem = self.problem.vary(features=self.problem.features.take(features))
        places = np.flatnonzero(np.isin(features, fixed))
        return type(self)(problem, self.X, self.features.take(features), places)

    def rank(
        self,
        ranker: Ranker,
        samples: Sequence[Array],
        n_jobs: int | None,
        budget: Budget,
    ) -> list[Array]:
        """Return an order of all the features for each sample, the fixed ones first.

        If time runs out before the search has any result, F orders the samples that
        are left.
        """
        if isinstance(ranker, str) and ranker in FILTERS:
            orders = self._rank_on_threads(ranker, samples, n_jobs, budget)
        else:
            orders = self._rank_on_workers(ranker, samples, n_jobs, budget)
        budget.check()
        complete = (
            self._stand_in(rows) if order is None else order
            for order, rows in zip(orders, samples, strict=True)
        )
        return [first_of_each(np.concatenate([self.fixed, each])) for each in complete]

    @cached_property
    def _numbers(self) -> Numbers:
        return read_numbers(self.problem, self.X, self.features)

    def _stand_in(self, rows: Array) -> Array:
        if not has_plain_target(self.problem):
            return np.arange(len(self.features))
        return _run_filter("f", self._numbers.sample(rows, self.fixed), Scheduler())

    def _rank_on_threads(
        self, name: str, samples: Sequence[Array], n_jobs: int | None, budget: Budget
    ) -> list[Array | None]:
        numbers, strict = self._numbers, _strict(budget.seconds_left)

        def run(rows: Array) -> Array | None:
            with suppress(BudgetSpent):
                strict.check()
                sample = numbers.sample(rows, self.fixed)
                return _run_filter(name, sample, Scheduler(threads, strict))
            return None

        with closing(Threads(n_jobs)) as threads:
            try:
                return threads.map(run, samples)
            except Exception as error:
                if not is_from_compiler(error):
                    raise
                warn(
                    f"Ranking by 'f' in place of {name!r}, because numba cannot "
                    f"compile its kernel. It raised {error!r:.300}"
                )
                return [None] * len(samples)
            finally:
                strict.cancel()  # after Ctrl-C, the other threads stop too

    def _rank_on_workers(
        self,
        ranker: Ranker,
        samples: Sequence[Array],
        n_jobs: int | None,
        budget: Budget,
    ) -> list[Array | None]:
        """Run the user's code, which may hold the GIL, where refits would run."""
        # Another machine shares the time of day with us, but no other clock.
        run = partial(_run_users_code, ranker, time.time() + budget.seconds_left)
        with closing(Workers(self, n_jobs)) as workers:
            if len(samples) > 1 and (workers.remote or workers.count > 1):
                return list(workers.map(run, samples))
        return [run(self, rows) for rows in samples]


def _strict(seconds: float) -> Budget:
    """Return a budget that ends on time, as there is an order to fall back on."""
    budget = Budget(seconds)
    budget.has_result = True
    return budget


def _run_filter(name: str, sample: Sample, scheduler: Scheduler) -> Array:
    """Order the features, each of which may come up once for each of its columns."""
    assert sample.owners is not None
    if fits_dense(sample.X):
        return sample.owners[FILTERS[name](sample, scheduler)]
    # Of a sparse table too large to make dense, refine only the columns with most F.
    order = first_of_each(np.concatenate([sample.fixed, rank_by_f(sample, scheduler)]))
    count = MEMORY_BUDGET // (32 * min(len(sample.y), _MOST_DENSE_ROWS))
    order[:count] = order[FILTERS[name](sample.take_columns(order[:count]), scheduler)]
    return sample.owners[order]


def _run_users_code(
    ranker: Ranker, deadline: float, contenders: Contenders, rows: Array
) -> Array | None:
    problem, X = contenders.problem, contenders.X
    if (budget := _strict(deadline - time.time())).spent:
        return None
    if isinstance(ranker, str):
        with suppress(BudgetSpent):
            return rank_by_importance(problem, contenders.fixed, rows, budget)
        return None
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
