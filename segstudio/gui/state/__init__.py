"""The window's state, stored settings and background jobs."""
