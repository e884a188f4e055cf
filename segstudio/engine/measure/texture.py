"""The texture of selected regions: filter energies and a histogram of oriented gradients."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Doubles, Floats
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.features.downscale import compute_downscaled_shape, downscale_image
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.runtime.context import RunContext

DIRECTION_BIN_COUNT = 9

_MAX_PIXELS = 1_000_000


class Texture(NamedTuple):
    """The texture descriptors of a set of regions."""

    energies: Doubles
    """The mean of each texture feature, in the order of TEXTURE_NAMES."""
    directions: Doubles
    """The fraction of the gradient magnitude in each 20° orientation bin, where 0° is along x and 90° is along y."""


def compute_region_texture(image: Image, partition: Partition, is_selected: Bools, context: RunContext) -> Texture:
    """Return the texture of the regions that `is_selected`, indexed by label, marks.

    A large `image` is downscaled to one megapixel first.
    """
    downscaled = downscale_image(image, compute_downscaled_shape(image, _MAX_PIXELS), context)
    planes = context.get_or_compute(
        ("texture", downscaled), lambda: _compute_texture_planes(downscaled, context), lambda planes: planes.nbytes
    )
    mask = is_selected[partition.label_lookup].astype(np.float32).take(partition.base)
    weights = np.asarray(cv2.resize(mask, downscaled.shape[::-1], interpolation=cv2.INTER_AREA), np.float64).ravel()
    pixel_indices = np.flatnonzero(weights)
    weights = weights[pixel_indices]
    *energies, magnitudes, bins = (plane.take(pixel_indices) for plane in planes)
    directions = np.bincount(bins.astype(np.intp), magnitudes * weights, DIRECTION_BIN_COUNT)
    means = np.array([np.average(energy, weights=weights) for energy in energies])
    return Texture(means, directions / (directions.sum() or 1.0))


def _compute_texture_planes(image: Image, context: RunContext) -> Floats:
    """Return the planes of the texture energies, followed by the gradient magnitude and its orientation bin."""
    planes = compute_features(image, "texture+gradient", 0, 0, context)
    dx, dy = planes[-2:]
    bins = np.floor(np.arctan2(dy, dx) * (DIRECTION_BIN_COUNT / np.pi) + 1e-4) % DIRECTION_BIN_COUNT
    planes[-2] = np.hypot(dx, dy)
    planes[-1] = bins
    return planes
