"""Growing a decision tree that is pruned until it leaves noise out."""

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from sdsel.core.types import Array, Estimator
from sdsel.problem.problem import Problem

_MOST_PENALTIES = 200


def choose_penalty(tree: Estimator, ranks: Array, problem: Problem) -> float:
    """Return the largest ``ccp_alpha`` within a standard error of the best.

    The error is balanced and pooled over the splits. The tree keeps its first split.
    `ranks` has the problem's rows, followed by its held rows if those are others.
    """
    X, X_held = ranks[: len(problem.rows)], ranks[-len(problem.held) :]
    codes, held_codes = problem.rows.truth, problem.held.truth
    assert codes is not None
    assert held_codes is not None
    weights = np.ones(len(X)) if problem.row_weights is None else problem.row_weights
    held_weights = weights if problem.held is problem.rows else np.ones(len(X_held))
    path = tree.cost_complexity_pruning_path(X, codes, weights)
    steps = np.unique(path.ccp_alphas.clip(min=0))
    # Each pruned tree stands for a range of penalties: take its geometric middle.
    penalties = np.sqrt(steps[:-1] * steps[1:]) if len(steps) > 1 else np.zeros(1)
    from_end = np.geomspace(1, len(penalties), _MOST_PENALTIES).round().astype(np.intp)
    penalties = penalties[np.unique(len(penalties) - from_end)]

    n_classes = problem.n_classes
    mistakes, times_held = np.zeros((n_classes, len(penalties))), np.zeros(len(X_held))
    for train, held in problem.splits:
        grown = clone(tree).fit(X[train], codes[train], weights[train])
        one_hot = np.eye(n_classes)[held_codes[held]] * held_weights[held, None]
        mistakes += _count_mistakes(grown, X_held[held], one_hot, penalties)
        times_held[held] += 1
    trials = np.bincount(held_codes, times_held * held_weights, n_classes)
    rates = mistakes[trials > 0] / trials[trials > 0, None]
    errors = rates.mean(axis=0)
    best = rates[:, errors.argmin()]
    # Rows that several splits share count once towards the precision.
    distinct = np.bincount(held_codes, times_held > 0, n_classes)[trials > 0]
    variances = best * (1 - best).clip(min=0) / distinct
    standard_error = np.sqrt(variances.sum()) / len(best)
    return float(penalties[errors <= errors.min() + standard_error + 1e-12][-1])


def _count_mistakes(
    grown: DecisionTreeClassifier, X: Array, one_hot: Array, penalties: Array
) -> Array:
    """Count each class's mistakes under every penalty, from one full tree."""
    nodes = grown.tree_
    as_leaf = grown.decision_path(X).T @ one_hot
    predicted = grown.classes_[nodes.value[:, 0].argmax(axis=1)]
    as_leaf[np.arange(nodes.node_count), predicted] = 0
    weights = nodes.weighted_n_node_samples
    risks = nodes.impurity * weights / weights[0]
    lefts, rights = nodes.children_left, nodes.children_right
    subtrees: dict[int, tuple[Array, Array]] = {}
    for node in reversed(range(nodes.node_count)):  # children come after their parent
        cost, mistakes = risks[node] + penalties, as_leaf[node, :, None]
        if lefts[node] >= 0:
            left, right = subtrees.pop(lefts[node]), subtrees.pop(rights[node])
            if_split = left[0] + right[0]
            mistakes = np.where(cost <= if_split, mistakes, left[1] + right[1])
            cost = np.minimum(cost, if_split)
        subtrees[node] = cost, mistakes
    return subtrees[0][1]
