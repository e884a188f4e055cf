"""Scores of a segmentation against reference segmentations."""
