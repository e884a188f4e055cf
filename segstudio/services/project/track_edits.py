"""Giving and removing the track ids of the labelled objects of stacks, videos and numbered files."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from segstudio.core.errors import ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.records import ObjectRecord
from segstudio.core.sequence_plane import LinkAxis
from segstudio.core.sequences import get_frame_pattern
from segstudio.core.text_format import format_count
from segstudio.engine.masks.linking import DEFAULT_MIN_OVERLAP, NO_TRACK, PlaneObjects, link_objects
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.project import Transaction
from segstudio.services.project.sequence_lookup import TRACK_AXES_PROPERTY, get_stored_axis, locate_planes


class LinkReport(NamedTuple):
    """The result of linking objects. `str` gives a summary.

    Attributes
    ----------
    objects : int
        The number of objects that received a track id.
    tracks : int
        The number of tracks in the linked sequences, including those that existed.
    """

    objects: int
    tracks: int

    def __str__(self) -> str:
        return f"{format_count(self.objects, 'object')} received a track id, in {format_count(self.tracks, 'track')}."


def link_project_objects(
    transaction: Transaction,
    paths: Collection[str] | None,
    axis: LinkAxis,
    context: RunContext,
    min_overlap: float = DEFAULT_MIN_OVERLAP,
    equivalent_names: Collection[str] = (),
) -> LinkReport:
    """Give a track id to each object without one, in the sequences that hold `paths`, or in all if it is None.

    Only objects of one class are linked, and the classes `equivalent_names` count as one. AUTO keeps the `axis` of an
    earlier call. Raise ProjectError if no such sequence has objects.
    """
    project = transaction.project
    track_axes = project.get_property(TRACK_AXES_PROPERTY)
    records = project.image_records
    get_axis = partial(get_stored_axis, track_axes) if axis == LinkAxis.AUTO else lambda _: axis
    located_planes = locate_planes(project.image_directory, records.values(), get_axis)
    source_keys = {*(paths or ()), *filter(None, map(get_frame_pattern, paths or ()))}
    planes = [
        (position, source_key, objects)
        for image_key, (source_key, _, position, _) in located_planes.items()
        if position
        and (paths is None or source_key in source_keys)
        and (objects := project.get_foreground_annotation(records[image_key]).objects)
    ]
    if not planes:
        raise ProjectError(
            "There are no objects to link. Label some on the planes of a stack or a video, or on numbered files."
        )
    planes.sort(key=lambda plane: (plane[1], plane[0].sequence, plane[0].t or 0, plane[0].z or 0))

    group_ids = {key: 0 if item.name in equivalent_names else key for key, item in project.classes.items()}

    def read_objects(index: int) -> PlaneObjects:
        objects = planes[index][2]
        return PlaneObjects(
            MaskBatch.from_masks([record.mask for record in objects]),
            np.array([group_ids[record.class_id] for record in objects]),
            np.array([NO_TRACK if record.track_id is None else record.track_id for record in objects]),
        )

    positions = [position for position, _, _ in planes]
    first_track_id = project.find_next_track_id(set(project.image_records_by_id))
    plane_track_ids = link_objects(positions, read_objects, context, min_overlap, first_track_id)
    changed_count, tracks = 0, set()
    for (position, _, objects), track_ids in zip(planes, plane_track_ids, strict=True):
        for record, track_id in zip(objects, track_ids.tolist(), strict=True):
            tracks.add((position.sequence, track_id))
            if record.track_id is None:
                transaction.stage_change(record, record._replace(track_id=track_id))
                changed_count += 1
    new_axes = {**track_axes, **{source_key: str(axis) for _, source_key, _ in planes}}
    if axis != LinkAxis.AUTO and new_axes != dict(track_axes):
        project.set_property(transaction, TRACK_AXES_PROPERTY, JsonObject.from_mapping(new_axes))
    return LinkReport(changed_count, len(tracks))


def unlink_objects(transaction: Transaction, objects: Iterable[ObjectRecord]) -> int:
    """Remove the track ids of `objects`, and return how many had one."""
    records = transaction.skip_protected(record for record in objects if record.track_id is not None)
    for record in records:
        transaction.stage_change(record, record._replace(track_id=None))
    return len(records)


def unlink_sequence(transaction: Transaction, path: str) -> int:
    """Apply `unlink_objects` to the stack `path`, or to the numbered files that include it."""
    project, pattern = transaction.project, get_frame_pattern(path)
    objects = (
        item
        for record in project.image_records.values()
        if record.path == path or (pattern and record.plane_count == 1 and get_frame_pattern(record.path) == pattern)
        for item in project.get_annotation(record).objects
    )
    return unlink_objects(transaction, objects)
