"""Combining the track measurements of several sequences into table columns."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Table
from segstudio.core.sequence_plane import list_axis_columns
from segstudio.engine.measure.column_names import choose_table_unit, get_unit_suffix
from segstudio.engine.measure.track_table import TrackedPlane, measure_tracks


class PlaneRows(NamedTuple):
    """The rows of one plane in a table of objects."""

    image_name: str
    axis_cells: Mapping[str, int]
    tracked_plane: TrackedPlane | None
    """None if the plane is in no sequence."""


def measure_sequences(planes: Sequence[PlaneRows]) -> tuple[list[Table], Table]:
    """Return the track columns of each of `planes`, and a table with a row for each track, which is {} if none exists.

    A track's "image" is that of the first plane of its sequence.
    """
    sequences: dict[Hashable, dict[int, TrackedPlane]] = defaultdict(dict)
    units = []
    for index, (_, _, tracked_plane) in enumerate(planes):
        if tracked_plane:
            sequences[tracked_plane.position.sequence][index] = tracked_plane
            units += [get_unit_suffix(tracked_plane.pixel_size)] if tracked_plane.pixel_size else []
    target_unit = choose_table_unit(units)
    plane_tables: list[Table] = [{} for _ in planes]
    track_tables = []
    for members in sequences.values():
        if not any((member.track_ids >= 0).any() for member in members.values()):
            continue
        objects, tracks = measure_tracks(list(members.values()), target_unit)
        stop = 0
        for index, member in members.items():
            start, stop = stop, stop + len(member.track_ids)
            plane_tables[index] = {name: column[start:stop] for name, column in objects.items()}
        image_name, axis_cells, _ = planes[next(iter(members))]
        cells = {"image": image_name} | {name: index for name, index in axis_cells.items() if name not in ("T", "Z")}
        track_count = len(tracks["track_id"])
        track_tables.append(
            {name: np.array([cell], object).repeat(track_count) for name, cell in cells.items()} | tracks
        )
    return plane_tables, concatenate_tables(track_tables, [len(table["image"]) for table in track_tables])


def create_axis_columns(planes: Sequence[PlaneRows], row_counts: Sequence[int]) -> Table:
    """Return the axis columns of `planes`, which have `row_counts` rows. A missing index is NaN."""
    return {
        name: np.array([plane.axis_cells.get(name, np.nan) for plane in planes]).repeat(row_counts)
        for name in list_axis_columns(plane.axis_cells for plane in planes)
    }


def concatenate_tables(tables: Sequence[Table], row_counts: Sequence[int]) -> Table:
    """Return the rows of `tables` in new arrays, with NaN where a table lacks a column."""
    return {
        name: np.concatenate(
            [
                table[name] if name in table else np.full(row_count, np.nan)
                for table, row_count in zip(tables, row_counts, strict=True)
            ]
        )
        for name in merge_column_names(tables)
    }


def merge_column_names(tables: Sequence[Table]) -> list[str]:
    """Return the union of the column names of `tables`. A name that earlier tables lack precedes its successor."""
    merged_names: list[str] = []
    for names in dict.fromkeys(tuple(table) for table in tables):
        position = len(merged_names)
        for name in reversed(names):
            if name in merged_names:
                position = merged_names.index(name)
            else:
                merged_names.insert(position, name)
    return merged_names
