"""A simulated user who clicks on the errors of a prediction, for training and for benchmarks."""

import cv2
import numpy as np

from segstudio.core.arrays import Bools


def simulate_click(
    truth: Bools, prediction: Bools, rng: np.random.Generator | None = None
) -> tuple[int, int, bool] | None:
    """Return the click (x, y, include) that corrects `prediction` towards `truth`, or None if they are equal.

    It is the pixel deepest inside the false negatives or the false positives. With `rng`, it is a random pixel at
    half that depth or more.
    """
    left, top, width, height = cv2.boundingRect((truth != prediction).view(np.uint8))
    if not width:
        return None
    truth, prediction = (mask[top : top + height, left : left + width] for mask in (truth, prediction))
    errors = (np.pad(error, 1).view(np.uint8) for error in (truth & ~prediction, prediction & ~truth))
    mask_size = cv2.DIST_MASK_3 if rng else cv2.DIST_MASK_PRECISE
    depths = np.stack([cv2.distanceTransform(error, cv2.DIST_L2, mask_size) for error in errors])
    index = rng.choice(np.flatnonzero(depths >= rng.uniform(0.5, 1) * depths.max())) if rng else depths.argmax()
    error_type, y, x = np.unravel_index(index, depths.shape)
    return int(x) + left - 1, int(y) + top - 1, bool(error_type == 0)
