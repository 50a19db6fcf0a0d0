"""Fast, exact feature selection and extraction for scikit-learn."""

__version__ = "0.1.0"
