"""The *units* that a search adds and removes: single columns, or groups of them."""

import numpy as np

from sdsel.core.batches import Batch, Prefixes, Subsets
from sdsel.core.types import Array


class Units:
    """A numbering of units, given each column's unit, or -1 if it is left out."""

    def __init__(self, unit_of: Array) -> None:
        self.unit_of = unit_of
        n_left_out = np.count_nonzero(unit_of < 0)
        self._columns: Array = np.argsort(unit_of, kind="stable")[n_left_out:]
        self.widths = np.bincount(unit_of[self._columns])
        self._starts = np.cumsum(self.widths) - self.widths
        self.grouped = len(self.widths) < len(self._columns)

    def __len__(self) -> int:
        return len(self.widths)

    def columns(self, units: Array) -> Array:
        """Return the columns of some units, in the units' order."""
        if not self.grouped:
            return self._columns[units]
        widths = self.widths[units]
        shifts = np.repeat(self._starts[units] - (np.cumsum(widths) - widths), widths)
        return np.asarray(self._columns[shifts + np.arange(len(shifts))])

    def containing(self, columns: Array) -> Array:
        """Return the distinct units of some columns, in the columns' order."""
        return np.array(
            list(dict.fromkeys(self.unit_of[columns].tolist())), dtype=np.intp
        )

    def translate(self, batch: Batch) -> Batch:
        """Ask the same question about columns, of the same kind where there is one."""
        if len(self.widths) == len(self.unit_of):
            return batch
        if isinstance(batch, Prefixes):
            sizes = np.cumsum(self.widths[batch.base])[batch.items - 1]
            return Prefixes(self.columns(batch.base), sizes)
        if self.grouped:
            return Subsets.of([self.columns(subset) for subset in batch])
        items = np.where(batch.items < 0, -1, self._columns[batch.items])
        return type(batch)(self._columns[batch.base], items)
