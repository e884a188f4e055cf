"""`segstudio.export`: each single-file format, region selections and failures."""

import csv
import errno
import os

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.segmentation import find_boundaries

import segstudio
from segstudio.services.results.result_export import RESULT_FORMATS
from tests.sample_images import create_noise_image, load_sample_pixels

READERS = {".png": lambda path: np.asarray(Image.open(path)), ".tif": tifffile.imread, ".npy": np.load}


@pytest.fixture(scope="module")
def result():
    return segstudio.segment(
        segstudio.Image(load_sample_pixels(), pixel_size=segstudio.PixelSize(0.25, 0.5, "µm")),
        superpixels=1500,
        regions=30,
    )


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("regions", [3, 255, 256, 900])
def test_mask_export_round_trips(tmp_path, result, suffix, regions):
    cut_result = result.cut(regions=regions)
    assert np.array_equal(READERS[suffix](segstudio.export(cut_result, tmp_path / f"mask{suffix}")), cut_result.labels)


@pytest.mark.parametrize("suffix", READERS)
def test_mask_export_keeps_labels_of_selected_regions(tmp_path, result, suffix):
    mask = READERS[suffix](segstudio.export(result, tmp_path / f"mask{suffix}", regions=[2, 7]))
    assert np.array_equal(mask, result.labels * np.isin(result.labels, [2, 7]))


@pytest.mark.parametrize(("format_name", "expected_mode"), [(None, "L"), ("png-palette", "P")])
def test_png_export_uses_8_bits_up_to_255_labels(tmp_path, result, format_name, expected_mode):
    paths = [
        segstudio.export(result.cut(regions=count), tmp_path / f"{count}.png", format_name) for count in (255, 256)
    ]
    assert [Image.open(path).mode for path in paths] == [expected_mode, "I;16"]


def test_png_export_rejects_more_than_65535_labels(tmp_path):
    oversegmented = segstudio.segment(
        create_noise_image(300, 300, sigma=0), "felzenszwalb", scale=0.01, sigma=0, min_size=0
    )
    with pytest.raises(segstudio.ExportError, match=r"65,535.*tiff"):
        segstudio.export(oversegmented, tmp_path / "a.png")
    assert list(tmp_path.iterdir()) == []
    assert tifffile.imread(segstudio.export(oversegmented, tmp_path / "a.tiff")).max() == oversegmented.count > 65_535


def test_tiff_export_is_uint32_with_pixel_size(tmp_path, result):
    mask = segstudio.open_image(segstudio.export(result, tmp_path / "a.tif"))
    assert (mask.pixels.dtype, mask.pixel_size) == (np.uint32, result.image.pixel_size)


def test_csv_export_has_statistics_of_selected_regions(tmp_path, result):
    with segstudio.export(result, tmp_path / "a.csv", regions=[5, 2]).open(newline="") as file:
        rows = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
    assert rows == [{name: column[row] for name, column in result.stats().items()} for row in (1, 4)]


def test_overlay_export_outlines_only_selected_regions(tmp_path, result):
    is_changed = (
        READERS[".png"](segstudio.export(result, tmp_path / "a_overlay.png", regions=[3])) != load_sample_pixels()
    ).any(axis=2)
    outline = find_boundaries(result.labels == 3)
    assert not is_changed[ndimage.distance_transform_edt(~outline) > 3].any()
    assert is_changed[outline].all()


@pytest.mark.parametrize("format_name", RESULT_FORMATS)
def test_export_failure_keeps_existing_file(tmp_path, result, format_name, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "existing").write_bytes(b"existing")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(segstudio.ExportError, match="No space left"):
        segstudio.export(result, tmp_path / "existing", format_name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"existing": b"existing"}


def test_export_rejects_link_to_source_image(tmp_path):
    Image.fromarray(load_sample_pixels()).save(tmp_path / "a.png")
    (tmp_path / "link.png").symlink_to(tmp_path / "a.png")
    with pytest.raises(segstudio.ExportError, match="the image itself"):
        segstudio.export(segstudio.segment(tmp_path / "a.png"), tmp_path / "link.png")
    assert np.array_equal(READERS[".png"](tmp_path / "a.png"), load_sample_pixels())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.jpg", {}, "Cannot infer a format"),
        ("a.png", {"format": "pgn"}, "Unknown format"),
        ("a.png", {"regions": [0]}, r"labels from 1 to 30; got \[0\]"),
        ("a.png", {"regions": []}, "one or more"),
        ("file/a.png", {}, "a file has that name"),
    ],
)
def test_export_rejects_invalid_arguments(tmp_path, result, name, options, message):
    (tmp_path / "file").touch()
    with pytest.raises(segstudio.SegStudioError, match=message):
        segstudio.export(result, tmp_path / name, **options)
