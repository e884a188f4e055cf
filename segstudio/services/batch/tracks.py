"""Linking the regions of a batch's planes into tracks, from the masks in its journal."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from segstudio.core.arrays import Array, Table
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize
from segstudio.core.sequence_plane import (
    LinkAxis,
    PlaneAxes,
    SequencePlane,
    create_file_plane,
    get_axis_cells,
    locate_numbered_files,
    locate_stack_plane,
)
from segstudio.engine.masks.linking import PlaneObjects, link_objects
from segstudio.engine.measure.track_table import TrackedPlane, compute_mask_moments
from segstudio.engine.runtime.context import RunContext
from segstudio.services.batch import journal
from segstudio.services.batch.catalog import ResultRecord
from segstudio.services.batch.task import BatchConfig
from segstudio.services.measurement.track_columns import PlaneRows, measure_sequences


class BatchTracks(NamedTuple):
    """The axis cells and the track columns of each result, by its entry name, and the table of tracks."""

    axis_cells: dict[str, dict[str, int]]
    columns: dict[str, Table]
    tracks: Table


def decode_entry_masks(entry: dict[str, Any]) -> MaskBatch:
    """Return the masks of the regions in the journal `entry`, in label order."""
    return MaskBatch.from_compressed_spans(list(map(base64.b64decode, entry.get("masks", ()))), tuple(entry["size"]))


def link_batch_results(
    entries: Iterable[tuple[ResultRecord, dict[str, Any]]], config: BatchConfig, context: RunContext
) -> BatchTracks:
    """Link the results `entries`, whose masks are read from the journal again, one plane at a time.

    Only results of the same recipe are linked, and only planes of the same version of a file.
    """
    axis_cells: dict[str, dict[str, int]] = {}
    planes: dict[ResultRecord, tuple[SequencePlane, PixelSize | None]] = {}
    files: dict[tuple[str, str], dict[str, tuple[ResultRecord, PixelSize | None]]] = defaultdict(dict)
    for record, entry in entries:
        if "axes" not in entry:
            continue
        coordinates, steps, size_fields = entry["axes"]
        axes, pixel_size = PlaneAxes(coordinates, steps), size_fields and PixelSize(*size_fields)
        batch_key = record.subdirectory, record.settings_digest
        position = locate_stack_plane((*batch_key, record.source_path, entry["image_digest"]), axes, config.link_axis)
        axis_cells[record.entry_name] = get_axis_cells(axes, position)
        if "masks" in entry and position:
            planes[record] = position, pixel_size
        elif "masks" in entry and not coordinates and config.link_axis != LinkAxis.AUTO:
            files[batch_key][Path(record.source_path).as_posix()] = record, pixel_size
    for batch_key, files_by_path in files.items():
        for path, (pattern, index) in locate_numbered_files(files_by_path).items():
            record, pixel_size = files_by_path[path]
            planes[record] = create_file_plane((*batch_key, pattern), index, config.link_axis), pixel_size
            axis_cells[record.entry_name] = {str(config.link_axis): index}
    if not planes:
        return BatchTracks(axis_cells, {}, {})
    # The catalog's order depends on the order of the runs, which must not affect the track ids.
    records = sorted(planes, key=lambda record: (planes[record][0].sequence, planes[record][0][1:3]))
    moments: dict[int, Array] = {}

    def read_objects(index: int) -> PlaneObjects:
        masks = decode_entry_masks(journal.read_valid_entry(config.output_directory, records[index].entry_name))
        if index not in moments:
            moments[index] = compute_mask_moments(masks)
        return PlaneObjects(masks)

    track_ids = link_objects([planes[record][0] for record in records], read_objects, context, config.min_overlap)
    plane_tables, tracks = measure_sequences(
        [
            PlaneRows(record.name, axis_cells[record.entry_name], TrackedPlane(*planes[record], ids, moments[index]))
            for index, (record, ids) in enumerate(zip(records, track_ids, strict=True))
        ]
    )
    columns = {
        record.entry_name: {"track_id": ids} | table
        for record, ids, table in zip(records, track_ids, plane_tables, strict=True)
    }
    return BatchTracks(axis_cells, columns, tracks)
