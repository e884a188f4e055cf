"""Decoding JPEG files."""

import io
from typing import BinaryIO

import imagecodecs
from PIL import JpegImagePlugin

from segstudio.core.image import Image
from segstudio.io.images.decoders.base import DecodedPlane
from segstudio.io.images.decoders.pillow import PillowSource, decode_pillow_image, suspend_pillow_pixel_limit

_END_MARKER = b"\xff\xd9"
_FILL_VALUE = 128  # The grey with which the decoder fills blocks that have no data.
_LOOKAHEAD_PADDING = bytes(16)


class JpegSource(PillowSource):
    """A JPEG file. Only its first frame is a plane, because phones store a gain map as a second frame.

    imagecodecs decodes straight into an array, in half of Pillow's time. Pillow converts CMYK and reduces resolution.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(_open_jpeg(file))
        self._file, self._stored_size = file, self._pillow_image.size

    def reduce_resolution(self, max_factor: float) -> int:
        """Make `decode_plane` divide each side by 1, 2, 4 or 8, up to `max_factor`, and return that factor."""
        width, height = self._pillow_image.size
        factor = max(int(min(max_factor, width, height)), 1)
        draft = self._pillow_image.draft(None, (width // factor, height // factor))
        return round(width / draft[1][2]) if draft else 1

    def decode_plane(self, index: int) -> Image:
        pillow_image, header = self._pillow_image, self.read_header()
        self._file.seek(0)
        data = self._file.read()
        if pillow_image.mode == "CMYK" or pillow_image.size != self._stored_size:
            decoded = decode_pillow_image(pillow_image)
        else:
            pixels = imagecodecs.jpeg8_decode(data)
            decoded = DecodedPlane(pixels, orientation=header.orientation, profile=pillow_image.info.get("icc_profile"))
        ends_in_fill = (decoded.pixels[-1, -1] == _FILL_VALUE).all() and "progressive" not in pillow_image.info
        if ends_in_fill or not data.endswith(_END_MARKER):
            _check_not_truncated(data, strip_end_marker=ends_in_fill)
        return decoded.to_image()


@suspend_pillow_pixel_limit()
def _open_jpeg(file: BinaryIO) -> JpegImagePlugin.JpegImageFile:
    return JpegImagePlugin.JpegImageFile(file)


def _check_not_truncated(data: bytes, strip_end_marker: bool) -> None:
    """Raise OSError if the JPEG `data` was truncated, even if it was then padded with zeros or given an end marker.

    The decoder silently fills in what such a file lacks. Without the padding and the marker it reports the truncation.
    """
    data = data.rstrip(b"\0")
    data = data.removesuffix(_END_MARKER) if strip_end_marker else data
    pillow_image = _open_jpeg(io.BytesIO(data + _LOOKAHEAD_PADDING))
    pillow_image.draft("L", (1, 1))
    pillow_image.load()
