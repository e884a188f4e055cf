"""Giving objects track ids, and reading the tracks that a frame has."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count

from segstudio.core.mask import Mask
from segstudio.core.records import ImageRecord, MaskRecord, ObjectRecord, SuggestionRecord, SuggestionState
from segstudio.engine.masks.pairing import pair_by_overlap
from segstudio.services.project.project import Project, Transaction
from segstudio.services.propagation.frames import FrameSequence

LINK_TITLE = "Link objects into tracks"


def list_labels(project: Project, image_record: ImageRecord | None) -> Sequence[ObjectRecord]:
    """Return the objects of `image_record` that can be followed: all but background strokes."""
    has_objects = image_record is not None and project.image_object_counts[image_record.id]
    return project.get_foreground_annotation(image_record).objects if has_objects else ()


def list_track_suggestions(
    project: Project, image_record: ImageRecord | None, state: SuggestionState | None = SuggestionState.PENDING
) -> list[SuggestionRecord]:
    """Return the propagated and interpolated suggestions of `image_record` in `state`, or in any state for None."""
    has_suggestions = image_record is not None and project.last_suggestion_ids.get(image_record.id)
    records = project.list_suggestions(image_record) if has_suggestions else ()
    return [record for record in records if record.is_propagated and state in (None, record.state)]


def collect_track_ids(records: Iterable[MaskRecord]) -> set[int]:
    """Return the track ids of those of `records` that have one."""
    return {record.track_id for record in records if record.track_id is not None}


def merge_by_track(records: Iterable[MaskRecord]) -> dict[int, MaskRecord]:
    """Return, by track id, the first of `records` of each track, with the union of that track's masks."""
    groups = defaultdict(list)
    for record in records:
        if record.track_id is not None:
            groups[record.track_id].append(record)
    return {
        track_id: first._replace(mask=Mask.from_union(part.mask for part in (first, *others))) if others else first
        for track_id, (first, *others) in groups.items()
    }


def match_tracks(objects: Sequence[ObjectRecord], candidates: Mapping[int, MaskRecord]) -> dict[int, int]:
    """Return, by object id, the track of `candidates` that each of `objects` without a track id clearly overlaps.

    Both must have the same class. A track is given to one object at most, and to none if one of `objects` has it.
    """
    untracked, used_ids = [record for record in objects if record.track_id is None], collect_track_ids(objects)
    track_ids = [track_id for track_id in candidates if track_id not in used_ids]
    pairs = pair_by_overlap(untracked, [candidates[track_id] for track_id in track_ids])
    return {untracked[first].id: track_ids[second] for first, second in pairs}


def stage_track_ids(
    transaction: Transaction,
    sequence: FrameSequence,
    objects: Iterable[ObjectRecord],
    matched_ids: Mapping[int, int],
) -> list[ObjectRecord]:
    """Return `objects`, after staging a track id for each that has none: that of `matched_ids`, or else a new one."""
    objects = list(objects)
    needs_new_id = any(record.track_id is None and record.id not in matched_ids for record in objects)
    new_ids = count(find_unused_track_id(transaction.project, sequence) if needs_new_id else 0)
    for index, record in enumerate(objects):
        if record.track_id is None:
            track_id = matched_ids[record.id] if record.id in matched_ids else next(new_ids)
            objects[index] = record._replace(track_id=track_id)
            transaction.stage_change(record, objects[index])
    return objects


def stage_source_track_ids(transaction: Transaction, sequence: FrameSequence, object_ids: Collection[int]) -> None:
    """Give a track id to each object with one of `object_ids` on the origin of `sequence`.

    An object that clearly overlaps a track on this frame or an adjacent one continues it, so that an object that is
    drawn again does not start a second track.
    """
    project, candidates = transaction.project, dict[int, MaskRecord]()
    for offset in (1, -1, 0):
        image_record = sequence.find_record(project, offset)
        candidates |= merge_by_track(list_track_suggestions(project, image_record, None))
        candidates |= merge_by_track(list_labels(project, image_record))
    objects = list_labels(project, sequence.find_record(project, 0))
    sources = (record for record in objects if record.id in object_ids)
    stage_track_ids(transaction, sequence, sources, match_tracks(objects, candidates))


def find_unused_track_id(project: Project, sequence: FrameSequence) -> int:
    """Return a positive track id above those of all objects and suggestions in the files of `sequence`."""
    return project.find_next_track_id({record.id for record in sequence.list_file_records(project)})
