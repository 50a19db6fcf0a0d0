"""The contract of a fast engine, and a folder for each kind of model."""
