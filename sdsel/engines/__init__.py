"""Ways to score a batch of column subsets on validation folds."""
