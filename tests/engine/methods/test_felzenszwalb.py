import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.segmentation import felzenszwalb
from sklearn.metrics import adjusted_rand_score

import segstudio
from tests.sample_images import create_noise_image, is_same_partition, load_sample_pixels


@pytest.mark.parametrize("name", ["Astronaut", "Coffee", "Rocket"])
@pytest.mark.parametrize(("scale", "sigma", "min_size"), [(300, 0.8, 50), (40, 1.5, 0), (1000, 0.5, 400)])
def test_felzenszwalb_matches_scikit_image_on_photographs(name, scale, sigma, min_size):
    result = segstudio.segment(load_sample_pixels(name), "felzenszwalb", scale=scale, sigma=sigma, min_size=min_size)
    assert (
        adjusted_rand_score(
            felzenszwalb(load_sample_pixels(name), scale, sigma, min_size).ravel(), result.labels.ravel()
        )
        >= 0.99
    )


@given(st.integers(2, 40), st.integers(2, 140), st.integers(0, 99), st.sampled_from([5, 60, 400]), st.integers(0, 30))
def test_felzenszwalb_equals_scikit_image_without_ties(height, width, seed, scale, min_size):
    pixels = create_noise_image(height, width, seed=seed)
    result = segstudio.segment(pixels, "felzenszwalb", scale=scale, sigma=0, min_size=min_size)
    features = segstudio.features(pixels, "rgb").astype(float) / 255
    assert is_same_partition(result.labels, felzenszwalb(features, scale, 0, min_size))


def test_felzenszwalb_cosine_distance_ignores_shading():
    shade = np.repeat([1.0, 0.3, 1.0, 0.3], 10)[None, :, None]
    pixels = (np.repeat([[[200, 50, 50]], [[50, 50, 200]]], 10, axis=0) * shade).astype(np.uint8)
    settings = {"scale": 50, "sigma": 0, "min_size": 0}
    assert segstudio.segment(pixels, "felzenszwalb", **settings).count == 8
    assert segstudio.segment(pixels, "felzenszwalb", distance="cosine", **settings).count == 2


def test_felzenszwalb_enforces_min_size_at_reduced_resolution():
    result = segstudio.segment(load_sample_pixels(step=1), "felzenszwalb", scale=100, min_size=400, resolution=0.04)
    assert result.working_shape == (200, 200)
    assert result.stats()["area"].min() >= 400
