import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage import data
from skimage.color import hed_from_rgb, rgb2lab
from skimage.measure import regionprops

import segstudio
from segstudio.core.partition import Partition
from segstudio.core.value_calibration import ValueCalibration
from segstudio.engine.measure.histograms import compute_channel_histograms
from segstudio.engine.measure.region_table import compute_region_table
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import count_components, create_noise_image, load_sample_pixels


def assert_matches_regionprops(stats, labels, image):
    regions = regionprops(labels, image.pixels.astype(float))
    assert stats["label"].tolist() == [region.label for region in regions]
    for row, region in enumerate(regions):
        expected = {"area": region.area, "perimeter": region.perimeter, "solidity": region.solidity}
        expected |= {"eccentricity": region.eccentricity, "pieces": count_components(region.image, 2)}
        expected |= {"major_axis": region.axis_major_length, "minor_axis": region.axis_minor_length}
        expected["circularity"] = min(4 * np.pi * region.area / region.perimeter**2, 1) if region.perimeter else 1
        expected["feret_diameter"] = region.feret_diameter_max
        for name, values in zip(image.channel_keys, region.image_intensity[region.image].T, strict=True):
            expected |= {f"integrated_{name}": values.sum(), f"median_{name}": np.median(values)}
        expected |= zip(
            ("centroid_y", "centroid_x", "y0", "x0", "y1", "x1"), region.centroid + region.bbox, strict=True
        )
        for statistic in ("mean", "std", "min", "max"):
            column_names = (f"{statistic}_{name}" for name in image.channel_keys)
            expected |= zip(column_names, np.ravel(region[f"intensity_{statistic}"]), strict=True)
        assert {name: stats[name][row] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(labels[stats["inside_y"], stats["inside_x"]], stats["label"])


@pytest.mark.parametrize("method", ["agglomerative", "slic", "kmeans"])
def test_region_table_matches_regionprops_on_photo(method):
    result = segstudio.segment(load_sample_pixels(), method)
    assert_matches_regionprops(result.stats(extended=True), result.labels, result.image)


@given(arrays(np.int32, st.tuples(st.integers(1, 14), st.integers(1, 14)), elements=st.integers(0, 4)))
def test_region_table_matches_regionprops_on_random_labels(raw_labels):
    labels = np.unique(np.append(0, raw_labels), return_inverse=True)[1][1:].reshape(raw_labels.shape).astype(np.int32)
    image = segstudio.open_image(create_noise_image(*labels.shape, 2))
    assert_matches_regionprops(
        compute_region_table(image, Partition(labels, int(labels.max())), RunContext(), True), labels, image
    )


def test_region_table_reports_mean_lab_and_physical_area():
    result = segstudio.segment(segstudio.Image(load_sample_pixels(), pixel_size=segstudio.PixelSize(0.5, 4, "µm")))
    stats = result.stats()
    first_region_mask = result.labels == 1
    assert [stats[f"mean_lab_{name}"][0] for name in "lab"] == pytest.approx(
        rgb2lab(load_sample_pixels())[first_region_mask].mean(axis=0), abs=0.2
    )
    assert stats["area_um2"][0] == 2 * first_region_mask.sum()
    assert stats["area_percent"].sum() == pytest.approx(100)


def test_region_std_is_accurate_with_large_offset():
    pixels = 1e9 + create_noise_image(30, 30, 1).astype(float)
    assert segstudio.segment(pixels, regions=1).stats()["std_grey"][0] == pytest.approx(pixels.std(), rel=1e-6)


def test_channel_histograms_count_stored_values_of_selected_regions():
    result = segstudio.segment(load_sample_pixels())
    is_selected = np.isin(np.arange(result.count + 1), [2, 5])
    histograms = compute_channel_histograms(result.image, result.partition, is_selected, RunContext())
    expected = [
        np.histogram(channel, 64, (0, 256))[0] for channel in load_sample_pixels()[is_selected[result.labels]].T
    ]
    assert np.array_equal(histograms.counts, expected)


def compute_table(image, labels, **options):
    return compute_region_table(image, Partition.from_labels(labels.astype(np.int32)), RunContext(), **options)


@given(
    arrays(np.int32, st.tuples(st.integers(1, 20), st.integers(1, 20)), elements=st.integers(0, 3), fill=st.just(0)),
    st.floats(1, 7),
)
def test_ring_matches_distance_transform(raw_labels, ring_width):
    labels = np.unique(np.append(0, raw_labels), return_inverse=True)[1][1:].reshape(raw_labels.shape)
    pixels = create_noise_image(*labels.shape, 1).reshape(labels.shape).astype(float)
    table = compute_table(segstudio.Image(pixels), labels, is_extended=True, ring_width=ring_width)
    for row in range(labels.max()):
        ring = pixels[(ndimage.distance_transform_edt(labels != row + 1) <= ring_width) & (labels == 0)]
        expected = [len(ring), ring.mean(), np.median(ring)] if len(ring) else [0, np.nan, np.nan]
        np.testing.assert_allclose(
            [table[f"ring_{name}"][row] for name in ("area", "mean_grey", "median_grey")], expected
        )


def test_costly_columns_are_default_only_for_objects_on_background():
    image, labels = segstudio.Image(np.zeros((4, 4), np.uint8)), np.tri(4)
    costly_names = {"feret_diameter", "median_grey", "ring_area", "ring_mean_grey", "ring_median_grey"}
    assert compute_table(image, labels).keys() - compute_table(image, labels + 1).keys() == costly_names
    assert compute_table(image, labels, is_extended=False).keys().isdisjoint(costly_names)


def test_physical_lengths_use_both_sides_of_the_pixel():
    labels = (np.tri(20, 30, 4) - np.tri(20, 30, -3)).astype(int)
    table = compute_table(segstudio.Image(labels, pixel_size=segstudio.PixelSize(0.5, 2, "µm")), labels)
    [region] = regionprops(labels, spacing=(2, 0.5))
    expected = [region.axis_major_length, region.axis_minor_length, region.feret_diameter_max]
    assert [table[f"{name}_um"][0] for name in ("major_axis", "minor_axis", "feret_diameter")] == pytest.approx(
        expected
    )


def test_sum_median_and_ring_columns_apply_value_calibration():
    pixels, labels = create_noise_image(9, 9, 1).reshape(9, 9), np.tri(9)
    table = compute_table(
        segstudio.Image(pixels, calibration=ValueCalibration((10.0,), (-2.0,))), labels, ring_width=20
    )
    values = 10 - 2.0 * pixels
    expected = [values[labels == 1].sum(), np.median(values[labels == 1]), values[labels == 0].mean()]
    assert [table[f"{name}_grey"][0] for name in ("integrated", "median", "ring_mean")] == pytest.approx(expected)


def test_stain_columns_match_scikit_image_unmixing():
    pixels = data.immunohistochemistry()[:200, :300]
    labels = np.tri(200, 300, 100)
    table = compute_table(segstudio.Image(pixels), labels)
    densities = np.maximum(-np.log10(np.maximum(pixels[labels == 1], 1) / 255) @ hed_from_rgb, 0)
    for statistic, reduce in (("mean", np.mean), ("median", np.median), ("integrated", np.sum)):
        actual = [table[f"{statistic}_{name}"][0] for name in ("haematoxylin", "eosin", "dab")]
        assert actual == pytest.approx(reduce(densities, axis=0), rel=1e-4, abs=1e-6)
    assert table["ring_mean_dab"][0] > 0


def test_named_channels_keep_numbered_columns_and_get_unique_suffixes():
    pixels = np.broadcast_to(np.arange(5, dtype=np.uint8), (4, 4, 5))
    image = segstudio.Image(pixels, stored_channel_names=("channel2", "", "CD3+ a", "CD3+,a", "DAPI"))
    table = compute_table(image, np.tri(4))
    assert [table[f"mean_channel{number}"][0] for number in range(1, 6)] == [0, 1, 2, 3, 4]
    suffixes = ("channel2_1", "channel2", "CD3+_a", "CD3+_a_4", "DAPI")
    assert [table[f"mean_{suffix}"][0] for suffix in suffixes] == [0, 1, 2, 3, 4]
