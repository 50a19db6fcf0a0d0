"""The objective, which scores what a search asks and keeps the best of each size."""
