"""A small gradient-boosted ensemble, which is fitted only to rate the columns."""
