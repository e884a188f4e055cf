"""The time of `open_image` for each file format, relative to a direct call of its decoder."""

import io
import tempfile
import timeit
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image, ImageOps

import segstudio
from benchmarks.data import DATA_DIRECTORY, load_photographs


def _decode_with_pillow(path):
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGB") if image.mode == "P" else image)


def _encode_with_pillow(pixels, format, **options):
    Image.fromarray(pixels).save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def _encode_tiff(pixels, **options):
    tifffile.imwrite(content := io.BytesIO(), pixels, **options)
    return content.getvalue()


def _decode_png(path):
    return imagecodecs.png_decode(path.read_bytes())


def _decode_avif(path):
    return imagecodecs.avif_decode(path.read_bytes(), numthreads=0)


def _generate_cases(photo):
    """Yield (title, file content, decoder function) for each encoding of the RGB array `photo`."""
    (rotation_exif := Image.Exif())[274] = 6
    grey_16_bit, rgba = photo[..., 1] * np.uint16(16), np.dstack([photo, photo[..., :1]])
    yield "JPEG", _encode_with_pillow(photo, "JPEG", quality=92), _decode_with_pillow
    yield "JPEG, EXIF rotation", _encode_with_pillow(photo, "JPEG", quality=92, exif=rotation_exif), _decode_with_pillow
    yield "PNG", imagecodecs.png_encode(photo, level=1), _decode_png
    yield "PNG, alpha", imagecodecs.png_encode(rgba, level=1), _decode_png
    yield "PNG, 16-bit grey", imagecodecs.png_encode(grey_16_bit, level=1), _decode_png
    yield "TIFF", _encode_tiff(photo), tifffile.imread
    yield "TIFF, deflated 16-bit", _encode_tiff(grey_16_bit, compression="zlib"), tifffile.imread
    yield "TIFF, float", _encode_tiff(grey_16_bit.astype(np.float32)), tifffile.imread
    yield "TIFF, one of 8 planes", _encode_tiff(np.stack([grey_16_bit] * 8)), lambda path: tifffile.imread(path, key=0)
    yield (
        "TIFF, 3 channels",
        _encode_tiff(np.stack([grey_16_bit] * 3), imagej=True, metadata={"axes": "CYX"}),
        tifffile.imread,
    )
    yield "AVIF", imagecodecs.avif_encode(photo, 60, speed=10), _decode_avif
    yield "WebP", _encode_with_pillow(photo, "WEBP", method=0), _decode_with_pillow
    yield "BMP", _encode_with_pillow(photo, "BMP"), _decode_with_pillow
    yield "GIF", _encode_with_pillow(photo, "GIF"), _decode_with_pillow
    if (heic_path := DATA_DIRECTORY / "formats" / "heic" / "xiaomi.heic").exists():
        yield "HEIC, 5 MP", heic_path.read_bytes(), lambda path: np.asarray(pillow_heif.open_heif(path))


def run_benchmark():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "image"
        for megapixels in (0.15, 6):
            for title, content, decode in _generate_cases(load_photographs(megapixels)[0][0]):
                path.write_bytes(content)
                milliseconds, decoder_ms = (
                    1000 * min(timeit.repeat(lambda call=call: call(path), number=1, repeat=7))
                    for call in (segstudio.open_image, decode)
                )
                print(
                    f"{title:<24}{megapixels:>5} MP {milliseconds:>8.1f} ms, decoder {decoder_ms:>7.1f} ms "
                    f"{milliseconds / decoder_ms:>6.2f}x (goal: at most 1.3)"
                )
