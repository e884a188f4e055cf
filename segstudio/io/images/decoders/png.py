"""Decoding PNG files."""

import os
import struct
from typing import BinaryIO

import imagecodecs
from PIL import PngImagePlugin

from segstudio.core.image import Image
from segstudio.io.images.decoders.base import DecodedPlane, split_alpha
from segstudio.io.images.decoders.pillow import PillowSource

_SIGNATURE_BYTES = 8
_CHUNK_HEADER = struct.Struct(">I4s")
_CRC_BYTES = 4
_MAX_EXIF_BYTES = 2**24


class PngSource(PillowSource):
    """A PNG or APNG file. imagecodecs decodes the first frame, because Pillow reduces 16-bit colour to 8 bits."""

    def __init__(self, file: BinaryIO) -> None:
        pillow_image = PngImagePlugin.PngImageFile(file)
        # Pillow reads an eXIf chunk that follows the pixel data only as it decodes, which is too late for the header.
        if "exif" not in pillow_image.info and (exif := _read_exif_chunk(file)):
            pillow_image.info["exif"] = exif
        super().__init__(pillow_image, sample_bytes=2)
        self._file = file

    def decode_plane(self, index: int) -> Image:
        if index:
            return super().decode_plane(index)
        self._file.seek(0)
        pixels, valid = split_alpha(imagecodecs.png_decode(self._file.read()))
        profile = self._pillow_image.info.get("icc_profile")
        return DecodedPlane(pixels, valid, self.read_header().orientation, profile=profile).to_image()


def _read_exif_chunk(file: BinaryIO) -> bytes:
    """Return the data of the eXIf chunk in the PNG `file`, or empty bytes. Other chunks are skipped by seeking."""
    file.seek(_SIGNATURE_BYTES)
    while len(header := file.read(_CHUNK_HEADER.size)) == _CHUNK_HEADER.size:
        byte_count, chunk_type = _CHUNK_HEADER.unpack(header)
        if chunk_type == b"eXIf":
            return file.read(min(byte_count, _MAX_EXIF_BYTES))
        if chunk_type == b"IEND" or not chunk_type.isalpha():
            break
        file.seek(byte_count + _CRC_BYTES, os.SEEK_CUR)
    return b""
