"""What the displays share."""

from typing import Any

import numpy as np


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


def literal(name: object, width: int = 36) -> str:
    """Shorten a user's name to one line. Draw it with `AS_TEXT`."""
    text = " ".join(str(name).split())
    half = width // 2
    return text if len(text) <= width else f"{text[:half]}…{text[1 - half :]}"


#: Text properties that keep matplotlib from reading a name as mathematics.
AS_TEXT = {"parse_math": False, "usetex": False}
