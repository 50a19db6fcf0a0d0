"""Which metadata an estimator takes, with scikit-learn's routing on or off."""

import inspect
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from sdsel.core.types import Estimator


def request_of(estimator: Estimator, method: str, name: str) -> Any:
    """Return True, False, an alias, or None if the user has not said.

    A method that has no such parameter declines it.
    """
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        own = dict(routing).get("$self_request")
        if own is None:
            return True if routing.consumes(method, [name]) else None
        if name not in getattr(own.router, method).requests:  # as in our selectors
            routing.route_params(caller=method, params={name: 0})  # raises if unsaid
            return bool(routing.consumes(method, [name]))
        routing = own.router
    return getattr(routing, method).requests.get(name, False)


def is_routing() -> bool:
    """Tell whether metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def weights_for(estimator: Estimator, weights: Any) -> dict[str, Any]:
    """Return the argument of ``fit`` that takes weights to a model, if it takes any."""
    if weights is None:
        return {}
    if is_routing():  # if nobody has asked for them, routing raises its own error
        declined = request_of(estimator, "fit", "sample_weight") is False
        return {} if declined else {"sample_weight": weights}
    if hasattr(estimator, "steps"):
        name, model = estimator.steps[-1]
        return {f"{name}__{key}": weights for key in weights_for(model, weights)}
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters or getattr(estimator, "takes_weights", False):
        return {"sample_weight": weights}
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return {}
    # A wrapper hands its keyword arguments on.
    inner = getattr(estimator, "regressor", getattr(estimator, "estimator", None))
    return {"sample_weight": weights} if inner is None else weights_for(inner, weights)


def require_only_weights(params: dict[str, Any], owner: object) -> None:
    """Refuse other arguments of ``fit`` than weights, for when routing is off."""
    if others := [name for name in params if name != "sample_weight"]:
        raise ValueError(
            f"Passing {', '.join(others)} to {type(owner).__name__}.fit needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
