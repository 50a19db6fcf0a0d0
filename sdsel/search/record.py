"""The compact record of a search, and the tables that are built from it.

A fitted selector stores the record, so it holds only built-ins and arrays.
"""

from typing import Any

import numpy as np

from sdsel.core.batches import KINDS, Additions, Batch, Removals
from sdsel.core.column_map import ColumnMap
from sdsel.core.types import Array
from sdsel.objective.scores import Scores
from sdsel.search.run import Run

Record = dict[str, Any]
#: The most column positions that a table spells out, at 8 bytes each.
_MOST_CELLS = 100_000_000
_MOVES = {Additions: "add", Removals: "remove"}
#: The moves whose row does not follow from the row before.
_FRESH_STARTS = ("start", "rank", "random")


def make_record(run: Run, n_columns: int, column_names: Any) -> Record:
    """Pack what a search has done so far."""
    plan, objective = run.plan, run.objective
    dtype = np.min_scalar_type(-len(plan.features) - 1)

    def pack(move: str, scores: Scores) -> tuple[Any, ...]:
        batch = scores.batch
        # With one split, the spread is not worth storing.
        std = scores.std.copy() if objective.n_splits > 1 else None
        positions = batch.base.astype(dtype), batch.items.astype(dtype)
        return move, type(batch).__name__, *positions, scores.mean.copy(), std

    return {
        "owners": plan.features.owners(n_columns),
        "column_names": column_names,
        "group_names": plan.group_names,
        "has_error": plan.problem.scoring.is_accuracy,
        "baseline": objective.baseline,
        "history": [pack(*step) for step in run.steps],
        "evaluations": [
            pack(_MOVES.get(type(s.batch), type(s.batch).__name__.lower()), s)
            for s in objective.evaluations
        ],
    }


def build_table(record: Record, part: str, *, subsets: bool = True) -> dict[str, Any]:
    """Spell out the history or the evaluations as equal-length columns."""
    features = ColumnMap.from_owners(record["owners"])
    names = name_features(record)
    changed: list[str | None] = []
    moves, batches, means, stds = [], [], [np.empty(0)], [np.empty(0)]
    for move, kind, base, items, mean, std in record[part]:
        batch = KINDS[kind](base.astype(np.intp), items.astype(np.intp))
        moves += [move] * len(mean)
        one_each = move in ("add", "remove", "rank", "prefix")
        last = batch.base[batch.items - 1] if move == "prefix" else batch.items
        changed += names[last].tolist() if one_each else [None] * len(mean)
        batches.append(features.translate(batch))
        means.append(mean)
        stds.append(np.where(np.isnan(mean), np.nan, 0.0) if std is None else std)
    sizes = np.concatenate([np.empty(0, dtype=np.intp), *(b.sizes() for b in batches)])
    table: dict[str, Any] = {"move": moves, "feature": changed}
    if subsets:
        if part == "evaluations" and sizes.sum() > _MOST_CELLS:
            raise ValueError(
                f"The {len(sizes):,} subsets hold {sizes.sum():,} positions, and the "
                f"limit is {_MOST_CELLS:,}. Pass subsets=False to get the other "
                "columns."
            )
        table["subset"] = _list_subsets(batches, len(record["owners"]))
    table |= {"n_features": sizes, "score": np.concatenate(means)}
    if part == "history":
        table["gain"] = _gains(table["score"], moves, record["baseline"])
    table["std"] = np.concatenate(stds)
    if record["has_error"]:
        table["error"] = 1 - table["score"]
    return table


def name_features(record: Record) -> Array:
    """Name each feature of a search: by its column, or as the user named its group."""
    features, labels = ColumnMap.from_owners(record["owners"]), record["column_names"]
    names = np.empty(len(features), dtype=object)
    columns_of = np.split(features.members, features.widths.cumsum()[:-1])
    for i, columns in enumerate(columns_of):
        parts = [f"x{j}" if labels is None else str(labels[j]) for j in columns[:3]]
        if len(columns) > 3:
            parts[2] = f"{len(columns) - 2} more"
        names[i] = record["group_names"].get(columns[0], " + ".join(parts))
    return names


def _list_subsets(batches: list[Batch], n_columns: int) -> list[tuple[int, ...]]:
    # Sharing one object per position keeps a wide table several times smaller.
    positions = np.arange(n_columns).astype(object)
    return [tuple(positions[np.sort(subset)]) for batch in batches for subset in batch]


def _gains(scores: Array, moves: list[str], baseline: float) -> Array:
    """Compare each row with the one before, or else with a constant prediction."""
    before = np.append(baseline, scores)[:-1]
    before[np.isin(moves, _FRESH_STARTS)] = baseline
    with np.errstate(invalid="ignore"):
        return np.asarray(scores - before)
