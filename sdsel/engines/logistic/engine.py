"""Which logistic regressions are reproduced, and the objective that they minimise."""

import math
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from sdsel.core.supported import (
    Unsupported,
    anything,
    between,
    count,
    either,
    flag,
    one_of,
)
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine, Outline, SplitData
from sdsel.engines.logistic.design import Penalty, build_design

_UNSET = one_of("deprecated")
_SOLVERS = "auto lbfgs liblinear newton-cd newton-cd-gram newton-cg newton-cholesky"


def _class_weights(value: object) -> bool:
    return isinstance(value, dict) and all(map(between(1e-100, 1e100), value.values()))


class LogisticEngine(Engine):
    """Finds the optimum of ``LogisticRegression``, from that of a nearby subset."""

    name = "logistic"
    supported = {  # noqa: RUF012
        LogisticRegression: {
            "alpha": between(0, 1e100),
            "C": either(_UNSET, between(1e-100, math.inf)),
            "class_weight": either(one_of(None, "balanced"), _class_weights),
            "dual": either(_UNSET, flag),
            "fit_intercept": flag,
            "intercept_scaling": either(_UNSET, between(1e-100, 1e100)),
            "l1_ratio": either(one_of(None), between(0, 1)),
            # Fewer iterations than the default are a way to stop early on purpose.
            "max_iter": lambda value: count(value) and value >= 100,
            "n_jobs": anything,
            "penalty": either(_UNSET, one_of("l2", None)),
            "random_state": anything,
            "solver": one_of(*_SOLVERS.split(), "sag", "saga"),
            "tol": between(0),
            "verbose": anything,
            "warm_start": flag,
        }
    }
    takes_weights = takes_sparse = True
    # The estimator's own solver stops short of the optimum.
    tolerance = 0.02

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        if outline.classes is None or outline.fewest_classes < 2:
            raise Unsupported("LogisticRegression needs two classes in every split")
        self.classes = outline.classes
        self.penalty = read_penalty(model.get_params(deep=False), outline.n_classes)

    def prepare(self, split: SplitData) -> object:
        from sdsel.engines.logistic.model import LogisticModel

        present = np.flatnonzero(np.bincount(split.y))
        codes = np.searchsorted(present, split.y)
        weights = self._weigh_rows(present, codes, split.sample_weight)
        design = build_design(split, codes, weights, self.penalty)
        return LogisticModel(design, present, len(self.classes), len(split.validation))

    def _weigh_rows(self, present: Array, codes: Array, given: Array | None) -> Array:
        """Return the product of each training row's own weight and its class's."""
        weights = np.ones(len(codes)) if given is None else given
        if self.model.class_weight is None or not np.bincount(codes, weights).all():
            return weights
        labels = self.classes[present]
        of_class = compute_class_weight(
            self.model.class_weight,
            classes=labels,
            y=labels[codes],
            sample_weight=given,
        )
        return np.asarray(weights * of_class[codes])


def read_penalty(parameters: dict[str, Any], n_classes: int) -> Penalty:
    """Translate the spellings of several versions of scikit-learn."""
    C, alpha = parameters["C"], parameters.get("alpha", 1.0)
    if not _UNSET(C) and alpha != 1:
        raise Unsupported("LogisticRegression takes either alpha or C")
    strength = float(alpha) if _UNSET(C) else 1 / float(C)
    kind = parameters.get("penalty", "deprecated")
    if kind is None:
        strength = 0.0
    if strength and kind != "l2" and parameters["l1_ratio"]:
        raise Unsupported("LogisticRegression has no fast engine with an L1 penalty")

    on_intercept = 0.0
    if parameters["solver"] == "liblinear":
        if n_classes > 2 or not strength:
            raise Unsupported("liblinear needs two classes and a penalty")
        # It takes the intercept for the coefficient of a constant column.
        scaling = parameters.get("intercept_scaling", 1)
        on_intercept = strength if _UNSET(scaling) else strength / scaling**2
    elif one_of(True)(parameters.get("dual")):
        raise Unsupported("only liblinear takes dual=True")
    return Penalty(strength, on_intercept, bool(parameters["fit_intercept"]))
