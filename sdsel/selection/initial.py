"""Reading ``initial``, which may be another selector."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneOut
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sdsel.core.parameters import require
from sdsel.core.routing import is_routing, weights_for
from sdsel.core.types import Array, Estimator, Seed
from sdsel.evaluation.inputs import Inputs
from sdsel.evaluation.splits import takes_groups
from sdsel.problem.problem import LeaveOneOutSplits, Problem
from sdsel.tables.columns import Columns


def read_initial(
    initial: Any, columns: Columns, problem: Problem, inputs: Inputs, random_state: Seed
) -> Array | None:
    """Return the columns to start from, in the order chosen where there is one."""
    if initial is None:
        return None
    if not hasattr(initial, "fit"):
        return columns.find(initial, "initial")
    is_selector = hasattr(initial, "get_support")
    require(is_selector, "initial", "features or a selector", initial)
    selector = initial
    if not isinstance(initial, FrozenEstimator):
        try:
            selector = _fit_alike(clone(initial), problem, inputs, random_state)
        except Exception as error:
            error.add_note(
                f"This came from initial={initial!r}, which has its own settings."
            )
            raise
    columns.require_same_as(selector, "initial")
    chosen = np.flatnonzero(selector.get_support())
    return np.asarray(getattr(selector, "selected_", chosen))


def _fit_alike(
    selector: Estimator, problem: Problem, inputs: Inputs, random_state: Seed
) -> Estimator:
    settings = selector.get_params(deep=False)
    given = {"X_val": inputs.X_val, "y_val": inputs.y_val, "groups": inputs.groups}
    arguments = {n: v for n, v in (given | inputs.params).items() if v is not None}
    if settings.get("random_state", 0) is None:
        selector.set_params(random_state=random_state)
    wanted = get_routing_for_object(selector).consumes("fit", arguments)
    wanted |= {n for n in ("X_val", "y_val") if has_fit_parameter(selector, n)}
    wanted |= {"groups"} if takes_groups(selector) else set()
    shares_splits = settings.get("cv", 0) is None and settings.get("criterion") is None
    if not shares_splits:
        wanted -= {"X_val", "y_val"}
    elif len(problem.splits) and "X_val" not in arguments:
        one_out = isinstance(problem.splits, LeaveOneOutSplits)
        selector.set_params(cv=LeaveOneOut() if one_out else problem.splits)
    arguments = {n: v for n, v in arguments.items() if n in wanted}
    if not is_routing():
        arguments |= weights_for(selector, problem.row_weights)
    return selector.fit(inputs.X, inputs.y, **arguments)
