"""Adding up the trees' predictions, and ending a vote whose winner is certain."""

import numpy as np

from sdsel.core.types import Array
from sdsel.kernels.compiled import inlined


@inlined
def add_vote(votes: Array, rows: Array, n_train: int, label: int, vote: float) -> None:
    """Add a leaf's prediction to one subset's votes, for some validation rows."""
    for position in range(len(rows)):
        votes[np.uint64(rows[position] - n_train), np.uint64(label)] += vote


@inlined
def close_votes(votes: Array, undecided: Array, n_remaining: int) -> None:
    """Mark the rows whose leading class the remaining trees cannot overtake."""
    for member in range(len(votes)):
        for row in range(votes.shape[1]):
            if undecided[member, row]:
                most = second = 0.0
                for label in range(votes.shape[2]):
                    vote = votes[member, row, label]
                    most, second = max(most, vote), max(second, min(most, vote))
                undecided[member, row] = most - second < n_remaining + 0.5
