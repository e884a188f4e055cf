"""Grouping of elements that need not touch, by one affinity for each Gestalt factor."""

MAX_ELEMENTS = 4000
"""Affinities are dense matrices, so a drawing with more elements is segmented like a photograph."""
