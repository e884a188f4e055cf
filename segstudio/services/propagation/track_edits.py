"""Edits of whole tracks, and what an edit of one frame means for the tracks on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from segstudio.core.records import ImageRecord, MaskRecord, ObjectRecord, SuggestionRecord, SuggestionState
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.project import Project, Transaction
from segstudio.services.project.protection import is_protected
from segstudio.services.propagation import linking
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.suggestion.edits import accept_suggestions


def accept_tracks(
    transaction: Transaction,
    image_records: Iterable[ImageRecord],
    track_ids: Collection[int] | None,
    min_score: float,
    overlap_policy: OverlapPolicy = OverlapPolicy.OVERLAP,
) -> tuple[int, int]:
    """Accept the propagated suggestions of `image_records` from `min_score`, of `track_ids` or of all tracks for None.

    Return the number of new objects, and the number of frames that they are on.
    """
    project, object_count, frame_count = transaction.project, 0, 0
    for image_record in image_records:
        labelled_ids = linking.collect_track_ids(linking.list_labels(project, image_record))
        records = [
            record
            for record in linking.list_track_suggestions(project, image_record)
            if record.score >= min_score
            and record.track_id not in labelled_ids
            and (track_ids is None or record.track_id in track_ids)
        ]
        object_ids = accept_suggestions(transaction, records, overlap_policy)
        object_count, frame_count = object_count + len(object_ids), frame_count + bool(object_ids)
    return object_count, frame_count


def orient_from_first_label(project: Project, sequence: FrameSequence, track_id: int) -> FrameSequence:
    """Return the forward `sequence`, reversed if the oldest object of `track_id` lies ahead of its origin.

    The track was then followed backwards to the origin, which its accepted objects do not record.
    """
    ids_and_offsets = (
        (record.id, offset)
        for offset, image_record in sequence.list_records(project)
        for record in linking.list_labels(project, image_record)
        if record.track_id == track_id
    )
    return sequence.with_direction(-1) if min(ids_and_offsets, default=(0, 0))[1] > 0 else sequence


def remove_track(transaction: Transaction, sequence: FrameSequence, track_id: int) -> int:
    """Delete the objects and pending suggestions of `track_id` from the origin of `sequence` on.

    Return the number of frames that lost one.
    """
    project, frame_count = transaction.project, 0
    for offset, image_record in sequence.list_records(project):
        if offset >= 0:
            objects = (record for record in linking.list_labels(project, image_record) if record.track_id == track_id)
            suggestions = linking.list_track_suggestions(project, image_record)
            records: list[MaskRecord] = [*transaction.skip_protected(objects)]
            records += (record for record in suggestions if record.track_id == track_id)
            for record in records:
                transaction.stage_change(record, None)
            frame_count += bool(records)
    return frame_count


def end_track(transaction: Transaction, sequence: FrameSequence, track_id: int) -> int:
    """Delete and count the pending suggestions of `track_id` after the origin of `sequence`, up to its next object."""
    project, change_count = transaction.project, len(transaction.changes)
    for image_record in (record for offset, record in sequence.list_records(project) if offset > 0):
        if track_id in linking.collect_track_ids(linking.list_labels(project, image_record)):
            break
        for record in linking.list_track_suggestions(project, image_record):
            if record.track_id == track_id and record.id not in transaction.changes:
                transaction.stage_change(record, None)
    return len(transaction.changes) - change_count


def list_rejected_track_ids(transaction: Transaction, image_record: ImageRecord) -> set[int]:
    """Return the tracks whose propagated suggestion on `image_record` is rejected by `transaction`."""
    return linking.collect_track_ids(
        after
        for _, after in transaction.changes.values()
        if isinstance(after, SuggestionRecord)
        and after.is_propagated
        and (after.image_record_id, after.state) == (image_record.id, SuggestionState.REJECTED)
    )


def list_new_track_classes(transaction: Transaction, image_record: ImageRecord) -> dict[int, int]:
    """Return by track id the new class of each tracked object of `image_record` that `transaction` reclassifies."""
    return {
        after.track_id: after.class_id
        for before, after in transaction.changes.values()
        if isinstance(after, ObjectRecord)
        and isinstance(before, ObjectRecord)
        and after.image_record_id == image_record.id
        and after.track_id is not None
        and after.class_id != before.class_id
    }


def reclassify_suggestions(transaction: Transaction, sequence: FrameSequence, class_ids: Mapping[int, int]) -> None:
    """Give the pending suggestions in `sequence` the class that `class_ids` has for their track id, if any."""
    for image_record in sequence.list_file_records(transaction.project):
        for record in linking.list_track_suggestions(transaction.project, image_record):
            if record.track_id is not None and record.track_id in class_ids and record.id not in transaction.changes:
                transaction.stage_change(record, record._replace(class_id=class_ids[record.track_id]))


def list_differing_objects(
    project: Project, sequence: FrameSequence, class_ids: Mapping[int, int]
) -> list[ObjectRecord]:
    """Return the objects in `sequence` whose track id has another class in `class_ids`."""
    return [
        record
        for image_record in sequence.list_file_records(project)
        for record in linking.list_labels(project, image_record)
        if record.track_id is not None and class_ids.get(record.track_id, record.class_id) != record.class_id
    ]


def reclassify_tracks(transaction: Transaction, sequence: FrameSequence, class_ids: Mapping[int, int]) -> int:
    """Like `reclassify_suggestions`, but also change the tracks' objects. Return the number of changed objects."""
    reclassify_suggestions(transaction, sequence, class_ids)
    records = transaction.skip_protected(list_differing_objects(transaction.project, sequence, class_ids))
    for record in records:
        transaction.stage_change(record, record._replace(class_id=class_ids[record.track_id or 0]))
    return len(records)


