"""Writing features' names beside the points of a search, without overlaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdsel.core.types import Array
from sdsel.inspection.plotting import AS_TEXT

#: In points: the size of the letters, the width that a name needs, and its distance
#: from its marker.
_FONT_SIZE, _WIDTH, _OFFSET = 8, 9.5, 9


def label_steps(
    ax: Any, points: Array, labels: Sequence[str], chosen: int, above: bool | None
) -> list[Any]:
    """Name as many (size, value) points as there is room for, and return the texts.

    The `chosen` size comes first, and then the largest changes. Each name stands
    upright, on the side that has more space unless `above` says which.
    """
    ax.autoscale_view()
    across, up = (ax.transData - ax.transAxes).transform(points).T
    across = across * ax.bbox.width * 72 / ax.figure.dpi
    change = np.nan_to_num(abs(np.diff(points[:, 1], prepend=np.inf)))
    shown: list[int] = []
    for i in np.lexsort((-change, points[:, 0] != chosen)):
        if np.isfinite(up[i]) and (abs(across[shown] - across[i]) > _WIDTH).all():
            shown.append(i)
    return [
        _write(ax, labels[i], points[i], above=up[i] < 0.5 if above is None else above)
        for i in sorted(shown)
    ]


def _write(ax: Any, label: str, point: Array, *, above: bool) -> Any:
    return ax.annotate(
        label,
        tuple(point),
        xytext=(0, _OFFSET if above else -_OFFSET),
        textcoords="offset points",
        rotation=90,
        ha="center",
        va="bottom" if above else "top",
        fontsize=_FONT_SIZE,
        in_layout=False,
        **AS_TEXT,
    )
