"""The statistics of each image's objects, kept so that an edit measures only what it changed."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Array, Bools, Table
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.core.pixel_size import PixelSize
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.core.slide import Plane, Slide
from segstudio.engine.measure.column_names import get_default_column_names, get_unit_suffix
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.measure.region_table import compute_region_columns, compute_ring_columns
from segstudio.engine.runtime.context import RunContext
from segstudio.services.measurement.slide_objects import measure_slide_objects

# Boxes are compared on a grid with at most this many cells on a side, so the cost is linear in the number of objects.
_MAX_GRID_SIDE = 1024


class ObjectStatistics(NamedTuple):
    """The statistics of one image's objects, with the inputs that they depend on. The arrays must not be modified."""

    image_version: Hashable
    ring_width: float
    unit: str
    """The unit suffix of the physical columns, or an empty string."""
    masks: dict[int, Mask]
    """The mask of each row, by object id."""
    region_columns: Table
    ring_columns: Table
    default_names: dict[str, str]
    """The result of `get_default_column_names`."""
    pixel_size: PixelSize | None
    file_version: Hashable = None
    """Identifies the file and the options, so that the statistics can be reused without reading the file."""

    def is_current(self, file_version: Hashable, objects: Sequence[ObjectRecord]) -> bool:
        """Return whether these are the statistics of exactly `objects`, on the file `file_version`."""
        return self.file_version == file_version and np.array_equal(self.find_rows(objects), np.arange(len(self.masks)))

    def add_default_names(self, table: Table) -> Table:
        """Return the image's `table` with columns under `default_names` too, so that a step for a run applies to it."""
        return table | {default_name: table[name] for name, default_name in self.default_names.items()}

    def find_rows(self, objects: Sequence[ObjectRecord]) -> Array:
        """Return the row of each of `objects`, or -1 if it is new or its mask has changed."""
        rows = dict(zip(self.masks, range(len(self.masks)), strict=True))
        return np.array(
            [
                rows[record.id] if (mask := self.masks.get(record.id)) is record.mask or mask == record.mask else -1
                for record in objects
            ],
            np.int64,
        )


class MeasurementCache(dict[ImageKey, ObjectStatistics]):
    """The latest statistics of each image of one project. Entries are immutable, so threads may share the cache."""


def update_statistics(
    previous: ObjectStatistics | None,
    image: Plane,
    objects: Sequence[ObjectRecord],
    ring_width: float,
    context: RunContext,
) -> ObjectStatistics:
    """Return the statistics of `objects` on `image`, reusing the rows of `previous` that are still valid."""
    image_version = (image.path, image.plane, image.stamp) if image.path else image.content_hash, image.pixel_size
    masks = [record.mask for record in objects]
    previous = previous if previous and previous.image_version == image_version else None
    if previous is None and isinstance(image, Slide):
        region_columns, ring_columns = measure_slide_objects(image, masks, np.arange(len(masks)), ring_width, context)
    elif previous is None:
        assert isinstance(image, Image)
        spans = RegionSpans.from_masks(masks)
        region_columns = compute_region_columns(image, spans, True, context.create_subcontext(0, 0.6))
        ring_columns = compute_ring_columns(image, spans, spans, ring_width, context)
    else:
        rows = previous.find_rows(objects)
        is_changed = rows < 0
        is_removed = np.ones(len(previous.masks), bool)
        is_removed[rows[~is_changed]] = False
        previous_boxes, margin = _get_boxes(previous.region_columns), math.floor(ring_width)
        boxes = np.empty((len(masks), 4), np.int64)
        boxes[~is_changed] = previous_boxes[rows[~is_changed]]
        boxes[is_changed] = np.reshape([masks[index].box for index in np.flatnonzero(is_changed)], (-1, 4))
        edited_boxes = np.concatenate([boxes[is_changed], previous_boxes[is_removed]])
        is_stale = _find_nearby_boxes(boxes, edited_boxes, margin, image.shape) | (previous.ring_width != ring_width)
        is_nearby = _find_nearby_boxes(boxes, boxes[is_stale], margin, image.shape)
        if isinstance(image, Slide):
            nearby_masks = [masks[index] for index in np.flatnonzero(is_nearby).tolist()]
            stale_indices = np.flatnonzero(is_stale[is_nearby])
            table, stale_columns = measure_slide_objects(image, nearby_masks, stale_indices, ring_width, context)
            changed_columns = {name: column[is_changed[is_stale]] for name, column in table.items()}
        else:
            changed_columns = compute_region_columns(image, _select_spans(masks, is_changed), True, context)
            stale_spans, excluded_spans = _select_spans(masks, is_stale), _select_spans(masks, is_nearby)
            stale_columns = compute_ring_columns(image, stale_spans, excluded_spans, ring_width, context)
        region_columns = _merge_rows(previous.region_columns, rows, changed_columns)
        ring_columns = _merge_rows(previous.ring_columns, np.where(is_stale, -1, rows), stale_columns)
    unit = get_unit_suffix(image.pixel_size) if image.pixel_size else ""
    pixels = image.template if isinstance(image, Slide) else image
    masks_by_id = {record.id: record.mask for record in objects}
    return ObjectStatistics(
        image_version,
        ring_width,
        unit,
        masks_by_id,
        region_columns,
        ring_columns,
        get_default_column_names(pixels),
        image.pixel_size,
    )


def _select_spans(masks: Sequence[Mask], is_selected: Bools) -> RegionSpans:
    return RegionSpans.from_masks([masks[index] for index in np.flatnonzero(is_selected).tolist()])


def _get_boxes(table: Table) -> Array:
    return np.column_stack([table[name] for name in ("x0", "y0", "x1", "y1")])


def _merge_rows(previous_table: Table, rows: Array, new_table: Table) -> Table:
    """Return the `rows` of `previous_table`, with the next row of `new_table` for each index of -1."""
    is_new = rows < 0
    indices = np.where(is_new, is_new.cumsum() - 1, rows + np.count_nonzero(is_new))
    return {name: np.concatenate([column, previous_table[name]])[indices] for name, column in new_table.items()}


def _find_nearby_boxes(boxes: Array, target_boxes: Array, margin: int, shape: tuple[int, int]) -> Bools:
    """Return which of `boxes` (N, 4) are within `margin` pixels of one of `target_boxes`, or up to a grid cell more."""
    cell_size = max(-(-max(shape) // _MAX_GRID_SIDE), 4)

    def convert_to_cells(pixel_boxes: Array) -> Array:
        clipped_boxes = pixel_boxes.clip(0, [shape[1], shape[0]] * 2)
        return ((clipped_boxes + np.array([0, 0, cell_size - 1, cell_size - 1])) // cell_size).T

    # The prefix sums of ±1 at the corners count the targets on each cell, and their prefix sums give box totals.
    grid = np.zeros((shape[0] // cell_size + 3, shape[1] // cell_size + 3), np.int32)
    left, top, right, bottom = convert_to_cells(target_boxes + np.array([-margin, -margin, margin, margin])) + 1
    for ys, xs, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(grid, (ys, xs), sign)
    totals = (grid.cumsum(0).cumsum(1) > 0).cumsum(0).cumsum(1)
    left, top, right, bottom = convert_to_cells(boxes)
    is_nearby: Bools = totals[bottom, right] - totals[top, right] - totals[bottom, left] + totals[top, left] > 0
    return is_nearby
