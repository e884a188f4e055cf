"""The signed distance transform of a binary array."""

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Floats

_MAX_DISTANCE = 1e4
"""The distance in an array that has no outline."""


def compute_signed_distances(foreground: Bools, is_exact: bool = False) -> Floats:
    """Return the distance in pixels from each pixel's centre to the outline of `foreground`, positive inside.

    Unless `is_exact`, it is a faster chamfer distance, whose error is up to 5%.
    """
    mask_size = cv2.DIST_MASK_PRECISE if is_exact else cv2.DIST_MASK_3
    inner, outer = (
        np.minimum(cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, mask_size), _MAX_DISTANCE)
        for side in (foreground, ~foreground)
    )
    return np.where(foreground, inner - 0.5, 0.5 - outer).astype(np.float32)
