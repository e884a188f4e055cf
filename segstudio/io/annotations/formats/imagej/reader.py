"""Reading ImageJ's ROI files and zip archives.

An object's `source_fields` hold its "index", its zip "member" name and its "metadata". The ROI's bytes are stored in
base64 as "content": in the geometry's `source_fields`, or in the object's if it has no pixels.
"""

import base64
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from roifile import ImagejRoi

from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import EMPTY_MASK
from segstudio.core.safe_archives import read_zip_members
from segstudio.io.annotations.base import (
    ClassMask,
    ImageShape,
    ImportEntry,
    ParsedAnnotations,
    ReadOptions,
)
from segstudio.io.annotations.decode_budget import DecodeBudget, decode_in_batches
from segstudio.io.annotations.file_probe import prefix_errors, read_file
from segstudio.io.annotations.formats.imagej.metadata import extract_metadata, parse_class_name, parse_position
from segstudio.io.annotations.formats.imagej.outlines import OVERLAY_SUBTYPES, create_geometry, rasterize_rois
from segstudio.io.annotations.parsing import (
    list_annotation_files,
)
from segstudio.io.annotations.stack_planes import AxisSizes, StackPosition, group_by_plane

SUFFIXES = (".zip", ".roi")

_MAX_UNPACKED_BYTES = 256 * 2**20
_BASE_UNPACKED_BYTES = 8 * 2**20
_MAX_COMPRESSION_RATIO = 20
_IGNORED_MEMBER_PATTERN = re.compile(r"(^|/)\._|/$")
"""Matches the resource forks of macOS, and directories."""


class _Member(NamedTuple):
    """One ROI of a file."""

    source_index: int
    name: str
    """Its name in the zip archive, or empty for a .roi file."""
    content: bytes
    roi: ImagejRoi


def read_annotations(path: Path, options: ReadOptions) -> ParsedAnnotations:
    """Return an entry for the ROI or zip file `path`, or for each one below the directory `path`."""
    entries = []
    for file, stem in list_annotation_files(path, SUFFIXES):
        names = [re.sub(r"[-_ ./]?(rois?|RoiSet)$", "", stem, flags=re.IGNORECASE) or stem, stem]
        is_generic = file.stem.lower() in ("roiset", "rois")
        read_objects = partial(_read_objects, file, None, options)
        entry = ImportEntry(names, str(file), None, read_objects, has_generic_name=is_generic)
        entries.append(entry._replace(split_by_plane=partial(_split_by_plane, entry, options)))
    return ParsedAnnotations(entries, {})


def _split_by_plane(entry: ImportEntry, options: ReadOptions, axis_sizes: AxisSizes) -> dict[int, ImportEntry]:
    """Return a copy of `entry` for each plane with a ROI. A ROI without a position goes on the first plane."""
    members = _read_members(file := Path(entry.source_path))
    with prefix_errors(file):
        groups = group_by_plane(
            ((parse_position(member.roi) or StackPosition(is_flat=True), member) for member in members), axis_sizes
        )
    if groups.keys() == {0}:
        return {0: entry}  # It is read again later, so that a large import does not hold every archive in memory.
    return {
        plane: entry._replace(read_objects=partial(_read_objects, file, group, options))
        for plane, group in groups.items()
    }


def _read_members(file: Path) -> list[_Member]:
    """Parse each ROI in the ROI or zip file `file`."""
    with prefix_errors(file):
        contents = [("", read_file(file))] if file.suffix.lower() == ".roi" else _read_zip_contents(file)
        DecodeBudget([file]).charge_cost(item_count=len(contents))
    return decode_in_batches(
        file,
        enumerate(contents),
        lambda batch, _: [
            _Member(index, name, content, ImagejRoi.frombytes(content)) for index, (name, content) in batch
        ],
        lambda item: item[1][0] or file.name,
    )


def _read_objects(
    file: Path, members: list[_Member] | None, options: ReadOptions, image_shape: ImageShape, warnings: list[str]
) -> list[ClassMask]:
    """Return an object for each of `members`, or with None for each ROI in `file`. Warn of those without area."""
    return decode_in_batches(
        file,
        _read_members(file) if members is None else members,
        partial(_decode_members, options, image_shape, warnings),
        lambda member: member.name or file.name,
    )


def _decode_members(
    options: ReadOptions, image_shape: ImageShape, warnings: list[str], members: Sequence[_Member], budget: DecodeBudget
) -> list[ClassMask]:
    """Return an object for each of `members`, whose ROIs are filled in one batch."""
    objects = []
    masks = rasterize_rois([member.roi for member in members], image_shape, budget)
    for member, mask in zip(members, masks, strict=True):
        roi = member.roi
        if mask is None:
            roi_type = roi.subtype if roi.subtype in OVERLAY_SUBTYPES else roi.roitype
            warnings.append(f"a ROI of the type {roi_type.name.lower()} has no area, and was left out")
        geometry = create_geometry(roi) if mask and options.needs_vertices else MASK_GEOMETRY
        class_mask = ClassMask(
            mask or EMPTY_MASK, parse_class_name(roi, member.name), member.source_index + 1, geometry
        )
        objects.append(_add_source_fields(class_mask, member) if options.needs_source_fields else class_mask)
    return objects


def _add_source_fields(class_mask: ClassMask, member: _Member) -> ClassMask:
    """Return `class_mask` with the fields from which the writer restores `member`."""
    fields = {"index": member.source_index, "member": member.name, "metadata": extract_metadata(member.roi)}
    content_fields = {"content": base64.b64encode(member.content).decode()}
    if not class_mask.mask:
        return class_mask._replace(source_fields=JsonObject.from_mapping({"imagej": fields | content_fields}))
    return class_mask._replace(
        geometry=class_mask.geometry._replace(source_fields=JsonObject.from_mapping({"imagej": content_fields})),
        source_fields=JsonObject.from_mapping({"imagej": fields}),
    )


def contains_rois(file: Path) -> bool:
    """Return whether `file` is a ROI or a zip of ROIs, as opposed to any other zip."""
    if file.suffix.lower() == ".roi":
        return True
    if not file.is_file():
        return False
    with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return not (names := archive.namelist()) or any(name.lower().endswith(".roi") for name in names)
    return False


def _read_zip_contents(file: Path) -> list[tuple[str, bytes]]:
    """Return the name and content of each ROI in the zip archive `file`, without extracting anything to disk."""
    max_bytes = min(
        _BASE_UNPACKED_BYTES + _MAX_COMPRESSION_RATIO * len(content := read_file(file)), _MAX_UNPACKED_BYTES
    )
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not _IGNORED_MEMBER_PATTERN.search(member.filename)]
        rois = [member for member in members if member.filename.lower().endswith(".roi")]
        if members and not rois:
            raise AnnotationError("it holds no ImageJ ROIs. If it is a data set, unpack it and import the folder.")
        if (byte_count := sum(member.file_size for member in rois)) > max_bytes:
            raise AnnotationError(
                f"its ROIs unpack to {byte_count:,} bytes, over the limit of {max_bytes // 2**20} MiB. "
                "Split the archive."
            )
        return list(zip((member.filename for member in rois), read_zip_members(archive, rois, max_bytes), strict=True))
