"""Summarising the table of a project's objects, with a row for each image plane."""

from collections import defaultdict
from collections.abc import Sequence, Set
from functools import partial

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.records import ImageRecord, ImageStatus
from segstudio.core.sequence_plane import AXIS_COLUMNS, get_axis_cells
from segstudio.services.measurement.object_table import ProjectObjects
from segstudio.services.project.sequence_lookup import get_stored_axis, locate_planes


def summarize_images(
    table: Table, project_objects: ProjectObjects, class_names: Sequence[str], columns: Sequence[str]
) -> Table:
    """Return a row for each plane of `project_objects` that has rows in its table `table`, or a status other than todo.

    A row has the object count, the count and percentage of each of `class_names`, and the mean over the objects of each
    of `columns`, as `average_<column>`. Means ignore NaN, and an undefined value is NaN.
    """
    object_keys = list(zip(table["image"].tolist(), table["plane"].tolist(), strict=True))
    occupied_keys = set(object_keys)
    records = [
        record
        for record in project_objects.image_records
        if record.image_key in occupied_keys or record.status != ImageStatus.TODO
    ]
    indices_by_key = {(record.path, record.plane): index for index, record in enumerate(records)}
    row_indices = np.array([indices_by_key[key] for key in object_keys], np.intp)

    def compute_means(column: str) -> Array:
        is_known = ~np.isnan(values := table[column].astype(np.float64))
        sums = np.bincount(row_indices[is_known], values[is_known], len(records))
        return sums / np.bincount(row_indices[is_known], minlength=len(records))

    summary: Table = {
        "image": np.array([record.path for record in records], object),
        "plane": np.array([record.plane for record in records], np.int64),
    }
    with np.errstate(invalid="ignore"):
        axis_means = {name: compute_means(name) for name in AXIS_COLUMNS if name in table}
        summary |= _complete_axes(axis_means, records, occupied_keys, project_objects)
        summary["count"] = np.bincount(row_indices, minlength=len(records))
        for name in class_names:
            summary[f"count_{name}"] = np.bincount(row_indices[table["class"] == name], minlength=len(records))
            summary[f"percent_{name}"] = 100 * summary[f"count_{name}"] / summary["count"]
        summary |= {f"average_{name}": compute_means(name) for name in columns}
    summary["status"] = np.array([str(record.status) for record in records], object)
    return summary


def _complete_axes(
    axes: Table, records: Sequence[ImageRecord], occupied_keys: Set[tuple[str, int]], project_objects: ProjectObjects
) -> Table:
    """Return the axis columns `axes` of `records`, with the indices of the planes that have no objects to give them."""
    empty_records = {row: record for row, record in enumerate(records) if record.image_key not in occupied_keys}
    get_axis = partial(get_stored_axis, project_objects.track_axes)
    located_planes = locate_planes(project_objects.image_directory, empty_records.values(), get_axis, bool(axes))
    columns = defaultdict(lambda: np.full(len(records), np.nan), axes)
    for row, record in empty_records.items():
        if located := located_planes.get(record.image_key):
            for name, index in get_axis_cells(located.axes, located.position).items():
                if name in axes or not located.is_assumed:
                    columns[name][row] = index
    return {name: columns[name] for name in AXIS_COLUMNS if name in columns}
