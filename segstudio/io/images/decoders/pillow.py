"""Decoding with Pillow: WebP, GIF, BMP, JPEG, and TIFF in CMYK, Lab or old-style JPEG."""

import io
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL import BmpImagePlugin, GifImagePlugin, ImageCms, WebPImagePlugin

from segstudio.core.errors import ImageError
from segstudio.core.image import Image, check_plane_size
from segstudio.core.image_source import ImageHeader, SingleLevelSource
from segstudio.io.images.decoders.base import ORIENTATION_TAG, DecodedPlane, parse_orientation, split_alpha

_PIXEL_LIMIT_LOCK = threading.Lock()


class PillowSource(SingleLevelSource):
    """A file that Pillow has opened as `pillow_image`. The frames of an animation are its planes, along axis T.

    `sample_bytes` is the maximum size of one decoded sample.
    """

    def __init__(self, pillow_image: PIL.Image.Image, sample_bytes: int = 1) -> None:
        self._pillow_image = pillow_image
        pixel_bytes = sample_bytes * len(pillow_image.getbands())
        self._header = ImageHeader(*pillow_image.size, pixel_bytes, read_orientation(pillow_image))

    @property
    def sizes(self) -> Mapping[str, int]:
        frame_count = getattr(self._pillow_image, "n_frames", 1)
        return {} if frame_count == 1 else {"T": frame_count}

    def read_header(self, index: int = 0) -> ImageHeader:
        return self._header

    def decode_plane(self, index: int) -> Image:
        self._pillow_image.seek(index)
        return decode_pillow_image(self._pillow_image).to_image()


@contextmanager
def suspend_pillow_pixel_limit() -> Iterator[None]:
    """Let Pillow parse a header of any size. The caller applies `check_plane_size` before it decodes.

    Pillow warns above 89 megapixels and refuses above 179, which a phone's photograph can exceed. Its limit is a global
    that protects the calling program too, so it is restored at once.
    """
    with _PIXEL_LIMIT_LOCK:
        pixel_limit = PIL.Image.MAX_IMAGE_PIXELS
        PIL.Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = pixel_limit


def open_webp(file: BinaryIO) -> PillowSource:
    """Open the WebP `file`. Its size is checked first, because Pillow allocates the canvas as it opens the file."""
    prefix = file.read(30)
    if prefix[12:16] == b"VP8X":
        check_plane_size(int.from_bytes(prefix[24:27], "little") + 1, int.from_bytes(prefix[27:], "little") + 1, 4)
    elif prefix[12:16] == b"VP8L":
        packed_size = int.from_bytes(prefix[21:25], "little")
        check_plane_size((packed_size & 0x3FFF) + 1, (packed_size >> 14 & 0x3FFF) + 1, 4)
    else:
        width, height = struct.unpack("<26xHH", prefix)
        check_plane_size(width & 0x3FFF, height & 0x3FFF, 4)
    file.seek(0)
    with suspend_pillow_pixel_limit():
        pillow_image = WebPImagePlugin.WebPImageFile(file)
    return PillowSource(pillow_image)


def open_gif(file: BinaryIO) -> PillowSource:
    """Open the GIF `file`, after checking the size of its canvas."""
    width, height = struct.unpack("<6xHH", file.read(10))
    check_plane_size(width, height, 4)
    file.seek(0)
    return PillowSource(GifImagePlugin.GifImageFile(file))


def open_bmp(file: BinaryIO) -> PillowSource:
    """Open the BMP `file`."""
    return PillowSource(BmpImagePlugin.BmpImageFile(file))


def decode_pillow_image(pillow_image: PIL.Image.Image) -> DecodedPlane:
    """Decode the current frame of `pillow_image` to 8-bit grey or RGB, with its transparency as the valid mask."""
    pillow_image.load()
    orientation = read_orientation(pillow_image)
    profile = pillow_image.info.get("icc_profile")
    if pillow_image.mode == "CMYK":
        pillow_image = _convert_cmyk_to_rgb(pillow_image, profile)
        profile = None
    elif pillow_image.mode == "1":
        pillow_image = pillow_image.convert("L")
    elif pillow_image.mode not in ("L", "LA", "RGB", "RGBA") or "transparency" in pillow_image.info:
        pillow_image = pillow_image.convert("RGBA" if pillow_image.has_transparency_data else "RGB")
    pixels, valid = split_alpha(np.asarray(pillow_image))
    return DecodedPlane(pixels, valid, orientation, profile=profile)


def convert_pillow_image(pillow_image: PIL.Image.Image) -> Image:
    """Return a copy of the current frame of a caller's `pillow_image`, upright and at its own bit depth.

    Raise ImageError if it exceeds the size limits or cannot be decoded.
    """
    check_plane_size(*pillow_image.size, 4)
    try:
        if pillow_image.mode.startswith(("I", "F")):
            return DecodedPlane(np.array(pillow_image), orientation=read_orientation(pillow_image)).to_image()
        return decode_pillow_image(pillow_image).to_image()
    except (OSError, ValueError) as error:
        raise ImageError(f"Cannot decode the PIL image of mode {pillow_image.mode}: {error}") from error


def read_orientation(pillow_image: PIL.Image.Image) -> int:
    """Return the EXIF orientation of `pillow_image` without decoding pixels."""
    # The base class's method reads only the header. The PNG class's override would decode the whole image.
    return parse_orientation(PIL.Image.Image.getexif(pillow_image).get(ORIENTATION_TAG))


def _convert_cmyk_to_rgb(cmyk_image: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # A corrupt profile is ignored, as in image viewers.
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(cmyk_image, io.BytesIO(profile), srgb, outputMode="RGB") or cmyk_image
    return cmyk_image.convert("RGB")
