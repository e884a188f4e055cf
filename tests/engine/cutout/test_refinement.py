"""Converting a box to a mask, and refining an outline."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_dilation, binary_erosion, distance_transform_edt

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.refinement import convert_box_to_mask, refine_mask
from segstudio.engine.masks.boxes import create_box_mask, get_full_box
from segstudio.engine.runtime.context import RunContext
from tests.engine.cutout.helpers import compute_iou
from tests.sample_images import create_disc_image

PIXELS, LABELS = create_disc_image(240, 320)
NOISY_PIXELS = (PIXELS + np.random.default_rng(0).normal(0, 4, PIXELS.shape)).clip(0, 255).astype(np.uint8)
DISC = LABELS == 2


class ConstantBackend:
    """A backend that proposes `pixels`, whatever the prompts."""

    def __init__(self, pixels):
        self._mask = Mask.from_array(pixels)

    def predict_mask(self, image, state, prompt, context):
        return self._mask, None


def refine_array(pixels, mask, backend=None):
    image = segstudio.open_image(pixels)
    refined = refine_mask(image, backend or create_backend("grabcut"), Mask.from_array(mask), RunContext())
    return refined.to_array(get_full_box(image.shape))


def create_inscribed_polygon(disc, vertex_count):
    ys, xs = np.nonzero(disc)
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    vertices = np.column_stack([np.cos(angles), np.sin(angles)]) * np.ptp(xs) / 2 + (xs.mean(), ys.mean())
    return cv2.fillPoly(np.zeros(disc.shape, np.uint8), [np.rint(vertices).astype(np.int32)], 1) > 0


@pytest.mark.parametrize(
    "rough_mask",
    [
        binary_dilation(DISC, iterations=2),
        binary_erosion(DISC, iterations=2),
        np.roll(DISC, (2, -1), (0, 1)),
        create_inscribed_polygon(DISC, 8),
    ],
    ids=["dilated", "eroded", "shifted", "polygon"],
)
def test_refine_mask_recovers_outline(rough_mask):
    assert compute_iou(rough_mask, DISC) < 0.94
    assert compute_iou(refine_array(NOISY_PIXELS, rough_mask), DISC) > 0.99


def test_refine_mask_keeps_exact_mask():
    assert np.array_equal(refine_array(NOISY_PIXELS, DISC), DISC)


def test_refine_mask_corrects_one_flaw_of_accurate_mask():
    flawed = DISC.copy()
    top = DISC.any(axis=1).argmax()
    flawed[top - 2 : top + 2, 158:162] = True
    assert np.array_equal(refine_array(NOISY_PIXELS, flawed), DISC)


@pytest.mark.parametrize("proposal", [LABELS == 1, LABELS >= 0, LABELS < 0], ids=["neighbour", "everything", "nothing"])
def test_refine_mask_stays_in_band_despite_wrong_proposal(proposal):
    rough_mask = binary_dilation(DISC, iterations=2)
    refined = refine_array(NOISY_PIXELS, rough_mask, ConstantBackend(proposal))
    distances = distance_transform_edt(rough_mask) + distance_transform_edt(~rough_mask)
    assert distances[refined != rough_mask].max() <= 0.08 * rough_mask.sum() ** 0.5 + 1
    assert compute_iou(refined, DISC) > compute_iou(rough_mask, DISC)


def test_refine_mask_follows_full_resolution_edge_of_large_object():
    ys, xs = np.ogrid[:900, :1000]
    disc = np.hypot(xs - 500, ys - 450) < 350
    pixels = np.where(disc[..., None], np.uint8([200, 60, 40]), np.uint8([90, 120, 110]))
    assert (refine_array(pixels, create_inscribed_polygon(disc, 12)) != disc).sum() < 100


def test_refine_mask_adds_no_transparent_pixel():
    is_opaque = np.broadcast_to(np.arange(320) < 180, DISC.shape)
    rgba = np.dstack([PIXELS, is_opaque * np.uint8(255)])
    refined = refine_array(rgba, binary_erosion(DISC & is_opaque, iterations=2))
    assert not refined[~is_opaque].any()
    assert compute_iou(refined, DISC & is_opaque) > 0.95


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (0, 0, 40, 30), (0, 7, 40, 8)], ids=["pixel", "full image", "line"])
@pytest.mark.parametrize("channels", [(9, 9, 9), (9, 9, 9, 0)], ids=["flat", "transparent"])
@pytest.mark.parametrize("compute_mask", [refine_mask, convert_box_to_mask])
def test_mask_is_unchanged_without_evidence(compute_mask, channels, box):
    image, mask = segstudio.open_image(np.full((30, 40, len(channels)), channels, np.uint8)), create_box_mask(box)
    assert compute_mask(image, create_backend("grabcut"), mask, RunContext()) == mask
