"""Transformers that compute new features."""
