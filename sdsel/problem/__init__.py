"""The problem: rows, splits, an estimator and its scorer."""
