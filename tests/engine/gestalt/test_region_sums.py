"""Region sums and pair features, compared with direct measurements of the label image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.graph import RAG

import segstudio
from segstudio.core.partition import Partition
from segstudio.engine.gestalt.input_planes import compute_input_planes
from segstudio.engine.gestalt.junctions import compute_junction_sums
from segstudio.engine.gestalt.pair_features import COLUMN_CUES, compute_pair_features
from segstudio.engine.gestalt.pixel_features import compute_pixel_features
from segstudio.engine.gestalt.region_sums import RegionSums
from segstudio.engine.gestalt.superpixels import compute_superpixels
from segstudio.engine.gestalt.weights_file import load_model
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import count_components, load_sample_pixels

CONTEXT = RunContext()


@pytest.fixture(scope="module")
def pixel_features():
    lab = compute_input_planes(segstudio.open_image(load_sample_pixels(step=4)), 0, CONTEXT)
    return compute_pixel_features(lab, None, load_model(None), CONTEXT)


@pytest.fixture(scope="module")
def superpixels(pixel_features):
    return compute_superpixels(pixel_features, 100, CONTEXT)


def test_region_sums_match_label_image(pixel_features, superpixels):
    sums = RegionSums.from_partition(superpixels, pixel_features, CONTEXT)
    labels = superpixels.base
    region_labels = np.arange(1, superpixels.base_count + 1)
    assert count_components(labels) == superpixels.base_count >= 100
    assert sums.regions["area"].tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert sums.regions["lab"][:, 1] == pytest.approx(
        ndimage.sum(pixel_features.lab[1], labels, region_labels), rel=1e-4
    )
    assert sums.regions["frame"].sum() == 2 * sum(labels.shape)
    assert {tuple(pair) for pair in sums.pairs + 1} == {tuple(sorted(edge)) for edge in RAG(labels, 1).edges}
    border_lengths = [np.count_nonzero(np.diff(labels, axis=axis)) for axis in range(2)]
    assert sums.borders["length"].sum() == sum(border_lengths)


def test_merge_regions_matches_sums_of_merged_labels(pixel_features, superpixels):
    merged = segstudio.segment(load_sample_pixels(step=4), superpixels=100, regions=15).partition
    assert np.array_equal(merged.base, superpixels.base)
    summed = RegionSums.from_partition(superpixels, pixel_features, CONTEXT).merge_regions(
        merged.label_lookup[1:] - 1, 15
    )
    measured = RegionSums.from_partition(Partition(merged.get_labels_in(slice(None)), 15), pixel_features, CONTEXT)
    actual, expected = (compute_pair_features(sums)[np.lexsort(sums.pairs.T)] for sums in (summed, measured))
    assert actual.shape == (len(measured.pairs), len(COLUMN_CUES))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_junction_sums_detect_alignment_at_t_junction(pixel_features):
    labels = np.ones((128, 128), np.int32)
    labels[64:, :64], labels[64:, 64:] = 2, 3
    sums = RegionSums.from_partition(Partition(labels, 3), pixel_features, CONTEXT)
    normals = sums.borders["normal"] / sums.borders["length"][:, None]
    junctions = compute_junction_sums(sums.pairs, normals, np.ones(3), 3)
    alignments = dict(zip(map(tuple, sums.pairs + 1), junctions.alignment, strict=True))
    assert alignments == {(1, 2): 0, (1, 3): 0, (2, 3): 1}
    assert junctions.neighbour_count.tolist() == [1, 1, 1]
