"""Splits, and the objective that scores subsets on them."""
