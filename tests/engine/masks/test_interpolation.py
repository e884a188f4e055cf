"""Interpolating between two masks, against analytic shapes."""

import numpy as np
import pytest

from segstudio.core.mask import Mask
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.masks.interpolation import interpolate_masks

SHAPE = 100, 200


def create_disc(x, y, radius):
    ys, xs = np.indices(SHAPE)
    return Mask.from_array(np.hypot(xs - x, ys - y) <= radius)


@pytest.mark.parametrize("fraction", [0, 0.25, 0.5, 1])
def test_interpolate_masks_moves_and_grows_a_disc(fraction):
    mask = interpolate_masks(create_disc(20, 20, 12), create_disc(160, 60, 32), fraction, SHAPE)
    assert mask.compute_iou(create_disc(20 + 140 * fraction, 20 + 40 * fraction, 12 + 20 * fraction)) > 0.94


def test_interpolate_masks_keeps_thin_shapes_and_stays_in_the_image():
    mask = interpolate_masks(create_box_mask((0, 0, 200, 2)), create_box_mask((0, 0, 2, 100)), 0.5, SHAPE)
    assert mask.area >= 100
    assert not mask - create_box_mask((0, 0, 200, 100))
