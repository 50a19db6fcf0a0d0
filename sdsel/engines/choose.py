"""Choosing the fastest engine that gives the answer of a refit."""

from sklearn.pipeline import Pipeline

from sdsel.core.metrics import Metric, Needs, find_metric
from sdsel.core.tables import fits_dense
from sdsel.engines.base import Engine, Job, Unsupported
from sdsel.engines.fast import FastEngine
from sdsel.engines.linear.gaussian import GaussianEngine
from sdsel.engines.linear.least_squares import LeastSquaresEngine
from sdsel.engines.neighbors.engine import NeighborsEngine
from sdsel.engines.recipes import SCALERS, require_recipe, split_scalers
from sdsel.engines.refit import RefitEngine
from sdsel.engines.trials import EstimatorTrials

FAST_ENGINES: tuple[type[FastEngine], ...] = (
    NeighborsEngine,
    GaussianEngine,
    LeastSquaresEngine,
)


def choose_engine(job: Job) -> Engine:
    """Return a fast engine if one reproduces the job, or else ``refit``."""
    metric = None
    try:
        metric = _batch_metric(job)
        return _fast_engine(job, metric)
    except Unsupported as reason:
        engine = RefitEngine(EstimatorTrials(job, metric), job.n_jobs)
        engine.notice = f"Refitting every subset, because {reason}."
        return engine


def _batch_metric(job: Job) -> Metric:
    rows = job.folds.rows
    if rows.fit_params or rows.score_params:
        names = ", ".join(sorted({*rows.fit_params, *rows.score_params}))
        raise Unsupported(f"no fast engine takes {names}")
    if rows.y.ndim > 1:
        raise Unsupported("y has several columns")
    metric = find_metric(job.scoring, job.folds.classes)
    if metric is None:
        raise Unsupported(
            f"scoring={job.scoring!r} has no batch form for these targets"
        )
    by_row = metric.needs in (Needs.RANKING, Needs.PROBABILITIES)
    if by_row and not job.folds.has_every_class_everywhere():
        raise Unsupported(f"scoring={job.scoring!r} needs every class in every split")
    return metric


def _fast_engine(job: Job, metric: Metric) -> FastEngine:
    scalers, model = split_scalers(job.estimator)
    for engine in FAST_ENGINES:
        if type(model) in engine.recipes:
            require_recipe(model, engine.recipes)
            for scaler in scalers:
                require_recipe(scaler, SCALERS)
            if not fits_dense(job.folds.rows.X):
                raise Unsupported("the sparse X is too large to make dense")
            return engine(job, metric)
    if type(model) is Pipeline:
        raise Unsupported(
            "the pipeline has steps other than StandardScaler or MinMaxScaler"
        )
    raise Unsupported(f"{type(model).__name__} has no fast engine")
