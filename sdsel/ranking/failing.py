"""Finding the features that an estimator cannot take.

One of them in a ranking would spoil every longer prefix, so they are ranked last.
The trials use no ranking, which would carry one split's rows into another's.
"""

import numpy as np

from sdsel.core.batches import NOTHING, Additions
from sdsel.core.types import Array
from sdsel.scoring.batch_scorer import BatchScorer


def find_failing(scorer: BatchScorer, fixed: Array, numeric: Array) -> Array:
    """Return the features that fail alone, or beside the first numeric one that works.

    `numeric` has a mark for each feature. An imputer, for one, takes dates until it
    has to put them into one array with numbers.
    """
    free = np.setdiff1d(np.arange(len(numeric)), fixed)
    alone = _fail_with(scorer, fixed, free)
    working = np.setdiff1d(free, alone)
    partner = working[numeric[working]][:1]
    others = np.setdiff1d(working, partner) if len(partner) else NOTHING
    return np.union1d(alone, _fail_with(scorer, np.append(fixed, partner), others))


def put_last(features: Array, order: Array) -> Array:
    """Move some features to the end of an order."""
    return order[np.argsort(np.isin(order, features), kind="stable")]


def _fail_with(scorer: BatchScorer, base: Array, features: Array) -> Array:
    """Try each feature with `base`. If all fail, none of them is to blame."""
    if len(features) < 2:
        return NOTHING
    fails = np.isnan(scorer.score(Additions(base, features))).any(axis=1)
    return NOTHING if fails.all() else features[np.flatnonzero(fails)]
