"""Search strategies, as functions of an objective. They see no data."""
