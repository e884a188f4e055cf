"""Decoding TIFF files, including OME-TIFF, ImageJ stacks and the pyramids of slide scanners."""

from dataclasses import replace
from typing import Any, BinaryIO

import cv2
import numpy as np
import tifffile
from PIL import TiffImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from segstudio.core.arrays import Array, Bools
from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, PixelBox, check_box, check_level_index, is_transposed
from segstudio.core.pixel_size import PixelSize
from segstudio.core.plane_layout import AxisStep, PlaneLayout
from segstudio.io.images.decoders.base import DecodedPlane, get_stored_box, orient_pixel_size, unpremultiply_alpha
from segstudio.io.images.decoders.multi_series import MultiSeriesSource
from segstudio.io.images.decoders.pillow import decode_pillow_image, suspend_pillow_pixel_limit
from segstudio.io.images.decoders.tiff_channels import read_channel_names
from segstudio.io.images.decoders.tiff_listing import list_series
from segstudio.io.images.decoders.tiff_metadata import read_axis_steps, read_pixel_size, read_value_calibration
from segstudio.io.images.decoders.tiff_segments import get_segment_shape
from segstudio.io.images.decoders.tiff_series import COLOUR_PHOTOMETRICS, TiffSeries

_MAX_MERGED_CHANNELS = 64
_MERGE_DTYPES = {1: np.uint8, 2: np.uint16, 4: np.int32}  # For each item size, a dtype that cv2.merge accepts.
_NO_DATA_TAG = 42113


class TiffSource(MultiSeriesSource):
    """A TIFF file. Planes run over its series, and then over the axes of a series, such as T and Z.

    Series may differ in size, channels and pixel size. If their axes differ too, the only axis is "plane".
    """

    is_thread_safe = True

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._tiff = tifffile.TiffFile(file)
        self._tiff.filehandle.set_lock(True)
        self._lock = self._tiff.filehandle.lock
        self._series = list_series(self._tiff)
        self.layout = PlaneLayout(tuple(series.stack_sizes for series in self._series))
        self._imagej_metadata: dict[str, Any] = self._tiff.imagej_metadata or {}
        self._is_scientific = bool(self._tiff.is_ome or self._tiff.is_imagej)

    def read_header(self, index: int = 0) -> ImageHeader:
        return self._get_series(index).header

    def get_series_names(self) -> tuple[str, ...]:
        return tuple(series.name for series in self._series)

    def get_axis_steps(self, index: int) -> dict[str, AxisStep]:
        return read_axis_steps(self._get_series(index).ome_pixels, self._imagej_metadata)

    def get_channel_names(self, index: int) -> tuple[str, ...]:
        return read_channel_names(self._get_series(index), self._imagej_metadata)

    def get_level_shapes(self, index: int) -> tuple[tuple[int, int], ...]:
        series = self._get_series(index)
        return tuple(level.header._replace(orientation=series.header.orientation).shape for level in series.levels)

    def get_pixel_size(self, index: int) -> PixelSize | None:
        series, plane_index = self._locate_plane(index)
        if scanner_size := series.micrometres_per_pixel:
            return orient_pixel_size(PixelSize(*scanner_size, "µm"), series.header.orientation)
        with self._lock:
            # The pages of a plain TIFF each have their own resolution tags.
            page = series.keyframe if self._is_scientific else series.get_first_page(plane_index).aspage()
        pixel_size = read_pixel_size(page, series.ome_pixels, self._imagej_metadata)
        return orient_pixel_size(pixel_size, series.header.orientation)

    def is_tiled(self, index: int) -> bool:
        return self._get_series(index).is_tiled

    def can_decode_box(self, index: int) -> bool:
        return self._get_series(index).can_decode_box

    def get_tile_shape(self, index: int) -> tuple[int, int]:
        series = self._get_series(index)
        height, width = get_segment_shape(series.keyframe)
        return (width, height) if is_transposed(series.header.orientation) else (height, width)

    def is_plane_stored(self, index: int) -> bool:
        series, plane_index = self._locate_plane(index)
        return not self._tiff.is_ome or series.get_first_page(plane_index) is not None

    def read_plane(self, index: int, level: int = 0, box: PixelBox | None = None) -> Image:
        series, plane_index = self._locate_plane(index)
        check_level_index(level, len(series.levels))
        height, width = shape = self.get_level_shapes(index)[level]
        left, top, right, bottom = box = check_box(box, shape)
        is_whole = box == (0, 0, width, height)
        if series.needs_pillow:
            image = self._decode_with_pillow(series, plane_index)
        else:
            is_partial = series.can_decode_box and not is_whole
            stored_box = get_stored_box(box, shape, series.header.orientation) if is_partial else None
            image = self._create_image(index, series.levels[level].read_samples(plane_index, stored_box))
        if not (is_whole or series.can_decode_box):
            image = image.crop(np.s_[top:bottom, left:right])
        return image.replace_metadata(pixel_size=self.get_pixel_size(index))

    def close(self) -> None:
        """Close the other files of an OME set that tifffile has opened."""
        self._tiff.close()

    def _decode_with_pillow(self, series: TiffSeries, plane_index: int) -> Image:
        with self._lock:
            page_index = series.get_first_page(plane_index).index
            self._file.seek(0)
            with suspend_pillow_pixel_limit():
                pillow_image = TiffImagePlugin.TiffImageFile(self._file)
                pillow_image.seek(page_index)
            # Pillow applies a TIFF's orientation as it decodes.
            return replace(decode_pillow_image(pillow_image), orientation=1).to_image(series.header.orientation)

    def _create_image(self, index: int, samples: Array) -> Image:
        """Return the upright image of `samples`, which are from any level of plane `index`."""
        series, plane_index = self._locate_plane(index)
        decoded = _convert_samples(
            samples, series.keyframe, self._is_scientific, series.has_alpha(samples, plane_index)
        )
        channel_count = decoded.pixels.shape[2]
        names = self.get_channel_names(index)
        return replace(
            decoded,
            orientation=series.header.orientation,
            calibration=read_value_calibration(
                series.keyframe, self._imagej_metadata, channel_count, decoded.is_display_inverted
            ),
            # Empty names keep a series without names from taking those of the first series.
            stored_channel_names=names if len(names) == channel_count else ("",) * channel_count,
        ).to_image()

    def _get_series(self, index: int) -> TiffSeries:
        return self._locate_plane(index)[0]

    def _locate_plane(self, index: int) -> tuple[TiffSeries, int]:
        """Return the series that holds plane `index`, and the index of the plane within it."""
        series_index, plane_index = self.layout.locate_plane(index)
        return self._series[series_index], plane_index


