"""Decoding HEIC and AVIF files, which share the HEIF container."""

import struct
from collections.abc import Mapping
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin

from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, SingleLevelSource, check_plane_index, count_planes
from segstudio.io.images.decoders.base import DecodedPlane, split_alpha
from segstudio.io.images.decoders.cicp import create_icc_profile
from segstudio.io.images.decoders.pillow import PillowSource, read_orientation


class HeicSource(SingleLevelSource):
    """A HEIC file. Its images, which may differ in size, are its planes along axis I, with the primary image first.

    The decoder returns upright pixels, so the EXIF orientation that the file still holds is not applied.
    """

    def __init__(self, file: BinaryIO) -> None:
        from pillow_heif import open_heif

        heif_file = open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self._heif_images = sorted(heif_file, key=lambda heif_image: not heif_image.info["primary"])

    @property
    def sizes(self) -> Mapping[str, int]:
        return {} if len(self._heif_images) == 1 else {"I": len(self._heif_images)}

    def read_header(self, index: int = 0) -> ImageHeader:
        check_plane_index(index, len(self._heif_images))
        heif_image = self._heif_images[index]
        sample_bytes = 1 if heif_image.info["bit_depth"] <= 8 else 2
        return ImageHeader(heif_image.size[0], heif_image.size[1], (3 + heif_image.has_alpha) * sample_bytes)

    def decode_plane(self, index: int) -> Image:
        heif_image = self._heif_images[index]
        bit_depth = heif_image.info["bit_depth"]
        nclx = heif_image.info.get("nclx_profile")
        samples = np.array(heif_image)  # A view would outlive the decoder's memory.
        profile = heif_image.info.get("icc_profile") or (
            nclx and create_icc_profile(nclx["color_primaries"], nclx["transfer_characteristics"])
        )
        pixels, valid = split_alpha(samples, bit_depth if heif_image.premultiplied_alpha else None)
        return Image(pixels, valid, bit_depth=bit_depth if bit_depth > 8 else None, profile=profile or None)


class AvifSource(PillowSource):
    """An AVIF file. imagecodecs decodes a still image, because Pillow reduces it to 8 bits."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(AvifImagePlugin.AvifImageFile(file), sample_bytes=2)
        self._file = file

    def decode_plane(self, index: int) -> Image:
        self._file.seek(0)
        data = self._file.read()
        pillow_image = self._pillow_image
        if count_planes(self) > 1:  # imagecodecs overruns its buffer when it decodes one frame of several.
            pillow_image.seek(index)
            pixels, valid = split_alpha(np.asarray(pillow_image))
        else:
            pixels, valid = split_alpha(imagecodecs.avif_decode(data, numthreads=0))
        # Neither library reports the bit depth or the colour code points, so the first av1C and colr boxes are read.
        bit_depth = None if pixels.itemsize == 1 else 12 if data[data.index(b"av1C") + 6] & 0x20 else 10
        nclx_offset = data.find(b"colrnclx", 0, data.find(b"mdat"))
        profile = pillow_image.info.get("icc_profile") or (
            create_icc_profile(*struct.unpack_from(">HH", data, nclx_offset + 8)) if nclx_offset >= 0 else None
        )
        orientation = read_orientation(pillow_image)
        return DecodedPlane(pixels, valid, orientation, bit_depth=bit_depth, profile=profile).to_image()
