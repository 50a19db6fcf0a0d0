"""The rankers that suit each kind of model, which is what ``ranker="auto"`` means."""

from sklearn.base import is_regressor

from sdsel.core.types import Estimator
from sdsel.preprocessing.boosters import BOOSTERS
from sdsel.preprocessing.nesting import inner_estimators, library_of, parts_of

#: Each kind's rankers, with the standard errors by which another must beat each. A
#: smaller lead is mostly luck, and the favourite then does better on unseen rows.
_SUITED: dict[str, dict[str, float]] = {
    "linear regressor": {"lasso": 0},
    "linear classifier": {"lasso": 1, "boosting": 0},
    "trees": {"boosting": 1, "lasso": 0},
    "booster": {"boosting": 0},
    "other": {"f": 0, "relieff": 0, "nca": 2},
}
#: The same, for a list that the user gives.
LEADS = _SUITED["other"]
#: The packages that define the other kinds' classes, or their bases.
_TREES = "sklearn.tree", "sklearn.ensemble"
_LINEAR = "sklearn.linear_model", "sklearn.cross_decomposition"
#: After these steps, a linear model also sees the columns' interactions.
_EXPANSIONS = {"PolynomialFeatures", "PolynomialExpansion", "Nystroem", "RBFSampler"}


def suited_rankers(estimator: Estimator) -> dict[str, float]:
    """Go by the models inside any pipelines and wrappers, if they are of one kind."""
    kinds = set(map(_kind, _models_in(estimator)))
    if kinds == {"trees", "booster"}:
        return _SUITED["trees"]
    kind = kinds.pop()
    expands = any(type(part).__name__ in _EXPANSIONS for part in parts_of(estimator))
    return _SUITED["other" if kinds or (expands and "linear" in kind) else kind]


def _models_in(estimator: Estimator) -> list[Estimator]:
    if estimator is None or library_of(estimator) in BOOSTERS:
        return [estimator]
    if steps := getattr(estimator, "steps", None):
        return _models_in(steps[-1][1])
    inner = [
        part
        for name, part in inner_estimators(estimator)
        if hasattr(part, "predict") and name not in ("final_estimator", "init")
    ]
    return [model for part in inner for model in _models_in(part)] or [estimator]


def _kind(model: Estimator) -> str:
    modules = [base.__module__ for base in type(model).__mro__]
    if library_of(model) in BOOSTERS:
        return "booster"
    if any(module.startswith(_TREES) for module in modules):
        return "trees"
    linear = any(module.startswith(_LINEAR) for module in modules)
    if linear or getattr(model, "kernel", None) == "linear":
        return "linear regressor" if is_regressor(model) else "linear classifier"
    return "other"
