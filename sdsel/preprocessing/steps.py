"""The steps that treat each column alone, and which outputs each column becomes."""

import copy
import re
from collections.abc import Callable

import numpy as np
from sklearn import impute, preprocessing

from sdsel.core.supported import Unsupported, anything
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.column_settings import keeps_columns

#: For each output column, the input columns that it is made from.
Sources = list[set[int]]
_MARK = re.compile("\0(\\d+)\0")

#: These take only numbers, and let gaps through.
SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
#: Each class, with a test of whether a step of it treats each column alone.
PER_COLUMN: dict[type, Callable[[Estimator], bool]] = {
    **dict.fromkeys(SCALERS, anything),
    impute.MissingIndicator: lambda step: step.sparse in ("auto", False),
    impute.SimpleImputer: anything,
    preprocessing.Binarizer: anything,
    preprocessing.FunctionTransformer: lambda step: (
        not step.kw_args and (step.func is None or _is_cellwise(step.func))
    ),
    preprocessing.KBinsDiscretizer: lambda step: np.isscalar(step.n_bins),
    preprocessing.OneHotEncoder: anything,
    preprocessing.OrdinalEncoder: anything,
    preprocessing.PowerTransformer: anything,
    preprocessing.QuantileTransformer: anything,
    preprocessing.SplineTransformer: lambda step: isinstance(step.knots, str),
    preprocessing.TargetEncoder: anything,
}


def require_per_column(step: Estimator) -> None:
    """Raise `Unsupported` unless a column's outputs ignore the other columns."""
    if type(step) not in PER_COLUMN or not PER_COLUMN[type(step)](step):
        raise Unsupported(f"the step {type(step).__name__} may mix its columns")


def trace(step: Estimator, n_inputs: int, n_outputs: int) -> Array:
    """Return the input column behind each output of a fitted per-column step."""
    in_place = keeps_columns(step) or type(step) is preprocessing.FunctionTransformer
    if in_place and n_outputs == n_inputs:
        return np.arange(n_inputs)
    sources = marked_sources(step, n_inputs) or []
    if len(sources) != n_outputs or any(len(each) != 1 for each in sources):
        raise Unsupported(f"{type(step).__name__} does not name its outputs' columns")
    return np.array([each.pop() for each in sources], dtype=np.intp)


def marked_sources(step: Estimator, n_inputs: int) -> Sources | None:
    """Ask a step to name its outputs from marked inputs, and read the marks."""
    unnamed = copy.copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    names = output_names(unnamed, [f"\0{j}\0" for j in range(n_inputs)]) or []
    sources = [set(map(int, _MARK.findall(name))) for name in names]
    return sources if any(sources) else None


def output_names(step: Estimator, inputs: list[str] | None = None) -> list[str] | None:
    """Return the names of a fitted step's outputs, if it has any."""
    try:
        return list(map(str, step.get_feature_names_out(inputs)))
    except (AttributeError, ValueError):  # it has no names, or insists on its own
        return None


def _is_cellwise(function: object) -> bool:
    return isinstance(function, np.ufunc) and function.nin == function.nout == 1
