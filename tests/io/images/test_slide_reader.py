"""Slides, with small thresholds, against block means of the arrays that were written."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
import tifffile
from skimage.transform import downscale_local_mean

from segstudio import Image, ImageError, PixelSize
from segstudio.core import slide
from segstudio.core.slide import PlaneRegion, Slide, read_region
from segstudio.io.images import slide_reader
from segstudio.io.images.slide_reader import open_plane

PIXELS = np.random.default_rng(0).integers(100, 900, (203, 301, 1), np.uint16)


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(slide, "SLIDE_MIN_PIXELS", 10_000)
    monkeypatch.setattr(slide, "OVERVIEW_MAX_SIDE", 40)
    monkeypatch.setattr(slide_reader, "_BLOCK_SIDE", 64)


def write_slide(path, *levels, **options):
    with tifffile.TiffWriter(path) as writer:
        for index, pixels in enumerate(levels):
            options |= {"subfiletype": min(index, 1), "resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
            writer.write(pixels.squeeze(), tile=(16, 16), metadata=None, **options)
    return path


def compute_block_means(pixels, factor):
    padding = [(0, -size % factor) for size in pixels.shape[:2]]
    return downscale_local_mean(np.pad(pixels, [*padding, (0, 0)], "edge"), (factor, factor, 1))


def test_open_plane_returns_slide_only_for_large_tiled_plane(tmp_path):
    tifffile.imwrite(tmp_path / "strips.tif", PIXELS[..., 0])
    assert isinstance(open_plane(tmp_path / "strips.tif"), Image)
    assert isinstance(open_plane(write_slide(tmp_path / "small.tif", PIXELS[:30])), Image)
    plane = open_plane(write_slide(tmp_path / "a.tif", PIXELS))
    assert isinstance(plane, Slide)
    assert (plane.description, plane.overview_factor, plane.overview.shape) == ("301 × 203, 16-bit grey", 8, (26, 38))


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("factor", [1, 2, 8, 128])
def test_read_region_averages_blocks_without_pyramid(tmp_path, dtype, factor):
    plane = open_plane(write_slide(tmp_path / "a.tif", PIXELS.astype(dtype)))
    image = plane.read_region(PlaneRegion((128, 0, 301, 203), factor))
    assert image.pixels.dtype == dtype
    np.testing.assert_allclose(image.pixels, compute_block_means(PIXELS[:, 128:], factor), atol=0.51)
    assert image.pixel_size == PixelSize(0.5 * factor, 0.5 * factor, "µm")
    assert image.intensity_range == plane.overview.intensity_range == ((100,), (899,))


def test_read_region_uses_nearest_finer_level(tmp_path):
    level = PIXELS[:200:4, :300:4] + 1000
    plane = open_plane(write_slide(tmp_path / "a.tif", PIXELS, level))
    assert plane.read_region(PlaneRegion((64, 32, 128, 96), 2)).pixels.max() < 1000
    assert np.array_equal(plane.read_region(PlaneRegion((64, 32, 128, 96), 4)).pixels, level[8:24, 16:32])
    np.testing.assert_allclose(plane.overview.pixels[:25], compute_block_means(level, 2), atol=0.51)


def test_read_region_excludes_invalid_pixels_from_means(tmp_path):
    pixels = np.full((128, 128), 5, np.float32)
    pixels[:, :6] = np.nan
    image = open_plane(write_slide(tmp_path / "a.tif", pixels)).overview
    assert (image.valid[0, :3].tolist(), np.unique(image.pixels[image.valid]).tolist()) == ([False, True, True], [5])


def test_overview_is_sampled_without_small_level(tmp_path, monkeypatch):
    monkeypatch.setattr(slide_reader, "_MAX_OVERVIEW_SOURCE_PIXELS", 10_000)
    monkeypatch.setattr(slide_reader, "_MAX_SAMPLED_TILES", 30)
    gradient = np.add.outer(np.arange(203), 2 * np.arange(301)).astype(np.uint16)[..., None]
    plane = open_plane(write_slide(tmp_path / "a.tif", gradient))
    assert plane.is_overview_sampled
    assert np.abs(plane.overview.pixels - compute_block_means(gradient, 8)).mean() < 20
    exact_pixels = plane.read_region(plane.overview_region).pixels
    np.testing.assert_allclose(exact_pixels, compute_block_means(gradient, 8), atol=0.51)


def test_slide_content_hash_follows_pixels_and_not_encoding(tmp_path):
    paths = [
        write_slide(tmp_path / "a.tif", PIXELS),
        write_slide(tmp_path / "b.tif", PIXELS, PIXELS[::2, ::2], compression="zlib"),
        write_slide(tmp_path / "c.tif", PIXELS[::-1]),
    ]
    first, second, third = (open_plane(path).content_hash for path in paths)
    assert first == second != third


def test_slide_keeps_file_open_until_last_copy_is_collected(tmp_path):
    path = write_slide(tmp_path / "a.tif", PIXELS)
    plane = replace(open_plane(path), pixel_size=PixelSize(1, 1, "mm"))
    assert plane.overview.pixel_size == PixelSize(8, 8, "mm")
    assert str(path) in [file.path for file in psutil.Process().open_files()]
    del plane
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


def test_open_plane_rejects_truncated_slide(tmp_path):
    path = write_slide(tmp_path / "a.tif", PIXELS, compression="zlib")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ImageError, match="truncated"):
        open_plane(path)


@pytest.mark.parametrize("region", [((0, 0, 302, 9), 1), ((2, 0, 9, 9), 4), ((0, 0, 9, 9), 3)])
def test_read_region_rejects_invalid_region(tmp_path, region):
    for plane in (Image(PIXELS), open_plane(write_slide(tmp_path / "a.tif", PIXELS))):
        with pytest.raises(ImageError, match="box"):
            read_region(plane, PlaneRegion(*region))
