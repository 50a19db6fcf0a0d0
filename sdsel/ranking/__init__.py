"""Rankers: ways to order the columns, best first, from training rows alone."""
