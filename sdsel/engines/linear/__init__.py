"""Gaussian and least-squares models, scored by updating a Cholesky factor."""
