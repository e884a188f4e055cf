import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import segstudio
from segstudio import PixelSize
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext
from tests.sample_images import load_sample_pixels

RGB = load_sample_pixels()[40:80, 60:120]


def create_random_pixels(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)


def test_open_image_applies_png_orientation_after_pixel_data(tmp_path):
    (exif := Image.Exif())[274] = 6
    data = imagecodecs.png_encode(np.ascontiguousarray(RGB))
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (path := tmp_path / "a.png").write_bytes(data[:-12] + chunk + data[-12:])
    with Image.open(path) as pillow_image:
        expected = np.asarray(ImageOps.exif_transpose(pillow_image))
    assert expected.shape[:2] == (60, 40)
    assert np.array_equal(segstudio.open_image(path).pixels, expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_open_image_applies_every_orientation(tmp_path, suffix, orientation):
    exif = Image.Exif()
    path = tmp_path / f"oriented.{suffix}"
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert expected.shape[:2] == ((60, 40) if orientation > 4 else (40, 60))
    assert np.array_equal(segstudio.open_image(path).pixels, expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("channel_count", [2, 5])
@pytest.mark.parametrize("shape", [(6, 7), (1, 7)])
def test_open_image_applies_orientation_to_any_dtype(tmp_path, dtype, channel_count, shape):
    stored = create_random_pixels((*shape, channel_count), dtype)
    layout = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=[(274, "H", 1, 6)], **layout)
    assert np.array_equal(segstudio.open_image(tmp_path / "a.tif").pixels, np.rot90(stored, -1))


def test_open_image_ignores_orientation_with_several_values(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(274, "H", 2, (6, 3))])
    assert np.array_equal(segstudio.open_image(tmp_path / "a.tif").pixels, RGB)


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_png_keeps_16_bits_and_converts_alpha_to_valid_mask(tmp_path, channel_count):
    stored = create_random_pixels((6, 7, channel_count)) * 200
    stored[0, 0, -1] = 0
    (tmp_path / "16-bit.png").write_bytes(imagecodecs.png_encode(stored))
    image = segstudio.open_image(tmp_path / "16-bit.png")
    assert image.pixels.dtype == np.uint16
    assert np.array_equal(image.pixels, stored[..., : 1 if channel_count < 3 else 3])
    assert image.valid is None if channel_count % 2 else np.array_equal(image.valid, stored[..., -1] > 0)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", "u4", "f2", "f4", "f8"])