def continue_adjacent_tracks(
    transaction: Transaction, sequence: FrameSequence, objects: Sequence[ObjectRecord]
) -> None:
    """Give each of the drawn `objects` the track of an adjacent frame that it overlaps and that this frame lacks.

    So an object that is deleted and drawn again leaves no gap in its track.
    """
    project, candidates = transaction.project, dict[int, MaskRecord]()
    for offset in (1, -1):
        candidates |= linking.merge_by_track(linking.list_labels(project, sequence.find_record(project, offset)))
    if candidates:
        labels = linking.list_labels(project, sequence.find_record(project, 0))
        tracked_objects = (item for item in labels if item.track_id is not None and item.id not in transaction.changes)
        matched_ids = linking.match_tracks([*objects, *tracked_objects], candidates)
        linking.stage_track_ids(
            transaction, sequence, (item for item in objects if item.id in matched_ids), matched_ids
        )


def pass_on_deleted_tracks(transaction: Transaction, image_record: ImageRecord) -> None:
    """Give the track of each object that `transaction` deletes from `image_record` to an untracked one over it.

    So an object that is drawn again before the old one is deleted, or that absorbs it, continues the track.
    """
    changes = transaction.changes
    candidates = linking.merge_by_track(
        before
        for before, after in changes.values()
        if after is None and isinstance(before, ObjectRecord) and before.image_record_id == image_record.id
    )
    if candidates:
        labels = linking.list_labels(transaction.project, image_record)
        staged_records = (changes[record.id].after if record.id in changes else record for record in labels)
        objects = {record.id: record for record in staged_records if isinstance(record, ObjectRecord)}
        for object_id, track_id in linking.match_tracks(list(objects.values()), candidates).items():
            if not is_protected(record := objects[object_id], transaction.project.classes):
                transaction.stage_change(record, record._replace(track_id=track_id))


def stage_corrections(transaction: Transaction, image_record: ImageRecord, drawn_ids: Sequence[int]) -> set[int]:
    """Complete an edit of `image_record`, and return the tracks whose masks it corrects.

    An object of `drawn_ids` that lies over a propagated suggestion, pending or rejected, takes that track's
    id and replaces the suggestion. Accepting a suggestion unchanged is no correction.
    """
    project, changes = transaction.project, transaction.changes
    if not (drawn_objects := transaction.list_staged_objects(drawn_ids)):
        return set()
    suggestions = defaultdict(list)
    for suggestion in linking.list_track_suggestions(project, image_record, None):
        suggestions[suggestion.track_id].append(suggestion)
    if suggestions:
        other_objects = (record for record in linking.list_labels(project, image_record) if record.id not in changes)
        objects = [*drawn_objects, *(record for record in other_objects if record.track_id is not None)]
        candidates = {track_id: records[-1] for track_id, records in suggestions.items() if track_id is not None}
        matched_ids = linking.match_tracks(objects, candidates)
        for index, record in enumerate(drawn_objects):
            if (track_id := matched_ids.get(record.id)) is not None:
                attributes = record.attributes or candidates[track_id].attributes
                drawn_objects[index] = record._replace(track_id=track_id, attributes=attributes)
                transaction.stage_change(record, drawn_objects[index])
                for suggestion in suggestions.pop(track_id):
                    transaction.stage_change(suggestion, None)
    return linking.collect_track_ids(
        record
        for record in drawn_objects
        if not any(suggestion.mask == record.mask for suggestion in suggestions.get(record.track_id, ()))
    )
