"""Listing the series of a TIFF file that hold planes."""

import json
import struct
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import tifffile

from segstudio.core.text_format import format_count
from segstudio.io.images.decoders.multi_series import is_associated_image_name
from segstudio.io.images.decoders.tiff_series import SCANNER_KINDS, TiffSeries, is_own_image

# tifffile's names for a scanner's tissue maps, and for a reduced image that it has not attached to the pyramid.
_AUXILIARY_SERIES_NAMES = ("Map", "Probability", "Resolution")
_MAX_SINGLE_PAGE_SERIES = 100


def list_series(tiff: tifffile.TiffFile) -> list[TiffSeries]:
    """Return the series of `tiff` in the order of their planes, without associated images and masks.

    The series with the first one's shape and dtype precede the others, because projects store plane indices that were
    assigned when only those were readable.
    """
    if not tiff.pages:
        raise EOFError("it holds no image")
    _check_stack_complete(tiff)
    all_series = _read_series(tiff)
    first = next((series for series in all_series if not _is_associated_image(series, series)), all_series[0])
    leading_series = []
    other_series = []
    for series, ome_pixels in zip(all_series, _match_ome_pixels(tiff, all_series), strict=True):
        if series is not first and _is_associated_image(series, first):
            continue
        if (series.shape, series.dtype) == (first.shape, first.dtype):
            leading_series.append(TiffSeries(tiff, series, ome_pixels))
        elif series.size and not (series.keyframe.is_reduced or series.keyframe.is_mask):
            other_series.append(TiffSeries(tiff, series, ome_pixels))
        other_series += [TiffSeries(tiff, level, None) for level in series.levels[1:] if is_own_image(level, series)]
    return leading_series + other_series


def _read_series(tiff: tifffile.TiffFile) -> Sequence[Any]:
    """Return tifffile's series, but only one for a long stack that was appended a page at a time.

    tifffile makes a series of each such page, in quadratic time. The planes have the same order either way.
    """
    pages: Any = tiff.pages
    if tiff.is_shaped and len(pages) > _MAX_SINGLE_PAGE_SERIES:
        description = json.dumps({"shape": pages.first.shape})
        if all((page.description, page.hash) == (description, pages.first.hash) for page in pages):
            return list(tiff.series(kind="uniform"))
    return _attach_reduced_series(tiff.series)


def _attach_reduced_series(all_series: Sequence[Any]) -> list[Any]:
    """Return `all_series`, with each that is a reduced copy of another moved into the `levels` of that one.

    tifffile attaches only levels that are a constant factor of 2, 3 or 4 apart.
    """
    main_series: list[Any] = []
    for series in all_series:
        page = series.keyframe
        is_reduced = series.kind in ("generic", "shaped") and (page.is_reduced or page.is_subifd) and not page.is_mask
        candidates = (other for other in reversed(main_series) if other.keyframe.treeindex < page.treeindex)
        parent = next((other for other in candidates if not other.keyframe.is_reduced), None) if is_reduced else None
        if parent is not None and _is_integer_reduction(series, parent):
            parent.levels += series.levels
            parent.levels.sort(key=lambda level: -level.keyframe.imagewidth)
        else:
            main_series.append(series)
    return main_series


def _is_integer_reduction(level: Any, series: Any) -> bool:
    """Return whether `level` is `series` with both sides divided by one integer above 1, and rounded either way."""
    factor = round(series.keyframe.imagewidth / max(level.keyframe.imagewidth, 1))
    return (
        factor > 1
        and (level.dtype, level.ndim) == (series.dtype, series.ndim)
        and all(
            abs(length - full_length / factor) < 1 if axis in "YX" else length == full_length
            for axis, length, full_length in zip(series.axes, level.shape, series.shape, strict=True)
        )
    )


def _check_stack_complete(tiff: tifffile.TiffFile) -> None:
    """Raise EOFError if `tiff` is a stack that lacks its last pages, which tifffile would only log.

    Some programs end a single image with an invalid offset to a next page, so that alone is no error.
    """
    file, first_page = tiff.filehandle, tiff.pages.first
    if tiff.is_imagej and first_page.is_final and len(tiff.pages) == 1:
        stated_count = (tiff.imagej_metadata or {}).get("images", 1)
        if stated_count > 1 and first_page.dataoffsets[0] + stated_count * first_page.nbytes > file.size:
            raise EOFError(f"it ends before the last of its {stated_count:,} images")
    is_stack = len(tiff.pages) > 1 or tiff.is_imagej or first_page.software.startswith(("tifffile", "OME"))
    is_stack |= tiff.is_ndpi or tiff.is_svs  # Their later pages are pyramid levels and focal planes.
    # The page offsets of a ScanImage file overflow at 2 GiB.
    if not is_stack or tiff.is_scanimage or (position := tiff.pages.next_page_offset) is None:
        return
    file.seek(position)
    pointer = file.read(tiff.tiff.offsetsize)
    is_cut = len(pointer) < tiff.tiff.offsetsize
    if is_cut or struct.unpack(tiff.tiff.offsetformat, pointer)[0] + tiff.tiff.tagnosize > file.size:
        raise EOFError(f"it ends after {format_count(len(tiff.pages), 'page')}, but refers to more")


def _is_associated_image(series: Any, first: Any) -> bool:
    """Return whether `series` is the label, macro photograph or thumbnail of a slide, whose main series is `first`.

    A label often shows a patient's name. Bio-Formats keeps these images when it converts a slide to OME-TIFF.
    """
    has_name = is_associated_image_name(series.name or "")
    if series.kind in SCANNER_KINDS:
        return has_name or series.name in _AUXILIARY_SERIES_NAMES
    is_slide = first.keyframe.is_tiled or first.is_pyramidal
    return has_name and is_slide and series.keyframe.imagewidth != first.keyframe.imagewidth


def _match_ome_pixels(tiff: tifffile.TiffFile, all_series: Sequence[Any]) -> list[ElementTree.Element | None]:
    """Return the OME Pixels element of each of `all_series` of `tiff`, or None for a series that has none."""
    has_metadata = tiff.is_ome and tiff.ome_metadata
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image") if has_metadata else []
    if len(images) == len(all_series):
        return [image.find("{*}Pixels") for image in images]
    # tifffile omits the images whose pages are all in other files.
    pixels_by_name = {image.get("Name"): image.find("{*}Pixels") for image in reversed(images)}
    first_pixels = images[0].find("{*}Pixels") if images else None
    return [pixels_by_name.get(series.name, first_pixels) for series in all_series]
