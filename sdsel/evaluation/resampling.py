"""The loop that repeats a whole selection on parts of the rows."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit

from sdsel.core.messages import muted
from sdsel.core.parameters import is_whole
from sdsel.core.types import Array, Estimator, Table
from sdsel.evaluation.splits import is_splitter, takes_groups
from sdsel.scoring.workers import Workers
from sdsel.tables.reading import take_metadata, take_rows
from sdsel.tables.suspects import SAVED_INDEX_WARNING

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Resampling(Generic[_Result]):
    """Fits a clone of a selector on each of some samples of the rows."""

    selector: Estimator
    #: As the user gave it, since the selector may refer to columns by name.
    X: Table
    y: Any
    groups: Array | None
    samples: Sequence[Array]
    #: Turns a fitted selector and its sample's number into what is wanted of it.
    describe: Callable[[Estimator, int], _Result]
    #: Metadata for the selector's ``fit``.
    params: dict[str, Any] = field(default_factory=dict)
    #: Patterns of the warnings that the caller gives once for all the samples.
    muted: tuple[str, ...] = ()

    def run(self, n_jobs: int | None) -> list[_Result]:
        """Return each sample's result, from joblib's workers if there are several."""
        with closing(Workers(self, n_jobs)) as workers:
            if workers.remote or workers.count > 1:
                return list(workers.map(_run_on_one_core, range(len(self.samples))))
        return [self.run_one(index) for index in range(len(self.samples))]

    def run_one(self, index: int) -> _Result:
        """Fit on one sample."""
        rows, selector = self.samples[index], clone(self.selector)
        given = take_metadata(self.params, rows, self.X.shape[0])
        if self.groups is not None and takes_groups(selector):
            given["groups"] = self.groups[rows]
        y = None if self.y is None else take_rows(self.y, rows)
        with muted(*self.muted, *[SAVED_INDEX_WARNING] * (index > 0)):
            selector.fit(take_rows(self.X, rows), y, **given)
        return self.describe(selector, index)


def require_refittable(selector: Estimator) -> None:
    """Refuse a selector that is tied to the rows of the whole data."""
    params = selector.get_params()
    if any(isinstance(part, FrozenEstimator) for part in (selector, *params.values())):
        raise ValueError(
            "A frozen estimator cannot be refitted, so it may have seen every row. "
            "Pass it unfrozen."
        )
    for name, cv in params.items():
        if name.rpartition("__")[2] == "cv" and (
            isinstance(cv, PredefinedSplit)
            or not (cv is None or is_whole(cv) or is_splitter(cv))
        ):
            raise ValueError(
                "The selector's cv lists rows of the whole data, which a part of it "
                "does not have. Give it a splitter or a fold count."
            )


def measure_stability(supports: Array) -> float:
    """Return the index of Nogueira, Sechidis and Brown (2018) for rows of masks."""
    if len(supports) < 2:
        return np.nan
    share = supports.mean()
    disagreement = supports.var(axis=0, ddof=1).mean()
    return float(1 - disagreement / (share * (1 - share))) if disagreement else 1.0


def _run_on_one_core(resampling: Resampling[_Result], index: int) -> _Result:
    with parallel_config(backend="sequential"):  # the other samples have the rest
        return resampling.run_one(index)
