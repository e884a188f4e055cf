"""The statistics of a run's regions and of a project's objects, as the columns that docs/measuring.md lists."""

import numpy as np

from segstudio.core.arrays import Table, as_read_only
from segstudio.core.image import Image
from segstudio.core.parameters import Number
from segstudio.core.partition import Partition
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.engine.features.stains import is_stained
from segstudio.engine.measure.column_names import (
    format_physical_column_name,
    get_default_column_names,
)
from segstudio.engine.measure.convex_hulls import compute_feret_diameters
from segstudio.engine.measure.intensity_properties import (
    compute_channel_columns,
    compute_lab_columns,
    compute_stain_columns,
)
from segstudio.engine.measure.region_pixels import RegionPixels
from segstudio.engine.measure.region_spans import RegionSpans
from segstudio.engine.measure.shape_properties import compute_shape_columns
from segstudio.engine.measure.slide_coordinates import convert_table_to_plane
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

DEFAULT_RING_WIDTH = 5.0
"""The width of the ring around each region, in pixels."""
RING_WIDTH_KIND = Number(1, 100)

# Columns that begin like this follow all others, whose positions programs may depend on.
_TRAILING_PREFIXES = ("circularity", "major_axis", "minor_axis", "feret_diameter", "integrated_", "median_")


def compute_region_table(
    image: Image,
    partition: Partition,
    context: RunContext,
    is_extended: bool | None = None,
    ring_width: float = DEFAULT_RING_WIDTH,
    has_stains: bool | None = None,
) -> Table:
    """Return the statistics of each region of `partition` in `image`.

    `is_extended` adds the costly columns: Feret diameters, medians, stains, and rings of `ring_width` pixels. None adds
    them if the regions are objects on a background, as in a count. The mean, standard deviation, minimum and maximum of
    a named channel appear under its entry of `image.channel_keys` too. `has_stains` replaces `is_stained(image)`, so
    that all tiles of a slide have the same columns.
    """
    silent_context = context.create_subcontext(0, 0)
    labels = partition.base
    if partition.count < partition.base_count:
        cut_labels = np.empty_like(labels)
        silent_context.map(
            lambda rows: np.copyto(cut_labels[rows], partition.get_labels_in(rows)),
            split_into_row_chunks(*labels.shape),
        )
        labels = as_read_only(cut_labels)
    spans = RegionSpans.from_labels(labels, partition.count, silent_context)
    if is_extended is None:
        is_extended = bool((spans.stops - spans.starts).sum() < _count_valid_pixels(image))
    region_context = context.create_subcontext(0, 0.6 if is_extended else 1)
    table = compute_region_columns(image, spans, is_extended, region_context, has_stains)
    slide_region = image.slide_region and PlaneRegion(*image.slide_region)
    if is_extended:
        ring_width = max(ring_width / slide_region.factor, 1) if slide_region else ring_width
        table |= compute_ring_columns(image, spans, spans, ring_width, context, has_stains)
    if slide_region:
        table = convert_table_to_plane(table, slide_region)
    default_names = get_default_column_names(image)
    default_columns = {default_names.get(name, name): column for name, column in table.items()}
    return {"label": np.arange(1, partition.count + 1)} | default_columns | table


def compute_region_columns(
    image: Image, spans: RegionSpans, is_extended: bool, context: RunContext, has_stains: bool | None = None
) -> Table:
    """Return the columns that depend only on each region's own pixels. No region of `spans` may be empty.

    `is_extended` adds Feret diameters, medians and, for a bright-field colour image, stains. For a part of a
    slide, `has_stains` states whether the slide is such an image.
    """
    silent_context = context.create_subcontext(0, 0)
    regions = RegionPixels(spans, image.valid)
    has_stains = is_extended and (is_stained(image) if has_stains is None else has_stains)
    measurements = (
        lambda: compute_lab_columns(image, regions, silent_context),
        lambda: compute_channel_columns(image, regions, is_extended, silent_context),
        lambda: compute_size_and_shape_columns(image, spans, is_extended, silent_context),
        lambda: compute_stain_columns(image, regions, silent_context) if has_stains else {},
    )
    lab_table, channel_table, shape_table, stain_table = context.map(lambda measure: measure(), measurements)
    table = shape_table | channel_table | lab_table
    return dict(sorted(table.items(), key=lambda item: item[0].startswith(_TRAILING_PREFIXES))) | stain_table


def compute_ring_columns(
    image: Image,
    spans: RegionSpans,
    excluded_spans: RegionSpans,
    ring_width: float,
    context: RunContext,
    has_stains: bool | None = None,
) -> Table:
    """Return the area, means and medians of the valid pixels within `ring_width` pixels of each region of `spans`.

    A ring omits the pixels of `excluded_spans`, which must hold every region that it can touch, including its own.
    `has_stains` is as for `compute_region_columns`.
    """
    is_background = np.ones(image.shape, bool) if image.valid is None else image.valid.copy()
    excluded_spans.clear_pixels(is_background)
    rings = RegionPixels(spans.dilate_regions(ring_width, image.shape).intersect_with(is_background), None)
    table = compute_channel_columns(image, rings, True, context)
    if is_stained(image) if has_stains is None else has_stains:
        table |= compute_stain_columns(image, rings, context)
    return {"ring_area": rings.pixel_counts} | {
        f"ring_{name}": column
        for prefix in ("mean_", "median_")
        for name, column in table.items()
        if name.startswith(prefix)
    }


def _count_valid_pixels(image: Plane) -> int:
    return image.area if isinstance(image, Slide) or image.valid is None else int(np.count_nonzero(image.valid))


def compute_size_and_shape_columns(image: Plane, spans: RegionSpans, has_feret: bool, context: RunContext) -> Table:
    """Return the columns of `compute_shape_columns`, with the area's percentage and the physical sizes."""
    pixel_size = image.pixel_size
    shape_table, physical_lengths = compute_shape_columns(spans, pixel_size, context)
    if has_feret:
        diameters = compute_feret_diameters(spans, [(1, 1), (pixel_size.x, pixel_size.y)] if pixel_size else [(1, 1)])
        shape_table["feret_diameter"], physical_lengths["feret_diameter"] = diameters[0], diameters[-1]
    area = shape_table["area"]
    table: Table = {"area": area, "area_percent": area * 100 / max(_count_valid_pixels(image), 1)}
    if pixel_size is None:
        return table | shape_table
    lengths = {
        "width": (shape_table["x1"] - shape_table["x0"]) * pixel_size.x,
        "height": (shape_table["y1"] - shape_table["y0"]) * pixel_size.y,
        "diameter": np.sqrt(4 / np.pi * area * pixel_size.x * pixel_size.y),
    }
    if pixel_size.x == pixel_size.y:
        lengths["perimeter"] = shape_table["perimeter"] * pixel_size.x
    table[format_physical_column_name("area", pixel_size) + "2"] = area * pixel_size.x * pixel_size.y
    physical_table = {
        format_physical_column_name(name, pixel_size): column for name, column in (lengths | physical_lengths).items()
    }
    return table | physical_table | shape_table
