"""Transformers that keep some of the features."""
