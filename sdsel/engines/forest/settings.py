"""What scikit-learn's settings for trees and forests come to on one split."""

import math
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.utils import compute_class_weight

from sdsel.core.parameters import is_whole
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import SplitData
from sdsel.engines.forest.arrays import Rules
from sdsel.engines.forest.packing import LAST_ROW, MOST_WEIGHT

#: `Rules.rounding` for sums in float32 and in float64.
SINGLE_ROUNDING, _DOUBLE_ROUNDING = 1e-6, 1e-12


def weigh_rows(model: Estimator, split: SplitData, classes: Array | None) -> Array:
    """Multiply the training rows' weights by those of their classes."""
    given = split.sample_weight
    weights = np.ones(len(split.train)) if given is None else given
    class_weight = getattr(model, "class_weight", None)
    if classes is None or class_weight is None or _balances_each_sample(model):
        return weights
    present, codes = np.unique(split.y, return_inverse=True)
    if isinstance(class_weight, dict):
        labels = classes[present]
        factors = compute_class_weight(class_weight, classes=labels, y=labels)
    else:
        # A forest balances the classes' weights, and a single tree their counts.
        totals = np.bincount(codes, given if hasattr(model, "bootstrap") else None)
        with np.errstate(divide="ignore"):
            factors = totals.sum() / (len(present) * totals)
    with np.errstate(invalid="ignore"):
        return np.asarray(weights * factors[codes])


def _balances_each_sample(model: Estimator) -> bool:
    class_weight = getattr(model, "class_weight", None)
    return bool(class_weight == "balanced_subsample" and model.bootstrap)


def make_rules(model: Estimator, seed: int, weights: Array, n_columns: int) -> Rules:
    """Resolve the settings for training rows with these weights, including zeros."""
    n_rows = len(weights)
    leaf = _count_rows(model.min_samples_leaf, n_rows)
    extra = isinstance(model, ExtraTreesClassifier | ExtraTreesRegressor)
    return Rules(
        seed=seed,
        n_trees=int(getattr(model, "n_estimators", 1)),
        n_draws=_count_draws(model, weights),
        balance_each_sample=_balances_each_sample(model),
        regression=model.criterion == "squared_error",
        entropy=model.criterion in ("entropy", "log_loss") or None,
        random_cuts=extra or getattr(model, "splitter", "best") == "random",
        max_depth=int(min(model.max_depth or n_rows, n_rows)),
        min_samples_split=max(_count_rows(model.min_samples_split, n_rows), 2 * leaf),
        min_samples_leaf=leaf,
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        rounding=_DOUBLE_ROUNDING,
        # A histogram has a cost in proportion to the number of ranks.
        most_pairwise=max(48, math.isqrt(n_rows // 2)),
        most_small=0,
        column_mask=2 ** n_columns.bit_length() - 1,
    )


def _count_rows(setting: Any, n_rows: int) -> int:
    rows = setting if is_whole(setting) else math.ceil(setting * n_rows)
    return int(min(rows, n_rows + 1))


def _count_draws(model: Estimator, weights: Array) -> int:
    if not getattr(model, "bootstrap", False):
        return 0
    if model.max_samples is None:
        return len(weights)
    if is_whole(model.max_samples):
        return int(model.max_samples)
    return max(int(model.max_samples * weights.sum()), 1)


def count_features(max_features: Any, sizes: Array) -> Array:
    """Return how many columns a node draws, for subsets of these sizes."""
    if max_features is None:
        counts = sizes
    elif isinstance(max_features, str):
        counts = np.sqrt(sizes) if max_features == "sqrt" else np.log2(sizes)
    elif is_whole(max_features):
        counts = np.minimum(sizes, min(max_features, 2**31))
    else:
        counts = max_features * sizes
    return np.asarray(np.maximum(counts, 1), dtype=np.int32)


def adapt_to_rows(rules: Rules, weights: Array, targets: Array, n_values: int) -> Rules:
    """Turn on the shortcuts that whole weights allow, given the rows that have weight.

    Sums of small whole weights are exact in float32, which doubles the speed of
    vectors. Near ties are not, so the trees must be too random for those to matter.
    """
    if rules.balance_each_sample or not (rules.n_draws or np.ptp(weights) == 0):
        return rules
    if len(weights) <= LAST_ROW and n_values < 2**31:
        # Trying every cut takes the square of the rows for every four classes.
        most = 32 if targets[-1] > 8 and not rules.regression else 48
        rules = rules._replace(most_small=MOST_WEIGHT if rules.random_cuts else most)
    total = float(rules.n_draws or len(weights))
    in_range = total <= 2**20 and np.ptp(targets) * total**1.5 < 1e18
    if in_range and (rules.n_draws or rules.random_cuts) and not rules.entropy:
        return rules._replace(rounding=SINGLE_ROUNDING)
    return rules
