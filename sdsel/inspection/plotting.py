"""What the displays share."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np

from sdsel.core.types import Array


class Display:
    """A plot that keeps its axes and figure, as scikit-learn's displays do."""

    def _axes(self, ax: Any, **figure: Any) -> Any:
        """Return the axes given, or new ones, and note them."""
        if ax is None:
            _, ax = pyplot().subplots(**{"layout": "constrained", **figure})
        self.ax_ = ax
        self.figure_ = np.ravel(ax)[0].figure
        return ax


def pyplot() -> Any:
    """Import matplotlib, which is optional and slow to import."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which sdsel's extra 'plot' installs."
        ) from error
    return pyplot


def shorten(names: Iterable[object], width: int = 36) -> list[str]:
    """Make users' names short lines that stay distinct. Draw them with `AS_TEXT`."""
    texts = [" ".join(str(name).split()) for name in names]
    if len(set(texts)) > 1 and max(map(len, texts)) > width:
        # Keep a few characters around the part in which they differ.
        head = max(_shared_start(texts) - 8, 0)
        tail = max(_shared_start([text[::-1] for text in texts]) - 4, 0)
        before, after = "…" * bool(head), "…" * bool(tail)
        texts = [before + text[head : len(text) - tail] + after for text in texts]
    half = width // 2
    short = [t if len(t) <= width else f"{t[:half]}…{t[1 - half :]}" for t in texts]
    counts = Counter(short)
    return [s if counts[s] == 1 else t for s, t in zip(short, texts, strict=True)]


def _shared_start(texts: list[str]) -> int:
    columns = zip(*texts, strict=False)
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, columns)))


def label_frequencies(
    ax: Any, frequency: Array, names: Array, shown: Array, stability: float
) -> None:
    """Label horizontal bars of how often the columns `shown` were chosen."""
    ax.set_yticks(np.arange(len(shown)), shorten(names[shown]), **AS_TEXT)
    ax.set(xlim=(0, 1), ylim=(max(len(shown), 5) - 0.4, -0.6))
    n_chosen = np.count_nonzero(frequency)
    top = f", top {len(shown)} shown" if len(shown) < n_chosen else ""
    ax.set_title(
        f"{n_chosen} of {len(names)} features ever chosen{top}\n"
        f"stability {stability:z.2f}",
        fontsize="medium",
    )


def restyle(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Override our properties with the user's, which may have matplotlib's aliases."""
    aliases = {
        "lw": "linewidth",
        "linewidths": "linewidth",
        "ls": "linestyle",
        "ms": "markersize",
        "c": "color",
    }
    overridden = {aliases.get(name, name) for name in given}
    ours = {name: value for name, value in defaults.items() if name not in overridden}
    return ours | given


#: Text properties that keep matplotlib from reading a name as mathematics.
AS_TEXT = {"parse_math": False, "usetex": False}
#: The properties of a legend that stands above its axes.
ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
