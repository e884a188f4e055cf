"""Inferring from the stored records in which direction a track was propagated through a frame."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from segstudio.core.records import INTERPOLATION_MODEL_NAME, ImageRecord
from segstudio.services.project.project import Project
from segstudio.services.propagation import linking
from segstudio.services.propagation.frames import FrameSequence


class TrackContinuation(NamedTuple):
    """How a track continues from the origin of `sequence`."""

    sequence: FrameSequence
    is_interpolated: bool
    label_offset: int | None
    """The offset of the track's next object, if any."""


def find_track_continuation(
    project: Project, sequences: Sequence[FrameSequence], track_id: int, is_followed: bool = False
) -> TrackContinuation | None:
    """Return how `track_id` continues along the first of the forward `sequences` with its suggestions nearby.

    It leads away from the track's objects, and between two of them forwards, unless the next frame has one. Return
    None if the track has no suggestion on the origin or next to it, unless `is_followed` says that a run follows it.
    """
    for offsets in ((1, -1), (0,)):
        for sequence in sequences:
            model_names = [
                record.model
                for offset in offsets
                for record in linking.list_track_suggestions(project, sequence.find_record(project, offset), None)
                if record.track_id == track_id
            ]
            if model_names or (is_followed and offsets == (0,)):
                return _create_continuation(project, sequence, track_id, INTERPOLATION_MODEL_NAME in model_names[:1])
    return None


def _create_continuation(
    project: Project, sequence: FrameSequence, track_id: int, is_interpolated: bool
) -> TrackContinuation:
    def find_label_distance(entries: Iterable[tuple[int, ImageRecord]]) -> int | None:
        for offset, image_record in entries:
            if track_id in linking.collect_track_ids(linking.list_labels(project, image_record)):
                return abs(offset)
        return None

    entries = sequence.list_records(project)
    next_distance = find_label_distance(entry for entry in entries if entry[0] > 0)
    previous_distance = find_label_distance(entry for entry in reversed(entries) if entry[0] < 0)
    if next_distance == 1 or (next_distance and not previous_distance):
        return TrackContinuation(sequence.with_direction(-1), is_interpolated, previous_distance)
    return TrackContinuation(sequence, is_interpolated, next_distance)