def test_tiff_keeps_dtype(tmp_path, dtype):
    stored = (create_random_pixels((6, 7)) // 2).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored)
    image = segstudio.open_image(tmp_path / "a.tif")
    assert image.pixels.dtype == stored.dtype.newbyteorder("=")
    assert np.array_equal(image.pixels[..., 0], stored)
    assert segstudio.segment(image).stats()["max_grey"].max() == stored.max()


@pytest.mark.parametrize("tiff_options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}])
def test_tiff_stack_plane_has_all_channels(tmp_path, tiff_options):
    stack = create_random_pixels((2, 4, 3, 6, 7))
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", metadata={"axes": "TZCYX"}, **tiff_options)
    image = segstudio.open_image(tmp_path / "a.tif", plane=6)
    assert image.planes == 8
    assert not image.is_rgb
    assert np.array_equal(image.pixels, stack[1, 2].transpose(1, 2, 0))
    with pytest.raises(segstudio.ImageError, match="no plane 8: the file has planes 0 to 7"):
        segstudio.open_image(tmp_path / "a.tif", plane=8)


def test_tiff_appended_pages_are_planes(tmp_path):
    stack = create_random_pixels((3, 6, 7))
    for page in stack:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    image = segstudio.open_image(tmp_path / "a.tif", plane=2)
    assert image.planes == 3
    assert np.array_equal(image.pixels[..., 0], stack[2])


@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_tiff_samples_are_channels(tmp_path, layout):
    stored = create_random_pixels((6, 7, 5))
    written = stored if layout == "contig" else stored.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", written, photometric="minisblack", planarconfig=layout)
    assert np.array_equal(segstudio.open_image(tmp_path / "a.tif").pixels, stored)


def test_tiff_no_data_and_nan_are_invalid(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[1, -9999, np.nan]]), extratags=[(42113, "s", 0, "-9999")])
    assert segstudio.open_image(tmp_path / "a.tif").valid.tolist() == [[True, False, False]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "\\u00B5m"}}, PixelSize(0.25, 0.5, "µm")),
        ({"ome": True, "metadata": {"PhysicalSizeX": 30, "PhysicalSizeXUnit": "nm"}}, PixelSize(30, 30, "nm")),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, PixelSize(0.5, 0.5, "µm")),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({}, None),
    ],
)
def test_tiff_pixel_size_comes_from_metadata(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", create_random_pixels((6, 7)), **options)
    assert segstudio.open_image(tmp_path / "a.tif").pixel_size == expected


def test_icc_profile_changes_features_but_not_pixels(tmp_path):
    Image.new("RGB", (4, 4), (55, 55, 200)).save(tmp_path / "a.png", icc_profile=imagecodecs.cms_profile("adobergb"))
    image = segstudio.open_image(tmp_path / "a.png")
    assert image.pixels[0, 0].tolist() == [55, 55, 200]
    # By the published primaries and transfer curves of Adobe RGB and sRGB.
    assert segstudio.features(image, "rgb")[0, 0] == pytest.approx([52, 52, 205], abs=1)


def test_open_image_ignores_wrong_suffix(tmp_path):
    path = tmp_path / "写真 é.JPG"
    Image.fromarray(RGB).save(path, "PNG")
    assert np.array_equal(segstudio.open_image(str(path)).pixels, RGB)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), (b"", "is empty"), (b"plain text", "not an image"), ("directory", "a folder")],
)
def test_open_image_names_file_and_cause_for_non_image(tmp_path, content, message):
    path = tmp_path / "a.png"
    if content == "directory":
        path.mkdir()
    elif content is not None:
        path.write_bytes(content)
    with pytest.raises(segstudio.ImageError, match=rf"a\.png.*{message}"):
        segstudio.open_image(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: Image.fromarray(load_sample_pixels()).save(path, "JPEG"),
        lambda path: Image.fromarray(load_sample_pixels()).save(path, "JPEG", progressive=True),
        lambda path: Image.fromarray(load_sample_pixels()).save(path, "PNG"),
        lambda path: Image.fromarray(load_sample_pixels()).save(path, "TIFF", compression="tiff_lzw"),
        lambda path: tifffile.imwrite(path, load_sample_pixels()),
        lambda path: tifffile.imwrite(path, load_sample_pixels(), compression="jpeg"),
    ],
)
@pytest.mark.parametrize("retained_fraction", [0.002, 0.5, 0.95])
def test_open_image_rejects_truncated_file_without_stderr_output(tmp_path, save, retained_fraction, capfd):
    path = tmp_path / "truncated"
    save(path)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(segstudio.ImageError, match="truncated or damaged"):
        segstudio.open_image(path)
    assert capfd.readouterr().err == ""


