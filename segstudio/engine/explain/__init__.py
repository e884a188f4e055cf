"""Data for the explanation pages. Each module replays a run on demand with the method's own code."""
