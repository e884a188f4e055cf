import numpy as np
import pytest

import segstudio
from tests.sample_images import create_disc_image, is_same_partition


@pytest.mark.parametrize("method", ["felzenszwalb", "meanshift", "kmeans"])
@pytest.mark.parametrize("resolution", [0.05, 0.08, 0.11])
def test_edge_snapping_recovers_every_disc(method, resolution):
    pixels, truth = create_disc_image(900, 1200)
    result = segstudio.segment(pixels, method, resolution=resolution, **{"clusters": 7} if method == "kmeans" else {})
    assert result.count == 7
    assert segstudio.score(result, truth).covering > 0.998


def test_edge_snapping_avoids_blocky_boundaries_in_constant_area():
    labels = segstudio.segment(
        np.zeros((400, 400)), "kmeans", clusters=3, features="position", resolution=0.0025
    ).labels
    assert not is_same_partition(labels, labels[::8, ::8].repeat(8, axis=0).repeat(8, axis=1))
