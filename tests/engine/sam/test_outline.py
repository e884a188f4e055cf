"""Edge-aware upsampling of coarse logits, on drawn shapes with known outlines."""

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import INPUT_SIZE, LOGITS_SIZE
from segstudio.engine.sam.colours import resize_colours
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.encoded_crop import EncodedCrop
from segstudio.engine.sam.outline import refine_outline


def refine_drawn_shape(size, crop_box, noise):
    """Return the true, the bilinearly upsampled and the refined mask of a wavy disc in an image of `size` squared."""
    ys, xs = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    truth = np.hypot(xs, ys) < 0.5 + 0.01 * np.cos(60 * np.arctan2(ys, xs))
    pixels = np.where(truth[..., None], (190, 90, 60), (60, 110, 70))
    pixels = (pixels + np.random.default_rng(0).integers(-noise, noise + 1, pixels.shape)).astype(np.uint8)
    slices = np.s_[crop_box.top : crop_box.bottom, crop_box.left : crop_box.right]
    logits = cv2.resize(np.float32(truth[slices] * 8 - 4), (LOGITS_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    logits = cv2.GaussianBlur(logits, None, 1)
    colours = resize_colours(pixels[slices], *(min(length, INPUT_SIZE) for length in crop_box.size))
    crop = EncodedCrop(crop_box, None, None, colours)
    refined = refine_outline(segstudio.open_image(pixels), crop, logits, RunContext())
    return Mask.from_array(truth), crop_box.create_mask(logits), refined


@pytest.mark.parametrize(("size", "crop_box"), [(500, CropBox(0, 0, 500, 500)), (2000, CropBox(130, 370, 1900, 1800))])
def test_refine_outline_follows_edges_finer_than_logits(size, crop_box):
    truth, coarse, refined = refine_drawn_shape(size, crop_box, noise=5)
    assert 1 - refined.compute_iou(truth) < 0.5 * (1 - coarse.compute_iou(truth))


def test_refine_outline_leaves_no_specks_or_holes_in_noise():
    truth, _, refined = refine_drawn_shape(1800, CropBox(0, 0, 1800, 1800), noise=60)
    pixels = refined.to_array((0, 0, 1800, 1800))
    assert [cv2.connectedComponents(side.view(np.uint8))[0] for side in (pixels, ~pixels)] == [2, 2]
    assert refined.compute_iou(truth) > 0.98
