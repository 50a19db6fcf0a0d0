"""Scoring a batch of subsets: by driving an engine, or by refits."""
