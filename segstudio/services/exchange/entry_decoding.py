"""Decoding the objects of one annotation entry for its image, in the image's upright frame."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import AnnotationError, ProjectError, SegStudioError
from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.image_source import is_transposed
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.records import ImageKey, ImageRecord, ImageStatus, normalize_class_name
from segstudio.core.slide import Plane
from segstudio.engine.masks import morphology
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.base import ClassMask, ImageShape, ImportEntry
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.services.exchange.stored_frame import orient_object
from segstudio.services.project.image_edits import create_image_record

_STORED_FRAME_WARNING = "an annotation was made without its image's EXIF rotation, and was rotated to upright"


class ImportOptions(NamedTuple):
    """The user's choices for reading annotations and matching them to images."""

    format: str | None = None
    by_class: bool = False
    """Whether the values of a label image are classes."""
    split_parts: bool = False
    """Whether each connected component becomes an object."""
    class_list_path: Path | None = None
    matches: Mapping[str, str] | None = None
    """The image for an entry, by the entry's name or annotation file. An empty value skips the entry."""
    stored_frame: bool = False
    """Whether coordinates ignore the EXIF orientation, for entries whose size fits both frames."""


class ImageMatch(NamedTuple):
    """One annotation entry, with the image that it matches and its decoded objects, or with an error."""

    image_name: str
    """The image's relative path, or the name in the annotation file if no single image matches."""
    image_record: ImageRecord | None = None
    objects: Sequence[ClassMask] = ()
    warnings: tuple[str, ...] = ()
    error_message: str = ""
    """Why the entry cannot be imported, or empty if it can."""
    is_missing: bool = False
    empty_objects: Sequence[ClassMask] = ()
    entry_name: str = ""
    """The entry's key in `ImportOptions.matches`."""
    candidate_keys: Sequence[ImageKey] = ()
    """The images to choose from, if the match is ambiguous."""
    has_ambiguous_frame: bool = False
    """Whether the image has an EXIF orientation, and the entry states no size that proves its frame."""


def decode_entry(
    entry: ImportEntry, image_key: ImageKey, image: Plane, options: ImportOptions, context: RunContext
) -> ImageMatch:
    """Decode `entry` for `image`, with normalized class names, and return it as a successful match."""
    warnings = list[str]()
    objects = list[ClassMask]()
    empty_objects = list[ClassMask]()
    budget = DecodeBudget([Path(entry.source_path)])
    class_masks = read_entry_objects(entry, image.shape, image.name, warnings, image.orientation, options.stored_frame)
    for class_mask in class_masks:
        context.check_cancelled()
        if class_mask.mask:
            with prefix_errors(entry.source_path):
                named_mask = class_mask._replace(class_name=normalize_class_name(class_mask.class_name))
                objects += _split_object(named_mask, budget) if options.split_parts else [named_mask]
        elif class_mask.source_fields:
            with suppress(ProjectError):  # A shape without pixels creates no class, so its name may be invalid.
                class_mask = class_mask._replace(class_name=normalize_class_name(class_mask.class_name))
            empty_objects.append(class_mask)
        else:
            warnings.append("a shape that holds no pixel of its image was left out")
    if not warnings:
        warnings += ["a shape without pixels is kept only for an export in the same format"] * len(empty_objects)
    for class_mask in objects:
        class_mask.mask.precompute_properties()
    image_record = create_image_record(0, image_key, image, ImageStatus.TODO)._replace(
        split=entry.split, attributes=entry.attributes, source_fields=entry.source_fields
    )
    is_size_decisive = _has_distinct_stored_shape(image.shape, image.orientation) and (
        entry.shape is not None or (_STORED_FRAME_WARNING in warnings and not options.stored_frame)
    )
    return ImageMatch(
        image_key.path,
        image_record,
        objects,
        tuple(warnings),
        empty_objects=empty_objects,
        has_ambiguous_frame=1 < image.orientation <= 8 and bool(class_masks) and not is_size_decisive,
    )


def read_entry_objects(
    entry: ImportEntry,
    image_shape: ImageShape,
    image_name: str,
    warnings: list[str],
    orientation: int = 1,
    stored_frame: bool = False,
) -> list[ClassMask]:
    """Decode the objects of `entry`, including those without pixels, in the upright frame of the image `image_name`.

    The entry is read in the frame that `stored_frame` selects, unless its size fits only the other frame of the EXIF
    `orientation`. What is skipped is appended to `warnings`. Raise AnnotationError if its size fits neither frame.
    """
    has_distinct_shape = _has_distinct_stored_shape(image_shape, orientation)
    stored_shape = (image_shape[1], image_shape[0]) if has_distinct_shape else image_shape
    if entry.shape and entry.shape not in (image_shape, stored_shape):
        raise AnnotationError(
            f"{entry.source_path}: its {entry.image_names[0]} is {entry.shape[1]} × {entry.shape[0]}, "
            f"and {image_name} is {image_shape[1]} × {image_shape[0]}."
            + " It may have been annotated without its EXIF rotation."
            * (entry.shape[::-1] == image_shape)
        )

    def read_frame(is_stored: bool) -> list[ClassMask]:
        if not is_stored:
            return entry.read_objects(image_shape, warnings)
        class_masks = entry.read_objects(stored_shape, warnings)
        with prefix_errors(entry.source_path):
            DecodeBudget([Path(entry.source_path)]).charge_boxes([class_mask.mask for class_mask in class_masks])
        warnings.extend([_STORED_FRAME_WARNING] * bool(class_masks))
        return [orient_object(class_mask, orientation, image_shape) for class_mask in class_masks]

    if not has_distinct_shape:
        return read_frame(stored_frame and 1 < orientation <= 8)
    if entry.shape:
        return read_frame(entry.shape == stored_shape)
    try:
        return read_frame(stored_frame)
    except SegStudioError:
        # A label image's size is known only on decoding, which fails in the wrong frame.
        with suppress(SegStudioError):
            return read_frame(not stored_frame)
        raise


def _has_distinct_stored_shape(image_shape: ImageShape, orientation: int) -> bool:
    return is_transposed(orientation) and image_shape[0] != image_shape[1]


def _split_object(class_mask: ClassMask, budget: DecodeBudget) -> list[ClassMask]:
    """Return one object per connected component. Pieces have no geometry, and only the first has the imported ids."""
    first_mask, *other_masks = _split_mask(class_mask.mask, budget)
    if not other_masks:
        return [class_mask]
    other_pieces = (
        ClassMask(mask, class_mask.class_name, class_mask.number, attributes=class_mask.attributes)
        for mask in other_masks
    )
    return [class_mask._replace(mask=first_mask, geometry=MASK_GEOMETRY), *other_pieces]


def _split_mask(mask: Mask, budget: DecodeBudget) -> list[Mask]:
    """Return the connected components of `mask`, after charging `budget` for an upper bound on their number.

    Each component begins with a span that has no pixel above it, so the count of such spans is that bound.
    """
    budget.charge_boxes([mask])
    starts, stops = mask.span_bounds[::2], mask.span_bounds[1::2]
    above_indices = stops.searchsorted(starts - ROW_STRIDE)
    budget.charge_cost(item_count=int((starts[above_indices] > stops - ROW_STRIDE).sum()))
    return morphology.split_components(mask)
