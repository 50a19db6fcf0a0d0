"""Which rows a shortlist learns from, and which end of their ranking it keeps."""

import numpy as np
from sklearn.linear_model import Ridge

import sdsel
from tests.helpers import evaluations

X = np.random.default_rng(0).normal(size=(200, 8))
SPLIT = np.arange(100), np.arange(100, 200)


def test_only_training_rows_name_the_candidates():
    y = np.append(X[:100, 5], X[100:, 5] + 3 * X[100:, 2])
    selector = sdsel.ForwardSelector(Ridge(), shortlist=1, max_steps=1, cv=[SPLIT])
    assert [subset for subset, _ in evaluations(selector.fit(X, y))] == [(5,)]


def test_a_backward_step_tries_to_remove_those_that_add_least():
    y = X[:, :6] @ np.arange(1, 7)
    selector = sdsel.BackwardSelector(Ridge(), shortlist=2, max_steps=1, cv=[SPLIT])
    _, *tried = evaluations(selector.fit(X, y))
    assert {(set(range(8)) - set(subset)).pop() for subset, _ in tried} == {6, 7}
