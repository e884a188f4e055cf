"""Copies of objects, and adding them to an image of the same project or of another one."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.json_object import EMPTY_JSON
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.records import ImageKey, ObjectClass, ObjectRecord
from segstudio.core.slide import Plane
from segstudio.engine.masks.boxes import contains_box, create_box_mask, get_box_extent, get_full_box
from segstudio.engine.masks.polygon_operations import clip_geometry
from segstudio.services.project import class_edits, shape_edits
from segstudio.services.project.image_edits import get_or_add_image_record
from segstudio.services.project.project import Project, Transaction

_PASTE_OFFSET_FRACTION, _MIN_PASTE_OFFSET = 0.015, 2
"""The offset of a pasted duplicate: a fraction of the image's longer side, and its minimum in pixels."""


class ObjectCopies(NamedTuple):
    """A snapshot of objects with their classes, which stays valid after their project is edited or closed."""

    records: tuple[ObjectRecord, ...]
    classes: dict[int, ObjectClass]
    image_shape: tuple[int, int]
    project_directory: Path

    @classmethod
    def from_records(cls, project: Project, image_key: ImageKey, records: Sequence[ObjectRecord]) -> ObjectCopies:
        """Return copies of `records`, which are objects of the image `image_key` in `project`."""
        classes = {class_id: project.classes[class_id] for class_id in sorted({record.class_id for record in records})}
        return cls(tuple(records), classes, project.image_records[image_key].shape, project.image_directory)

    def clip_to_image(self, image: Plane) -> ObjectCopies:
        """Return the copies clipped to `image`, without those outside it."""
        if image.shape == self.image_shape:
            return self
        image_box = get_full_box(image.shape)
        image_mask = create_box_mask(image_box)
        records = []
        for record in self.records:
            if mask := record.mask if contains_box(image_box, record.mask.box) else record.mask & image_mask:
                # The first clip keeps a vertex outside the source image from covering new pixels of a larger one.
                geometry = clip_geometry(clip_geometry(record.geometry, self.image_shape), image.shape)
                records.append(record._replace(mask=mask, geometry=geometry._replace(source_fields=EMPTY_JSON)))
        return self._replace(records=tuple(records), image_shape=image.shape)

    def offset_from_duplicates(self, annotation: Annotation, is_slide: bool = False) -> ObjectCopies:
        """Return the copies moved diagonally, within the image, until `annotation` does not have the first one.

        With `is_slide`, the step depends on that object's size, because a fraction of a slide would leave the view.
        """
        step = max(round(_PASTE_OFFSET_FRACTION * max(self.image_shape)), _MIN_PASTE_OFFSET)
        if is_slide:
            step = max(min(step, int(get_box_extent(self.records[0].mask.box)) // 4), _MIN_PASTE_OFFSET)
        limits = shape_edits.compute_offset_limits(self.records, self.image_shape)
        # Move right and down, unless the image ends there.
        step_x, step_y = (step if limits[axis + 2] >= min(step, -limits[axis]) else -step for axis in range(2))
        offset = (0, 0)
        while _has_duplicate(annotation, shape_edits.translate_record(self.records[0], offset, self.image_shape)):
            previous_offset, offset = offset, shape_edits.clamp_offset((offset[0] + step_x, offset[1] + step_y), limits)
            if offset == previous_offset:
                break
        return self._replace(
            records=tuple(shape_edits.translate_record(record, offset, self.image_shape) for record in self.records)
        )

    def remove_duplicates(self, annotation: Annotation) -> ObjectCopies:
        """Return the copies without those whose track id, or whose class and mask, an object of `annotation` has."""
        # Comparing the top-left corners selects the few candidates, so that not every mask is hashed.
        corners = [record.mask.box[1] * ROW_STRIDE + record.mask.box[0] for record in self.records]
        is_candidate = np.isin(annotation.boxes[:, 1] * ROW_STRIDE + annotation.boxes[:, 0], corners)
        existing = {(record.class_id, record.mask) for record in compress(annotation.objects, is_candidate.tolist())}
        track_ids = {record.track_id for record in annotation.objects} - {None}
        records = (record for record in self.records if record.track_id not in track_ids)
        return self._replace(records=tuple(item for item in records if (item.class_id, item.mask) not in existing))


def add_copies(transaction: Transaction, image: Plane, copies: ObjectCopies) -> list[int]:
    """Add `copies`, which are clipped to `image`, as new visible and unlocked objects, and return their ids.

    A class that the project lacks is added with its colour and attribute definitions. A copy keeps its track id within
    its project, unless an object of `image` has it.
    """
    project = transaction.project
    is_same_project = copies.project_directory == project.image_directory
    image_record = get_or_add_image_record(transaction, image)
    used_track_ids = {record.track_id for record in project.get_annotation_by_key(image_record.image_key).objects}
    class_ids = _resolve_classes(transaction, copies, is_same_project)
    object_ids = []
    for record in copies.records:
        new_record = ObjectRecord(
            project.allocate_id(),
            image_record.id,
            class_ids[record.class_id],
            record.mask,
            record.geometry,
            record.attributes,
            record.track_id if is_same_project and record.track_id not in used_track_ids else None,
            record.z_order,
        )
        transaction.stage_change(None, new_record)
        object_ids.append(new_record.id)
    return object_ids


def find_previous_image_key(project: Project, image_key: ImageKey, previous_path: str | None) -> ImageKey | None:
    """Return the plane before `image_key`, or else the last annotated plane of the image at `previous_path`."""
    if image_key.plane:
        return ImageKey(image_key.path, image_key.plane - 1)
    if previous_path is None:
        return None
    return max((key for key in project.image_records if key.path == previous_path), default=ImageKey(previous_path))


def _resolve_classes(transaction: Transaction, copies: ObjectCopies, is_same_project: bool) -> dict[int, int]:
    """Return the id in the transaction's project of each class of `copies`, adding those that no name matches."""
    class_ids = {record.class_id: record.class_id for record in copies.records}
    sources = [
        copies.classes[class_id]
        for class_id in sorted(class_ids)
        if not (is_same_project and class_id in transaction.project.classes)
    ]
    ids_by_name = class_edits.get_or_add_classes(transaction, {source.name: source.colour for source in sources})
    for source in sources:
        class_ids[source.id] = class_id = ids_by_name[source.name]
        if (change := transaction.changes.get(class_id)) and isinstance(change.after, ObjectClass):
            transaction.stage_change(None, change.after._replace(attribute_definitions=source.attribute_definitions))
    return class_ids


def _has_duplicate(annotation: Annotation, record: ObjectRecord) -> bool:
    return any(other.mask == record.mask for other in annotation.find_objects_in_box(record.mask.box))
