"""Turning a split and an ``SVC``'s settings into what the solver works on."""

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import SplitData
from sdsel.engines.svm.arrays import AUTO, SCALE, Data
from sdsel.engines.svm.model import SVMModel
from sdsel.engines.svm.workspace import Workspaces

_MAX_STEPS = 10**8
#: Squares of values from the inverse of this up to this stay well within float32.
_ORDINARY = 1e10


def prepare(
    model: Estimator, labels: Array, split: SplitData, workspaces: Workspaces
) -> SVMModel:
    """Build the model of a split. `labels` are what the class codes stand for."""
    classes, codes = np.unique(split.y, return_inverse=True)
    bounds = model.C * _weights(model, labels[classes], codes, split.sample_weight)
    rows = np.flatnonzero(bounds > 0)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    sizes = np.bincount(codes[rows], minlength=len(classes))
    if not sizes.all():  # libsvm has no sound answer for a class without weight
        raise Unsupported("a class has no weight")

    # Rows without weight take no part in the fit, but gamma="scale" counts them.
    columns, moments = _centre(split)
    columns = columns.take(np.r_[rows, len(codes) : columns.shape[1]], axis=1)
    dtype = np.float32 if _suits_float32(model, columns, bounds) else np.float64
    data = Data(
        columns=np.ascontiguousarray(columns, dtype),
        starts=np.r_[0, sizes.cumsum()],
        bounds=bounds[rows],
        weighted=bool(bounds[rows].min() < bounds.max()),
        moments=moments,
        linear=bool(model.kernel == "linear"),
        gamma=float({"scale": SCALE, "auto": AUTO}.get(model.gamma, model.gamma)),
        tol=float(model.tol),
        max_steps=_MAX_STEPS,
    )
    return SVMModel(data, classes, model.break_ties, workspaces)


def _weights(
    model: Estimator, labels: Array, codes: Array, sample_weight: Array | None
) -> Array:
    """Weigh each row. ``SVC`` balances classes by their counts, whatever rows weigh."""
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight
    if model.class_weight is None:
        return weights
    try:
        factors = compute_class_weight(
            model.class_weight, classes=labels, y=labels[codes]
        )
    except (TypeError, ValueError):  # a refit raises it again, where it is reported
        raise Unsupported("class_weight does not suit the classes") from None
    return np.asarray(weights * factors[codes])


def _centre(split: SplitData) -> tuple[Array, Array]:
    """Return the centred columns of all rows, and `Data.moments`."""
    train = split.table.take(split.train, axis=0)
    validation = split.validation_table.take(split.validation, axis=0)
    # The mean of a constant column must be that constant, however sums round.
    means = train.mean(axis=0).clip(train.min(axis=0), train.max(axis=0))
    train -= means
    validation -= means
    variances = np.einsum("ij,ij->j", train, train) / len(train)
    squares = np.einsum("ij,ij->j", validation, validation) / len(validation)
    moments = np.array([means, variances, np.maximum(variances, squares)])
    return np.hstack([train.T, validation.T]), moments


def _suits_float32(model: Estimator, columns: Array, bounds: Array) -> bool:
    """Tell whether float32's errors in a residual are sure to stay under `tol`."""
    reach = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    reach = reach[reach > 0]
    if model.kernel == "linear" or (abs(np.log(reach)) > np.log(_ORDINARY)).any():
        return False
    # The errors of kernel values add up like a random walk. That of a row grows with
    # its distance from the centre in kernel widths, which "scale" keeps under sqrt(n).
    gamma = {"scale": 0, "auto": 1}.get(model.gamma, model.gamma)
    widths = np.sqrt(gamma) * reach.max(initial=0)
    error = np.finfo(np.float32).epsneg * max(np.sqrt(len(bounds)), widths)
    return bool(3 * error * bounds.max() < model.tol)
