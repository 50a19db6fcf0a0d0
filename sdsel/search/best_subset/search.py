"""The best subset of every size for least squares, without listing the subsets."""

import numpy as np

from sdsel.core.batches import NOTHING, Subsets
from sdsel.core.budget import BudgetSpent
from sdsel.core.messages import warn
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.problem.metrics import Needs
from sdsel.scoring.design_matrix import DesignMatrix, rank
from sdsel.scoring.information import InformationScorer, is_least_squares
from sdsel.search.space import Search, Space, Step

#: The time grows with the subsets, and the memory with the cube of the columns.
MOST_FEATURES_AT_ALL_SIZES, MOST_COLUMNS = 80, 200


def can_be_bounded(objective: Objective) -> bool:
    """Tell whether, at one rank, a smaller squared error always scores higher."""
    problem, scorer = objective.problem, objective.scorer
    if scorer.name != "least_squares" or not is_least_squares(problem):
        return False
    by_likelihood = isinstance(scorer, InformationScorer)
    return by_likelihood or problem.metric.needs is Needs.SQUARED_ERRORS


def branch_and_bound(objective: Objective, space: Space) -> Search:
    """Return the search, or raise `Unsupported` if the problem is beyond its limits."""
    limits = (
        f"branch and bound stops at 2**{MOST_FEATURES_AT_ALL_SIZES} subsets and "
        f"{MOST_COLUMNS} columns"
    )
    if len(space.free) > MOST_COLUMNS or space.count() > 2**MOST_FEATURES_AT_ALL_SIZES:
        raise Unsupported(limits)
    if not len(space.free):
        raise Unsupported("every feature is fixed")
    scorer, penalty = objective.scorer, 0.0
    if isinstance(scorer, InformationScorer) and scorer.design:
        design = scorer.design
        penalty = scorer.criterion.price / scorer.criterion.n_rows
    else:
        design = DesignMatrix.of(objective.problem)
        _warn_of_cut_off(design, objective.problem.stage.model.tol)
    if design.features.widths[space.free].sum() > MOST_COLUMNS:
        raise Unsupported(limits)
    return _search(objective, space, design, penalty)


def _search(
    objective: Objective, space: Space, design: DesignMatrix, penalty: float
) -> Search:
    """Score the best subsets whenever they change, so that it can stop any time."""
    from sdsel.search.best_subset.full_model import fit_full_model
    from sdsel.search.best_subset.solver import BranchAndBound

    free, n_fixed = space.free, len(space.fixed)
    sizes = range(space.sizes.start - n_fixed, space.sizes.stop - n_fixed)
    solver = BranchAndBound(fit_full_model(design, free, space.fixed), sizes, penalty)
    best, scores = NOTHING, None
    try:
        while not solver.finished:
            objective.budget.check()
            solver.advance()
            previous, best = best, solver.best_subsets()
            if not np.array_equal(previous, best):
                scores = objective.score(_with_fixed(best, free, space.fixed))
    except BudgetSpent:
        objective.cut_short = True
    assert scores is not None
    yield Step("exhaustive", scores)


def _with_fixed(table: Array, free: Array, fixed: Array) -> Subsets:
    chosen = np.append(free, -1)[table]
    return Subsets(NOTHING, np.hstack([np.tile(fixed, (len(table), 1)), chosen]))


def _warn_of_cut_off(design: DesignMatrix, tol: float) -> None:
    """Warn if ``LinearRegression`` would fall short of the least squared error."""
    singular = np.linalg.svdvals(design.unscaled)
    if np.count_nonzero(singular > tol * singular[0]) < rank(design.columns):
        warn(
            f"LinearRegression ignores directions shorter than tol={tol:g} times the "
            "longest, and X has some. The subsets are the best for exact least "
            "squares, but its scores of them may be lower. Put a StandardScaler in "
            "front, or lower tol."
        )
