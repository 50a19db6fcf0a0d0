"""Reading what an estimator has requested through scikit-learn's metadata routing."""

from typing import Any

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
        routing = own.router
    return getattr(routing, method).requests.get(name, False)
