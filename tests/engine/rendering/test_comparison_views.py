"""Region count matching, colour matching, scores of several cuts, and region details."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import hog

import segstudio
from segstudio.core.palette import get_distinct_colours
from segstudio.core.partition import Partition
from segstudio.engine.metrics.scores import METRICS
from segstudio.engine.pipeline.region_count_search import match_region_count
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.rendering.colour_matching import match_colours, subsample_labels
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels


@pytest.mark.parametrize("target_count", [6, 17, 60])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "watershed"])
def test_region_count_search_is_within_ten_percent_for_every_method(method, target_count):
    image = segstudio.open_image(load_sample_pixels("Cat", 3))
    overrides = match_region_count(image, METHODS[method], {"sigma": 0.5}, target_count, RunContext())
    assert overrides["sigma"] == 0.5
    assert abs(segstudio.segment(image, method, **overrides).count - target_count) <= target_count / 10


def test_match_colours_prefers_largest_overlap():
    first, second = (
        Partition.from_labels(np.int32([row] * 4)) for row in ([1, 1, 1, 1, 2, 2, 2], [3, 1, 1, 1, 1, 2, 2])
    )
    colour_indices = match_colours(second, [np.int32([0, 3, 9])[subsample_labels(first)]])
    assert colour_indices[1:3].tolist() == [3, 9]
    assert colour_indices[3] not in (3, 9)


def test_match_colours_falls_back_to_next_largest_overlap():
    """Overlaps decrease along a chain of regions, so each match determines the next."""
    borders = np.cumsum(np.arange(40, 16, -1))
    labels, other_labels = (np.searchsorted(borders[start::2], np.arange(borders[-2]), "right") + 1 for start in (0, 1))
    colour_indices = match_colours(Partition.from_labels(np.int32([labels])), [np.int32([other_labels + 100])])
    assert colour_indices[1:13].tolist() == list(range(101, 113))


def test_score_cuts_match_separately_scored_cuts():
    result = segstudio.segment(load_sample_pixels())
    truth = [segstudio.segment(load_sample_pixels(), "felzenszwalb").labels, load_sample_pixels()[..., 0] // 64]
    for count, scores in segstudio.score(result, truth).score_cuts([1, 7, 40, 900]).items():
        expected = segstudio.score(np.array(result.cut(regions=count).labels), truth)
        assert [getattr(scores, name) for name in METRICS] == pytest.approx(
            [getattr(expected, name) for name in METRICS]
        )


def test_inspect_reports_histograms_texture_and_neighbours():
    result = segstudio.segment(load_sample_pixels(), "slic")
    mask = result.labels == 90
    lab = segstudio.features(load_sample_pixels())
    channels, texture, neighbours = result.inspect(90)
    assert channels.counts[0].tolist() == np.histogram(load_sample_pixels()[mask][:, 0], 64, (0, 256))[0].tolist()
    assert texture.energies == pytest.approx(
        segstudio.features(load_sample_pixels(), "texture")[mask].mean(axis=0), rel=1e-4
    )
    assert set(neighbours["label"]) == set(result.labels[ndimage.binary_dilation(mask) & ~mask])
    distances = [
        np.linalg.norm(lab[result.labels == label].mean(axis=0) - lab[mask].mean(axis=0))
        for label in neighbours["label"]
    ]
    assert neighbours["colour_distance"] == pytest.approx(sorted(distances), rel=1e-3)
    assert neighbours["shared_border"].sum() == sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(2))


def test_inspect_directions_match_skimage_hog():
    grey = np.pad(load_sample_pixels("Cameraman")[40:140, 60:160], 2, constant_values=128)
    expected = hog(grey, 9, grey.shape, (1, 1), block_norm="L1")
    assert segstudio.segment(grey, regions=1).inspect(1).texture.directions == pytest.approx(expected, abs=2e-3)


def test_stats_report_lengths_in_physical_units():
    pixels = np.pad(np.full((10, 20), 255, np.uint8), 10)
    result = segstudio.segment(
        segstudio.Image(pixels, pixel_size=segstudio.PixelSize(0.5, 2, "µm")), "kmeans", clusters=2
    )
    row = {name: column[result.labels[15, 15] - 1] for name, column in result.stats().items()}
    assert (row["area_um2"], row["width_um"], row["height_um"]) == (200, 10, 20)
    assert row["diameter_um"] == pytest.approx(2 * (200 / np.pi) ** 0.5)
    assert "perimeter_um" not in row


def test_match_colours_separates_similar_colours_of_few_regions():
    labels = np.repeat(np.int32([[1, 2]]), 8, axis=0)
    similar_indices = np.int32([0, 5, 5 + 144])
    assert np.linalg.norm(np.diff(get_distinct_colours(similar_indices[1:]).astype(int), axis=0)) < 10
    indices = match_colours(Partition(labels, 2), [similar_indices[labels]])
    assert indices[1] == 5
    assert np.linalg.norm(np.diff(get_distinct_colours(indices[1:]).astype(int), axis=0)) > 100
