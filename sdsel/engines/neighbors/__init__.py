"""Nearest neighbours, for many subsets in one pass over the rows.

The validation rows are the *queries*. A *distance* is always squared, and is a sum of
one *term* per column. A *lane* is one element of a vector, and holds the search of one
query in one subset. ``doc/engines/neighbors.rst`` follows a query through these files.
"""
