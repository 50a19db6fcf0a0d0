"""Following the columns that a pipeline puts out back to those that it was given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer

from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.rewriters import find_columns
from sdsel.preprocessing.stage import flatten
from sdsel.preprocessing.steps import Sources, marked_sources, output_names
from sdsel.tables.reading import column_labels


class Choice(NamedTuple):
    """Some columns of a table, and the names of all its columns."""

    names: list[str]
    columns: Array


def trace_back(steps: Sequence[Estimator], inputs: Sequence[Table]) -> Choice:
    """Find the columns behind the output of some fitted steps, which end in a selector.

    `inputs` is what each step was given. The trail ends at the original table, or at
    the output of a step that mixes its columns, as PCA does, or does not say.
    """
    position = len(steps) - 1
    columns = set(np.flatnonzero(steps[position].get_support()).tolist())
    while position and (sources := _sources(steps[position - 1], inputs[position - 1])):
        columns = set().union(*(sources[j] for j in columns))
        position -= 1
    names = output_names(steps[position - 1]) if position else None
    labels = column_labels(inputs[position]) or names
    return Choice(
        name_all(labels, inputs[position].shape[1]),
        np.array(sorted(columns), dtype=np.intp),
    )


def name_all(labels: Sequence[object] | None, count: int) -> list[str]:
    """Return the labels as text, or ``x0, x1, ...`` if there are none."""
    return list(map(str, labels)) if labels else [f"x{j}" for j in range(count)]


def _sources(step: Estimator, X: Table) -> Sources | None:
    if not isinstance(step, ColumnTransformer):
        return marked_sources(step, X.shape[1])
    sources: Sources = []
    for name, branch, key in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.stop > outputs.start:
            own: Sources = [{j} for j in find_columns(key, X).tolist()]
            for inner in flatten(branch):
                if (links := marked_sources(inner, len(own))) is None:
                    return None
                own = [set().union(*(own[j] for j in link)) for link in links]
            sources += own
    return sources
