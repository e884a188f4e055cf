"""The label images that SegStudio and its peer both use in the scoring and measuring rows."""

import numpy as np


def create_reference_labels(labels):
    """Return `labels` rotated by 180 degrees and merged in groups of ten: about 40 regions with realistic outlines."""
    return np.ascontiguousarray(labels[::-1, ::-1] // 10 + 1)


def create_disc_labels(shape, spacing=32):
    """Return labels of `shape` with a disc of radius 7 to 13 in each cell of a grid, like a field of nuclei."""
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    cells = ys // spacing * (shape[1] // spacing + 1) + xs // spacing
    distances = np.hypot(ys % spacing - spacing // 2, xs % spacing - spacing // 2)
    return ((cells + 1) * (distances < 7 + cells % 7)).astype(np.int32)
