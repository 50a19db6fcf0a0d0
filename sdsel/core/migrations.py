"""The version of pickled state, and the steps that bring older state up to date.

To change what an object stores, add a function to `_MIGRATIONS`. It gets the names of
the object's class and bases, and changes the state in place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

State = dict[str, Any]
_KEY = "_sdsel_state_version"


def _from_unversioned(classes: set[str], state: State) -> None:
    """Upgrade what sdsel 0.1 stored."""
    if "SearchEstimator" in classes:
        state |= {"engine": "auto", "max_time": None}
    if "HoldOut" in classes:
        state["group_copies"] = True
    if "Assessment" in classes:
        unknown = np.full(len(state["feature_names"]), np.nan)
        state |= {"subsets": None, "mean_steps": unknown, "mean_gains": unknown}
    if "StepwiseSelector" in classes:
        state["shortlist"] = None
    if "_measure_" in state:
        in_sample = state.get("criterion") is not None
        # The default scorer followed from the estimator's type alone.
        default = "balanced_accuracy" if "best_error_" in state else "r2"
        scoring = state["criterion"] if in_sample else state["scoring"] or default
        state["scoring_"] = getattr(scoring, "__name__", str(scoring))
        state["_in_sample_"] = in_sample
        state["_n_splits_"] = None
    if (record := state.get("_record_")) is not None:
        record["owners"] = record.pop("unit_of")
        record["baseline"] = np.nan
        record["group_names"] = {}
        record["column_names"] = state.get("feature_names_in_")
        state["_estimator_"] = state["estimator"]
        if state["estimator"] is None and state["criterion"] is None:
            state["_estimator_"] = KNeighborsClassifier(n_neighbors=1)


#: Entry ``i`` takes state from version ``i`` to the next.
_MIGRATIONS: list[Callable[[set[str], State], None]] = [_from_unversioned]
STATE_VERSION = len(_MIGRATIONS)


class Versioned:
    """Pickles its attributes with a version, and opens every earlier one."""

    def __getstate__(self) -> State:
        return vars(self) | {_KEY: STATE_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_KEY, 0)
        if version > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored by a newer sdsel, with state "
                f"version {version}. This one reads up to {STATE_VERSION}: upgrade it."
            )
        for migrate in _MIGRATIONS[version:]:
            migrate({cls.__name__ for cls in type(self).__mro__}, state)
        vars(self).update(state)
