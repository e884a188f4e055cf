"""Reading ground truth from files in an annotation format."""

from collections.abc import Sequence
from pathlib import Path

from segstudio.core.annotation import rasterize_masks
from segstudio.core.arrays import Ints
from segstudio.core.errors import AnnotationError
from segstudio.core.image import Image
from segstudio.core.labels import VOID_LABEL
from segstudio.core.records import ImageKey
from segstudio.io.annotations.base import ImportEntry, ParsedAnnotations
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.label_values import decode_void
from segstudio.io.annotations.registry import ANNOTATION_FORMATS, detect_format, read_annotations
from segstudio.services.exchange.entry_decoding import read_entry_objects
from segstudio.services.exchange.stack_entries import split_stack_entries
from segstudio.services.results.file_naming import match_entries_to_images


def is_object_annotation_path(path: Path) -> bool:
    """Return whether `path` is in an annotation format other than label images, which are read directly."""
    format_name = detect_format(path) if path.exists() else None
    return format_name is not None and not ANNOTATION_FORMATS[format_name].is_label_image


def match_truth_entries(
    image_directory: Path, image_names: Sequence[str], truth: Path | ParsedAnnotations
) -> dict[ImageKey, ImportEntry]:
    """Return the entry in `truth` of each image in `image_names` that has one, by image key.

    A single image and a single entry are paired whatever their names. Raise AnnotationError if a match is ambiguous.
    """
    annotations = read_annotations(truth, None)[1] if isinstance(truth, Path) else truth
    entries_by_key = {}
    candidate_keys = match_entries_to_images(image_directory, image_names, annotations)
    if len(image_names) == 1 and candidate_keys == [[]]:
        candidate_keys = [[ImageKey(image_names[0], annotations.entries[0].plane or 0)]]
    for entry, image_keys in zip(
        *split_stack_entries(image_directory, annotations.entries, candidate_keys), strict=True
    ):
        for image_key in image_keys:
            if len(image_keys) > 1 or image_key in entries_by_key:
                raise AnnotationError(
                    f"{entry.source_path}: matching {entry.image_names[0]} to {image_key.path} is ambiguous."
                )
            entries_by_key[image_key] = entry
    return entries_by_key


def rasterize_entry(entry: ImportEntry, image_shape: tuple[int, int], image_name: str, orientation: int = 1) -> Ints:
    """Return (H, W) labels, with the objects of `entry` numbered from 1 and its void as VOID_LABEL."""
    class_masks = read_entry_objects(entry, image_shape, image_name, [], orientation)
    masks = [class_mask.mask for class_mask in class_masks if class_mask.mask]
    z_orders = [class_mask.z_order for class_mask in class_masks if class_mask.mask]
    with prefix_errors(entry.source_path):
        DecodeBudget([Path(entry.source_path)]).charge_boxes(masks)
    labels = rasterize_masks(masks, range(1, len(masks) + 1), image_shape, z_orders)
    if (is_void := decode_void(class_masks, image_shape)) is not None:
        labels[is_void] = VOID_LABEL
    return labels


def read_reference_labels(image: Image, truth_path: Path) -> Ints:
    """Return the (H, W) ground-truth labels of `image` in `truth_path`. Raise AnnotationError if it has no entry."""
    path = (image.path or Path(image.name)).absolute()
    image_key = ImageKey(path.as_posix(), image.plane)
    entries = match_truth_entries(path.parent, [image_key.path], truth_path)
    if image_key not in entries:
        raise AnnotationError(f"{truth_path} does not describe {'this plane of ' * bool(entries)}{image.name}.")
    return rasterize_entry(entries[image_key], image.shape, image.name, image.orientation)
