"""Testing which columns bear on the target at all."""
