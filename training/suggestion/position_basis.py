"""Estimating the directions of DINOv2's patch features that encode a patch's position."""

import numpy as np

from benchmarks.labelled_sets import list_large_people, list_test_groups, load_coco_groups
from segstudio.core.arrays import Array
from segstudio.engine.dino.features import encode_colours
from segstudio.engine.dino.model import FEATURE_COUNT
from segstudio.engine.runtime.context import RunContext

_DIRECTION_COUNT = 8
_CROPS_PER_IMAGE = 3
_CROP_SIDE_RANGE = 150, 400


def fit_position_basis(random: np.random.Generator) -> Array:
    """Return the principal directions of the mean feature of each patch, on COCO images that no benchmark scores.

    The crops are random and rotated, so that their content does not depend on the position, as a sky's would.
    """
    test_keys = {image.key for image in (*list_large_people(), *(group.image for group in list_test_groups()))}
    images = {group.image.key: group.image for group in load_coco_groups() if group.image.key not in test_keys}
    features = []
    for image in list(images.values()) * _CROPS_PER_IMAGE:
        pixels = np.broadcast_to(image.load_image().pixels, (*image.shape, 3))
        side = random.integers(*_CROP_SIDE_RANGE)
        padded = np.pad(pixels, ((side, side), (side, side), (0, 0)), "reflect")
        top, left = random.integers(0, np.subtract(padded.shape[:2], side))
        crop = np.rot90(padded[top : top + side, left : left + side], random.integers(4))
        features.append(encode_colours(np.ascontiguousarray(crop), RunContext()))
    means = np.mean(features, axis=0).reshape(-1, FEATURE_COUNT)
    return np.linalg.svd(means - means.mean(axis=0), full_matrices=False).Vh[:_DIRECTION_COUNT]
