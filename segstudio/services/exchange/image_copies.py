"""Writing the images of an export: upright, without personal metadata, and in a form that the consumer reads."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.value_calibration import CalibrationTable
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import AnnotationFormat, ExportImage, join_relative_path
from segstudio.io.filesystem.staged_output import StagedOutput
from segstudio.io.images.metadata_removal import strip_jpeg_metadata, strip_png_metadata
from segstudio.io.images.reader import read_header
from segstudio.io.labels.writers import escape_imagej_unit
from segstudio.services.exchange.source_image import SourceImage

_JPEG_SUFFIXES = (".jpg", ".jpeg")
_TIFF_SUFFIXES = (".tif", ".tiff")
_LOSSLESS_SUFFIXES = (".png", *_TIFF_SUFFIXES, ".bmp", ".webp")
_METADATA_STRIPPERS = {".png": strip_png_metadata, **dict.fromkeys(_JPEG_SUFFIXES, strip_jpeg_metadata)}
_INT16_SHIFT = 2**15
# Pillow ignores the options that a file type does not have.
_PILLOW_OPTIONS = {"quality": 95, "subsampling": 0, "lossless": True, "compress_level": 1}

type _PlaneLayout = tuple[tuple[int, ...], str]


class ImageCopier:
    """Writes copies of images into `staged_output`, for the consumers of `format`, whose name is `format_name`."""

    def __init__(self, format_name: str, format: AnnotationFormat, staged_output: StagedOutput) -> None:
        self._format_name = format_name
        self._format = format
        self._staged_output = staged_output

    def copy_planes(
        self, planes: Sequence[ExportImage], source: SourceImage, context: RunContext
    ) -> list[tuple[ExportImage, str]]:
        """Copy the `planes` of one file. Return each, updated to refer to its copy, with a note on its conversion."""
        if copy := self._copy_without_decoding(planes[0], source):
            if self._format.stores_pixel_size:
                [image] = source.read_planes([0])
                copy = copy._replace(pixel_size=image.pixel_size)
            return [(copy, "")]
        indices = [plane.plane for plane in planes]
        # Measuring takes a second pass over the file, which 8-bit planes such as a video's do not need.
        get_ranges = cache(lambda: _measure_shared_ranges(source.read_planes(indices), context) if indices[1:] else {})
        copies = []
        for plane, original in zip(planes, source.read_planes(indices), strict=True):
            context.check_cancelled()
            image = original
            if not self._format.reads_deep_images and (original.is_display_inverted or not _is_8_bit(original)):
                image = _convert_to_8_bit(original, get_ranges().get(_get_layout(original)), context)
            original_suffix = posixpath.splitext(plane.name)[1]
            suffix = self._choose_suffix(plane, image, original_suffix if source.plane_count == 1 else "")
            copy, target = self._reserve_copy(plane, suffix)
            _write_image(target, image)
            if image is not original:
                note = "Converted to 8 bits, as displayed"
            elif suffix.lower() in _JPEG_SUFFIXES:
                note = "Encoded as JPEG at quality 95"
            elif _is_8_bit(image) and image.valid is not None:
                note = "Copied without its transparency"
            else:
                note = f"Converted to {suffix[1:].upper()} without loss" * (suffix != original_suffix)
            copies.append((copy._replace(plane=0, pixel_size=original.pixel_size), note))
        return copies

    def _copy_without_decoding(self, plane: ExportImage, source: SourceImage) -> ExportImage | None:
        """Copy an upright 8-bit JPEG or PNG without its metadata. Return None if the file must be decoded instead."""
        path = source.path
        if path is None or source.plane_count > 1:
            return None
        suffix = path.suffix.lower()
        if suffix not in _METADATA_STRIPPERS or not self._accepts_suffix(suffix):
            return None
        header = read_header(path)
        if 1 < header.orientation <= 8 or header.shape != plane.shape:
            return None
        original_data = path.read_bytes()
        if (data := _METADATA_STRIPPERS[suffix](original_data)) is None:
            return None
        copy, target = self._reserve_copy(plane, path.suffix)
        if data == original_data:
            # A copy-on-write clone where the file system has them. A hard link would let a consumer alter the original.
            path.copy(target)
        else:
            target.write_bytes(data)
        return copy

    def _accepts_suffix(self, suffix: str) -> bool:
        return suffix.lower() in self._format.image_suffixes

    def _choose_suffix(self, plane: ExportImage, image: Image, original_suffix: str) -> str:
        """Return `original_suffix` if the format accepts it and it is lossless, or else the format's best suffix.

        A JPEG also keeps its suffix if it was imported in this format, whose files refer to it by name.
        """
        if not _is_8_bit(image):
            is_png_compatible = image.pixels.dtype == np.uint16 and not image.is_multichannel
            retained_suffixes = _TIFF_SUFFIXES + (".png",) * is_png_compatible
        else:
            is_name_imported = self._format_name in plane.source_fields and not self._format.matches_by_stem
            retained_suffixes = _LOSSLESS_SUFFIXES + _JPEG_SUFFIXES * is_name_imported
        if original_suffix.lower() in retained_suffixes and self._accepts_suffix(original_suffix):
            return original_suffix
        suffixes = self._format.image_suffixes
        has_tiff_metadata = image.pixel_size or image.calibration or image.is_display_inverted
        needs_tiff = self._format.reads_deep_images and has_tiff_metadata and self._accepts_suffix(_TIFF_SUFFIXES[0])
        if needs_tiff or not _is_8_bit(image):
            return _TIFF_SUFFIXES[0]
        return next((suffix for suffix in suffixes if suffix in _LOSSLESS_SUFFIXES), suffixes[0])

    def _reserve_copy(self, plane: ExportImage, suffix: str) -> tuple[ExportImage, Path]:
        """Return `plane` updated to refer to a copy with `suffix`, and the staging path of that copy."""
        if len(self._format.image_suffixes) == 1:  # Such a consumer appends that suffix to a stem, in lower case.
            suffix = suffix.lower()
        name = plane.stem + suffix
        relative_path = join_relative_path(self._format.get_image_directory(plane.split), name)
        copy = plane._replace(name=name, relative_path=relative_path, original_name=plane.name)
        return copy, self._staged_output.reserve_path(relative_path)


def _is_8_bit(image: Image) -> bool:
    """Return whether `image` is grey or RGB with 8 bits a sample."""
    return image.pixels.dtype == np.uint8 and image.bit_depth in (None, 8) and not image.is_multichannel


def _get_layout(image: Image) -> _PlaneLayout:
    """Return the shape and dtype of `image`, which differ between the series of one file."""
    return image.pixels.shape, image.pixels.dtype.str


def _measure_shared_ranges(images: Iterable[Image], context: RunContext) -> dict[_PlaneLayout, IntensityRange]:
    """Return the intensity range that covers all `images` of each layout. A constant plane contributes nothing."""
    ranges: dict[_PlaneLayout, IntensityRange] = {}
    for image in images:
        context.check_cancelled()
        if not _is_8_bit(image) and image.pixels.min() != image.pixels.max():
            black, white = image.intensity_range
            shared = ranges.get(_get_layout(image), image.intensity_range)
            ranges[_get_layout(image)] = IntensityRange(
                tuple(map(min, black, shared.black, strict=True)), tuple(map(max, white, shared.white, strict=True))
            )
    return ranges


def _convert_to_8_bit(image: Image, intensity_range: IntensityRange | None, context: RunContext) -> Image:
    """Return `image` as it is displayed, in `intensity_range` if that is set. Invalid pixels are black."""
    colours = compute_display_colours(replace(image, known_range=intensity_range or image.known_range), context)
    if image.valid is not None:
        colours = colours * image.valid[..., None]
    return Image(colours[..., :1] if image.channel_count == 1 else colours, pixel_size=image.pixel_size)


def _write_image(path: Path, image: Image) -> None:
    """Write `image` in the file type of the suffix of `path`, with no metadata but its profile and pixel size."""
    pixels = image.pixels[..., 0] if image.channel_count == 1 else image.pixels
    if path.suffix.lower() in _TIFF_SUFFIXES:
        _write_tiff(path, image)
    elif _is_8_bit(image):
        PIL.Image.fromarray(pixels).save(path, None, icc_profile=_get_matching_profile(image), **_PILLOW_OPTIONS)
    else:
        path.write_bytes(imagecodecs.png_encode(pixels, level=1))


def _get_matching_profile(image: Image) -> bytes | None:
    """Return the ICC profile of `image` if it describes the colour space of the decoded pixels."""
    colour_space = b"RGB " if image.is_rgb else b"GRAY"
    return image.profile if image.profile and image.profile[16:20] == colour_space else None


def _write_tiff(path: Path, image: Image) -> None:
    """Write `image` as an uncompressed TIFF, with its channels, pixel size and calibration in ImageJ's form."""
    import tifffile

    pixels = image.pixels if image.is_rgb else image.pixels.transpose(2, 0, 1)
    description = "ImageJ=1.11a\n"
    if image.is_multichannel:
        description += f"images={image.channel_count}\nchannels={image.channel_count}\nmode=composite\n"
    if pixel_size := image.pixel_size:
        description += f"unit={escape_imagej_unit(pixel_size)}\n"
    if isinstance(image.calibration, CalibrationTable):
        description += image.calibration.imagej_description
    elif image.calibration and len(coefficients := set(zip(*image.calibration, strict=True))) == 1:
        [(offset, scale)] = coefficients  # ImageJ has one calibration for all channels.
        if pixels.dtype == np.int16:  # ImageJ makes the values unsigned first, and calibrates those.
            pixels, offset = pixels.view(np.uint16) ^ _INT16_SHIFT, offset - _INT16_SHIFT * scale
        description += f"cf=0\nc0={offset}\nc1={scale}\nvunit=value\n"  # ImageJ ignores it without a unit.
    has_names = image.is_multichannel and any(image.stored_channel_names)
    grey_photometric = "miniswhite" if image.is_display_inverted else "minisblack"
    tifffile.imwrite(
        path,
        pixels,
        photometric="rgb" if image.is_rgb else grey_photometric,
        iccprofile=_get_matching_profile(image),
        resolution=(1 / pixel_size.x, 1 / pixel_size.y) if pixel_size else None,
        resolutionunit="none",
        description=description,
        extratags=tifffile.imagej_metadata_tag({"Labels": list(image.channel_names)}, "<") if has_names else None,
        byteorder="<",
        metadata=None,
    )
