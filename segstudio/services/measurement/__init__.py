"""The table of a project's objects, with their classes, statistics and attributes."""