def test_open_image_rejects_oversized_header(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(segstudio.ImageError, match="900 megapixels"):
        segstudio.open_image(tmp_path / "a.png")


LOSSLESS_OPTIONS = {"webp": {"lossless": True}, "bmp": {}, "png": {}, "tif": {}}


@pytest.mark.parametrize("suffix", LOSSLESS_OPTIONS)
@pytest.mark.parametrize("name", ["plain.{}", "猫 é (1).{}", "UPPER.JPG", "no extension", "a\udcff.{}"])
def test_open_image_detects_format_from_content(tmp_path, suffix, name):
    Image.fromarray(RGB).save(original_path := tmp_path / f"a.{suffix}", **LOSSLESS_OPTIONS[suffix])
    (tmp_path / "link").symlink_to(path := original_path.rename(tmp_path / name.format(suffix)))
    assert np.array_equal(segstudio.open_image(path).pixels, RGB)
    assert np.array_equal(segstudio.open_image(tmp_path / "link").pixels, RGB)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no FIFOs")
def test_open_image_rejects_broken_link_and_fifo(tmp_path):
    (tmp_path / "link.png").symlink_to("gone.png")
    os.mkfifo(tmp_path / "pipe.png")
    for name, message in (("link.png", "link to gone.png"), ("pipe.png", "a pipe")):
        with pytest.raises(segstudio.ImageError, match=message):
            segstudio.open_image(tmp_path / name)


@pytest.mark.parametrize("suffix", ["webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_webp_and_avif_apply_every_orientation(tmp_path, suffix, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}", exif=exif, quality=100)
    with Image.open(path) as pillow_image:
        expected = np.asarray(ImageOps.exif_transpose(pillow_image))
    assert expected.shape[:2] == ((60, 40) if orientation > 4 else (40, 60))
    assert np.abs(segstudio.open_image(path).pixels - expected.astype(int)).max() <= 4


@pytest.mark.parametrize("suffix", ["gif", "webp", "avif", "png"])
def test_animation_frames_are_planes_with_transparency(tmp_path, suffix):
    frames = np.zeros((3, 32, 48, 4), np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 16:] = 60 * index + 40, 200, 90, 255
        frame[5, 20, 3] = 0
    first_frame, *other_frames = map(Image.fromarray, frames)
    first_frame.save(
        path := tmp_path / f"a.{suffix}", save_all=True, append_images=other_frames, lossless=True, quality=100
    )
    for index, frame in enumerate(frames):
        image = segstudio.open_image(path, index)
        assert (image.planes, image.valid.tolist()) == (3, (frame[..., 3] > 0).tolist())
        assert image.pixels[16, 32].tolist() == pytest.approx(frame[16, 32, :3].tolist(), abs=3)


@pytest.mark.parametrize("bit_depth", [10, 12])
def test_avif_keeps_high_bit_depth(tmp_path, bit_depth):
    stored = create_random_pixels((8, 9, 3)) * 4
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(stored, 100, bitspersample=bit_depth))
    image = segstudio.open_image(tmp_path / "a.avif")
    assert (image.bit_depth, image.pixels.tolist()) == (bit_depth, stored.tolist())


@pytest.mark.parametrize(("transfer", "signal"), [(16, 0.4066), (18, 0.4266), (8, 0.18), (13, 0.4614)])
def test_avif_middle_grey_is_preserved_by_every_transfer_function(tmp_path, transfer, signal):
    """Middle grey is 18% of reference white, which is 203 nits in HDR."""
    stored = np.full((8, 8, 3), round(1023 * signal), np.uint16)
    stored[0, 0] = 1023, 0, 0
    content = imagecodecs.avif_encode(stored, 100, bitspersample=10, primaries=9, transfer=transfer)
    (tmp_path / "a.avif").write_bytes(content)
    displayed = compute_display_colours(segstudio.open_image(tmp_path / "a.avif"), RunContext())
    assert displayed[4, 4].tolist() == pytest.approx([118] * 3, abs=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "bmp", "gif"])
@pytest.mark.parametrize("retained_fraction", [0.02, 0.5, 0.9])
def test_open_image_rejects_truncated_file_in_every_format(tmp_path, suffix, retained_fraction):
    Image.fromarray(load_sample_pixels()).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(segstudio.ImageError, match="truncated or damaged"):
        segstudio.open_image(path)


