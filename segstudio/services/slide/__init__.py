"""Counting a whole slide into an output directory, and reading such a count again."""
