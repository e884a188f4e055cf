import subprocess
import sys

import numpy as np
import pytest

from segstudio.core.errors import ImageError
from segstudio.core.pixel_size import PixelSize
from segstudio.io.images.plane_listing import list_plane_headers
from segstudio.io.images.reader import open_plane_reader, read_file_header, read_image
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.testing import check_image_reader
from tests.io.images.vendor_files import STACK, write_czi, write_lif, write_nd2, write_stack
from tests.sample_images import DATA_DIRECTORY

SUFFIXES = (".czi", ".lif", ".nd2")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_microscope_reader_returns_planes_and_metadata(tmp_path, suffix):
    (directory := tmp_path / "顕微鏡").mkdir()
    check_image_reader(IMAGE_READERS[suffix[1:]], path := write_stack(directory, suffix))
    header = read_file_header(path)
    assert (header.sizes, header.axis_steps) == ({"Z": 3}, {"Z": (2, "µm")})
    assert header.channel_names == (() if suffix == ".lif" else ("DAPI", "GFP"))
    for plane, expected in enumerate(STACK):
        image = read_image(path, plane)
        assert np.array_equal(image.pixels, expected.transpose(1, 2, 0))
        assert image.pixel_size == header.pixel_size == PixelSize(0.5, 0.5, "µm")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".dcm"])
def test_truncated_vendor_file_is_rejected_silently(tmp_path, capfd, suffix):
    data = (path := write_stack(tmp_path, suffix)).read_bytes()
    for size in (len(data) // 20, len(data) // 2, len(data) - 8):
        path.write_bytes(data[:size])
        with pytest.raises(ImageError, match="truncated or damaged"):
            read_image(path)
    assert capfd.readouterr() == ("", "")


def test_lif_series_have_their_own_sizes_and_channels(tmp_path):
    other = np.concatenate([STACK, STACK], axis=1)[:2, :3, :9].copy()
    path = write_lif(tmp_path / "a.lif", {"first": STACK, "second": other})
    header, image = read_file_header(path, 4), read_image(path, 4)
    assert (header.series_names, header.get_coordinates(4)) == (("first", "second"), {"series": 1, "Z": 1})
    assert np.array_equal(image.pixels, other[1].transpose(1, 2, 0))
    assert (image.is_rgb, image.bit_depth) == (False, 12)


def test_nd2_colour_is_converted_from_bgr(tmp_path):
    frames = np.random.default_rng(0).integers(0, 4096, (2, 6, 8, 3), np.uint16)
    image = read_image(write_nd2(tmp_path / "a.nd2", frames, ["Colour"]), 1)
    assert image.is_rgb
    assert np.array_equal(image.pixels, frames[1, ..., ::-1])


def test_czi_scenes_are_series_and_skipped_planes_are_not_listed(tmp_path):
    subblocks = [(STACK[0, 0], {"T": 0, "S": 0}, None), (STACK[1, 0], {"T": 2, "S": 0}, None)]
    path = write_czi(tmp_path / "a.czi", [*subblocks, (STACK[2, 0, :9], {"X": 500, "T": 0, "S": 1}, None)])
    assert list(list_plane_headers(path, None)[1]) == [0, 2, 3]
    assert np.array_equal(read_image(path, 3).pixels[..., 0], STACK[2, 0, :9])
    with pytest.raises(ImageError, match="Plane 1 is not in the file"):
        read_image(path, 1)


def test_czi_with_planes_in_another_file_is_refused(tmp_path):
    path = write_czi(tmp_path / "a.czi", [(STACK[time, 0], {"T": time}, None) for time in range(2)])
    content = bytearray(path.read_bytes())
    content[content.rindex(b"DV") + 14] = 1  # The file part of the last directory entry.
    path.write_bytes(content)
    with pytest.raises(ImageError, match="multi-file CZI"):
        read_image(path)


def test_czi_mosaic_decodes_only_subblocks_in_box(tmp_path, monkeypatch):
    import czifile

    expected = np.random.default_rng(0).integers(1, 4096, (61, 61), np.uint16)
    subblocks = []
    for top, left in ((0, 0), (32, 0), (32, 32)):
        tile, starts = expected[top : top + 32, left : left + 32], {"X": left - 100, "Y": top + 50}
        subblocks += [(tile, {**starts, "M": len(subblocks)}, None), (tile[::2, ::2], {**starts, "M": 0}, tile.shape)]
    expected = expected.copy()
    expected[:32, 32:] = 0
    path = write_czi(tmp_path / "a.czi", subblocks)
    header = read_file_header(path)
    assert (header.is_tiled, header.level_shapes) == (True, ((61, 61), (31, 31)))
    for level, step in enumerate((1, 2)):
        image = read_image(path, level=level)
        assert np.array_equal(image.pixels[..., 0], expected[::step, ::step])
        assert np.array_equal(image.valid, expected[::step, ::step] > 0)
        assert image.pixel_size.x == 0.5 * step
    calls, decode = [], czifile.CziSubBlockSegmentData.data
    monkeypatch.setattr(
        czifile.CziSubBlockSegmentData, "data", lambda self, **options: calls.append(self) or decode(self, **options)
    )
    assert np.array_equal(read_image(path, box=(3, 20, 30, 40)).pixels[..., 0], expected[20:40, 3:30])
    assert not read_image(path, box=(40, 0, 50, 9)).valid.any()
    assert len(calls) == 2


def test_registry_import_does_not_load_vendor_libraries():
    libraries = {"czifile", "liffile", "nd2", "pydicom"}
    code = f"import sys, segstudio.io.images.reader; sys.exit(bool({libraries} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def read_series_with_library(path):
    """Return the axis names and the array of each series, read whole by the format's library."""
    import czifile
    import liffile
    import nd2

    if path.suffix == ".nd2":
        with nd2.ND2File(path) as file:
            return [(list(file.sizes), file.asarray())]
    with (czifile.CziFile if path.suffix == ".czi" else liffile.LifFile)(path) as file:
        images = file.scenes.values() if path.suffix == ".czi" else file.images
        return [(list(image.dims), image.asarray()) for image in images]


@pytest.mark.parametrize(
    "path",
    sorted(path for suffix in SUFFIXES for path in DATA_DIRECTORY.glob(f"vendor/*{suffix}")),
    ids=lambda path: path.name,
)
def test_microscope_reader_equals_library_on_every_plane(path):
    expected_planes = []
    for axes, array in read_series_with_library(path):
        channel_axis = next((axes.index(axis) for axis in "CS" if axis in axes), None)
        array = array[..., None] if channel_axis is None else np.moveaxis(array, channel_axis, -1)
        expected_planes += list(array.reshape(-1, *array.shape[-3:]))
    assert read_file_header(path).planes == len(expected_planes)
    with open_plane_reader(path) as read_plane:
        assert all(np.array_equal(read_plane(index).pixels, plane) for index, plane in enumerate(expected_planes))
