"""Storing, accepting and rejecting suggestions.

Accepting a suggestion replaces it with an object. A rejected one stays stored, as a negative training example.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from segstudio.core.errors import ProjectError
from segstudio.core.mask import Box, Mask
from segstudio.core.records import (
    DEFAULT_MIN_SCORE,
    FINISHED_STATUSES,
    ImageRecord,
    ImageStatus,
    ObjectRecord,
    SuggestionRecord,
    SuggestionState,
)
from segstudio.core.slide import Plane
from segstudio.engine.masks.boxes import contains_box
from segstudio.engine.suggestion.types import Suggestion
from segstudio.services.project.image_edits import adopt_file_metadata, create_image_record, get_image_key
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.suggestion_duplicates import drop_duplicates, list_duplicates
from segstudio.services.suggestion.overlaps import resolve_overlaps

MAX_PENDING_PER_IMAGE = 10_000


def list_pending_suggestions(project: Project, image_record: ImageRecord | None) -> list[SuggestionRecord]:
    """Return the undecided suggestions of `image_record`, by descending score.

    A finished image has none, and those that duplicate an object are left out.
    """
    if image_record is None or image_record.status in FINISHED_STATUSES:
        return []
    if not project.pending_suggestion_counts[image_record.id]:
        return []
    records = project.list_suggestions(image_record)
    return select_undecided_suggestions(records, _list_object_masks(project, image_record))


def select_undecided_suggestions(
    records: Iterable[SuggestionRecord], object_masks: Sequence[Mask]
) -> list[SuggestionRecord]:
    """Return the pending `records` that duplicate none of `object_masks`, by descending score."""
    pending_records = (record for record in records if record.state == SuggestionState.PENDING)
    return drop_duplicates(_sort_by_score(pending_records), object_masks)


def delete_redrawn_suggestions(transaction: Transaction, image_record: ImageRecord, drawn_ids: Sequence[int]) -> None:
    """Delete the pending suggestions that duplicate one of the staged objects `drawn_ids`, which would stay unseen.

    Those of tracks are kept, because a drawn object takes the track id from them.
    """
    if not transaction.project.pending_suggestion_counts[image_record.id]:
        return
    if masks := [record.mask for record in transaction.list_staged_objects(drawn_ids)]:
        records = [
            record
            for record in transaction.project.list_suggestions(image_record)
            if record.state == SuggestionState.PENDING
            and not (record.is_propagated or record.id in transaction.changes)
        ]
        for record in list_duplicates(records, masks):
            transaction.stage_change(record, None)


def list_rejected_masks(project: Project, image_record: ImageRecord) -> list[Mask]:
    """Return the masks of the rejected suggestions of `image_record`, in id order."""
    records = project.list_suggestions(image_record) if project.last_rejection_ids.get(image_record.id) else ()
    return [record.mask for record in records if record.state == SuggestionState.REJECTED]


def replace_suggestions(
    transaction: Transaction,
    image: Plane | ImageRecord,
    suggestions: Iterable[Suggestion | SuggestionRecord],
    model_name: str,
    track_ids: Collection[int] | None = None,
    box: Box | None = None,
) -> list[SuggestionRecord]:
    """Replace the pending suggestions of `image` with `suggestions`, and return the new records by descending score.

    `image` may be a record with the file's current metadata, whose id is ignored. A SuggestionRecord keeps its
    geometry, attributes, track id and source fields. Suggestions that duplicate an object or a rejected suggestion,
    those of a deleted class, and those beyond MAX_PENDING_PER_IMAGE are dropped. With `box`, the searched part of a
    slide, only the pending suggestions inside it are replaced.

    With `track_ids`, only the propagated suggestions of those tracks are replaced. Without, no propagated one is, and
    their duplicates are dropped too.

    Raise ProjectError if the image is annotated and its file has changed since.
    """
    project = transaction.project
    if not isinstance(image, ImageRecord):
        image = create_image_record(0, get_image_key(project, image), image, ImageStatus.TODO)
    image_record = project.image_records.get(image.image_key)
    occupied_masks: list[Mask] = []
    if image_record:
        is_changed = not has_same_pixels(image_record, image)
        if is_changed and project.is_started(image_record):
            raise ProjectError("The file has changed since it was annotated. Open it in the window, and check it.")
        for record in project.list_suggestions(image_record):
            is_replaced = (
                not record.is_propagated if track_ids is None else record.is_propagated and record.track_id in track_ids
            )
            if not is_changed and box and not contains_box(box, record.mask.box):
                occupied_masks.append(record.mask)
            elif is_changed or (is_replaced and record.state != SuggestionState.REJECTED):
                transaction.stage_change(record, None)
            elif track_ids is None and record.is_propagated and record.score >= DEFAULT_MIN_SCORE:
                occupied_masks.append(record.mask)
        if is_changed:
            transaction.stage_change(image_record, adopt_file_metadata(image_record, image))
        else:
            occupied_masks += _list_object_masks(project, image_record) + list_rejected_masks(project, image_record)
    candidates = [item for item in suggestions if item.mask and _has_class(transaction, item.class_id)]
    candidates = drop_duplicates(_sort_by_score(candidates), occupied_masks)[:MAX_PENDING_PER_IMAGE]
    if not candidates:
        return []
    if image_record is None:
        image_record = image._replace(id=project.allocate_id(), status=ImageStatus.TODO)
        transaction.stage_change(None, image_record)
    records = [_create_record(item, project.allocate_id(), image_record.id, model_name) for item in candidates]
    for record in records:
        transaction.stage_change(None, record)
    return records


def accept_suggestions(
    transaction: Transaction, records: Iterable[SuggestionRecord], overlap_policy: OverlapPolicy = OverlapPolicy.OVERLAP
) -> list[int]:
    """Replace each of `records` that is still pending with an object, and return the ids of the new objects.

    One that duplicates an object, or another of `records` with a higher score, adds nothing and stays stored. One of a
    hidden or locked class stays pending, and is reported in `transaction.skipped_objects`. One that
    `overlap_policy` leaves without pixels is deleted.
    """
    project, object_ids = transaction.project, []
    records_by_image = defaultdict(list)
    for record in _select_pending_records(transaction, records):
        if transaction.skip_protected([_create_object(record, record.id)]):
            records_by_image[record.image_record_id].append(record)
    for image_id, image_suggestions in records_by_image.items():
        objects = _list_objects(project, project.image_records_by_id.get(image_id))
        object_masks = [record.mask for record in objects]
        accepted_records = drop_duplicates(_sort_by_score(image_suggestions), object_masks, is_mutual=True)
        new_objects = [_create_object(record, project.allocate_id()) for record in accepted_records]
        new_objects = resolve_overlaps(transaction, objects, new_objects, overlap_policy)
        for record, new_object in zip(accepted_records, new_objects, strict=True):
            transaction.stage_change(record, None)
            if new_object.mask:
                transaction.stage_change(None, new_object)
                object_ids.append(new_object.id)
    return object_ids


def reject_suggestions(transaction: Transaction, records: Iterable[SuggestionRecord]) -> int:
    """Mark each of `records` that is still pending as rejected, and return their number."""
    pending_records = _select_pending_records(transaction, records)
    for record in pending_records:
        transaction.stage_change(record, record._replace(state=SuggestionState.REJECTED))
    return len(pending_records)


def has_same_pixels(first: ImageRecord, second: ImageRecord) -> bool:
    """Return whether two records describe the same pixels, by the rule of `get_image_change_status`."""
    return first.shape == second.shape and (
        (first.file_size, first.modification_time) == (second.file_size, second.modification_time)
        or first.pixel_hash == second.pixel_hash
    )


def _select_pending_records(transaction: Transaction, records: Iterable[SuggestionRecord]) -> list[SuggestionRecord]:
    """Return the current version, staged or stored, of each of `records` that is pending on an unfinished image."""
    project, pending_records = transaction.project, {}
    for record in records:
        change = transaction.changes.get(record.id)
        current = change.after if change else project.find_suggestion(record.image_record_id, record.id)
        image_record = project.image_records_by_id.get(record.image_record_id)
        is_finished = image_record is not None and image_record.status in FINISHED_STATUSES
        if isinstance(current, SuggestionRecord) and current.state == SuggestionState.PENDING and not is_finished:
            pending_records[current.id] = current
    return list(pending_records.values())


def _has_class(transaction: Transaction, class_id: int) -> bool:
    change = transaction.changes.get(class_id)
    return change.after is not None if change else class_id in transaction.project.classes


def _list_objects(project: Project, image_record: ImageRecord | None) -> Sequence[ObjectRecord]:
    has_objects = image_record is not None and project.image_object_counts[image_record.id] > 0
    return project.get_annotation(image_record).objects if has_objects else ()


def _list_object_masks(project: Project, image_record: ImageRecord | None) -> list[Mask]:
    return [record.mask for record in _list_objects(project, image_record)]


def _sort_by_score[Item: Suggestion | SuggestionRecord](items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -item.score)


def _create_record(
    item: Suggestion | SuggestionRecord, record_id: int, image_id: int, model_name: str
) -> SuggestionRecord:
    if isinstance(item, SuggestionRecord):
        return item._replace(id=record_id, image_record_id=image_id, model=model_name, state=SuggestionState.PENDING)
    return SuggestionRecord(record_id, image_id, int(item.class_id), item.mask, float(item.score), model_name)


def _create_object(record: SuggestionRecord, object_id: int) -> ObjectRecord:
    return ObjectRecord(
        object_id,
        record.image_record_id,
        record.class_id,
        record.mask,
        record.geometry,
        record.attributes,
        record.track_id,
        source_fields=record.source_fields,
    )
