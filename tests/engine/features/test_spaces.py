"""Feature spaces, compared with reference implementations."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import color

import segstudio
from segstudio.engine.features.spaces import (
    FEATURE_EXTRACTORS,
    FeatureExtractor,
    FeatureInput,
    compute_features,
    compute_unit_vectors,
    get_feature_names,
)
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import create_noise_image, load_sample_pixels


@pytest.mark.parametrize(("space", "reference_conversion"), [("lab", color.rgb2lab), ("luv", color.rgb2luv)])
def test_features_perceptual_colour_matches_scikit_image(space, reference_conversion):
    assert (
        np.abs(segstudio.features(load_sample_pixels(), space) - reference_conversion(load_sample_pixels())).max() < 0.6
    )


@pytest.mark.parametrize("sigma", [0.1, 0.8, 3.3, 40])
@pytest.mark.parametrize("shape", [(512, 512), (3, 50), (1, 1)])
def test_features_blur_matches_scipy(sigma, shape):
    pixels = load_sample_pixels(step=1)[-shape[0] :, : shape[1]]
    expected = ndimage.gaussian_filter(pixels.astype(float), (sigma, sigma, 0))
    assert np.allclose(segstudio.features(pixels, "rgb", sigma=sigma), expected, atol=1e-3)


def test_features_concatenates_spaces_in_order_with_position_last():
    features = segstudio.features(load_sample_pixels()[:50, :100], "intensity+gradient+rgb", spatial_weight=2)
    intensity = load_sample_pixels()[:50, :100] @ [0.299, 0.587, 0.114]
    dy, dx = np.gradient(intensity)
    ys, xs = np.indices((50, 100))
    assert np.allclose(
        features, np.dstack([intensity, dx, dy, load_sample_pixels()[:50, :100], 2 * xs, 2 * ys]), atol=1e-3
    )


def test_texture_features_separate_stripes_of_equal_colour():
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (96, 24))
    pixels = np.hstack([stripes, stripes.T])
    labels = segstudio.segment(pixels, "kmeans", clusters=2, features="texture").labels
    assert len(np.unique(labels[:, :90])) == len(np.unique(labels[:, 102:])) == 1
    assert labels[0, 0] != labels[0, -1]


def test_features_use_scaled_channels_for_multichannel_image():
    pixels = create_noise_image(20, 20, 5)
    channels = segstudio.features(pixels, "channels")
    assert channels.shape == (20, 20, 5)
    assert np.allclose(segstudio.features(pixels, "lab"), channels * 100 / 255)


def test_unit_vectors_give_cosine_distance_without_nan():
    vectors = compute_unit_vectors(np.array([[3.0, 4.0], [8.0, 6.0], [0, 0], [0, 0]]).T).T
    cosine_distances = ((vectors[:, None] - vectors) ** 2).sum(axis=2) / 2
    assert np.allclose([cosine_distances[0, 1], cosine_distances[0, 2], cosine_distances[2, 3]], [1 - 48 / 50, 1, 0])


def test_compute_features_runs_added_extractor(monkeypatch):
    extractor = FeatureExtractor(("inverse",), lambda _, intensity: [255 - intensity], "", FeatureInput.INTENSITY)
    monkeypatch.setitem(FEATURE_EXTRACTORS, "inverse", extractor)
    image = segstudio.open_image(load_sample_pixels())
    inverse, intensity = compute_features(image, "inverse+intensity", 0, 0, RunContext())
    assert get_feature_names(image, "inverse+intensity", 0) == ["inverse", "intensity"]
    assert np.array_equal(inverse, 255 - intensity)
