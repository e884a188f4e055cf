"""The two tasks that run for each tile of a slide, on a thread or on a Dask worker."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.errors import ImageError
from segstudio.core.mask import Box
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.pixel_size import PixelSize
from segstudio.core.process_setup import configure_process
from segstudio.core.slide import Plane
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.slide.calibration import SlideCalibration
from segstudio.engine.slide.seams import TileObjects
from segstudio.engine.slide.tiles import TileDetections, detect_tile_objects, measure_tile_objects
from segstudio.io.annotations.formats.geojson.writer import encode_mask_geometries
from segstudio.io.images.slide_reader import open_plane
from segstudio.services.runs.steps import RangeFilter, Step, apply_steps


class PlaneHandle:
    """An open plane. A Dask worker receives only its path, and opens the file once."""

    def __init__(self, plane: Plane) -> None:
        self._plane: Plane | None = plane
        self._identity = plane.path, plane.plane, plane.stamp, plane.pixel_size

    def __getstate__(self) -> dict[str, Any]:
        return {"_plane": None, "_identity": self._identity}

    def get_plane(self) -> Plane:
        """Return the plane. Raise ImageError if a worker cannot read the same file."""
        return self._plane or _open_worker_plane(*self._identity)


class TileConfig(NamedTuple):
    """What the tasks of all tiles share."""

    handle: PlaneHandle
    calibration: SlideCalibration
    box: Box
    steps: tuple[Step, ...]
    has_geometries: bool
    thread_count: int


class MeasuredTile(NamedTuple):
    """The counted objects of one tile."""

    batch: MaskBatch
    table: Table
    class_names: Array
    """Each object's class from the steps, or ""."""
    geometries: list[bytes]


def run_detection_task(
    core: Box, config: TileConfig, context: RunContext | None = None, _: object = None
) -> TileDetections:
    """Return the detections of the tile `core`."""
    context = replace(context or RunContext(), thread_count=config.thread_count)
    context.check_cancelled()
    return detect_tile_objects(config.handle.get_plane(), core, config.calibration, context)


def run_measurement_task(
    objects: TileObjects, config: TileConfig, context: RunContext | None = None, _: object = None
) -> MeasuredTile:
    """Return those of a tile's own `objects` that the steps keep, and whose centroid is in `config.box`."""
    context = replace(context or RunContext(), thread_count=config.thread_count)
    context.check_cancelled()
    plane, steps = config.handle.get_plane(), config.steps
    if config.calibration.segmenter.drops_edge_objects:
        steps += (RangeFilter("x0", 1), RangeFilter("y0", 1))
        steps += (RangeFilter("x1", None, plane.width - 1), RangeFilter("y1", None, plane.height - 1))
    is_kept, table = measure_tile_objects(
        plane, objects.batch, config.calibration, lambda table: apply_steps(table, steps).is_kept, context
    )
    is_counted = np.flatnonzero(is_kept) < objects.own_count
    if config.box != get_full_box(plane.shape):
        centres = np.column_stack([table["centroid_x"], table["centroid_y"]]) + 0.5
        is_counted &= ((centres >= config.box[:2]) & (centres < config.box[2:])).all(axis=1)
    batch = objects.batch.select_masks(is_kept).select_masks(is_counted)
    table = {name: column[is_counted] for name, column in table.items()}
    geometries = encode_mask_geometries(batch.masks) if config.has_geometries else []
    return MeasuredTile(batch, table, apply_steps(table, steps).class_names, geometries)


@lru_cache(maxsize=1)
def _open_worker_plane(path: Path, index: int, stamp: tuple[int, int], pixel_size: PixelSize | None) -> Plane:
    configure_process()
    plane = open_plane(path, index)
    if plane.stamp[0] != stamp[0]:
        raise ImageError(f"{path} has {plane.stamp[0]:,} bytes on a worker, and {stamp[0]:,} here. Use a shared path.")
    return replace(plane, pixel_size=pixel_size)
