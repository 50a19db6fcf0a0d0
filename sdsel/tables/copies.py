"""Finding the copies of a row, as oversampling or a careless join leaves them.

A model that has trained on one copy recognises the other in any column, so noise
looks predictive. But rows of a few yes-or-no answers are equal by chance, and then a
new row will often equal a training row too. So a table has copies only if rows repeat
that chance would hardly ever repeat. The thresholds are judgements, which the tests
hold against tables of both kinds.
"""

import numpy as np
from scipy import sparse

from sdsel.core.limits import blocks, count_blocks
from sdsel.core.types import Array, Table
from sdsel.tables.fingerprints import as_comparable, find_equals, fingerprints, repeats

#: Neighbouring columns are judged together, in at most this many parts.
_N_PARTS = 8
#: A row is unusual if chance would give it fewer equals than this.
_UNUSUAL = 0.02
#: Unusual rows must repeat this many times more often than chance explains.
_BEYOND_CHANCE = 20
#: A table is few-valued if no column has more values than this in a sample of rows.
_FEW_VALUES, _SAMPLE_ROWS = 16, 1000
#: There, a few repeated rows in all prove nothing. Nor do many repeats of each row,
#: as then every combination that can occur has been seen.
_FEW_REPEATS, _MANY_REPEATS = 10, 8
_ID_SAMPLE_ROWS = 64


def find_copies(X: Table) -> Array | None:
    """Label the rows from 0 so that copies share a label. None if there are none.

    Rows that are equal by chance are no copies, and keep labels of their own.
    """
    X = without_ids(as_comparable(X))
    if min(X.shape) < 2 or (equals := find_equal_rows(X)) is None:
        return None
    distinct = np.flatnonzero(counts := np.bincount(equals))
    counts, rows = counts[distinct], X[distinct]
    sample = rows[:: len(distinct) // _SAMPLE_ROWS + 1]
    few_valued = _count_values(sample) <= _FEW_VALUES
    if few_valued and counts.mean() >= _MANY_REPEATS:
        return None
    spans = blocks(X.shape[1], count_blocks(X.shape[1], _N_PARTS))
    parts = np.array([fingerprints(rows[:, span], span.start) for span in spans])
    if_independent = _equals_if_independent(parts)
    chance = np.maximum(if_independent, _equals_by_near_misses(parts))
    # A row that fills most of the table is a default, such as all zeros.
    repeated = (counts > 1) & (counts <= len(equals) / 2)
    unusual = chance < _UNUSUAL
    extra = counts[repeated & unusual] - 1
    # Each pair of equals is expected by both its rows, but makes one repeated row.
    if len(extra) <= _BEYOND_CHANCE * chance[unusual].sum() / 2:
        return None
    if few_valued and extra.sum() <= _FEW_REPEATS:
        return None
    copied = np.isin(equals, distinct[repeated & (if_independent < 1)])
    # Numbered by position, so that the splits don't depend on the columns' units.
    originals = np.where(copied, equals, np.arange(len(equals)))
    return np.unique(originals, return_inverse=True)[1]


def find_equal_rows(X: Table) -> Array | None:
    """Return for each row the first that equals it, or None if all rows differ."""
    equals = find_equals(X)
    return None if (equals == np.arange(len(equals))).all() else equals


def without_ids(X: Table) -> Table:
    """Drop the columns that give each row its own whole number, as an index does."""
    if sparse.issparse(X) or X.dtype.kind == "b":
        return X
    sample = X[:_ID_SAMPLE_ROWS]
    whole = np.flatnonzero((sample == np.round(sample)).all(axis=0))
    untied = whole[np.diff(np.sort(sample[:, whole], axis=0), axis=0).all(axis=0)]
    ids = [j for j in untied if not len(repeats(X[:, j]))]
    return np.delete(X, ids, axis=1) if 0 < len(ids) < X.shape[1] else X


def _equals_if_independent(parts: Array) -> Array:
    """Estimate how many equals chance gives each distinct row, if parts are unrelated.

    `parts` is (part, row), the fingerprints of runs of columns. If ``m`` of the ``n``
    rows agree with a row in some part, a new one does so with the chance ``m / n``. So
    the row can expect ``n`` times the product of those chances.
    """
    n_rows = parts.shape[1]
    expected = np.full(n_rows, float(n_rows))
    for agreeing in map(_count_others, parts):
        # A value seen once counts as seen again, unless nearly every value is new.
        least = _UNUSUAL if (agreeing == 0).mean() > 0.9 else 1
        expected *= agreeing.clip(min=least) / n_rows
    return expected


def _equals_by_near_misses(parts: Array) -> Array:
    """Estimate the same for related columns, which make equals and near misses alike.

    Take some columns, in which a row agrees with ``m`` others. Its near misses agree
    with it in all but those. Such a row would have agreed in them too with the odds
    ``m / (n - m)``, so that many equals are expected for each near miss. The columns
    tried are each part, and the first 2, 4 and 6 parts; the highest estimate stands.
    """
    n_rows, whole = parts.shape[1], parts.sum(axis=0)
    expected = np.zeros(n_rows)
    for keys in [*parts, *parts.cumsum(axis=0)[1:-1:2]]:
        agreeing, near_misses = _count_others(keys), _count_others(whole - keys)
        expected = np.maximum(expected, near_misses * agreeing / (n_rows - agreeing))
    return expected


def _count_others(keys: Array) -> Array:
    """Count for each key the others that equal it."""
    _, labels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[labels] - 1.0)


def _count_values(X: Table) -> int:
    """Count the different values in the most varied column, or in a sparse matrix."""
    columns = [X.data] if sparse.issparse(X) else X.T
    return max(len(np.unique(column)) for column in columns)
