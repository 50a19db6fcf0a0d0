"""The two ways to tally a fold's queries: through a tree, or from all distances."""

import numpy as np

from sdsel.core.compiled import kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    BRANCH,
    LEAF,
    PREFIX,
    REMOVE,
    Ballot,
    Lanes,
    Piles,
    Points,
    Sieve,
    Tree,
)
from sdsel.engines.neighbors.sieve import (
    FAR,
    ZERO,
    drop_beyond,
    extend_prefixes,
    load_query,
    measure_leaf,
    next_box,
    pass_rows,
    rank_boxes,
    sweep,
    tighten,
)
from sdsel.engines.neighbors.votes import TIE, decide, search_pile, vote

#: The rows to try first, as a share of the previous query's reach.
_FIRST_TRY = np.float32(0.7)
_JUST_OVER = np.float32(1.01)


@kernel
def vote_in_tree(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    ballot: Ballot,
    selves: Array,
    first: int,
    last: int,
    sieve: Sieve,
) -> None:
    """Tally some queries, in tree order. Each ignores its position in `selves`.

    Boxes are visited nearest first, so the first one beyond reach ends the search.
    """
    removing, n_branches, n_terms = (
        lanes.mode == REMOVE,
        len(tree.boxes),
        len(tree.columns),
    )
    # For one subset the shared distance is the distance, so the least is all it takes.
    alone = ballot.k == 1 and lanes.mode == PREFIX and tree.n_shared == n_terms
    reach = FAR
    for position in range(first, last):
        query, own = tree.query_order[position], selves[position]
        load_query(points, tree, lanes, query, sieve)
        guess, reach, n_passed, branch_floor = reach * _FIRST_TRY, FAR, 0, 0
        sieve.branches[0] = 0
        if n_branches > 1:
            rank_boxes(
                tree.branch_boxes, 0, n_branches, removing, sieve, sieve.branches
            )
        while True:
            branch, branch_floor = next_box(sieve.branches, branch_floor, reach)
            if branch < 0:
                break
            n_leaves, floor = len(tree.leaves) - branch * BRANCH, 0
            rank_boxes(tree.boxes, branch, n_leaves, removing, sieve, sieve.leaves)
            while True:
                slot, floor = next_box(sieve.leaves, floor, reach)
                if slot < 0:
                    break
                leaf = np.uintp(branch * BRANCH + slot)
                start = tree.starts[leaf]
                size = tree.starts[leaf + np.uintp(1)] - start
                if size > LEAF:
                    label = ballot.labels[own] if 0 <= own - start < size else -1
                    search_pile(
                        points, tree, lanes, piles, ballot.k, query, leaf, label, sieve
                    )
                    reach = tighten(sieve, n_terms)
                    continue
                low = measure_leaf(
                    tree.leaves, leaf, size, own - start, removing, sieve
                )
                while low < reach:
                    # With no reach yet, a few near rows give one that spares the rest.
                    high = max(guess, low + low) if reach == FAR and guess else reach
                    if alone and low * _JUST_OVER > low:
                        high = min(high, low * _JUST_OVER)
                    before, n_passed = (
                        n_passed,
                        pass_rows(sieve, start, low, high, n_passed),
                    )
                    if lanes.mode == PREFIX:
                        extend_prefixes(
                            points, tree, lanes, query, sieve, before, n_passed
                        )
                    sweep(lanes, sieve, before, n_passed, False)
                    low, guess, reach = high, ZERO, tighten(sieve, n_terms)

        n_passed = drop_beyond(sieve, reach, n_passed)
        if lanes.mode == PREFIX:
            extend_prefixes(points, tree, lanes, query, sieve, 0, n_passed)
        sweep(lanes, sieve, 0, n_passed, True)
        decide(points, tree, lanes, ballot, query, sieve, n_passed)


@kernel
def vote_on_distances(distances: Array, ballot: Ballot) -> None:
    """Tally every query, given all distances, (lane, query, row)."""
    n_lanes, n_queries, n_rows = distances.shape
    for lane in range(n_lanes):
        for query in range(n_queries):
            slot = np.uintp(ballot.slots[query])
            if ballot.k == 1:  # mostly one row is nearest, and two quick loops find it
                least = np.float64(np.inf).view(np.int64)
                for row in range(n_rows):
                    least = min(
                        least, np.float64(distances[lane, query, row]).view(np.int64)
                    )
                limit, count, nearest = (
                    np.int64(least).view(np.float64) * (1 + TIE),
                    0,
                    0,
                )
                for row in range(n_rows):
                    near = distances[lane, query, row] <= limit
                    count, nearest = count + near, nearest + near * row
                if count == 1:
                    ballot.tally[slot, ballot.labels[nearest], lane] += np.int64(
                        ballot.unit
                    )
                    continue
            for row in range(n_rows):
                ballot.distances[row] = distances[lane, query, row]
                ballot.voters[0, row], ballot.voters[1, row] = ballot.labels[row], 1
            vote(ballot, n_rows, slot, lane)
