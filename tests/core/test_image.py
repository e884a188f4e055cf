import numpy as np
import pytest

import segstudio
from segstudio.core.image import check_plane_size
from tests.sample_images import load_sample_pixels


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), "shape"),
        (np.zeros((0, 4)), "shape"),
        (np.zeros((2, 2, 2, 2)), "shape"),
        (np.zeros((2, 2), complex), "complex"),
        ([[1, 2]], "not list"),
        (np.zeros((3, 99, 99)), "channels first"),
    ],
)
def test_open_image_rejects_invalid_array(array, message):
    with pytest.raises(segstudio.ImageError, match=message):
        segstudio.open_image(array)


def test_open_image_copies_array_and_leaves_it_writable():
    array = np.full((3, 4), 7, ">u2")
    image = segstudio.open_image(array)
    array[:] = 0
    assert image.pixels.tolist() == [[[7]] * 4] * 3
    assert not image.pixels.flags.writeable


def test_open_image_marks_non_finite_and_masked_pixels_invalid():
    array = np.ma.masked_equal([[1.0, np.nan, np.inf, 5.0]], 5)
    assert segstudio.open_image(array).valid.tolist() == [[True, False, False, False]]


def test_check_plane_size_names_exceeded_limit():
    with pytest.raises(segstudio.ImageError, match="limit is 250"):
        check_plane_size(20_000, 13_000, 1)
    with pytest.raises(segstudio.ImageError, match="limit is 4 GiB"):
        check_plane_size(10_000, 10_000, 64)


def test_content_hash_depends_only_on_pixels():
    hashes = [
        segstudio.open_image(array).content_hash
        for array in (load_sample_pixels(), load_sample_pixels().copy(), load_sample_pixels()[::-1])
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_features_do_not_stretch_8_bit_colour():
    dim_pixels = load_sample_pixels() // 8
    assert np.array_equal(segstudio.features(dim_pixels, "rgb"), dim_pixels)


def test_intensity_range_ignores_hot_pixel():
    dim_pixels = np.tile(np.linspace(400, 500, 200).round().astype(np.uint16), (200, 1))
    dim_pixels[5, 5] = 60_000
    assert segstudio.open_image(dim_pixels).intensity_range == ((400,), (500,))


def test_intensity_range_is_per_channel_in_multichannel_image():
    ramp = np.tile(np.arange(101, dtype=np.int16), (4, 1))
    assert segstudio.open_image(np.dstack([ramp - 50, ramp * 9])).intensity_range == ((-50, 0), (50, 900))
