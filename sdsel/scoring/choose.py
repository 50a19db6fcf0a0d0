"""Choosing the quickest way to score a problem that gives the answer of a refit."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from sdsel.core.budget import Budget
from sdsel.core.supported import Unsupported, require_supported
from sdsel.engines.engine import Engine, Outline
from sdsel.engines.forest.engine import ForestEngine
from sdsel.engines.linear.gaussian import GaussianEngine
from sdsel.engines.linear.least_squares import LeastSquaresEngine
from sdsel.engines.logistic.engine import LogisticEngine
from sdsel.engines.neighbors.engine import NeighborsEngine
from sdsel.engines.svm.engine import SVMEngine
from sdsel.problem.metrics import Metric, Needs
from sdsel.problem.problem import Problem
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.criterion import criterion_fits
from sdsel.scoring.driver import Driver, is_from_compiler, warn_of_compiler
from sdsel.scoring.fitting import EstimatorFits
from sdsel.scoring.information import InformationScorer
from sdsel.scoring.refit import Refitter
from sdsel.scoring.self_check import check_against_refit, is_untested_version
from sdsel.scoring.stand_ins import metric_of_scorer
from sdsel.tables.reading import precision

ENGINES: list[type[Engine]] = [
    NeighborsEngine,
    GaussianEngine,
    LeastSquaresEngine,
    LogisticEngine,
    SVMEngine,
    ForestEngine,
]


def choose_scorer(
    problem: Problem,
    engine: str = "auto",
    n_jobs: int | None = 1,
    budget: Budget | None = None,
) -> BatchScorer:
    """Return the driver of a fast engine if one reproduces the problem, or refits."""
    budget = budget or Budget()
    if problem.criterion is not None:
        return Refitter(criterion_fits(problem), n_jobs, budget)
    if problem.scoring.is_information:
        choose = partial(choose_scorer, engine=engine, n_jobs=n_jobs, budget=budget)
        return InformationScorer(problem, choose, whole=engine == "refit")
    if engine == "refit":
        return Refitter(EstimatorFits(problem, whole=True), n_jobs, budget)
    untested = is_untested_version()
    try:
        if untested:
            check_against_refit(problem, _drive)
        return _drive(problem, n_jobs, budget)[0]
    except Exception as reason:
        if is_from_compiler(reason):
            warn_of_compiler(reason)
        elif not isinstance(reason, Unsupported):
            raise
        scorer = Refitter(EstimatorFits(problem, whole=untested), n_jobs, budget)
        scorer.notice = f"Refitting every subset, because {reason}."
        return scorer


def _drive(
    problem: Problem, n_jobs: int | None, budget: Budget
) -> tuple[Driver, Engine]:
    model = problem.stage.model
    name = type(model).__name__
    cls = next((cls for cls in ENGINES if type(model) in cls.supported), None)
    if cls is None:
        raise Unsupported(f"{name} has no fast engine")
    require_supported(model, cls.supported)
    if cls is LogisticEngine and not problem.trusts_solver:
        raise Unsupported(
            f"{name} stops far short of its optimum on these columns. With a "
            "StandardScaler in front, it would score higher and keep its engine"
        )
    weighted, metric = problem.stage.wants_weights(model), _find_metric(problem)
    if weighted and not cls.takes_weights:
        raise Unsupported(f"the engine of {name} takes no sample_weight")
    if sparse.issparse(problem.rows.X) and not cls.takes_sparse:
        raise Unsupported(f"{name} treats a sparse X otherwise than a dense one")
    _require_compiler()
    outline = Outline(
        problem.classes,
        len(problem.splits),
        problem.fewest_rows,
        problem.fewest_classes,
        weighted,
    )
    engine = cls(model, outline)
    return Driver(problem, engine, metric, n_jobs, budget), engine


def _find_metric(problem: Problem) -> Metric:
    """Return the scorer's batch form, or else one that calls it for each subset."""
    X, scoring = problem.rows.X, problem.scoring
    if scoring.is_opaque:
        raise Unsupported(
            f"scoring={scoring.name} may read more than predictions. One from "
            "make_scorer would keep the engine"
        )
    try:
        metric = problem.metric
    except Unsupported:
        if problem.rows.truth is None or not scoring.reads_predictions:
            raise
        metric = metric_of_scorer(problem)
    if metric.needs is not Needs.PROBABILITIES or problem.projections is not None:
        return metric
    # Log loss, for one, clips by the type of the probabilities.
    narrow = precision(X) > np.finfo(np.float64).eps
    if not len(features := np.flatnonzero(problem.features.add_up(narrow))):
        return metric
    try:
        fit = EstimatorFits(problem, whole=True).fit(features[:1], 0)
        dtype = fit.model.predict_proba(fit.validation.X).dtype.type
    except Exception:
        raise Unsupported("the type of the probabilities is not known") from None
    return replace(metric, score=lambda p, truth: metric.score(p.astype(dtype), truth))


def _require_compiler() -> None:
    import numba  # slow to import

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise Unsupported("NUMBA_DISABLE_JIT is set")
