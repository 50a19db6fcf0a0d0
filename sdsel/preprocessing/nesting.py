"""Looking into a user's estimator: whose it is, and which others it holds."""

import copy
from collections.abc import Iterator
from functools import cache
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sdsel.core.types import Estimator


def library_of(estimator: Estimator) -> str:
    """Name the package that gives an estimator its meaning, also through a subclass."""
    cls: type = type(estimator)
    return _library_of(cls)


def is_estimator(value: Any) -> bool:
    """Tell whether a value is an estimator that is still to be fitted."""
    frozen = isinstance(value, type | FrozenEstimator)
    return hasattr(value, "get_params") and not frozen


def inner_estimators(estimator: Estimator) -> Iterator[tuple[str, Estimator]]:
    """Yield those that an estimator holds itself, each with its parameter's name."""
    for name, value in vars(estimator).items():
        if not name.startswith("_") and not name.endswith("_"):
            yield from ((name, inner) for inner in _estimators_in(value))


def parts_of(estimator: Estimator) -> Iterator[Estimator]:
    """Yield an estimator, and those inside it at any depth."""
    if is_estimator(estimator):
        yield estimator
        for _, inner in inner_estimators(estimator):
            yield from parts_of(inner)


def clone_estimator(estimator: Estimator) -> Estimator:
    """Clone, though scikit-learn cannot if a CatBoost parameter is a list or a dict."""
    made_anew = {
        id(part): type(part)(**part.get_params())
        for part in parts_of(estimator)
        if library_of(part) == "catboost"
    }
    return copy.deepcopy(estimator, made_anew) if made_anew else clone(estimator)


def _estimators_in(value: Any) -> Iterator[Estimator]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _estimators_in(item)
    elif is_estimator(value):
        yield value


@cache
def _library_of(cls: type) -> str:
    modules = [base.__module__ for base in cls.__mro__]
    packages = [module.partition(".")[0] for module in modules]
    for known in ("lightgbm", "xgboost", "catboost", "imblearn", "sdsel"):
        if known in packages:
            return known
    # Every estimator builds on these, so they do not make it one of scikit-learn's.
    common = ("sklearn.base", "sklearn.utils", "sklearn.callback")
    if any(m.startswith("sklearn.") and not m.startswith(common) for m in modules):
        return "sklearn"
    return packages[0]
