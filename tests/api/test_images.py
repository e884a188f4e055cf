"""The `level` and `box` arguments of `open_image`, and `read_header`."""

import numpy as np
import PIL.Image
import pytest

import segstudio

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def test_open_image_crops_array_and_untiled_file(tmp_path):
    PIL.Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    for source in (PIXELS, path):
        image = segstudio.open_image(source, pixel_size="2 mm", box=np.array([1, 2, 30, 9]))
        assert np.array_equal(image.pixels, PIXELS[2:9, 1:])
    header = segstudio.read_header(path)
    assert (header.level_shapes, header.planes, header.sizes, header.get_coordinates(0)) == (((20, 30),), 1, {}, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box": (0, 0, 9)}, "four integers"),
        ({"box": (0, 0, 9.5, 9)}, "four integers"),
        ({"box": (-1, 0, 9, 9)}, "30 × 20"),
        ({"level": -1}, "level"),
        ({"level": 1}, "level=1 requires"),
    ],
)
def test_open_image_rejects_invalid_level_or_box(options, message):
    with pytest.raises(segstudio.SegStudioError, match=message):
        segstudio.open_image(PIXELS, **options)


def test_read_header_rejects_array():
    with pytest.raises(segstudio.ImageError, match="got ndarray"):
        segstudio.read_header(PIXELS)
