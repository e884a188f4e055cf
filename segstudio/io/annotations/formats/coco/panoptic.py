"""COCO panoptic: a JSON file that lists each image's segments, and a directory of PNG files with the segment ids."""

from collections.abc import Mapping
from pathlib import Path

from segstudio.core.errors import AnnotationError
from segstudio.core.geometry import MASK_GEOMETRY
from segstudio.core.labels import split_labels_into_masks
from segstudio.io.annotations.base import ClassMask, ImageShape
from segstudio.io.annotations.decode_budget import DecodeBudget
from segstudio.io.annotations.file_probe import prefix_errors
from segstudio.io.annotations.formats.coco.fields import Record
from segstudio.io.annotations.formats.coco.objects import create_object, number_objects
from segstudio.io.filesystem.directories import list_files
from segstudio.io.labels.reader import read_label_values

_MAX_SEGMENT_COUNT = 100_000


def is_panoptic(data: Record) -> bool:
    """Return whether the COCO document `data` has panoptic annotations."""
    return any("segments_info" in annotation for annotation in data["annotations"][:1])


def list_id_images(file: Path) -> dict[str, Path]:
    """Return the PNG files of the panoptic `file` by relative path. Their directory is its sibling of the same stem."""
    directory = file.with_suffix("")
    id_images = {name: directory / name for name in list_files(directory, (".png",))}
    if not id_images:
        raise AnnotationError(
            f"it is a COCO panoptic file, and {directory} does not hold its PNG files of segment ids."
        )
    return id_images


def read_segments(
    file: Path,
    id_images: Mapping[str, Path],
    annotations: list[tuple[int, Record]],
    class_names: Mapping[str, str],
    image_shape: ImageShape,
    warnings: list[str],
) -> list[ClassMask]:
    """Return an object for each segment in the indexed `annotations` of one image. The id 0 is void."""
    objects = []
    for _, annotation in annotations:
        with prefix_errors(f"{file}, image_id {annotation['image_id']}"):
            if (png_path := id_images.get(annotation["file_name"])) is None:
                raise AnnotationError(f"its file_name {annotation['file_name']} is not in {file.with_suffix('')}.")
            values, is_colour = read_label_values(png_path, image_shape, as_colours=True)
            if is_colour:  # Red is the least significant byte of an id.
                values = (values >> 16 & 0xFF) | (values & 0xFF00) | (values & 0xFF) << 16
            masks = split_labels_into_masks(values, _MAX_SEGMENT_COUNT, DecodeBudget([png_path]).charge_labels)
            for segment in annotation["segments_info"]:
                if (class_name := class_names.get(str(segment["category_id"]))) is None:
                    raise AnnotationError(
                        f"segment {segment['id']}: its category {segment['category_id']} is not listed."
                    )
                if mask := masks.pop(int(segment["id"]), None):
                    objects.append(create_object(segment, None, mask, MASK_GEOMETRY, class_name))
                else:
                    warnings.append("a segment whose id is void or is not in its PNG file was left out")
            warnings += ["a segment id that segments_info does not list was left out"] * len(masks)
    return number_objects(objects)
