"""The two 32-bit words into which a small node is packed.

An *entry* stands for a training row. Its *place* numbers its class among those in the
node. A validation row's entry is only its number::

    bit  31  30    27  26     22  21                 0
        | 0 | weight  |  place   |        row         |

A *tally* has the weights at four places, so that one addition adds them all. A node
weighs at most 127, so no byte carries into the next, or reaches the sign::

    bit  31       24  23       16  15        8  7         0
        |  place 3   |  place 2   |  place 1   |  place 0  |

Places 4 to 7 go in a second tally, and so on. The functions work on vectors too.
"""

from typing import Any

from sdsel.kernels.compiled import inlined

_PLACE_SHIFT, _WEIGHT_SHIFT = 22, 27
#: What an entry can hold, and the most that a node may weigh.
LAST_ROW, LAST_PLACE, MOST_ROW_WEIGHT, MOST_WEIGHT = 2**_PLACE_SHIFT - 1, 31, 15, 127
PER_TALLY = 4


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
    return (entry >> _PLACE_SHIFT) & LAST_PLACE


@inlined
def weight_of(entry: Any) -> Any:
    """Return an entry's weight."""
    return entry >> _WEIGHT_SHIFT


@inlined
def make_tally(place: Any, weight: Any) -> Any:
    """Return the tally that has a weight at one place."""
    return weight << (8 * (place & PER_TALLY - 1))


@inlined
def weight_at(tally: Any, place: int) -> Any:
    """Return what a tally has at one place."""
    return (tally >> (8 * (place & PER_TALLY - 1))) & 255
