"""Segmenting one tile of a slide, and measuring its objects once the seams are resolved."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Bools, Table, concatenate_ranges
from segstudio.core.mask import ROW_STRIDE, Box, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.partition import Partition
from segstudio.core.slide import Plane, PlaneRegion
from segstudio.engine.masks.boxes import compute_bounding_box, create_box_mask, pad_box
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.measure.region_table import DEFAULT_RING_WIDTH, compute_region_table
from segstudio.engine.pipeline.label_upscaling import upscale_labels
from segstudio.engine.pipeline.tiling import get_reliable_box, select_tile_objects
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.slide.calibration import SlideCalibration
from segstudio.engine.slide.tissue import may_contain_objects

RING_MARGIN = int(DEFAULT_RING_WIDTH) + 1
"""Objects that are nearer than this many pixels affect each other's rings."""


class TileDetections(NamedTuple):
    """The objects that one tile accepts, in the slide's coordinates. Those on a seam may repeat in adjacent tiles."""

    batch: MaskBatch
    is_truncated: Bools
    """Whether each object continues beyond the padded tile."""
    tissue: Mask
    """The tissue in the core, in the slide's pixels at the screening factor."""
    is_skipped: bool


def detect_tile_objects(plane: Plane, core: Box, calibration: SlideCalibration, context: RunContext) -> TileDetections:
    """Return the objects of the tile `core` of `plane`. An empty tile is recognised at a low resolution and skipped."""
    segmenter, select_channels = calibration.segmenter, calibration.conversion.select_channels
    box, step = pad_box(core, calibration.margin, plane.shape), calibration.screening_factor
    preview = calibration.read_tile(plane, PlaneRegion(box, step))
    is_tissue = calibration.background.find_tissue(preview, calibration.diameter / step)
    left, top, right, bottom = (core - np.tile(box[:2], 2) + step - 1) // step
    tissue = Mask.from_array(is_tissue[top:bottom, left:right], core[0] // step, core[1] // step)
    heights = segmenter.compute_heights(select_channels(preview, context), context)
    has_data = preview.valid is None or preview.valid.any()
    if not (has_data and may_contain_objects(heights, calibration.diameter / step)):
        return TileDetections(MaskBatch.from_masks([]), np.zeros(0, bool), tissue, True)

    factor = calibration.factor
    tile = preview if factor == step else calibration.read_tile(plane, PlaneRegion(box, factor))
    labels = segmenter.label_tile(select_channels(tile, context), context)
    labels = upscale_labels(labels, (tile.height * factor, tile.width * factor), context)
    labels = np.ascontiguousarray(labels[: box[3] - box[1], : box[2] - box[0]])
    spans = RegionSpans.from_labels(labels, int(labels.max()), context)
    row_origins = (spans.ys.astype(np.int64) + box[1]) * ROW_STRIDE + box[0]
    lengths = 2 * np.diff(spans.offsets)
    bounds = np.column_stack([row_origins + spans.starts, row_origins + spans.stops]).ravel()
    batch = MaskBatch(bounds, lengths[lengths > 0])
    is_accepted, is_truncated = select_tile_objects(batch.boxes, core, calibration.margin, plane.shape)
    batch, is_truncated = batch.select_masks(is_accepted), is_truncated[is_accepted]
    if is_truncated.any():
        reliable_mask = create_box_mask(get_reliable_box(core, calibration.margin, plane.shape))
        masks = [
            mask & reliable_mask if is_cut else mask for mask, is_cut in zip(batch.masks, is_truncated, strict=True)
        ]
        batch = MaskBatch.from_masks(masks)
        batch, is_truncated = batch.select_masks(batch.lengths > 0), is_truncated[batch.lengths > 0]
    return TileDetections(batch, is_truncated, tissue, False)


def measure_tile_objects(
    plane: Plane,
    batch: MaskBatch,
    calibration: SlideCalibration,
    select_rows: Callable[[Table], Bools],
    context: RunContext,
) -> tuple[Bools, Table]:
    """Return which of the disjoint masks in `batch` the filter `select_rows` keeps, and the statistics of those.

    They are measured at full resolution, in the slide's coordinates. As for an image, rings exclude only kept objects.
    """
    box = pad_box(compute_bounding_box(batch.boxes), RING_MARGIN, plane.shape)
    region = PlaneRegion(box, 1)
    # With its region, the table has the slide's coordinates.
    tile = replace(calibration.read_tile(plane, region), slide_region=region)

    def measure_batch(batch: MaskBatch) -> Table:
        ys, xs = np.divmod(batch.span_bounds, ROW_STRIDE)
        starts, stops = ((ys - box[1]) * tile.width + xs - box[0]).reshape(-1, 2).T
        labels = np.zeros(tile.shape, np.int32)
        labels.ravel()[concatenate_ranges(starts, stops)] = (batch.mask_indices[::2] + 1).repeat(stops - starts)
        partition = Partition(labels, len(batch.lengths))
        table = compute_region_table(tile, partition, context, True, has_stains=calibration.has_stains)
        return table | {"area_percent": table["area"] * 100 / plane.area}

    table = measure_batch(batch)
    is_kept = select_rows(table)
    return is_kept, table if is_kept.all() else measure_batch(batch.select_masks(is_kept))
