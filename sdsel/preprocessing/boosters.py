"""How LightGBM, XGBoost and CatBoost are asked to stop early, and given rows for it."""

from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from sdsel.core.parameters import is_real
from sdsel.core.types import Estimator, Table
from sdsel.preprocessing.nesting import is_a, library_of

Params = dict[str, Any]

BOOSTERS = ("catboost", "lightgbm", "xgboost")
_REQUESTS = {
    "lightgbm": "early_stopping early_stopping_round early_stopping_rounds "
    "n_iter_no_change",
    "xgboost": "early_stopping_rounds",
    "catboost": "early_stopping_rounds od_pval od_type od_wait use_best_model",
}
_CALLBACKS = ("EarlyStopping", "_EarlyStoppingCallback")
#: What LightGBM and XGBoost call an argument of ``fit`` for the rows that they watch.
_LIGHTGBM = {"sample_weight": "eval_sample_weight", "init_score": "eval_init_score"}
_XGBOOST = {
    "sample_weight": "sample_weight_eval_set",
    "base_margin": "base_margin_eval_set",
    "qid": "eval_qid",
}


def asks_to_stop(model: Estimator, params: Params) -> bool:
    """Tell whether a booster, or its ``fit``, is set to stop on rows that it lacks."""
    if (requests := _REQUESTS.get(library_of(model))) is None:
        return False
    given = model.get_params() | {n.rpartition("__")[2]: v for n, v in params.items()}
    if given.get("eval_fraction") or given.keys() & {"eval_set", "eval_X"}:
        return False
    return any(
        value > 0 if is_real(value) else value
        for value in map(given.get, requests.split())
    ) or any(is_a(callback, _CALLBACKS) for callback in given.get("callbacks") or ())


def watching(model: Estimator, y_fit: Any, X: Table, y: Any, params: Params) -> Params:
    """Return the arguments of ``fit`` that have a booster watch some rows."""
    if library_of(model) == "catboost":
        names = "cat_features text_features embedding_features baseline group_id"
        given = model.get_params() | params
        pool = {name: given.get(name) for name in names.split()}
        pool["weight"] = params.get("sample_weight")
        return {"eval_set": import_module("catboost").Pool(X, y, **pool)}
    names_of = _XGBOOST if library_of(model) == "xgboost" else _LIGHTGBM
    extra = {names_of[name]: [params[name]] for name in names_of.keys() & params}
    if names_of is _XGBOOST:  # it would print a line for each round
        return extra | {"eval_set": [(X, y)], "verbose": False}
    if is_classifier(model):
        extra["eval_class_weight"] = [model.class_weight]
    if not has_fit_parameter(model, "eval_X"):  # before 4.7
        return extra | {"eval_set": [(X, y)]}
    if is_classifier(model):  # it encodes the labels of y, but not those of eval_y
        y = np.searchsorted(np.unique(y_fit), y)
    return extra | {"eval_X": X, "eval_y": y}
