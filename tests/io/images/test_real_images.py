"""The real image files in the data directory, if it is present, against their `expected.csv`."""

import csv

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.engine.registry.methods import METHODS
from tests.sample_images import DATA_DIRECTORY, requires_data

pytestmark = requires_data


@pytest.fixture(scope="module")
def real_images():
    """Return (row, image) for each file, except the 200-megapixel one, which a benchmark covers."""
    with (DATA_DIRECTORY / "formats" / "expected.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if int(row["width"]) < 10_000]
    assert len(rows) > 250
    return [(row, segstudio.open_image(DATA_DIRECTORY / "formats" / row["path"])) for row in rows]


def test_real_images_match_expected_table(real_images):
    for row, image in real_images:
        expected = tuple(int(row[name]) for name in ("width", "height", "channels", "planes"))
        assert (image.width, image.height, image.channel_count, image.planes) == expected, row["path"]
        if row["quadrant_means"]:
            means = np.ma.array(image.pixels.mean(axis=2, dtype=float), mask=image.valid is not None and ~image.valid)
            halves = np.split(means, [image.height // 2])
            actual_means = [
                quadrant.mean() for half in halves for quadrant in np.split(half, [image.width // 2], axis=1)
            ]
            expected_means = [float(mean) for mean in row["quadrant_means"].split()]
            assert actual_means == pytest.approx(expected_means, rel=2e-3), row["path"]


def test_real_images_export_aligned_masks(real_images, tmp_path):
    for row, image in real_images:
        mask = np.asarray(Image.open(segstudio.export(segstudio.segment(image), tmp_path / "mask.png")))
        assert np.array_equal(mask > 0, np.ones(image.shape, bool) if image.valid is None else image.valid), row["path"]


def test_every_method_runs_on_every_pixel_format(real_images):
    images_by_pixel_format = {
        (image.pixels.dtype, image.channel_count, image.is_rgb, image.bit_depth, image.valid is None): (row, image)
        for row, image in sorted(real_images, key=lambda pair: -pair[1].area)
        if image.area > 500
    }
    assert len(images_by_pixel_format) > 12
    for row, image in images_by_pixel_format.values():
        for method in METHODS:
            result = segstudio.segment(image, method, resolution=0.02)
            assert result.labels.shape == image.shape, (row["path"], method)
            assert result.count == result.labels.max() == len(result.stats()["area"]), (row["path"], method)
