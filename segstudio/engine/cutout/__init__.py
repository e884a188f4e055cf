"""Cutting one object out of an image, from a box, clicks and strokes."""
