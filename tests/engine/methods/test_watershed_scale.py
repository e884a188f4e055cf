"""The masks of `watershed` depend on the objects' size, and not on the image's."""

import tracemalloc

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.engine.features.blobs import Blobs
from segstudio.engine.methods import watershed
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.watershed.object_size import estimate_diameter
from segstudio.engine.watershed.sampling import Sample
from segstudio.io.images.sample_images import get_sample_path
from tests.blank_fields import BLANK_FIELDS, to_uint8
from tests.engine.methods.test_watershed import create_nuclei


def create_field():
    stain, _ = create_nuclei(8)
    return to_uint8(np.random.default_rng(0).normal(20 + 200 * stain, 4))


def test_watershed_gives_same_masks_in_mosaic_of_100_fields():
    field = create_field()
    expected = segstudio.segment(field, "watershed")
    result = segstudio.segment(np.tile(field, (10, 10)), "watershed")
    assert result.count == 100 * expected.count == 2400
    expected_size = pytest.approx(expected.chosen_values["object_size"], rel=0.01)
    assert result.chosen_values == expected.chosen_values | {"object_size": expected_size}
    assert result.working_shape == result.labels.shape
    height, width = field.shape
    # This field has the corner of four tiles, at (1024, 1024).
    scores = segstudio.score(expected, result.labels[7 * height : 8 * height, 4 * width : 5 * width])
    assert scores.object_f1 == 1
    assert scores.iou > 0.99
    assert np.mean((result.labels > 0) != np.tile(expected.labels > 0, (10, 10))) < 0.002


def test_watershed_memory_grows_only_with_labels(monkeypatch):
    monkeypatch.setattr(watershed, "_TILE_SIZE", 128)
    monkeypatch.setattr("segstudio.engine.watershed.sampling.MAX_SAMPLE_AREA", 50_000)
    monkeypatch.setattr("segstudio.engine.watershed.sampling._CROP_SIDE", 48)
    images = [segstudio.Image(np.tile(create_field(), (repeats, repeats))) for repeats in (3, 3, 5)]
    peak_bytes = []
    for image in images:  # The first run imports and compiles.
        assert image.intensity_range
        if peak_bytes:
            tracemalloc.start()
        run_method(image, watershed.METHOD, {}, RunContext(thread_count=1))
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peak_bytes[2] - peak_bytes[1]) / (images[2].area - images[1].area) < 8


def test_watershed_finds_few_small_objects_in_large_image():
    truth = np.zeros((1300, 1400), np.uint8)
    for label, centre in enumerate([(320, 640), (1024, 100), (1200, 1250)], 1):
        cv2.circle(truth, centre, 5, label, -1)
    pixels = np.random.default_rng(0).normal(8.0 * (truth > 0) + np.linspace(0, 10, 1400))
    assert segstudio.score(segstudio.segment(pixels, "watershed"), truth).object_f1 == 1


def test_watershed_takes_polarity_from_sparse_object_despite_vignetting():
    ys, xs = np.ogrid[-650:650, -650:650]
    expected = np.hypot(ys + 170, xs + 170) <= 10
    illumination = 1 - 0.2 * (ys**2 + xs**2) / 650**2
    pixels = np.random.default_rng(0).normal((5000 + 2000 * expected) * illumination, 8).astype(np.uint16)
    result = segstudio.segment(pixels, "watershed")
    assert (result.count, result.chosen_values["polarity"]) == (1, "bright")
    assert np.count_nonzero((result.labels > 0) != expected) < 0.15 * expected.sum()


@pytest.mark.parametrize("name", ["vignette poisson", "hot pixels"])
def test_watershed_counts_zero_in_large_blank_field(name):
    assert segstudio.segment(BLANK_FIELDS[name](np.random.default_rng(0), (1100, 1200)), "watershed").count == 0


def draw_colonies():
    """Return three colonies of touching discs of 20 pixels on a hexagonal grid, and the number of discs."""
    rng = np.random.default_rng(0)
    pixels = np.zeros((300, 300), np.float32)
    offsets = [
        (21 * (column + row / 2), 18 * row) for row in range(-2, 3) for column in range(-2, 3) if abs(row + column) < 3
    ]
    centres = [np.add(origin, offset) for origin in ((70, 70), (225, 80), (150, 220)) for offset in offsets]
    for centre in centres:
        cv2.circle(pixels, np.rint(rng.normal(centre, 1)).astype(int).tolist(), 10, rng.uniform(0.7, 1), -1)
    return cv2.GaussianBlur(pixels, (0, 0), 1), len(centres)


@pytest.mark.parametrize("padding", [0, 420])
def test_watershed_measures_colony_members_instead_of_colonies(padding):
    colonies, disc_count = draw_colonies()
    pixels = np.random.default_rng(0).normal(np.pad(colonies, padding), 0.03)
    result = segstudio.segment(pixels, "watershed")
    assert result.chosen_values["object_size"] == pytest.approx(20, rel=0.3)
    assert disc_count / 2 < result.count <= disc_count


@pytest.mark.parametrize(("image_side", "expected"), [(1000, 400), (300, 20)])
def test_estimate_diameter_takes_a_container_that_fits_in_the_image_despite_one_blob_outside_it(image_side, expected):
    image = segstudio.Image(np.zeros((1, 1)))
    # The rows are (y, x, diameter, strength). The last small blob is outside the container.
    small_blobs = [(500, x, 20, 20) for x in range(400, 600, 20)] + [(0, 0, 20, 20)]
    blobs = [Blobs(*np.transpose(rows)) for rows in (small_blobs, [(125, 125, 100, 40)])]
    assert estimate_diameter([Sample(image, 1, 10), Sample(image, 4, 1)], blobs, image_side) == pytest.approx(
        expected, 0.02
    )


def test_watershed_counts_enlarged_coins_instead_of_their_relief():
    coins = segstudio.open_image(get_sample_path("Coins")).pixels
    result = segstudio.segment(cv2.resize(coins, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), "watershed")
    assert result.count == 24
    assert result.working_shape == (404, 512)


@pytest.mark.parametrize(("resolution", "working_side"), [("auto", 200), ("full", 400), (0.09, 300)])
def test_watershed_reduces_large_objects_unless_resolution_is_set(resolution, working_side):
    expected = np.hypot(*(np.indices((400, 400)) - 190)) < 55
    result = segstudio.segment(expected, "watershed", resolution=resolution)
    assert result.working_shape == (working_side, working_side)
    assert result.chosen_values == {"object_size": pytest.approx(110, rel=0.2), "polarity": "bright"}
    assert np.count_nonzero((result.labels > 0) != expected) < 0.025 * expected.sum()


@pytest.mark.parametrize(("small_count", "expected"), [(100, 8), (51, 8.94), (49, 9.02), (0, 10.08)])
def test_estimate_diameter_varies_continuously_between_blob_scales(small_count, expected):
    diameters = np.where(np.arange(100) < small_count, 8, 8 * 2 ** (1 / 3))
    blobs = Blobs(np.zeros(100), 50 * np.arange(100), diameters, np.ones(100))
    samples = [Sample(segstudio.Image(np.zeros((1, 1))), 1, 1)]
    assert estimate_diameter(samples, [blobs], 1000) == pytest.approx(expected, abs=0.01)
