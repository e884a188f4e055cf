"""OME-Zarr stores, against the arrays that the zarr library wrote."""

import json
import shutil

import numpy as np
import pytest
import zarr

import segstudio
from segstudio import ImageError, PixelSize
from segstudio.io.images.decoders import ome_zarr
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.registry import is_image_directory
from segstudio.testing import check_image_reader
from tests.io.images.zarr_stores import STACK, write_group, write_multiscale

SHARDED = {"chunks": (1, 2, 4, 16, 16), "shards": (2, 2, 4, 32, 32)}


def update_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(("zarr_format", "options"), [(2, {}), (3, {}), (3, SHARDED)])
def test_ome_zarr_has_axes_levels_names_and_pixels(tmp_path, zarr_format, options):
    path = write_multiscale(tmp_path / "cells", zarr_format, **options)
    header = segstudio.read_header(path)
    assert (header.level_shapes, header.planes, header.sizes) == (((40, 50), (20, 25)), 8, {"T": 2, "Z": 4})
    assert (header.channel_names, header.series_names, header.is_tiled) == (("DAPI", "GFP"), ("cells",), True)
    assert (header.pixel_size, header.axis_steps) == (PixelSize(0.5, 0.25, "µm"), {"T": (30, "s"), "Z": (2, "µm")})
    image = segstudio.open_image(path, 7, box=(10, 20, 50, 39))
    assert np.array_equal(image.pixels, STACK[1, :, 3, 20:39, 10:].transpose(1, 2, 0))
    assert (image.channel_names, image.stamp) == (("DAPI", "GFP"), read_file_stamp(path))
    reduced = segstudio.open_image(path, 7, level=1)
    assert np.array_equal(reduced.pixels, STACK[1, :, 2, ::2, ::2].transpose(1, 2, 0))
    assert reduced.pixel_size == PixelSize(1, 0.5, "µm")
    assert [is_image_directory(directory) for directory in (path, tmp_path, path / "s1")] == [True, False, False]


def test_ome_zarr_reader_keeps_contract(tmp_path):
    check_image_reader(ome_zarr.OME_ZARR_READER, write_multiscale(tmp_path / "a.zarr"))


@pytest.mark.parametrize(("label", "is_rgb"), [("Channel 0", True), ("DAPI", False)])
def test_ome_zarr_is_rgb_only_without_marker_names(tmp_path, label, is_rgb):
    channels = [{"color": colour, "label": label} for colour in ("FF0000", "00FF00", "0000FF")]
    path = write_multiscale(tmp_path / "a.zarr", 2, np.ones((1, 3, 1, 8, 8), np.uint8), channels)
    assert segstudio.open_image(path).is_rgb == is_rgb


def test_ome_zarr_collection_has_series_without_label_image(tmp_path):
    write_group(path := tmp_path / "a.zarr", 2, {"bioformats2raw.layout": 3})
    for index, name in enumerate(("first", "second", "label image")):
        write_multiscale(path / str(index), 2, STACK[index % 2 :, :, :1, :9, :9], name=name)
    assert (segstudio.read_header(path).series_names, segstudio.read_header(path).planes) == (("first", "second"), 3)
    assert np.array_equal(segstudio.open_image(path, 2).pixels[..., 0], STACK[1, 0, 0, :9, :9])


def test_ome_zarr_plate_has_series_for_each_field(tmp_path):
    write_group(path := tmp_path / "a.zarr", 3, {"plate": {"wells": [{"path": "B/3"}]}})
    write_group(path / "B/3", 3, {"well": {"images": [{"path": "0"}]}})
    write_multiscale(path / "B/3/0", 3, STACK[..., :9, :9])
    assert segstudio.read_header(path).series_names == ("B/3/0",)


@pytest.mark.parametrize("options", [{}, SHARDED])
@pytest.mark.parametrize("entry", ["s1", "s1/c/0/0/0/0/0"])
def test_ome_zarr_rejects_link_out_of_store(tmp_path, entry, options):
    path = write_multiscale(tmp_path / "a.zarr", **options)
    (path / entry).symlink_to(shutil.move(path / entry, tmp_path / "outside"))
    with pytest.raises(ImageError, match="outside the store"):
        segstudio.open_image(path, box=(0, 0, 9, 9))


def test_ome_zarr_rejects_dataset_path_out_of_store(tmp_path):
    path = write_multiscale(tmp_path / "a.zarr", 2)
    shutil.move(path / "s1", tmp_path / "s1")
    (path / ".zattrs").write_text((path / ".zattrs").read_text().replace('"s1"', '"../s1"'))
    with pytest.raises(ImageError, match="damaged"):
        segstudio.read_header(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"compressor": {"id": "pickle"}}, "pickle"),
        ({"filters": [{"id": "pickle"}]}, "pickle"),
        ({"filters": [{"id": "base64"}]}, "codec base64"),
        ({"chunks": [1, 1, 1, 10**6, 10**6]}, "chunks of at most"),
        ({"shape": [1, 2, 1, 9000, 9000], "chunks": [1, 1, 1, 1, 1]}, "larger chunks"),
        ({"dtype": "<c8", "fill_value": None}, "dtype"),
    ],
)
def test_ome_zarr_rejects_unsupported_array(tmp_path, fields, message):
    update_json((path := write_multiscale(tmp_path / "a.zarr", 2)) / "s1/.zarray", **fields)
    with pytest.raises(ImageError, match=message):
        segstudio.open_image(path)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("byte_count", [0, 200])
def test_ome_zarr_rejects_truncated_chunk(tmp_path, zarr_format, byte_count):
    path = write_multiscale(tmp_path / "a.zarr", zarr_format)
    chunk_path = path / ("s1/0.0.0.0.0" if zarr_format == 2 else "s1/c/0/0/0/0/0")
    chunk_path.write_bytes(chunk_path.read_bytes()[:byte_count])
    with pytest.raises(ImageError, match="truncated or damaged"):
        segstudio.open_image(path)


def test_open_image_explains_plain_zarr_and_metadata_file(tmp_path):
    zarr.create_array(path := tmp_path / "a.zarr", data=STACK[0, 0, 0])
    with pytest.raises(ImageError, match="without the multiscales"):
        segstudio.open_image(path)
    with pytest.raises(ImageError, match="folder that contains it"):
        segstudio.open_image(path / "zarr.json")
