"""Selection of the labelled images that suggestions are learned from."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.json_object import JsonObject
from segstudio.core.mask import Mask
from segstudio.core.records import FINISHED_STATUSES, ImageRecord, ImageStatus, ObjectRecord
from segstudio.core.slide import Plane, Slide
from segstudio.engine.suggestion.types import MAX_TRAINING_IMAGES, LabelledImage
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.project.image_edits import ImageChange, get_image_change_status
from segstudio.services.project.project import Project, Transaction
from segstudio.services.suggestion.edits import list_rejected_masks
from segstudio.services.suggestion.slide_search import SlideScale, list_labelled_crops
from segstudio.version import __version__

# Of MAX_TRAINING_IMAGES, so many are reserved for unfinished and empty images, which carry the latest rejections.
_SUPPLEMENTARY_IMAGE_COUNT = 4
_SLIDE_CROP_COUNT = 12
_UNCHECKED_PROPERTY = "unchecked/{}"


class _TrainingImage(NamedTuple):
    image_record: ImageRecord
    masks: list[Mask]
    class_ids: list[int]
    negative_masks: list[Mask]
    is_complete: bool


@dataclass(frozen=True, eq=False)
class TrainingSnapshot:
    """The labels of at most MAX_TRAINING_IMAGES images of a project, which a worker thread can read."""

    image_directory: Path
    images: tuple[_TrainingImage, ...]
    """The most useful first."""
    has_done_image: bool
    """If false, every image with objects that is not in review counts as complete."""

    @classmethod
    def from_project(cls, project: Project) -> TrainingSnapshot:
        """Capture the labels of `project`. No image file is read."""
        class_ids = sorted(record.id for record in project.classes.values() if not record.is_background)
        records = [
            record
            for record in project.image_records_by_id.values()
            if (project.is_started(record) or project.last_rejection_ids.get(record.id))
            and not _is_unchecked(project, record)
        ]
        foreground_ids = set(class_ids)
        labelled_ids = {key[0] for key, count in project.object_counts.items() if count and key[1] in foreground_ids}
        has_done_image = any(record.status == ImageStatus.DONE and record.id in labelled_ids for record in records)
        complete_ids = {
            record.id
            for record in records
            if record.status in FINISHED_STATUSES
            or (not has_done_image and record.status == ImageStatus.TODO and record.id in labelled_ids)
        }
        images = []
        for image_record in _select_images(project, records, class_ids, complete_ids & labelled_ids):
            objects = project.get_annotation(image_record).objects
            positives = [record for record in objects if record.class_id in foreground_ids]
            background_masks = [record.mask for record in objects if record.class_id not in foreground_ids]
            images.append(
                _TrainingImage(
                    image_record,
                    [record.mask for record in positives],
                    [record.class_id for record in positives],
                    background_masks + list_rejected_masks(project, image_record),
                    image_record.id in complete_ids,
                )
            )
        return cls(project.image_directory, tuple(images), has_done_image)

    @property
    def object_count(self) -> int:
        """The number of objects to learn from, without background strokes."""
        return sum(len(image.masks) for image in self.images)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the labels and the file stamps. Snapshots with the same one train the same model."""
        digest = hashlib.blake2b(__version__.encode(), digest_size=8)
        for record, masks, class_ids, negative_masks, is_complete in self.images:
            all_masks = [*masks, *negative_masks]
            stamp = read_file_stamp(self.image_directory / record.path)
            lengths = [len(mask.span_bounds) for mask in all_masks]
            digest.update(repr((record.pixel_hash, stamp, is_complete, class_ids, lengths)).encode())
            for mask in all_masks:
                digest.update(mask.span_bounds.tobytes())
        return digest.hexdigest()

    def list_labelled_images(self, messages: list[str] | None = None) -> list[LabelledImage]:
        """Return the usable images, and append to `messages` why each changed or unreadable one is skipped.

        A slide gives crops around its labels, which are complete only if it is finished. Each file is decoded to verify
        it, so call this on a worker thread.
        """
        labelled_images, slides = [], []
        with closing(SharedPlaneReaders()) as readers:
            for item in self.images:
                record, masks, class_ids, negative_masks, is_complete = item
                path = self.image_directory / record.path
                try:
                    plane = _check_unchanged(readers.open_plane(path, record.plane), record)
                except ImageError as error:
                    if messages is not None:
                        messages.append(f"Not learned from: {error}")
                    continue
                if isinstance(plane, Slide):
                    slides.append((plane, item))
                else:
                    load_image = partial(_read_annotated_image, readers, path, record)
                    labels = masks, class_ids, negative_masks, is_complete
                    labelled_images.append(LabelledImage(record.pixel_hash, record.shape, load_image, *labels))
        reference_masks = [mask for image in labelled_images for mask in image.masks]
        slide_masks = [mask for _, item in slides for mask in item.masks]
        for slide, (record, masks, class_ids, negative_masks, _) in slides if slide_masks or reference_masks else ():
            scale = SlideScale.from_masks(slide_masks or reference_masks, reference_masks)
            crop_count = max(_SLIDE_CROP_COUNT // len(slides), len(set(class_ids)), 1)
            is_finished = record.status in FINISHED_STATUSES
            labelled_images += list_labelled_crops(
                slide, scale, masks, class_ids, negative_masks, is_finished, crop_count
            )
        return labelled_images


def mark_unchecked(transaction: Transaction) -> None:
    """Mark as unchecked each image that gains objects in `transaction` and has no checked ones."""
    project, staged = transaction.project, (change.after for change in transaction.changes.values())
    last_ids = {record.image_record_id: record.id for record in staged if isinstance(record, ObjectRecord)}
    for image_id, last_id in last_ids.items():
        if not project.last_object_ids.get(image_id) or _is_unchecked(project, project.image_records_by_id[image_id]):
            value = JsonObject.from_mapping({"last_id": last_id})
            project.set_property(transaction, _UNCHECKED_PROPERTY.format(image_id), value)


def _is_unchecked(project: Project, record: ImageRecord) -> bool:
    """Return whether `record` was marked unchecked, and has neither been finished nor gained an object since."""
    last_id = project.get_property(_UNCHECKED_PROPERTY.format(record.id)).get("last_id")
    return (
        record.status not in FINISHED_STATUSES
        and isinstance(last_id, int)
        and project.last_object_ids.get(record.id, 0) <= last_id
    )


def _select_images(
    project: Project, records: Sequence[ImageRecord], class_ids: Sequence[int], primary_ids: set[int]
) -> list[ImageRecord]:
    """Return at most MAX_TRAINING_IMAGES of `records`: one for each of `class_ids`, then the most recently labelled.

    `primary_ids` are those of the complete images with objects. The objects of an image in review are unchecked
    results of a method, so such an image is selected only for a class that no other image has.
    """

    def get_last_label_id(record: ImageRecord) -> int:
        return max(record.id, project.last_object_ids.get(record.id, 0), project.last_rejection_ids.get(record.id, 0))

    records = sorted(records, key=get_last_label_id, reverse=True)
    primary = [record for record in records if record.id in primary_ids]
    secondary = [record for record in records if record.id not in primary_ids]
    supplementary = [record for record in secondary if record.status != ImageStatus.REVIEW]
    in_review = [record for record in secondary if record.status == ImageStatus.REVIEW]
    selected: list[ImageRecord] = []
    candidates = [*primary, *supplementary, *in_review]
    for class_id in sorted(filter(project.class_counts.get, class_ids), key=project.class_counts.__getitem__):
        if len(selected) < MAX_TRAINING_IMAGES and not any(project.object_counts[r.id, class_id] for r in selected):
            selected += islice((record for record in candidates if project.object_counts[record.id, class_id]), 1)
    primary_count = MAX_TRAINING_IMAGES - min(len(supplementary), _SUPPLEMENTARY_IMAGE_COUNT)
    leading = list({record.id: record for record in [*selected, *primary]}.values())
    ordered = [*leading[: max(primary_count, len(selected))], *supplementary, *primary]
    return list({record.id: record for record in ordered}.values())[:MAX_TRAINING_IMAGES]


def _read_annotated_image(readers: SharedPlaneReaders, path: Path, record: ImageRecord) -> Image:
    """Return the plane of `path` that `record` describes. Raise ImageError if it is unreadable or has changed."""
    return _check_unchanged(readers.read_image(path, record.plane), record)


def _check_unchanged[PlaneType: Plane](plane: PlaneType, record: ImageRecord) -> PlaneType:
    """Return `plane`. Raise ImageError if it is not the one that `record` describes."""
    if get_image_change_status(record, plane) != ImageChange.SAME:
        raise ImageError(f"{plane.path} has changed since it was annotated. Open it in the window, and check it.")
    return plane
