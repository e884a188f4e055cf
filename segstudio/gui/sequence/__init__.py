"""Stepping through, playing and projecting the planes of a stack, a video or numbered files."""
