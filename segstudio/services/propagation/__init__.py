"""Carrying objects through the frames of a video, the slices of a stack, or numbered files."""
