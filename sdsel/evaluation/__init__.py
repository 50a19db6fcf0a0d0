"""Turning the arguments of ``fit`` into a problem with splits."""
