"""Edits of objects and suggestions on many images, staged in one transaction."""

from collections.abc import Callable, Collection, Iterable

from segstudio.core.arrays import Array
from segstudio.core.mask import EMPTY_MASK
from segstudio.core.records import ImageKey, SuggestionRecord, SuggestionState
from segstudio.engine.masks.specks import find_isolated_specks
from segstudio.services.project.object_edits import select_editable_objects
from segstudio.services.project.project import Project, Transaction

type ImageEdit = Callable[[Transaction, ImageKey, Collection[int]], object]
"""Stages an edit of the objects with some ids on one image."""


def edit_objects(transaction: Transaction, image_ids: Array, object_ids: Array, edit: ImageEdit) -> int:
    """Call `edit` for `object_ids`, once for each image among their `image_ids`. Return how many objects changed."""
    ids_by_image: dict[int, list[int]] = {}
    for image_id, object_id in zip(image_ids.tolist(), object_ids.tolist(), strict=True):
        ids_by_image.setdefault(image_id, []).append(object_id)
    for image_id, ids in ids_by_image.items():
        if image_record := transaction.project.image_records_by_id.get(image_id):
            edit(transaction, image_record.image_key, ids)
    return sum(change.before != change.after for change in transaction.changes.values())


def find_pending_suggestions(project: Project, image_ids: Array, suggestion_ids: Array) -> list[SuggestionRecord]:
    """Return those of `suggestion_ids`, on the corresponding `image_ids`, that still exist and are pending."""
    records = map(project.find_suggestion, image_ids.tolist(), suggestion_ids.tolist(), strict=True)
    return [record for record in records if record and record.state == SuggestionState.PENDING]


def set_suggestion_class(transaction: Transaction, records: Iterable[SuggestionRecord], class_id: int) -> None:
    """Give `records` the class `class_id`, if it exists. They stay pending."""
    for record in records if class_id in transaction.project.classes else ():
        transaction.stage_change(record, record._replace(class_id=class_id))


def remove_specks(transaction: Transaction, image_key: ImageKey, ids: Collection[int]) -> None:
    """Remove the isolated stray components of the objects with `ids`, and fill their isolated pinholes."""
    if records := select_editable_objects(transaction, image_key, ids):
        specks, pinholes = find_isolated_specks([record.mask for record in records])
        for index, record in enumerate(records):
            mask = (record.mask - specks.get(index, EMPTY_MASK)) | pinholes.get(index, EMPTY_MASK)
            transaction.stage_change(record, record.replace_mask(mask))
