"""The ImageSource interface of the built-in readers, and its contract test."""

from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from segstudio import ImageError
from segstudio.io.images.reader import open_image_source, read_header, read_image
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.testing import check_image_reader
from tests.io.images.pgm_plugin import READER, PgmSource

STACK = np.random.default_rng(0).integers(1, 250, (2, 4, 3, 6, 7), np.uint16)
CHANNEL_NAMES = ("DAPI", "GFP", "actin")


def test_tiff_source_keeps_axes_sizes_and_channel_names(tmp_path):
    metadata = {"axes": "TZCYX", "Channel": {"Name": CHANNEL_NAMES}}
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, photometric="minisblack", metadata=metadata, ome=True)
    with open_image_source(path) as source:
        assert (source.axes, source.sizes, source.level_shapes) == (("T", "Z"), {"T": 2, "Z": 4}, ((6, 7),))
        assert source.channel_names == CHANNEL_NAMES
        assert np.array_equal(
            source.read_plane(6, box=(1, 2, 5, 4)).pixels, STACK[1, 2, :, 2:4, 1:5].transpose(1, 2, 0)
        )


def test_tiff_source_reads_imagej_labels_as_channel_names(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], imagej=True, metadata={"axes": "CYX", "Labels": CHANNEL_NAMES})
    with open_image_source(tmp_path / "a.tif") as source:
        assert (source.axes, source.channel_names) == ((), CHANNEL_NAMES)


def test_tiff_source_distinguishes_series_and_unnamed_axes(tmp_path):
    for series in STACK:
        tifffile.imwrite(tmp_path / "a.tif", series, photometric="minisblack", append=True)
    with open_image_source(tmp_path / "a.tif") as source:
        assert (source.sizes, source.channel_names) == ({"series": 2, "Q0": 4, "Q1": 3}, ())
        assert np.array_equal(source.read_plane(17).pixels[..., 0], STACK[1, 1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": 1}, "no level 1"), ({"box": (0, 0, 8, 6)}, "box"), ({"box": (2, 0, 2, 6)}, "box")],
)
def test_read_plane_rejects_invalid_level_or_box(tmp_path, options, message):
    Image.new("L", (7, 6)).save(tmp_path / "a.png")
    with pytest.raises(ImageError, match=message), open_image_source(tmp_path / "a.png") as source:
        source.read_plane(0, **options)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_read_header_decodes_no_pixels(tmp_path, suffix):
    (exif := Image.Exif())[274] = 6
    pixels = np.random.default_rng(0).integers(0, 256, (100, 200), np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}", exif=exif)
    path.write_bytes(path.read_bytes()[:2000])
    header = read_header(path)
    assert (header.width, header.height, header.orientation, header.shape) == (200, 100, 6, (200, 100))
    with pytest.raises(ImageError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "avif", "heic", "webp", "bmp", "gif"])
def test_built_in_reader_keeps_contract(tmp_path, name):
    pillow_heif.register_heif_opener()
    reader = IMAGE_READERS[name]
    first_frame, *other_frames = map(
        Image.fromarray, np.random.default_rng(0).integers(0, 256, (3, 32, 48, 3), np.uint8)
    )
    options = {} if name in ("jpeg", "bmp") else {"save_all": True, "append_images": other_frames}
    first_frame.save(path := tmp_path / f"a{reader.suffixes[0]}", **options)
    check_image_reader(reader, path)
    assert read_image(path).planes == (3 if options else 1)


class WrongHeaderSource(PgmSource):
    def read_header(self, index=0):
        return super().read_header()._replace(width=1)


class IgnoredBoxSource(PgmSource):
    def read_plane(self, index, level=0, box=None):
        return self.decode_plane(index)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"suffixes": (".ppm",)}, "has none of suffixes"),
        ({"detect": lambda *_: False}, "returned False"),
        ({"detect": lambda *_: True}, "True for a text file"),
        ({"open_source": lambda file: file}, "not an ImageSource"),
        ({"open_source": WrongHeaderSource}, "its header has"),
        ({"open_source": IgnoredBoxSource}, "differs from that part"),
    ],
)
def test_check_image_reader_rejects_broken_reader(tmp_path, changes, message):
    Image.new("L", (7, 6)).save(path := tmp_path / "a.pgm")
    check_image_reader(READER, path)
    with pytest.raises(AssertionError, match=message):
        check_image_reader(replace(READER, **changes), path)
