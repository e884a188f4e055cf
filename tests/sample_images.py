"""Small test images, and assertions on label arrays, that many tests share."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

import segstudio
from segstudio.io.images.sample_images import get_sample_path

DATA_DIRECTORY = Path(os.environ.get("SEGSTUDIO_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
requires_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason="the benchmark data is missing; see docs/benchmarks.md"
)


@cache
def load_sample_pixels(name="Astronaut", step=2):
    """Return the read-only pixels of sample image `name`, subsampled by `step`."""
    pixels = segstudio.open_image(get_sample_path(name)).pixels[::step, ::step].squeeze().copy()
    pixels.flags.writeable = False
    return pixels


def create_noise_image(height, width, channel_count=3, seed=0, sigma=1.0):
    """Return float32 noise in [0, 1], blurred with a sigma of `sigma` pixels.

    Its pixel distances are distinct, so results do not depend on tie-breaking.
    """
    values = ndimage.gaussian_filter(
        np.random.default_rng(seed).random((height, width, channel_count)), (sigma, sigma, 0)
    )
    return ((values - values.min()) / max(np.ptp(values), 1e-9)).astype(np.float32)


def create_disc_image(height, width):
    """Return an RGB image of six discs on a grey background, and its ground truth labels."""
    colours = np.array(
        [(120, 120, 120), (220, 40, 40), (40, 190, 60), (40, 60, 220), (240, 220, 50), (20, 20, 20), (245, 245, 245)],
        np.uint8,
    )
    ys, xs = np.ogrid[:height, :width]
    truth = np.zeros((height, width), np.uint8)
    for index in range(6):
        y, x = height * (0.27 + 0.47 * (index // 3)), width * (0.18 + 0.32 * (index % 3))
        truth[(ys - y) ** 2 + (xs - x) ** 2 < (height * (0.15 + 0.008 * index)) ** 2] = index + 1
    return colours[truth], truth


def is_same_partition(first, second):
    """Return whether the label arrays `first` and `second` are equal up to renumbering."""
    pairs = np.unique(np.ravel(first).astype(np.int64) * (int(np.max(second)) + 1) + np.ravel(second))
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def count_components(labels, connectivity=1):
    return int(label(labels, connectivity=connectivity).max())


def assert_valid_labels(result, shape):
    """Assert that `result.labels` is an int32 array of `shape` that uses each label from 1 to `result.count`."""
    assert result.labels.shape == tuple(shape)
    assert result.labels.dtype == np.int32
    assert np.array_equal(np.flatnonzero(np.bincount(result.labels.ravel())[1:]), np.arange(result.count))
