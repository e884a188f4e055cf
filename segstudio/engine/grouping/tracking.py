"""The velocities of a drawing's elements, from their correspondence to the elements of the next frame."""

import numpy as np
from scipy.spatial import KDTree

from segstudio.core.arrays import Doubles
from segstudio.core.image import Image
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.grouping.elements import Elements, find_drawing_elements
from segstudio.engine.runtime.context import RunContext

_CANDIDATE_COUNT = 5
_MIN_AREA_RATIO, _MAX_COLOUR_DISTANCE = 0.7, 15
_VELOCITY_TOLERANCE = 1.2
_MIN_SUPPORT_FRACTION = 0.2


def refine_velocities(image: Image, elements: Elements, velocities: Doubles, context: RunContext) -> Doubles:
    """Return `velocities` (N, 2), replaced by the exact displacement of each element that the next frame repeats.

    Dense optical flow smooths over small elements that move differently from their neighbours. Among several equal
    elements, the match is the one whose displacement is short and shared by many others.
    """
    link = image.frame_link
    if link is None or link.shape != tuple(round(side * link.scale) for side in link.frame_shape):
        return velocities  # The image is a crop of its frame.
    adjacent_frame = downscale_image(link.pair.read_frames()[1], image.shape, context)
    targets = find_drawing_elements(adjacent_frame, 0, context)
    if targets is None or targets.count < 2:
        return velocities
    ranks = range(1, min(_CANDIDATE_COUNT, targets.count) + 1)
    distances, indices = KDTree(targets.centroids).query(elements.centroids, ranks)
    displacements = targets.centroids[indices] - elements.centroids[:, None]
    is_match = np.abs(np.log(targets.areas[indices] / elements.areas[:, None])) < -np.log(_MIN_AREA_RATIO)
    is_match &= np.linalg.norm(targets.colours[indices] - elements.colours[:, None], axis=2) < _MAX_COLOUR_DISTANCE
    matches = displacements[is_match]
    scores = np.zeros(is_match.shape)
    scores[is_match] = KDTree(matches).query_ball_point(matches, _VELOCITY_TOLERANCE, return_length=True)
    # An element that touches another in the next frame has no true match, and must not take a distant one.
    is_match[:, 1:] &= scores[:, 1:] >= _MIN_SUPPORT_FRACTION * scores.max() + 1
    scores *= is_match
    scores /= 1 + (2 * distances / max(float(np.median(distances[:, 1])), 1)) ** 2
    best_displacements = displacements[np.arange(elements.count), scores.argmax(axis=1)]
    return np.where(
        is_match.any(axis=1)[:, None], (-1 if link.pair.is_reversed else 1) * best_displacements, velocities
    )
