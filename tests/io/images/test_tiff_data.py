"""TIFF files keep their measured data: channels, series, stored values, units and calibration."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest
import tifffile

import segstudio
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.reader import open_plane_reader, read_header, read_image


def create_random_pixels(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "description"), [("u1", "ImageJ=1.53t\n"), ("u2", "ImageJ=1.53t\n"), ("f4", "ImageJ=1.53t\n"), ("u2", "")]
)
def test_inverted_lookup_table_changes_only_display(tmp_path, dtype, description):
    stored = np.array([[10, 200]], dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", description=description, metadata=None)
    image = read_image(tmp_path / "a.tif")
    colours = compute_display_colours(image, RunContext())
    assert np.array_equal(image.pixels[..., 0], stored)
    assert colours[0, 0, 0] > colours[0, 1, 0]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_fourth_channel_with_data_is_kept(tmp_path, dtype, layout):
    stored = create_random_pixels((30, 40, 4), dtype)
    stored[:20, :, 3] = 0
    written = stored if layout == "contig" else stored.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", written, photometric="rgb", planarconfig=layout)
    image = read_image(tmp_path / "a.tif")
    assert np.array_equal(image.pixels, stored)
    assert image.valid is None


@pytest.mark.parametrize(("dtype", "opaque_value"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_transparency_marks_invalid_pixels_in_every_plane(tmp_path, dtype, opaque_value):
    stored = create_random_pixels((2, 30, 40, 4), dtype)
    stored[..., 3] = 0
    stored[0, 20:, :, 3] = opaque_value
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb")
    for plane in range(2):
        image = read_image(tmp_path / "a.tif", plane)
        assert np.array_equal(image.pixels, stored[plane, ..., :3])
        assert np.array_equal(image.valid, stored[plane, ..., 3] > 0)


@pytest.mark.parametrize("shape", [(30, 40, 2), (30, 40, 5), (2, 30, 40, 7)])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"ome": True}])
def test_channels_last_array_opens_as_channels(tmp_path, shape, options):
    stored = create_random_pixels(shape)
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    planes = stored.reshape(-1, *shape[-3:])
    image = read_image(tmp_path / "a.tif", len(planes) - 1)
    assert image.planes == len(planes)
    assert np.array_equal(image.pixels, planes[-1])


def test_series_follow_those_with_first_shape_and_have_own_pixel_size(tmp_path):
    first, stack, last = create_random_pixels((6, 7)), create_random_pixels((2, 8, 9)), np.ones((6, 7), np.uint16)
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for pixels, axes, size in ((first, "YX", 1), (stack, "ZYX", 2), (last, "YX", 3)):
            writer.write(pixels, metadata={"axes": axes, "PhysicalSizeX": size, "PhysicalSizeY": size})
    for plane, (pixels, size) in enumerate([(first, 1), (last, 3), (stack[0], 2), (stack[1], 2)]):
        image = read_image(path, plane)
        assert np.array_equal(image.pixels[..., 0], pixels)
        assert (image.planes, image.pixel_size) == (4, PixelSize(size, size, "µm"))
        assert read_header(path, plane).shape == pixels.shape


def test_pages_of_other_size_are_planes_unless_marked_reduced(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for shape, subfile_type in (((64, 80), 0), ((32, 40), 0), ((11, 20), 1)):
            writer.write(create_random_pixels(shape), metadata=None, subfiletype=subfile_type)
    image = read_image(path, 1)
    assert (image.planes, image.shape) == (2, (32, 40))


@pytest.mark.parametrize(
    ("options", "expected_size"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}}, 0.5),
        ({"imagej": True, "resolution": (2, 0.002), "metadata": {"unit": "um", "yunit": "nm"}}, 0.5),
        ({"resolution": (200, 200), "resolutionunit": "centimeter"}, 50),
        ({"resolution": (600, 600), "resolutionunit": "inch"}, 25_400 / 600),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"resolution": (1, 1), "resolutionunit": "inch"}, None),
    ],
)
def test_pixel_size_uses_unit_of_each_axis_and_ignores_defaults(tmp_path, options, expected_size):
    tifffile.imwrite(tmp_path / "a.tif", create_random_pixels((6, 7)), **options)
    pixel_size = read_image(tmp_path / "a.tif").pixel_size
    assert (pixel_size and (pixel_size.x, pixel_size.y)) == (expected_size and pytest.approx((expected_size,) * 2))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"cf": 0, "c0": 100, "c1": -0.5}},
        {
            "extratags": [
                (
                    42112,
                    "s",
                    0,
                    '<M><Item sample="0" role="offset">100</Item><Item sample="0" role="scale">-0.5</Item></M>',
                )
            ]
        },
    ],
)
def test_statistics_apply_linear_calibration(tmp_path, options):
    stored = create_random_pixels((6, 7))
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    result = segstudio.segment(tmp_path / "a.tif")
    values = 100 - 0.5 * stored[result.labels == 1]
    assert np.array_equal(result.image.pixels[..., 0], stored)
    for name in ("mean", "std", "min", "max"):
        assert result.stats()[f"{name}_grey"][0] == pytest.approx(getattr(values, name)())


def test_plane_reader_is_thread_safe_and_equals_read_image(tmp_path):
    stack = create_random_pixels((12, 6, 7))
    tifffile.imwrite(path := tmp_path / "a.tif", stack, compression="lzw")
    with open_plane_reader(path) as read_plane, ThreadPoolExecutor(4) as executor:
        images = list(executor.map(read_plane, range(12)))
        with pytest.raises(segstudio.ImageError, match=r"a\.tif\. There is no plane 12"):
            read_plane(12)
    assert np.array_equal([image.pixels[..., 0] for image in images], stack)
    assert (images[5].plane, images[5].planes, images[5].stamp) == (5, 12, read_image(path, 5).stamp)


@pytest.mark.parametrize(("shape", "dtype"), [((6, 7), "u1"), ((6, 7), "u2"), ((6, 7), "f4"), ((6, 7, 3), "u1")])
def test_open_image_accepts_pillow_image(shape, dtype):
    stored = create_random_pixels(shape, dtype)
    pixels = segstudio.open_image(PIL.Image.fromarray(stored)).pixels
    assert pixels.dtype == stored.dtype
    assert np.array_equal(pixels, np.atleast_3d(stored))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("254 dpi", PixelSize(100, 100, "µm")),
        ("254 x 508 PPI", PixelSize(100, 50, "µm")),
        ("4 px/um", PixelSize(0.25, 0.25, "µm")),
        ("0,650 um", PixelSize(0.65, 0.65, "µm")),
    ],
)
def test_pixel_size_parse_converts_resolution(text, expected):
    assert PixelSize.parse(text) == expected


def test_pixel_size_parse_refuses_ambiguous_comma():
    with pytest.raises(segstudio.ParameterError, match=r"thousands separator.*1000 or 1\.000"):
        PixelSize.parse("1,000 nm")
