"""The contract that every built-in method must satisfy."""

import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.segmentation import find_boundaries
from sklearn.metrics import adjusted_rand_score

import segstudio
from segstudio.engine.pipeline.method import LEVELS
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.testing import check_method
from tests.sample_images import (
    assert_valid_labels,
    count_components,
    create_disc_image,
    create_noise_image,
    load_sample_pixels,
)

VARIANTS = {name: (name, {}) for name in METHODS} | {
    "agglomerative on pixels": ("agglomerative", {"base": "pixels"}),
    "single linkage on pixels": ("agglomerative", {"base": "pixels", "linkage": "single"}),
    "all pairs": ("agglomerative", {"pairs": "all", "distance": "cosine"}),
    "colour mean shift": ("meanshift", {"spatial_radius": 0}),
    "spectral on pixels": ("spectral", {"base": "pixels", "radius": 1.5, "laplacian": "symmetric"}),
    "ncut on pixels": ("ncut", {"base": "pixels", "max_regions": 4}),
    "minimum cut": ("ncut", {"criterion": "mincut", "radius": 2}),
}
parametrize_methods = pytest.mark.parametrize("method", METHODS)
parametrize_variants = pytest.mark.parametrize(("method", "settings"), VARIANTS.values(), ids=VARIANTS)


def assert_labels_cover_valid_pixels(result, valid):
    """Assert that exactly the `valid` pixels are labelled. Only watershed may leave some as background."""
    assert_valid_labels(result, valid.shape)
    assert not result.labels[~valid].any()
    assert result.method.name == "watershed" or result.labels[valid].all()


DTYPE_CONVERSIONS = {
    "16-bit": lambda pixels: pixels.astype(np.uint16) * 257,
    "12-bit in 16": lambda pixels: np.rint(pixels * (4095 / 255)).astype(np.uint16),
    "float to 1": lambda pixels: pixels / 255,
    "float to 255": lambda pixels: pixels.astype(np.float32),
    "int64": lambda pixels: pixels.astype(np.int64),
}


def create_disconnected_image():
    pixels = create_noise_image(40, 60)
    pixels[:, 28:32] = pixels[18:22] = np.nan
    pixels[20, 30] = 0.5
    return pixels


DEGENERATE_IMAGES = {
    "constant": np.full((30, 40, 3), 90, np.uint8),
    "black": np.zeros((30, 40), np.uint16),
    "one pixel": np.array([[7]], np.uint8),
    "one row": load_sample_pixels()[:1],
    "one column": load_sample_pixels()[:, :1],
    "two levels": np.repeat(np.uint8([[10, 240]]), 20, axis=1).repeat(30, axis=0),
    "boolean": np.eye(12, dtype=bool),
    "disconnected": create_disconnected_image(),
    "nothing valid": np.full((5, 5), np.nan),
    "huge values": create_noise_image(12, 12, 1).astype(np.float64) * 1e300 - 5e299,
    "seven channels": create_noise_image(20, 20, 7),
}


@parametrize_methods
def test_method_passes_public_contract_test(method):
    check_method(METHODS[method])


@pytest.mark.parametrize("name", ["Astronaut", "Cameraman"])
@pytest.mark.parametrize("convert_dtype", DTYPE_CONVERSIONS.values(), ids=DTYPE_CONVERSIONS)
@parametrize_methods
def test_method_is_invariant_to_dtype(method, name, convert_dtype):
    expected, actual = (
        segstudio.segment(pixels, method).labels.ravel()
        for pixels in (load_sample_pixels(name), convert_dtype(load_sample_pixels(name)))
    )
    is_rounded = convert_dtype is DTYPE_CONVERSIONS["12-bit in 16"]
    assert adjusted_rand_score(expected, actual) > (0.75 if is_rounded else 0.99)


@parametrize_methods
def test_method_treats_grey_as_three_equal_channels(method):
    grey = load_sample_pixels("Coins") // 3
    assert np.array_equal(*(segstudio.segment(pixels, method).labels for pixels in (grey, np.dstack([grey] * 3))))


@parametrize_methods
def test_method_is_invariant_to_intensity_offset(method):
    bright = (load_sample_pixels("Cameraman") * 1.2 - 20).clip(0, 255).astype(np.uint8)
    dim = bright.astype(np.uint16) + 5000
    assert np.array_equal(*(segstudio.segment(pixels, method).labels for pixels in (bright, dim)))


@pytest.mark.parametrize("resolution", ["full", 0.05])
@parametrize_variants
def test_method_is_invariant_to_thread_count(method, settings, resolution):
    image = segstudio.open_image(load_sample_pixels(step=1))
    results = [
        run_method(image, METHODS[method], settings | {"resolution": resolution}, RunContext(thread_count=thread_count))
        for thread_count in (1, 3)
    ]
    assert np.array_equal(results[0].labels, results[1].labels)


