"""The axis and track columns of a project's objects."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize
from segstudio.core.records import ImageRecord, ObjectRecord
from segstudio.core.sequence_plane import get_axis_cells
from segstudio.engine.masks.linking import NO_TRACK
from segstudio.engine.measure.track_table import TrackedPlane, compute_mask_moments
from segstudio.services.measurement.track_columns import (
    PlaneRows,
    concatenate_tables,
    create_axis_columns,
    measure_sequences,
)
from segstudio.services.project.sequence_lookup import get_stored_axis, locate_planes


class ObjectPlane(NamedTuple):
    """One plane that has objects."""

    record: ImageRecord
    objects: Sequence[ObjectRecord]
    pixel_size: PixelSize | None


class SequenceColumns(NamedTuple):
    """The columns of the objects' axes and of their tracks."""

    axes: Table
    objects: Table
    solid_indices: Array
    """For each object, an index that it shares with its track's objects at that time point, or -1 without a track."""


def measure_object_tracks(
    image_directory: Path, planes: Sequence[ObjectPlane], track_axes: Mapping[str, object]
) -> SequenceColumns:
    """Return the columns of the objects of `planes`. `track_axes` is the project's TRACK_AXES_PROPERTY."""
    tracked_keys = {
        record.image_key for record, objects, _ in planes if any(item.track_id is not None for item in objects)
    }
    located_planes = locate_planes(
        image_directory, [plane.record for plane in planes], partial(get_stored_axis, track_axes), bool(tracked_keys)
    )
    tracked_sources = {located_planes[key].source_key for key in tracked_keys & located_planes.keys()}
    plane_rows = []
    for record, objects, pixel_size in planes:
        if not (located := located_planes.get(record.image_key)):
            plane_rows.append(PlaneRows(record.path, {}, None))
            continue
        position = None if located.is_assumed and located.source_key not in tracked_sources else located.position
        tracked_plane = None
        if position and located.source_key in tracked_sources:
            track_ids = np.array([NO_TRACK if item.track_id is None else item.track_id for item in objects])
            moments = compute_mask_moments(MaskBatch.from_masks([item.mask for item in objects]))
            tracked_plane = TrackedPlane(position, pixel_size, track_ids, moments)
        plane_rows.append(PlaneRows(record.path, get_axis_cells(located.axes, position), tracked_plane))
    row_counts = [len(plane.objects) for plane in planes]
    plane_tables, _ = measure_sequences(plane_rows)
    return SequenceColumns(
        create_axis_columns(plane_rows, row_counts),
        concatenate_tables(plane_tables, row_counts),
        _compute_solid_indices([rows.tracked_plane for rows in plane_rows], row_counts),
    )


def _compute_solid_indices(planes: Sequence[TrackedPlane | None], row_counts: Sequence[int]) -> Array:
    """Return `SequenceColumns.solid_indices`. Separate sequences may use the same track id."""
    indices: dict[Hashable, int] = {}
    solid_indices = np.full(sum(row_counts), -1)
    for plane, start in zip(planes, accumulate(row_counts, initial=0), strict=False):
        if plane:
            time_point = plane.position.sequence, plane.position.t
            solid_indices[start : start + len(plane.track_ids)] = [
                indices.setdefault((time_point, track_id), len(indices)) if track_id >= 0 else -1
                for track_id in plane.track_ids.tolist()
            ]
    return solid_indices
