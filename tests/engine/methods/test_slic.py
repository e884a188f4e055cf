import numpy as np
import pytest
from skimage.metrics import contingency_table

import segstudio
from tests.sample_images import count_components, create_disc_image, is_same_partition, load_sample_pixels


@pytest.mark.parametrize("regions", [30, 400, 2000])
@pytest.mark.parametrize("resolution", ["full", 0.1])
def test_slic_returns_connected_regions_near_requested_count(regions, resolution):
    result = segstudio.segment(load_sample_pixels("Coffee", 1), "slic", regions=regions, resolution=resolution)
    assert result.count == pytest.approx(regions, rel=0.2)
    assert count_components(result.labels) == result.count


def test_slic_superpixels_do_not_cross_edges():
    pixels, truth = create_disc_image(240, 320)
    labels = segstudio.segment(pixels, "slic", regions=150).labels
    assert contingency_table(labels, truth, sparse_type="array").max(axis=1).sum() / truth.size > 0.99


def test_slic_constant_image_gives_squares():
    labels = segstudio.segment(np.zeros((48, 80), np.uint8), "slic", regions=15).labels
    squares = np.arange(15).reshape(3, 5).repeat(16, axis=0).repeat(16, axis=1)
    away_from_ties = np.ix_(np.arange(48) % 16 > 1, np.arange(80) % 16 > 1)
    assert is_same_partition(labels[away_from_ties], squares[away_from_ties])


def test_slic_compactness_shortens_boundaries():
    irregular_perimeter, compact_perimeter = (
        segstudio.segment(load_sample_pixels(), "slic", compactness=value).stats()["perimeter"].sum()
        for value in (2, 100)
    )
    assert compact_perimeter < 0.8 * irregular_perimeter


def test_slic_region_count_applies_to_valid_area():
    valid = np.zeros((256, 256), bool)
    valid[:128, :128] = True
    assert segstudio.segment(segstudio.Image(load_sample_pixels(), valid), "slic", regions=50).count == pytest.approx(
        50, rel=0.25
    )
