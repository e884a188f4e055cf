"""Objects that cover under 0.01% of an image, and that the intensity normalisation therefore clips."""

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.engine.pipeline.sparse_range import widen_range_to_sparse_objects
from segstudio.engine.runtime.context import RunContext


def create_sparse_field(side, radius, contrast):
    """Return uint16 camera noise around 5000 with one blurred disc of `contrast`, and the disc's mask."""
    mask = np.hypot(*(np.ogrid[-300 : side - 300, -256 : side - 256])) <= radius
    noise = np.random.default_rng(0).standard_normal(mask.shape, np.float32)
    return (5000 + contrast * cv2.GaussianBlur(np.float32(mask), (0, 0), 0.8) + 8 * noise).astype(np.uint16), mask


def widen_range(image):
    return widen_range_to_sparse_objects(image, RunContext(thread_count=1))


@pytest.mark.parametrize("method", ["watershed", "nuclei"])
def test_segment_outlines_single_nucleus_in_large_field(method, monkeypatch):
    # This fraction clips as many pixels as the default does in 8 megapixels.
    monkeypatch.setattr("segstudio.core.intensity_range._OUTLIER_FRACTION", 3e-3)
    pixels, expected = create_sparse_field(520, 10, 3000)
    result = segstudio.segment(pixels, method)
    assert result.count == 1
    assert np.count_nonzero((result.labels > 0) != expected) < 0.15 * expected.sum()
    assert result.image.intensity_range.white[0] < 5100


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("contrast", [3000, -3000])
def test_widen_range_includes_sparse_object_but_not_hot_pixels(contrast, dtype):
    pixels, _ = create_sparse_field(1000, 3, contrast)
    pixels[500, 500:520] = 60_000
    (black,), (white,) = widen_range(segstudio.Image(pixels.astype(dtype))).intensity_range
    assert (black, white) == pytest.approx(sorted((5000, 5000 + contrast)), abs=150)


def test_widen_range_treats_channels_separately_unless_rgb():
    pixels = np.dstack([create_sparse_field(1000, 3, contrast)[0] for contrast in (0, 3000, 0)]) - 4900
    separate_range = widen_range(segstudio.Image(pixels, separate_channels=True)).intensity_range
    assert separate_range.white == pytest.approx((100, 3100, 100), abs=150)
    assert widen_range(segstudio.Image(pixels + 70_000.0)).intensity_range.white == pytest.approx([73_100] * 3, abs=150)


def test_widen_range_ignores_invalid_pixels():
    pixels, mask = create_sparse_field(1000, 3, 3000)
    image = segstudio.Image(pixels, valid=cv2.dilate(np.uint8(mask), np.ones((9, 9))) == 0)
    assert widen_range(image) is image


def test_widen_range_leaves_debris_among_dim_objects_clipped():
    pixels, _ = create_sparse_field(1000, 3, 30_000)
    for x in range(100, 1000, 200):
        pixels[700:715, x : x + 15] += 30
    image = segstudio.Image(pixels)
    assert widen_range(image) is image
