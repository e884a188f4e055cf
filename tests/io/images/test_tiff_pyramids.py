"""Levels, boxes, named axes and damaged tiles of TIFF files, against the arrays that were written."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

import segstudio
from segstudio import ImageError, PixelSize
from segstudio.core import image as image_module
from segstudio.io.images.reader import ImageFile, read_file_header, read_image
from tests.sample_images import DATA_DIRECTORY

VENDOR_DIRECTORY = DATA_DIRECTORY / "vendor"
STACK = np.random.default_rng(0).integers(0, 4000, (2, 3, 3, 70, 90), np.uint16)
RGB = np.random.default_rng(1).integers(0, 256, (70, 90, 3), np.uint8)
BOX = (13, 30, 90, 67)
BOX_INDEX = np.s_[30:67, 13:90]


def write_pyramid(path, **options):
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP", "actin"]}, "Name": "well A1"}
    metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2, "TimeIncrement": 40}
    options |= {"tile": (32, 32), "photometric": "minisblack"}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(STACK, subifds=2, metadata=metadata | {"TimeIncrementUnit": "ms"}, **options)
        for step in (2, 4):
            writer.write(STACK[..., ::step, ::step], subfiletype=1, **options)
        writer.write(RGB[:20, :30], metadata={"Name": "label image"})
        writer.write(STACK[0, :, 0, :40], metadata={"axes": "ZYX", "Name": "well A2"}, photometric="minisblack")
    return path


def test_read_file_header_names_series_axes_levels_and_steps(tmp_path):
    header = read_file_header(path := write_pyramid(tmp_path / "a.ome.tif"))
    assert (header.shape, header.level_shapes) == ((70, 90), ((70, 90), (35, 45), (18, 23)))
    assert (header.planes, header.sizes, header.series_names) == (9, {"T": 2, "Z": 3}, ("well A1", "well A2"))
    assert (header.channel_names, header.pixel_size) == (("DAPI", "GFP", "actin"), PixelSize(0.5, 0.25, "µm"))
    assert header.is_tiled
    assert header.axis_steps == {"Z": (2, "µm"), "T": (40, "ms")}
    assert (header.get_coordinates(5), header.get_coordinates(7)) == (
        {"series": 0, "T": 1, "Z": 2},
        {"series": 1, "Z": 1},
    )
    assert [header.get_plane(header.get_coordinates(plane)) for plane in range(9)] == list(range(9))
    with pytest.raises(ImageError, match="axis T must be from 0 to 0"):
        header.get_plane({"series": 1, "T": 1})
    other = read_file_header(path, 6)
    assert (other.level_shapes, other.sizes, other.channel_names, other.is_tiled) == (((40, 90),), {"Z": 3}, (), False)


def test_read_file_header_reads_imagej_steps(tmp_path):
    metadata = {"axes": "TZCYX", "spacing": 0.5, "unit": "\\u00B5m", "finterval": 3}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata=metadata)
    assert read_file_header(tmp_path / "a.tif").axis_steps == {"Z": (0.5, "µm"), "T": (3, "s")}


def test_read_image_reads_box_of_level_with_its_pixel_size(tmp_path):
    image = read_image(path := write_pyramid(tmp_path / "a.ome.tif"), 4, 1, (20, 3, 45, 34))
    assert np.array_equal(image.pixels, STACK[1, 1, :, ::2, ::2][:, 3:34, 20:].transpose(1, 2, 0))
    assert (image.channel_names, image.pixel_size) == (("DAPI", "GFP", "actin"), PixelSize(1, 0.5, "µm"))
    with pytest.raises(ImageError, match="levels 0 to 2"):
        read_image(path, level=3)
    with pytest.raises(ImageError, match="45 × 35"):
        read_image(path, level=1, box=(0, 0, 46, 35))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"truncate": True},
        {"imagej": True, "truncate": True},
        {"rowsperstrip": 8, "compression": "lzw", "predictor": True},
        {"tile": (16, 32), "compression": "zlib"},
        {"tile": (2, 16, 16), "volumetric": True},
        {"tile": (16, 32), "photometric": "rgb", "planarconfig": "separate"},
        {"photometric": "rgb", "planarconfig": "separate"},
    ],
    ids=str,
)
def test_read_image_box_equals_slice_in_each_layout(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0], **({"photometric": "minisblack"} | options))
    plane = read_file_header(path).planes - 1
    pixels = read_image(path, plane, box=BOX).pixels
    assert np.array_equal(pixels, STACK[0, -1].transpose(1, 2, 0)[BOX_INDEX][..., -pixels.shape[2] :])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_box_is_in_upright_pixels(tmp_path, orientation):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, tile=(16, 32), extratags=[(274, "H", 1, orientation)])
    (expected := PIL.Image.fromarray(RGB)).getexif()[274] = orientation
    pixels = read_image(path, box=(3, 20, 50, 69)).pixels
    assert np.array_equal(pixels, np.asarray(PIL.ImageOps.exif_transpose(expected))[20:69, 3:50])


def test_read_image_box_keeps_channels_of_plane(tmp_path):
    alpha = np.full((70, 90, 1), 255, np.uint8)
    alpha[:32] = 7
    tifffile.imwrite(path := tmp_path / "a.tif", np.dstack([RGB, alpha]), tile=(16, 16))
    assert np.array_equal(read_image(path, box=(0, 0, 16, 16)).pixels, RGB[:16, :16])


def test_read_image_decodes_only_tiles_in_box(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, tile=(16, 16), compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(20))
    assert np.array_equal(read_image(path, box=BOX).pixels, RGB[BOX_INDEX])
    with pytest.raises(ImageError, match="damaged"):
        read_image(path, box=(15, 15, 20, 20))


def test_image_file_reads_boxes_from_several_threads(tmp_path):
    requests = [(plane, left) for plane in range(6) for left in range(0, 60, 5)]
    with (
        closing(ImageFile(write_pyramid(tmp_path / "a.tif", compression="zlib"))) as file,
        ThreadPoolExecutor(4) as pool,
    ):
        images = list(pool.map(lambda item: file.read_image(item[0], 0, (item[1], 0, 90, 70)), requests))
    for (plane, left), image in zip(requests, images, strict=True):
        assert np.array_equal(image.pixels, STACK[divmod(plane, 3)][..., left:].transpose(1, 2, 0))


def test_read_image_refuses_whole_plane_over_limit_but_reads_parts(tmp_path, monkeypatch):
    path = write_pyramid(tmp_path / "a.tif")
    monkeypatch.setattr(image_module, "MAX_PIXELS", 2000)
    with pytest.raises(ImageError, match=r"level=.*box=.*0 to 2"):
        read_image(path)
    assert read_file_header(path).shape == (70, 90)
    assert (read_image(path, level=1).shape, read_image(path, box=(0, 0, 40, 50)).shape) == ((35, 45), (50, 40))


@pytest.mark.parametrize("box", [None, (80, 60, 90, 70)])
@pytest.mark.parametrize("damage", ["truncation", "short table"])
def test_read_image_rejects_missing_tile(tmp_path, damage, box):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, tile=(16, 16), compression="zlib")
    content = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as tiff:
        for code in (324, 325) if damage == "short table" else ():
            struct.pack_into("<I", content, tiff.pages[0].tags[code].offset + 4, 20)
    path.write_bytes(content[:-10] if damage == "truncation" else content)
    with pytest.raises(ImageError, match="truncated or damaged"):
        read_image(path, box=box)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
        {"metadata": None, "compression": "zlib"},
    ],
    ids=str,
)
def test_read_file_header_rejects_stack_without_its_last_pages(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK.reshape(-1, 70, 90), **options)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ImageError, match="truncated"):
        read_file_header(path)


def test_stack_of_appended_pages_keeps_plane_order(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for value in range(120):
            writer.write(np.full((5, 6), value, np.uint8))
    assert (read_file_header(path).sizes, read_image(path, 117).pixels.max()) == ({"plane": 120}, 117)


def test_read_image_fills_sparse_tiles(tmp_path):
    tiles = iter([np.full((16, 16), 9, np.uint8), None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(16, 32), dtype=np.uint8, tile=(16, 16), compression="zlib")
    assert read_image(tmp_path / "a.tif", box=(15, 0, 17, 1)).pixels.ravel().tolist() == [9, 0]


def test_svs_has_pixel_size_and_no_planes_for_associated_images(tmp_path):
    description = "Aperio Image Library v11\n90x70 (16x16) RAW|AppMag = 20|MPP = 0.4990"
    with tifffile.TiffWriter(path := tmp_path / "a.svs") as writer:
        writer.write(RGB, tile=(16, 16), description=description, metadata=None)
        writer.write(RGB[::3, ::3], description=description, metadata=None)
        writer.write(RGB[::2, ::2], tile=(16, 16), description=description, metadata=None)
        writer.write(RGB[:20], subfiletype=1, description="Aperio Image Library v11\nlabel 90x20", metadata=None)
        writer.write(RGB, subfiletype=9, description="Aperio Image Library v11\nmacro 90x70", metadata=None)
    header = read_file_header(path)
    assert (header.planes, header.level_shapes) == (1, ((70, 90), (35, 45)))
    assert header.pixel_size == read_image(path).pixel_size == PixelSize(0.499, 0.499, "µm")


@pytest.mark.skipif(not VENDOR_DIRECTORY.is_dir(), reason="needs the scanners' sample files")
@pytest.mark.parametrize(
    ("name", "micrometres"), [("cmu-1-small-region.svs", 0.499), ("test3-DAPI-2-(387).ndpi", 0.2282), ("cogeo.tif", 0)]
)
def test_real_pyramid_equals_tifffile(name, micrometres):
    header = read_file_header(path := VENDOR_DIRECTORY / name)
    assert (header.planes, round(header.pixel_size.x, 4) if header.pixel_size else 0) == (1, micrometres)
    with tifffile.TiffFile(path) as tiff:
        levels = tiff.series[0].levels
        assert header.level_shapes == tuple(level.shape[:2] for level in levels)
        level = min(len(levels) - 1, 1)
        expected = levels[level].asarray()
    assert np.array_equal(read_image(path, 0, level, (201, 99, 512, 501)).pixels, expected[99:501, 201:512])


@pytest.mark.parametrize("steps", [(8,), (8, 64), (2, 16), (4, 8)])
@pytest.mark.parametrize("has_subifds", [True, False])
@pytest.mark.parametrize("metadata", [None, {}])
def test_pyramid_levels_may_be_any_integer_factor_apart(tmp_path, steps, has_subifds, metadata):
    pixels, options = np.tile(RGB, (5, 5, 1)), {"tile": (32, 32), "metadata": metadata}
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(pixels, subifds=len(steps) if has_subifds else None, **options)
        for step in steps:
            writer.write(pixels[::step, ::step], subfiletype=1, **options)
    header = read_file_header(path)
    assert (header.planes, len(header.level_shapes)) == (1, 1 + len(steps))
    for level, step in enumerate(steps, 1):
        assert np.array_equal(segstudio.open_image(path, level=level).pixels, pixels[::step, ::step])
