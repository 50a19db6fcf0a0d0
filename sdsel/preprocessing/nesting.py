"""Looking into a user's estimator: whose it is, and which others it holds."""

import copy
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from sdsel.core.types import Estimator

#: The modules whose helper objects hold a fitted model.
_HOLDERS = ("sklearn.calibration", "sklearn.metrics")


def library_of(estimator: Estimator) -> str:
    """Name the package that gives an estimator its meaning, also through a subclass."""
    cls: type = type(estimator)
    return _library_of(cls)


def is_from_sklearn(estimator: Estimator) -> bool:
    """Tell whether an estimator's very class is one of scikit-learn's."""
    return type(estimator).__module__.startswith("sklearn.")


def is_a(estimator: object, names: Collection[str]) -> bool:
    """Do as ``isinstance`` does, but by name, so that no library is imported."""
    return any(cls.__name__ in names for cls in type(estimator).__mro__)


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


class ClonesEstimator:
    """Lets scikit-learn clone our estimators, whatever their ``estimator`` is."""

    estimator: Estimator

    def __sklearn_clone__(self) -> Any:
        if "catboost" not in map(library_of, parts_of(self.estimator)):
            return BaseEstimator.__sklearn_clone__(self)
        bare = copy.copy(self)
        bare.estimator = None
        return clone(bare).set_params(estimator=clone_estimator(self.estimator))


def replace_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change the models inside an estimator, its fitted parts and scorers included."""
    if (changed := change(value)) is not value:
        return changed
    if type(value) is tuple:
        return tuple(replace_parts(item, change) for item in value)
    if type(value) is list:
        value[:] = [replace_parts(item, change) for item in value]
    elif isinstance(value, dict):
        value.update({key: replace_parts(item, change) for key, item in value.items()})
    elif is_estimator(value) or type(value).__module__.startswith(_HOLDERS):
        replace_parts(vars(value), change)
    return value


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
