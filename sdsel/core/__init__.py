"""Input checks, feature names, metrics and numerics that every layer shares."""