@pytest.mark.parametrize("resolution", ["full", 0.02])
@parametrize_variants
def test_method_ignores_invalid_pixels(method, settings, resolution):
    valid = np.ones((256, 256), bool)
    valid[60:130, 40:170] = valid[::37, ::41] = False
    altered_pixels = np.where(valid[..., None], load_sample_pixels(), 255 - load_sample_pixels())
    first, second = (
        segstudio.segment(segstudio.Image(pixels, valid), method, resolution=resolution, sigma=1.5, **settings)
        for pixels in (load_sample_pixels(), altered_pixels)
    )
    assert_labels_cover_valid_pixels(first, valid)
    assert np.array_equal(first.labels, second.labels)


@pytest.mark.parametrize("pixels", DEGENERATE_IMAGES.values(), ids=DEGENERATE_IMAGES)
@pytest.mark.parametrize("level", LEVELS)
@parametrize_variants
def test_method_accepts_degenerate_images(method, settings, pixels, level):
    image = segstudio.open_image(pixels)
    result = segstudio.segment(image, method, level=level, **settings)
    assert_labels_cover_valid_pixels(result, np.ones(image.shape, bool) if image.valid is None else image.valid)
    assert result.stats()["area"].sum() == np.count_nonzero(result.labels)


@given(
    pixels=arrays(
        np.float32, st.tuples(st.integers(1, 60), st.integers(1, 60)), elements=st.sampled_from([0, 0.5, 1, np.nan])
    ),
    features=st.sampled_from(["lab", "intensity", "gradient+position", "rgb+texture"]),
    resolution=st.sampled_from(["auto", 0.001]),
    granularity=st.sampled_from(["low", "high"]),
)
@parametrize_variants
def test_method_labels_random_small_images(method, settings, pixels, features, resolution, granularity):
    parameter = METHODS[method].granularity
    value = parameter.kind.low if granularity == "low" else min(parameter.kind.high, 30)
    settings = settings | {parameter.name: value, "resolution": resolution}
    settings |= {"features": features} if "features" in METHODS[method].parameters else {}
    result = segstudio.segment(pixels, method, **settings)
    assert_labels_cover_valid_pixels(result, ~np.isnan(pixels))


@pytest.mark.parametrize("name", ["Astronaut", "Coffee", "Cat", "Rocket"])
@parametrize_methods
def test_level_has_twice_the_regions_of_next_level(method, name):
    over, balanced, under = (
        segstudio.segment(load_sample_pixels(name, 1), method, level=level).count for level in LEVELS
    )
    assert over >= balanced >= under if method == "watershed" else over >= 2 * balanced >= 4 * under


@pytest.mark.parametrize("resolution", ["full", 0.03])
@parametrize_methods
def test_method_regions_are_connected_unless_clusters(method, resolution):
    result = segstudio.segment(load_sample_pixels("Coffee", 1), method, level="over", resolution=resolution)
    assert_valid_labels(result, (400, 600))
    assert count_components(result.labels, connectivity=2) == result.count or not result.partition.connected


@pytest.fixture(scope="module")
def large_drawing():
    pixels, truth = create_disc_image(3000, 4000)
    return segstudio.open_image(pixels), np.nonzero(find_boundaries(truth, mode="inner"))


@parametrize_methods
def test_method_boundaries_are_accurate_at_12_megapixels(method, large_drawing):
    image, (ys, xs) = large_drawing
    labels = segstudio.segment(image, method).labels
    neighbour_labels = np.stack([labels[ys + dy, xs + dx] for dy, dx in ((0, 0), (-2, 0), (2, 0), (0, -2), (0, 2))])
    assert (neighbour_labels != neighbour_labels[0]).any(axis=0).mean() > 0.9


@parametrize_variants
def test_method_reports_progress_and_stops_on_cancel(method, settings):
    image = segstudio.open_image(load_sample_pixels(step=1))
    reports = []
    run_method(image, METHODS[method], settings, RunContext(on_progress=reports.append, thread_count=1))
    assert reports[-1] == 1
    assert len(set(reports)) > 5
    assert all(0 <= report <= 1 for report in reports)

    cancel = threading.Event()
    cancelled_at_report = []

    def cancel_after_start(progress):
        cancelled_at_report.append(cancel.is_set())
        if progress > 0.05:
            cancel.set()

    with pytest.raises(Cancelled):
        run_method(image, METHODS[method], settings, RunContext(cancel, cancel_after_start, thread_count=1))
    assert not any(cancelled_at_report)


@parametrize_methods
def test_memory_error_suggests_resolution_that_fits(method, large_drawing, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=200 * 2**20))
    with pytest.raises(segstudio.SegStudioError, match=r"Set resolution to ([\d.]+) megapixels") as error_info:
        segstudio.segment(large_drawing[0], method, resolution="full")
    suggested_megapixels = float(str(error_info.value).split("Set resolution to ")[1].split()[0])
    assert segstudio.segment(large_drawing[0], method, resolution=suggested_megapixels).count > 1
