"""The engine of logistic regression."""
