"""The notebook view of a search's steps."""

from typing import Any

import numpy as np

from sdsel.core import html
from sdsel.core.messages import number_format
from sdsel.core.types import Array
from sdsel.search.record import Record, build_table


def show_steps(record: Record, support: Array, score: float, measure: str) -> str:
    """Tabulate which feature each step moved, and what that gained.

    `support` and `score` are those of the result, whose rows are highlighted.
    """
    ranks = record["history"][0][0] == "rank"
    steps = build_table(record, "history", subsets=ranks)
    if not any(name is not None for name in steps["feature"]):
        return ""
    order = np.arange(len(steps["move"])) + (steps["move"][0] != "start")
    columns = [html.numbers("rank" if ranks else "step", order, "d")]
    if ranks:
        columns.append(html.names("feature", steps["feature"]))
        marked = [support[list(subset)].all() for subset in steps["subset"]]
        note = "Each feature is scored alone. The chosen ones are highlighted."
    else:
        columns += [
            html.texts("move", steps["move"]),
            html.names("feature", steps["feature"]),
            html.numbers("size", steps["n_features"], "d"),
        ]
        matches = (steps["n_features"] == support.sum()) & (steps["score"] == score)
        marked = matches & (matches.cumsum() == 1)
        note = "The step that reached the result is highlighted."
    if steps["move"][0] == "prefix":
        note = f"Each step keeps the ranking up to the feature named. {note}"
    against = "a constant prediction" if ranks else "the step before"
    if not ranks and np.isfinite(steps["gain"][0]):
        against += ", or at first on a constant prediction"
    table = html.table(columns + _figures(steps, measure), {*np.flatnonzero(marked)})
    return table + html.paragraph(
        f"{note} The gain is the improvement on {against}.", note=True
    )


def _figures(steps: dict[str, Any], measure: str) -> list[html.Column]:
    values = steps.get("error", steps["score"])
    form = number_format(values)
    return [
        html.numbers(measure, values, form),
        html.numbers("gain", steps["gain"], f"+z{form}"),
        html.bars(steps["gain"]),
    ]
