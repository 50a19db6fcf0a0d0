"""Reading users' tables and targets, and finding their copies and constants."""
