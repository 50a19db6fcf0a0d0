"""The engine of support vector classifiers."""
