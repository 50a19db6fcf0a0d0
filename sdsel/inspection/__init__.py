"""The error of a selection on unseen rows, and plots."""
