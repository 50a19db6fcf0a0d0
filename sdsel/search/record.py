"""The compact record of a search, and the tables that are built from it.

A fitted selector stores the record, so it holds only built-ins and arrays.
"""

from typing import Any

import numpy as np

from sdsel.core.batches import KINDS, Additions, Removals
from sdsel.evaluation.scores import Scores
from sdsel.evaluation.units import Units
from sdsel.search.run import Run

Record = dict[str, Any]
#: The most column positions that a table spells out, at 8 bytes each.
_MOST_CELLS = 100_000_000
_MOVES = {Additions: "add", Removals: "remove"}


def make_record(run: Run, *, has_error: bool) -> Record:
    """Pack what a search has done so far."""
    units = run.objective.units
    dtype = np.min_scalar_type(-len(units) - 1)

    def pack(move: str, scores: Scores) -> tuple[Any, ...]:
        batch = scores.batch
        # With one split, the spread is not worth storing.
        std = scores.std.copy() if run.objective.n_splits > 1 else None
        positions = batch.base.astype(dtype), batch.items.astype(dtype)
        return move, type(batch).__name__, *positions, scores.mean.copy(), std

    return {
        "unit_of": units.unit_of,
        "has_error": has_error,
        "history": [pack(*step) for step in run.steps],
        "evaluations": [
            pack(_MOVES.get(type(s.batch), type(s.batch).__name__.lower()), s)
            for s in run.objective.evaluations
        ],
    }


def build_table(record: Record, part: str, *, subsets: bool = True) -> dict[str, Any]:
    """Spell out the history or the evaluations as equal-length columns."""
    units = Units(record["unit_of"])
    moves, batches, means, stds = [], [], [np.empty(0)], [np.empty(0)]
    for move, kind, base, items, mean, std in record[part]:
        moves += [move] * len(mean)
        batches.append(
            units.translate(KINDS[kind](base.astype(np.intp), items.astype(np.intp)))
        )
        means.append(mean)
        stds.append(np.where(np.isnan(mean), np.nan, 0.0) if std is None else std)
    sizes = np.concatenate([np.empty(0, dtype=np.intp), *(b.sizes() for b in batches)])
    table: dict[str, Any] = {"move": moves}
    if subsets:
        if part == "evaluations" and sizes.sum() > _MOST_CELLS:
            raise ValueError(
                f"The {len(sizes):,} subsets hold {sizes.sum():,} positions, and the "
                f"limit is {_MOST_CELLS:,}. Pass subsets=False to get the other "
                "columns."
            )
        # Sharing one object per position keeps a wide table several times smaller.
        positions = np.arange(len(units.unit_of)).astype(object)
        table["subset"] = [
            tuple(positions[np.sort(s)]) for batch in batches for s in batch
        ]
    table |= {
        "n_features": sizes,
        "score": np.concatenate(means),
        "std": np.concatenate(stds),
    }
    if record["has_error"]:
        table["error"] = 1 - table["score"]
    return table
