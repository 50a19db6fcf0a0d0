"""Benchmarks against scikit-learn and mlxtend: ``python -m benchmarks --help``."""