def _convert_samples(samples: Array, page: Any, is_scientific: bool, has_alpha: bool) -> DecodedPlane:
    """Apply the alpha, no-data value and photometric interpretation of `page` to (H, W, channels, samples) `samples`.

    `is_scientific` marks an OME or ImageJ file, in which a palette is only a display setting and is not applied.
    `has_alpha` is whether the last sample is transparency.
    """
    height, width, channel_count, _ = samples.shape
    valid = _compute_data_mask(samples, page)
    bit_depth = page.bitspersample if isinstance(page.bitspersample, int) else 8 * samples.itemsize
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    is_colour = page.photometric in COLOUR_PHOTOMETRICS
    if has_alpha:
        samples, alpha = samples[..., :-1], samples[..., -1:]
        is_visible = np.asarray((alpha > 0).any(axis=(2, 3)))
        valid = is_visible if valid is None else valid & is_visible
        if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA:
            samples = unpremultiply_alpha(samples, alpha, bit_depth)
    is_display_inverted = _has_inverted_lookup_table(page, is_scientific)
    if page.photometric == PHOTOMETRIC.MINISWHITE and samples.dtype.kind == "u" and not is_display_inverted:
        samples = 2**bit_depth - 1 - samples
    pixels = _interleave_channels(samples.reshape(height, width, -1))
    if page.photometric == PHOTOMETRIC.PALETTE and not is_scientific:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        pixels = palette.astype(np.uint8)[pixels[..., 0]]
        is_colour = True
        bit_depth = 8
    return DecodedPlane(
        pixels,
        valid,
        separate_channels=channel_count > 1 or not is_colour,
        bit_depth=bit_depth if bit_depth < 8 * pixels.itemsize and pixels.dtype.kind == "u" else None,
        profile=page.iccprofile,
        is_display_inverted=is_display_inverted,
    )


def _has_inverted_lookup_table(page: Any, is_scientific: bool) -> bool:
    """Return whether the values of `page` are measurements that are displayed with the minimum as white.

    In a plain TIFF of at most 8 bits, such as a fax or a scan, min-is-white is an encoding of brightness instead.
    """
    if page.photometric == PHOTOMETRIC.PALETTE:
        return bool(is_scientific and page.colormap[:, 0].min() > page.colormap[:, -1].max())
    is_min_white = page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE
    return is_min_white and (is_scientific or (page.dtype.kind == "u" and page.dtype.itemsize > 1))


def _interleave_channels(pixels: Array) -> Array:
    """Make planar (H, W, C) `pixels` contiguous where OpenCV can, which is several times faster than numpy."""
    if (
        pixels.flags.c_contiguous
        or not 1 < pixels.shape[2] <= _MAX_MERGED_CHANNELS
        or pixels.itemsize not in _MERGE_DTYPES
    ):
        return pixels
    return cv2.merge(list(pixels.view(_MERGE_DTYPES[pixels.itemsize]).transpose(2, 0, 1))).view(pixels.dtype)


def _compute_data_mask(samples: Array, page: Any) -> Bools | None:
    """Return an (H, W) mask that is False where every band has the no-data value, as in GDAL, or None without one."""
    tag_value = page.tags.valueof(_NO_DATA_TAG)
    if tag_value is None:
        return None
    no_data = float(tag_value.replace(",", "."))
    if samples.dtype.kind == "f" and abs(no_data) > 1e38:
        # The extreme floats are often written with too few digits to match exactly.
        return np.logical_not(np.isclose(samples / np.float64(no_data), 1, rtol=1e-5).all(axis=(2, 3)))
    return (samples != no_data).any(axis=(2, 3))
