"""The engine of support vector classifiers with an RBF or a linear kernel."""

import math

from sklearn.svm import SVC

from sdsel.core.parameters import is_real
from sdsel.core.supported import Unsupported, anything, between, either, flag, one_of
from sdsel.core.types import Estimator
from sdsel.engines.engine import Engine, Outline, SplitData
from sdsel.engines.svm.workspace import Workspaces


class SVMEngine(Engine):
    """Solves ``SVC``'s problem for each subset, starting from a related subset's."""

    name = "svm"
    supported = {  # noqa: RUF012
        SVC: {
            "C": between(1e-30, math.inf),
            "kernel": one_of("rbf", "linear"),
            "gamma": either(one_of("scale", "auto"), between(0)),
            "tol": between(1e-12, 1),
            "class_weight": either(
                one_of(None, "balanced"), lambda value: isinstance(value, dict)
            ),
            "max_iter": one_of(-1),
            "break_ties": flag,
            "decision_function_shape": one_of("ovr", "ovo"),
            "probability": either(flag, one_of("deprecated")),
            "shrinking": flag,
            "cache_size": lambda value: is_real(value) and value > 0,
            "degree": between(0),
            "coef0": is_real,
            "random_state": anything,
            "verbose": anything,
        }
    }
    takes_weights = True
    takes_sparse = True
    # Two solutions that both meet `tol` can differ on a row at the boundary.
    tolerance = 0.02

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        if outline.fewest_classes < 2:
            raise Unsupported("a split trains on fewer than two classes")
        if model.break_ties and model.decision_function_shape == "ovo":
            raise Unsupported("break_ties needs decision_function_shape='ovr'")
        self._workspaces = Workspaces()

    def prepare(self, split: SplitData) -> object:
        from sdsel.engines.svm.prepare import prepare

        assert self.outline.classes is not None
        return prepare(self.model, self.outline.classes, split, self._workspaces)