@pytest.mark.parametrize("padding", [b"\xff\xd9", bytes(50_000)], ids=["an end marker", "zeros"])
def test_jpeg_rejects_padded_truncation_but_accepts_grey_bottom_rows(tmp_path, padding):
    pixels = load_sample_pixels().copy()
    pixels[-40:] = 128
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg")
    complete_content = path.read_bytes()
    path.write_bytes(complete_content + padding * (padding[0] == 0))
    assert segstudio.open_image(path).pixels[-1, -1].tolist() == [128] * 3
    path.write_bytes(complete_content[: len(complete_content) // 2] + padding)
    with pytest.raises(segstudio.ImageError, match="truncated"):
        segstudio.open_image(path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"keep_rgb": True}, {"restart_marker_rows": 1}],
    ids=str,
)
def test_jpeg_has_the_pixels_of_pillow_whose_hash_projects_store_and_rejects_truncation(tmp_path, mode, options):
    Image.fromarray(load_sample_pixels()[:131, :203]).convert(mode).save(path := tmp_path / "a.jpg", **options)
    content, expected = path.read_bytes(), np.atleast_3d(Image.open(path))
    for trailer in (b"", b"the video of a motion photograph"):
        path.write_bytes(content + trailer)
        assert np.array_equal(segstudio.open_image(path).pixels, expected)
    for length in (len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(segstudio.ImageError, match="truncated"):
            segstudio.open_image(path)


def create_oversized_file(suffix):
    """Return a small file in the format `suffix` whose header declares 16,383 × 16,383 pixels."""
    pillow_heif.register_heif_opener()
    Image.fromarray(load_sample_pixels()[:64, :64]).save(file := io.BytesIO(), suffix, lossless=True)
    data = bytearray(file.getvalue())
    side_length = 16_383
    if suffix == "jpeg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side_length, side_length)
    elif suffix == "png":
        struct.pack_into(">II", data, 16, side_length, side_length)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif suffix == "tiff":
        for tag in (256, 257):
            struct.pack_into("<I", data, data.index(struct.pack("<HHI", tag, 4, 1)) + 8, side_length)
    elif suffix in ("avif", "heif"):
        struct.pack_into(">II", data, data.index(b"ispe") + 8, side_length, side_length)
    elif suffix == "webp":
        struct.pack_into("<I", data, 21, side_length - 1 | side_length - 1 << 14)
    else:
        struct.pack_into(*(("<ii", data, 18) if suffix == "bmp" else ("<HH", data, 6)), side_length, side_length)
    return data


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit needs Linux")
def test_run_rejects_oversized_headers_within_1_gib(tmp_path):
    suffixes = ["jpeg", "png", "tiff", "avif", "heif", "webp", "bmp", "gif"]
    for suffix in suffixes:
        (tmp_path / f"a.{suffix}").write_bytes(create_oversized_file(suffix))
    command = [
        "prlimit",
        f"--as={2**30}",
        sys.executable,
        "-m",
        "segstudio",
        "run",
        tmp_path,
        "--out",
        tmp_path / "out",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    error_lines = [line for line in process.stderr.splitlines() if "268 megapixels, and the limit is 250" in line]
    assert (process.returncode, len(error_lines)) == (1, len(suffixes)), process.stderr


def test_project_images_omit_hidden_and_system_files(tmp_path):
    for name in (
        "b.JPG",
        "a.heic",
        "._b.JPG",
        "Thumbs.db",
        ".DS_Store",
        "desktop.ini",
        "__MACOSX/._a.heic",
        "@eaDir/b.JPG/t.jpg",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with segstudio.open_project(tmp_path) as project:
        assert project.images == ["a.heic", "b.JPG"]


@pytest.mark.parametrize(("mode", "bit_depth"), [("RGB", 8), ("RGBA", 8), ("RGB;16", 10), ("I;16", 10)])
def test_heic_keeps_bit_depth_applies_orientation_once_and_rejects_truncation(tmp_path, mode, bit_depth):
    channel_count = {"RGBA": 4, "I;16": 1}.get(mode, 3)
    stored = np.full((64, 96, channel_count), 40, np.uint16)
    stored[:32, :48] = 200
    samples = stored.astype(np.uint8) if bit_depth == 8 else stored << 16 - bit_depth
    (exif := Image.Exif())[274] = 6
    pillow_heif.from_bytes(mode, (96, 64), samples.tobytes()).save(
        path := tmp_path / "a.heic", quality=-1, exif=exif.tobytes()
    )
    image = segstudio.open_image(path)
    assert (image.bit_depth or 8, image.shape) == (bit_depth, (96, 64))
    assert np.abs(image.pixels - np.rot90(stored[..., :3], -1).astype(int)).max() <= 2
    content = path.read_bytes()
    pixel_data_end = content.rindex(exif.tobytes()) - 4  # The EXIF item is last, behind a 4-byte offset.
    path.write_bytes(content[:pixel_data_end])
    assert np.array_equal(segstudio.open_image(path).pixels, image.pixels)
    for missing_byte_count in (1, 20):
        path.write_bytes(content[: pixel_data_end - missing_byte_count])
        with pytest.raises(segstudio.ImageError, match="truncated or damaged"):
            segstudio.open_image(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "mode"), [("jpg", "RGB"), ("webp", "RGB"), ("tif", "CMYK"), ("png", "RGB")])
def test_open_image_ignores_and_preserves_the_pixel_limit_of_pillow(tmp_path, monkeypatch, suffix, mode):
    Image.new("RGB", (96, 64), (128, 128, 128)).convert(mode).save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert segstudio.open_image(path).shape == (64, 96)
    assert Image.MAX_IMAGE_PIXELS == 100
