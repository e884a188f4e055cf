"""Reading the pixel size, the axis steps and the value calibration of OME, ImageJ, GDAL and plain TIFF files."""

import math
import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from segstudio.core.pixel_size import MICROMETRES_PER_INCH, PixelSize, get_unit_ratio
from segstudio.core.plane_layout import AxisStep
from segstudio.core.value_calibration import Calibration, ValueCalibration
from segstudio.io.images.decoders.imagej_curves import read_calibration_table

_MICROMETRES_PER_RESOLUTION_UNIT = {2: MICROMETRES_PER_INCH, 3: 10_000, 4: 1_000, 5: 1}
# Cameras, screen captures and image editors write these resolutions without measuring anything.
_DEFAULT_DOTS_PER_INCH = (72, 96, 100, 120, 144, 150, 180, 192, 240, 300, 314, 350)
_DIMENSIONLESS_UNITS = ("pixel", "pixels", "reference frame")
_IMAGEJ_STRAIGHT_LINE = 0
_GDAL_METADATA_TAG = 42112


def read_pixel_size(
    page: Any, ome_pixels: ElementTree.Element | None, imagej_metadata: dict[str, Any]
) -> PixelSize | None:
    """Return the pixel size from `ome_pixels`, `imagej_metadata` or the resolution tags of `page`, or None."""
    if ome_pixels is not None and (width := ome_pixels.get("PhysicalSizeX")):
        x_unit = ome_pixels.get("PhysicalSizeXUnit", "µm")
        height = ome_pixels.get("PhysicalSizeY")
        y_unit = ome_pixels.get("PhysicalSizeYUnit", "µm") if height else x_unit
        return create_pixel_size(float(width), float(height or width), x_unit, y_unit)
    resolutions = [page.tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution")]
    x, y = (length / pixel_count if pixel_count else 0 for pixel_count, length in resolutions)
    if x_unit := imagej_metadata.get("unit", ""):
        return create_pixel_size(x, y, _unescape_unit(x_unit), _unescape_unit(imagej_metadata.get("yunit", x_unit)))
    factor = _MICROMETRES_PER_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    is_placeholder = x == y == 1 and factor > 1
    is_default = any(
        math.isclose(x * factor, MICROMETRES_PER_INCH / dots_per_inch, rel_tol=0.005)
        for dots_per_inch in _DEFAULT_DOTS_PER_INCH
    )
    return None if is_placeholder or is_default else create_pixel_size(x * factor, y * factor, "µm", "µm")


def read_axis_steps(ome_pixels: ElementTree.Element | None, imagej_metadata: dict[str, Any]) -> dict[str, AxisStep]:
    """Return the steps along Z and T that `ome_pixels`, or else `imagej_metadata`, states."""
    stated_steps: dict[str, tuple[Any, Any]]
    if ome_pixels is not None:
        stated_steps = {
            "Z": (ome_pixels.get("PhysicalSizeZ"), ome_pixels.get("PhysicalSizeZUnit", "µm")),
            "T": (ome_pixels.get("TimeIncrement"), ome_pixels.get("TimeIncrementUnit", "s")),
        }
    else:
        stated_steps = {
            "Z": (imagej_metadata.get("spacing"), imagej_metadata.get("zunit", imagej_metadata.get("unit", "pixel"))),
            "T": (imagej_metadata.get("finterval"), imagej_metadata.get("tunit", "s")),
        }
    steps = {}
    for axis, (value, stated_unit) in stated_steps.items():
        unit = PixelSize.normalize_unit(_unescape_unit(stated_unit))
        if unit.lower() not in _DIMENSIONLESS_UNITS:
            with suppress(TypeError, ValueError):
                steps[axis] = AxisStep(float(value), "s" if unit == "sec" else unit)
    return steps


def _unescape_unit(unit: object) -> str:
    """Decode the Java escapes with which ImageJ writes the non-ASCII characters of `unit`."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda escape: chr(int(escape[1], 16)), str(unit))


def create_pixel_size(x: float, y: float, x_unit: str, y_unit: str) -> PixelSize | None:
    """Return the PixelSize, or None unless `x` and `y` are positive, finite and commensurable lengths.

    If the units differ, both lengths are converted to micrometres.
    """
    unit = PixelSize.normalize_unit(x_unit) if get_unit_ratio(x_unit, y_unit) == 1 else "µm"
    x *= get_unit_ratio(x_unit, unit) or 0
    y *= get_unit_ratio(y_unit, unit) or 0
    if not (0 < x < math.inf and 0 < y < math.inf) or x_unit.lower() in _DIMENSIONLESS_UNITS:
        return None
    # A unit conversion must not make square pixels differ by a rounding error.
    return PixelSize(x, x if math.isclose(x, y) else y, unit)


def read_value_calibration(
    page: Any, imagej_metadata: dict[str, Any], channel_count: int, is_inverted: bool
) -> Calibration | None:
    """Return ImageJ's calibration, or GDAL's band scales and offsets, or None if absent or malformed.

    `is_inverted` is whether the lookup table of `page` is inverted.
    """
    try:
        # ImageJ calibrates only 8-bit and 16-bit values, which it holds as unsigned integers.
        if imagej_metadata.get("cf") == _IMAGEJ_STRAIGHT_LINE and page.dtype.kind == "u":
            offsets = (float(imagej_metadata["c0"]),) * channel_count
            scales = (float(imagej_metadata["c1"]),) * channel_count
        elif gdal_metadata := page.tags.valueof(_GDAL_METADATA_TAG):
            items = {
                (item.get("role"), item.get("sample")): item.text for item in ElementTree.fromstring(gdal_metadata)
            }
            offsets = tuple(float(items.get(("offset", str(band))) or 0) for band in range(channel_count))
            scales = tuple(float(items.get(("scale", str(band))) or 1) for band in range(channel_count))
        else:
            return read_calibration_table(imagej_metadata, page.dtype, is_inverted)
    except KeyError, TypeError, ValueError, ElementTree.ParseError:
        return None
    is_identity = set(offsets) == {0} and set(scales) == {1}
    is_valid = all(map(math.isfinite, offsets + scales)) and all(scales)
    return ValueCalibration(offsets, scales) if is_valid and not is_identity else None
