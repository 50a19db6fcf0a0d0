"""The two 32-bit words into which a small node is packed.

An *entry* stands for a training row. Its *place* numbers its class among those in the
node. A validation row's entry is only its number::

    bit  31  30       24  23   22  21                 0
        | 0 |   weight   | place  |        row         |

A *tally* has the weight of the class at each place, so that one addition adds them all.
A node weighs at most 127, so no byte carries into the next, or reaches the sign::

    bit  31       24  23       16  15        8  7         0
        |  place 3   |  place 2   |  place 1   |  place 0  |

If leaves have a least size, the top byte counts the rows instead, and a small node has
at most three classes. The functions that take `Any` work on vectors too.
"""

from typing import Any

from sdsel.engines.forest.arrays import Rules
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import lowest_bit

_PLACE_SHIFT, _WEIGHT_SHIFT = 22, 24
LAST_ROW, MOST_WEIGHT = 2**_PLACE_SHIFT - 1, 127
#: The place in a tally at which rows are counted.
COUNT = 3


@inlined
def make_entry(row: Any, place: Any, weight: Any) -> Any:
    """Pack a training row."""
    return row | place << _PLACE_SHIFT | weight << _WEIGHT_SHIFT


@inlined
def row_of(entry: Any) -> Any:
    """Return an entry's row number."""
    return entry & LAST_ROW


@inlined
def place_of(entry: Any) -> Any:
    """Return the place of an entry's class."""
    return (entry >> _PLACE_SHIFT) & 3


@inlined
def weight_of(entry: Any) -> Any:
    """Return an entry's weight."""
    return entry >> _WEIGHT_SHIFT


@inlined
def make_tally(place: Any, weight: Any) -> Any:
    """Return the tally that has a weight at one place."""
    return weight << (8 * place)


@inlined
def weight_at(tally: Any, place: int) -> Any:
    """Return what a tally has at one place."""
    return (tally >> (8 * place)) & 255


@inlined
def without_count(rules: Rules, tally: Any) -> Any:
    """Keep only the classes' weights."""
    return tally & (make_tally(COUNT, 1) - 1 if rules.min_samples_leaf > 1 else -1)


@inlined
def total_weight(tally: int) -> Any:
    """Add up the places. The product has the sum of all four in its fourth byte."""
    return weight_at(tally * 0x01010101, 3)


@inlined
def is_pure(tally: int) -> bool:
    """Tell whether the first place that has weight is also the last."""
    first = int(lowest_bit(tally)) // 8
    return tally >> (8 * first) < 256
