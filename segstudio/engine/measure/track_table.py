"""The volume and the motion of linked objects, as the columns that docs/measuring.md lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize, get_unit_ratio
from segstudio.core.sequence_plane import SequencePlane
from segstudio.engine.measure.column_names import get_unit_suffix


class TrackedPlane(NamedTuple):
    """The position and the calibration of a plane, with the track id and the moments of each of its objects."""

    position: SequencePlane
    pixel_size: PixelSize | None
    track_ids: Array
    """A negative entry marks an object without a track."""
    moments: Array
    """The result of `compute_mask_moments`."""


class TrackTables(NamedTuple):
    """The columns of one sequence."""

    objects: Table
    """A row for each object in the order of the planes. It is NaN for an object without a track."""
    tracks: Table
    """A row for each track by ascending id."""


def is_track_column(name: str) -> bool:
    """Return whether the values of the object column `name` depend on other planes."""
    return name.partition("_")[0] in ("volume", "displacement", "speed")


def compute_mask_moments(batch: MaskBatch) -> Array:
    """Return (N, 3): the area of each mask of `batch`, and the sums of its pixels' x and y coordinates."""
    (ys, starts), lengths = np.divmod(batch.span_bounds[::2], ROW_STRIDE), np.diff(batch.span_bounds)[::2]
    return np.add.reduceat(
        np.column_stack([lengths, lengths * (starts + lengths / 2), lengths * ys]), batch.offsets // 2
    )


def measure_tracks(planes: Sequence[TrackedPlane], target_unit: str | None = None) -> TrackTables:
    """Return the columns of `planes`, which are one or more planes of one sequence.

    The objects of one track at one time point form a solid, whose centroid gives the motion. Physical columns are in
    `target_unit` if the pixel size converts to it.
    """
    position, pixel_size = planes[0].position, planes[0].pixel_size
    row_counts = [len(plane.track_ids) for plane in planes]
    all_track_ids = np.concatenate([plane.track_ids for plane in planes])
    is_tracked = all_track_ids >= 0
    indices = np.array([(plane.position.t or 0, plane.position.z or 0) for plane in planes], np.int64)
    times, slices = indices.repeat(row_counts, axis=0)[is_tracked].T
    areas, x_sums, y_sums = np.concatenate([plane.moments for plane in planes])[is_tracked].T
    solids, solid_indices = np.unique(np.column_stack([all_track_ids[is_tracked], times]), axis=0, return_inverse=True)
    track_ids, first_solids, solid_counts = np.unique(solids[:, 0], return_index=True, return_counts=True)
    last_solids, track_indices = first_solids + solid_counts - 1, np.arange(len(track_ids)).repeat(solid_counts)
    volumes = np.bincount(solid_indices, areas)
    centroids = np.column_stack(
        [np.bincount(solid_indices, sums) / volumes for sums in (x_sums, y_sums, areas * slices)]
    )
    solid_table: Table = {}
    tracks: Table = {"track_id": track_ids, "object_count": np.bincount(track_indices[solid_indices])}
    # The length of a step along x, y and z, by unit. Pixels give no length along z.
    scales = {"px": np.array([1.0, 1.0, 0.0])}
    if pixel_size:
        unit = get_unit_suffix(pixel_size)
        unit = target_unit if target_unit and get_unit_ratio(unit, target_unit) else unit
        ratio = get_unit_ratio(pixel_size.unit, unit) or 1
        z_step, z_unit = position.z_step or (0, unit)
        scales[unit] = np.array(
            [pixel_size.x * ratio, pixel_size.y * ratio, z_step * (get_unit_ratio(z_unit, unit) or 0)]
        )
    if position.z is not None:
        order = np.lexsort((slices, track_indices[solid_indices]))
        last_rows = tracks["object_count"].cumsum() - 1
        tracks["first_Z"], tracks["last_Z"] = (
            slices[order[last_rows + 1 - tracks["object_count"]]],
            slices[order[last_rows]],
        )
        solid_table["volume"] = volumes
        solid_table |= {f"volume_{unit}3": volumes * scale.prod() for unit, scale in scales.items() if scale.all()}
        tracks |= {name: np.bincount(track_indices, column) / solid_counts for name, column in solid_table.items()}
    if position.t is not None:
        tracks["first_T"], tracks["last_T"] = solids[first_solids, 1], solids[last_solids, 1]
        steps = np.diff(np.column_stack([centroids, solids[:, 1]]), axis=0, prepend=0)
        steps[first_solids] = np.nan
        durations = np.where(solid_counts > 1, tracks["last_T"] - tracks["first_T"], np.nan)
        interval, time_unit = position.t_step or (1, "frame")
        for unit, scale in scales.items():
            suffix = f"_{unit}" * (unit != "px")
            distances = solid_table[f"displacement{suffix}"] = np.linalg.norm(steps[:, :3] * scale, axis=1)
            path_lengths = tracks[f"path_length{suffix}"] = np.bincount(track_indices, np.nan_to_num(distances))
            net_steps = centroids[last_solids] - centroids[first_solids]
            tracks[f"net_displacement{suffix}"] = np.linalg.norm(net_steps * scale, axis=1)
            divisors = {} if suffix else {"speed": 1.0}
            if suffix or (position.t_step and not pixel_size):
                divisors[f"speed_{unit}_per_{time_unit.replace('µ', 'u')}"] = interval
            for name, divisor in divisors.items():
                solid_table[name] = distances / steps[:, 3] / divisor
                tracks[f"mean_{name}"] = path_lengths / durations / divisor
    objects: Table = {name: np.full(len(is_tracked), np.nan) for name in solid_table}
    for name, column in solid_table.items():
        objects[name][is_tracked] = column[solid_indices]
    return TrackTables(objects, tracks)
