"""Nearest neighbours, for many subsets in one pass over the rows."""
