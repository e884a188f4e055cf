"""The statistics of objects on a slide, from bounded regions around them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from segstudio.core.arrays import Array, Table
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.slide import PlaneRegion, Slide, choose_factor
from segstudio.engine.features.stains import is_stained
from segstudio.engine.masks.boxes import compute_bounding_box
from segstudio.engine.masks.region_mapping import convert_mask_to_region
from segstudio.engine.masks.region_selection import enclose_box
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.measure.region_table import (
    compute_region_columns,
    compute_ring_columns,
    compute_size_and_shape_columns,
)
from segstudio.engine.runtime.context import RunContext

MAX_EXACT_EXTENT = 4096
"""The intensities of an object with a longer box are measured at a reduced resolution."""
_CELL_SIDE = 1024


def measure_slide_objects(
    slide: Slide, masks: Sequence[Mask], indices: Array, ring_width: float, context: RunContext
) -> tuple[Table, Table]:
    """Return the extended `compute_region_columns` and the `compute_ring_columns` of the `masks` at `indices`.

    Shapes are exact. The objects whose boxes start in one cell of a grid share a region, and no ring includes a pixel
    of any of `masks`.
    """
    has_stains, margin = is_stained(slide.overview), math.floor(ring_width)
    silent_context = context.create_subcontext(0, 0)
    boxes = MaskBatch.from_masks(masks).boxes if masks else np.empty((0, 4), np.int64)
    no_spans = RegionSpans.from_masks([])
    # The tables without rows define the columns if there is no object.
    region_tables = [compute_region_columns(slide.template, no_spans, True, silent_context, has_stains)]
    ring_tables = [compute_ring_columns(slide.template, no_spans, no_spans, ring_width, silent_context, has_stains)]
    groups = _group_by_cell(boxes, indices)
    for group_index, ((factor, _, _), group) in enumerate(groups.items()):
        context.report_progress(group_index / len(groups))
        padding = max(margin, factor)
        left, top, right, bottom = compute_bounding_box(boxes[group])
        region = enclose_box((left - padding, top - padding, right + padding, bottom + padding), slide.shape, factor)
        image = slide.read_region(region)
        spans = RegionSpans.from_masks([_convert_to_nonempty_mask(masks[index], region) for index in group])
        is_nearby = ((boxes[:, :2] < region.box[2:]) & (boxes[:, 2:] > region.box[:2])).all(axis=1)
        nearby_masks = (masks[index] for index in np.flatnonzero(is_nearby).tolist())
        excluded = RegionSpans.from_masks([convert_mask_to_region(mask, region) for mask in nearby_masks])
        table = compute_region_columns(image, spans, True, silent_context, has_stains)
        rings = compute_ring_columns(image, spans, excluded, max(ring_width / factor, 1), silent_context, has_stains)
        if factor > 1:
            area_ratios = np.array([masks[index].area for index in group]) / table["area"]
            table |= {name: column * area_ratios for name, column in table.items() if name.startswith("integrated_")}
            rings["ring_area"] = np.rint(rings["ring_area"] * factor * max(min(factor, ring_width), 1)).astype(np.int64)
        region_tables.append(table)
        ring_tables.append(rings)
    order = np.argsort([index for group in groups.values() for index in group])
    region_columns, ring_columns = (
        {name: np.concatenate([table[name] for table in tables])[order] for name in tables[0]}
        for tables in (region_tables, ring_tables)
    )
    spans = RegionSpans.from_masks([masks[index] for index in indices.tolist()])
    return region_columns | compute_size_and_shape_columns(slide, spans, True, silent_context), ring_columns


def _group_by_cell(boxes: Array, indices: Array) -> dict[tuple[int, int, int], list[int]]:
    """Return the ascending `indices` of `boxes` by (factor, row, column) of the grid cell in which each starts."""
    groups = defaultdict(list)
    for index, (left, top, right, bottom) in zip(indices.tolist(), boxes[indices].tolist(), strict=True):
        factor = choose_factor(max(right - left, bottom - top), MAX_EXACT_EXTENT)
        groups[factor, top // (_CELL_SIDE * factor), left // (_CELL_SIDE * factor)].append(index)
    return dict(sorted(groups.items()))


def _convert_to_nonempty_mask(mask: Mask, region: PlaneRegion) -> Mask:
    """Return `mask` in `region`. If it covers no pixel's centre, return the pixels in which its spans start."""
    if converted := convert_mask_to_region(mask, region):
        return converted
    ys, xs = np.divmod(mask.span_bounds[::2], ROW_STRIDE)
    (left, top, _, _), factor = region
    return Mask.from_positions(np.unique((ys - top) // factor * ROW_STRIDE + (xs - left) // factor))
