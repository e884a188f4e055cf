"""The receipt of an export: what it wrote, and which objects its format could not store exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.errors import ExportError
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import BACKGROUND_NAME
from segstudio.core.text_format import format_count
from segstudio.engine.masks import morphology
from segstudio.io.annotations.base import ClassMask, ExportImage, WriteOptions
from segstudio.services.exchange.vertex_comparison import differs_only_in_rasterization

RASTERIZATION_KIND = "rasterization"
"""The `kind` that `find_losses` gives a polygon with unchanged vertices. A receipt counts these apart from losses."""
_MAX_REPORTED_LOSSES = 20


class Loss(NamedTuple):
    """One difference between an exported object and the same object when it is read back.

    Attributes
    ----------
    image : str
        The image's name, followed by its plane index if that is not 0.
    object : int
        The object's number on that image, from 1.
    class_name : str
        The object's class.
    kind : {"overlap", "hole", "part", "outline"}
        What changed.
    detail : str
        A description of the change, with pixel counts.
    iou : float
        The intersection over union of the original mask and the mask that was read back.
    object_id : int or None
        The object's id in the project, which the object list shows and `str` uses. None for a run's region.
    """

    image: str
    object: int
    class_name: str
    kind: str
    detail: str
    iou: float
    object_id: int | None = None

    def __str__(self) -> str:
        number = self.object if self.object_id is None else self.object_id
        return f"{self.image}, object {number} ({self.class_name}): {self.detail}"


def format_suggestion_note(suggestion_count: int) -> str:
    """Return the sentence that says that an export omits `suggestion_count` pending suggestions."""
    return f"Without {format_count(suggestion_count, 'suggestion')} that you have not accepted."


class ImageNotes(dict[str, list[str]]):
    """A mapping from each note to the names of the images that it applies to."""

    def add_note(self, note: str, image_name: str, is_applicable: bool = True) -> None:
        """Record that `note` applies to `image_name`, unless `note` is empty or `is_applicable` is false."""
        if note and is_applicable:
            self.setdefault(note, []).append(image_name)

    def format_lines(self) -> list[str]:
        """Return a sentence for each note, with its image, or with the image count and an example."""
        return [
            f"{note}: {images[0] if len(images) == 1 else f'{len(images):,} images, such as {images[0]}'}."
            for note, images in self.items()
        ]


@dataclass
class ExportReceipt:
    """The result of an export. `str` gives a summary, the worst losses and the notes.

    Attributes
    ----------
    format : str
        The name of the format that was written.
    output_directory : pathlib.Path
        The directory that holds the export.
    images : int
        The number of exported images. Each plane of a stack counts as one.
    objects : int
        The number of exported objects.
    losses : list of Loss
        The differences found by reading the export back. Empty if every object keeps its pixels or its vertices.
    notes : list of str
        Warnings, such as which images were left out, and the sizes of the splits.
    dropped : list of str
        What the format does not store besides pixels, with counts, such as "the track ids of 3 objects". Each is in
        `notes` too.
    boxes : bool
        Whether only bounding boxes were written, and compared.
    rerasterized_count : int
        The number of polygons with unchanged vertices for which the format's rasterizer fills other boundary pixels.
        They are not in `losses`.
    lowest_iou : float
        The lowest `iou` among `losses`, or 1 if there are none.
    """

    format: str
    output_directory: Path
    images: int = 0
    objects: int = 0
    losses: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    boxes: bool = False
    rerasterized_count: int = 0

    @property
    def lowest_iou(self) -> float:
        """The lowest `iou` among `losses`, or 1 if there are none."""
        return min((loss.iou for loss in self.losses), default=1.0)

    @property
    def summary(self) -> str:
        """A sentence with the object count, the image count and the output directory."""
        objects, images = format_count(self.objects, "object"), format_count(self.images, "image")
        return f"Wrote {objects} on {images} to {self.output_directory}."

    @property
    def verification_summary(self) -> str:
        """A sentence with the result of reading the export back."""
        qualifier = f", {'and' if self.losses else 'but'} some data is not stored" if self.dropped else ""
        summary = f"Read back: {self.loss_summary}{qualifier}."
        if self.rerasterized_count:
            summary += (
                f" The vertices of {format_count(self.rerasterized_count, 'polygon')} are written as drawn; "
                "other programs may fill the edge pixels slightly differently."
            )
        return summary

    @property
    def loss_summary(self) -> str:
        """A phrase with the number of changed objects and the lowest IoU."""
        if not self.losses and self.rerasterized_count:
            return "no object changed"
        if not self.losses:
            return "every bounding box is the same" if self.boxes else "every pixel is the same (lowest IoU 1)"
        changed_objects = format_count(len({(loss.image, loss.object) for loss in self.losses}), "object")
        # Rounded down, so that a loss never shows as 1.
        return f"{changed_objects} changed (lowest IoU {int(self.lowest_iou * 1e4) / 1e4:.4f})"

    def __str__(self) -> str:
        worst_losses = sorted(self.losses, key=lambda loss: loss.iou)[:_MAX_REPORTED_LOSSES]
        overflow_lines = [f"  and {len(self.losses) - len(worst_losses):,} more"] * (
            len(worst_losses) < len(self.losses)
        )
        return "\n".join(
            [
                self.summary,
                self.verification_summary,
                *(f"  {loss}" for loss in worst_losses),
                *overflow_lines,
                *self.notes,
            ]
        )


def find_losses(
    export_image: ExportImage,
    decoded_objects: Sequence[ClassMask],
    write_options: WriteOptions,
    flattens_overlaps: bool,
) -> Iterator[Loss]:
    """Yield the differences between the objects of `export_image` and the `decoded_objects` that were read back.

    If `flattens_overlaps`, the format assigns each pixel to one object. With `write_options.by_class`, objects are
    compared by class, and with `write_options.boxes` by bounding box. Raise ExportError if an object is unexpected,
    repeated or of the wrong class.
    """
    decoded_by_number = {class_mask.number: class_mask for class_mask in decoded_objects}
    decoded_by_class = {class_mask.class_name: class_mask.mask for class_mask in decoded_objects}
    if write_options.by_class:
        expected_by_class = {
            name: Mask.from_union(
                class_mask.mask for class_mask in export_image.objects if class_mask.class_name == name
            )
            for name in decoded_by_class
        }
        has_mismatch = any(mask - expected_by_class[name] for name, mask in decoded_by_class.items())
    else:
        expected_numbers = {class_mask.number for class_mask in export_image.objects}
        has_mismatch = len(decoded_by_number) < len(decoded_objects) or not decoded_by_number.keys() <= expected_numbers
    for expected in export_image.objects:
        if write_options.by_class:
            actual = expected._replace(mask=expected.mask & decoded_by_class.get(expected.class_name, EMPTY_MASK))
        else:
            actual = decoded_by_number.get(expected.number) or expected._replace(mask=EMPTY_MASK)
        has_mismatch |= actual.class_name != expected.class_name
        if write_options.boxes:
            changes = _describe_box_change(expected, actual)
        elif flattens_overlaps and not actual.mask and expected.class_name.casefold() == BACKGROUND_NAME:
            changes = [("overlap", "it became the unlabelled background")]
        elif actual.mask == expected.mask:
            changes = []
        elif differs_only_in_rasterization(expected, actual):
            changes = [(RASTERIZATION_KIND, "only its boundary pixels differ")]
        else:
            changes = _describe_changes(expected.mask, actual.mask, flattens_overlaps)
        for kind, detail in changes:
            plane = export_image.stack_plane.plane if export_image.stack_plane else export_image.plane
            image_title = export_image.title + f", plane {plane}" * bool(plane)
            iou = (_fill_bounding_box(expected.mask) if write_options.boxes else expected.mask).compute_iou(actual.mask)
            yield Loss(image_title, expected.number, expected.class_name, kind, detail, iou, expected.object_id)
    if has_mismatch:
        raise ExportError(
            f"The objects read back for {export_image.title} differ in number or class from those written. "
            "Choose another format."
        )


def _fill_bounding_box(mask: Mask) -> Mask:
    left, top, right, bottom = mask.box
    return Mask.from_array(np.ones((bottom - top, right - left), bool), left, top)


def _describe_box_change(expected: ClassMask, actual: ClassMask) -> list[tuple[str, str]]:
    """Return a change if the bounding boxes differ. The box of an object's vertices may be a pixel off its mask's."""
    tolerance = 1 if expected.geometry.rings else 0
    if actual.mask and np.abs(np.subtract(expected.mask.box, actual.mask.box)).max() <= tolerance:
        return []
    return [("outline", f"its bounding box changed from {expected.mask.box} to {actual.mask.box}")]


def _describe_changes(expected: Mask, actual: Mask, flattens_overlaps: bool) -> list[tuple[str, str]]:
    """Return the kind and the description of each way in which the mask `actual` differs from `expected`."""
    lost, gained = expected - actual, actual - expected
    if flattens_overlaps and not gained:
        return [
            (
                "overlap",
                f"{format_count(lost.area, 'pixel')} went to an overlapping object{'' if actual else ', leaving none'}",
            )
        ]
    pixel_summary = f"{format_count(gained.area, 'pixel')} gained, {lost.area:,} lost"
    changes = []
    expected_part_count, actual_part_count = (
        len(morphology.split_components(mask)) if mask else 0 for mask in (expected, actual)
    )
    if actual_part_count != expected_part_count:
        changes.append(
            (
                "part",
                f"{format_count(expected_part_count, 'separate part')} became {actual_part_count}; {pixel_summary}",
            )
        )
    if (holes := morphology.fill_holes(expected) - expected) & gained:
        hole_count = sum(bool(hole & gained) for hole in morphology.split_components(holes))
        filled_area = holes.compute_intersection_area(gained)
        changes.append(("hole", f"{format_count(filled_area, 'pixel')} of {format_count(hole_count, 'hole')} filled"))
    return changes or [("outline", f"its outline moved; {pixel_summary}")]
