"""Writing a zip of ImageJ ROIs. An imported ROI that has not changed is written byte for byte."""

import base64
import io
import re
import zipfile
from collections.abc import Iterator, Sequence

from roifile import ImagejRoi

from segstudio.core.errors import ExportError
from segstudio.core.geometry import GeometryKind
from segstudio.io.annotations.base import (
    ClassMask,
    EncodedFiles,
    ExportImage,
    ImageShape,
    WriteOptions,
    join_relative_path,
)
from segstudio.io.annotations.edge_polygons import (
    compute_edge_polygons,
)
from segstudio.io.annotations.formats.imagej.metadata import (
    parse_class_name,
    parse_position,
    restore_metadata,
    set_position,
)
from segstudio.io.annotations.formats.imagej.outlines import MAX_COORDINATE, create_rois
from segstudio.io.annotations.source_order import merge_empty_objects
from segstudio.io.annotations.stack_planes import StackPosition

_FIRST_VERSION_WITH_NAMES = 218
_PATH_SEPARATOR_PATTERN = re.compile(r"[/\\:\0]")
_UNSAFE_TEXT_PATTERN = re.compile(r"[^-0-9A-Za-z]+")


def encode_image(image: ExportImage, options: WriteOptions) -> EncodedFiles:
    """Yield a zip archive with one ROI for each object of `image`."""
    if max(image.shape) > MAX_COORDINATE and any(
        max(class_mask.mask.box) > MAX_COORDINATE for class_mask in image.objects
    ):
        raise ExportError(
            f"ImageJ ROI coordinates are limited to {MAX_COORDINATE:,} pixels, and {image.title} is "
            f"{image.shape[1]} × {image.shape[0]}, with objects beyond that. Export it as geojson, or as tiles."
        )
    contents: dict[str, bytes] = {}
    objects = merge_empty_objects(image, "imagej")
    rois = _generate_rois(objects, image.shape, options.simplify)
    for index, (class_mask, (roi, imported_content)) in enumerate(zip(objects, rois, strict=True), 1):
        member_name, content = _encode_member(class_mask, roi, imported_content, image, options)
        while member_name in contents:
            member_name = f"{member_name[: -len('.roi')]}-{index}.roi"
        contents[member_name] = content
    yield join_relative_path(image.split, f"{image.stem}_rois.zip"), _encode_archive(contents)


def _encode_archive(contents: dict[str, bytes]) -> bytes:
    """Return a zip archive with a member for each name in `contents`. Equal contents give equal archives."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Deflate would add a quarter to an export's time.
    return buffer.getvalue()


def _generate_rois(
    objects: Sequence[ClassMask], image_shape: ImageShape, simplify: float
) -> Iterator[tuple[ImagejRoi, bytes]]:
    """Yield the ROI of each of `objects` with its imported bytes, which are empty if the ROI is new."""
    contents = [_decode_imported_content(class_mask, simplify) for class_mask in objects]
    new_objects = [class_mask for class_mask, content in zip(objects, contents, strict=True) if not content]
    shapes = compute_edge_polygons(new_objects, image_shape, simplify)
    box_flags = [
        class_mask.geometry.kind == GeometryKind.BOX and len(polygons[0][0]) == 4
        for class_mask, polygons in zip(new_objects, shapes, strict=True)
    ]
    new_rois = create_rois([[ring for rings in polygons for ring in rings] for polygons in shapes], box_flags)
    for content in contents:
        yield ImagejRoi.frombytes(content) if content else next(new_rois), content


def _decode_imported_content(class_mask: ClassMask, simplify: float) -> bytes:
    fields = class_mask.source_fields.get("imagej", {})
    geometry_fields = {} if simplify else class_mask.geometry.source_fields.get("imagej", {})
    return base64.b64decode((fields | geometry_fields).get("content", ""))


def _encode_member(
    class_mask: ClassMask, roi: ImagejRoi, content: bytes, image: ExportImage, options: WriteOptions
) -> tuple[str, bytes]:
    """Return the zip member name and the bytes of `roi`, which was imported as `content` unless that is empty."""
    fields = class_mask.source_fields.get("imagej", {})
    if fields and not content:
        restore_metadata(roi, fields.get("metadata", {}))
    is_modified = not content
    # Only the last path component is kept, so that unpacking the archive cannot leave its directory.
    member_name = _PATH_SEPARATOR_PATTERN.split(fields.get("member", ""))[-1].lstrip(".")
    if not member_name.lower().endswith(".roi"):
        member_name = f"{class_mask.number:04}.roi"
    if class_mask.mask and (not fields or parse_class_name(roi, member_name) != class_mask.class_name):
        roi.name = f"{class_mask.class_name} #{class_mask.number}"
        roi.stroke_color = b"\xff" + options.class_colours[class_mask.class_name].to_bytes(3)
        roi.version = max(roi.version, _FIRST_VERSION_WITH_NAMES)
        # The ROI Manager displays the name inside the ROI, so the member's name can be reduced to a safe path.
        member_name = f"{class_mask.number:04}-{_UNSAFE_TEXT_PATTERN.sub('_', class_mask.class_name)}.roi"
        is_modified = True
    if image.stack_plane and not (fields and image.stack_plane.has_position(parse_position(roi) or StackPosition())):
        set_position(roi, image.stack_plane)
        is_modified = True
    return member_name, roi.tobytes() if is_modified else content
