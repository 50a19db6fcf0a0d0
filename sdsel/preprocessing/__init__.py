"""Per-column preprocessing, learned once for all subsets of a split."""
