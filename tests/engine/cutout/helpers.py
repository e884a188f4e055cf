"""Helpers that the cut-out tests share."""


def compute_iou(first, second):
    """Return the intersection over union of two boolean arrays."""
    return (first & second).sum() / (first | second).sum()
