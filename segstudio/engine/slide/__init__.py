"""Counting the objects of a slide in tiles: calibration, tissue detection, seams and measurement."""
