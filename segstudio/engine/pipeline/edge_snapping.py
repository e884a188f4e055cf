"""Upsampling labels from the working size, with boundaries aligned to the edges of the full-size image."""

import math

import numpy as np

from segstudio.core.arrays import Bools, Bytes, Floats, Ints, as_read_only
from segstudio.core.image import Image
from segstudio.core.partition import Partition
from segstudio.engine.features.intensity import normalize_to_uint8
from segstudio.engine.graph.region_graph import compute_region_means, find_adjacent_labels
from segstudio.engine.graph.tree_builder import prune_leaves, transfer_tree_to_leaves
from segstudio.engine.regions.connected_components import (
    absorb_fragments,
    find_connected_components,
    find_largest_per_group,
)
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, kernel
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

# Colours that differ by less than about this many 8-bit levels count as equal, so noise does not roughen boundaries.
_COLOUR_TOLERANCE = 10.0
_SHIFT_PER_SIGMA = 4
_MIN_SHIFT_LIMIT = 2
_MIN_REMAINING_FRACTION = 0.25


def snap_to_edges(
    reduced_partition: Partition, reduced_image: Image, image: Image, blur_sigma: float, context: RunContext
) -> Partition:
    """Upsample `reduced_partition`, a result on `reduced_image`, to the size and the edges of `image`.

    `blur_sigma` is the blur that the method applied, in pixels of `reduced_image`.
    """
    is_background = (
        reduced_partition.base == 0
        if reduced_image.valid is None
        else (reduced_partition.base == 0) & reduced_image.valid
    )
    # Background gets an unused label, so that it is upsampled like a region.
    base = np.where(is_background, np.int32(reduced_partition.base_count + 1), reduced_partition.base)
    base = _shift_boundaries_to_edges(base, reduced_image, max(round(_SHIFT_PER_SIGMA * blur_sigma), _MIN_SHIFT_LIMIT))
    labels = _upsample_labels(base, reduced_image, image, context.create_subcontext(0, 0.7))
    components = find_connected_components(labels, context.create_subcontext(0.7, 0.8))
    if not reduced_partition.connected or is_background.any():
        return _remove_empty_regions(reduced_partition, labels, components.labels, context.create_subcontext(0.8, 1))
    areas, colours = compute_region_means(
        reduced_partition.base, reduced_partition.base_count, reduced_image.pixels.transpose(2, 0, 1).copy()
    )
    is_retained = np.zeros(len(components.areas), bool)
    is_retained[find_largest_per_group(components.labels, components.areas)] = True
    if reduced_partition.tree is None:
        # A region that lost most of its pixels is an artefact of blur along an edge, and is absorbed.
        # A large component that was disconnected from its region becomes a new region.
        area_ratio = image.area / reduced_image.area
        is_retained &= components.areas >= _MIN_REMAINING_FRACTION * areas[components.labels] * area_ratio
        is_retained |= components.areas >= areas[1:].min() * area_ratio
        is_retained &= components.areas >= reduced_partition.min_area * area_ratio
    retained_components = absorb_fragments(
        components, is_retained, colours.astype(np.float32), labels, context.create_subcontext(0.8, 0.9)
    )
    tree = reduced_partition.tree and transfer_tree_to_leaves(
        reduced_partition.tree,
        components.labels[retained_components] - 1,
        find_adjacent_labels(labels, context.create_subcontext(0.9, 1)) - 1,
    )
    return Partition(labels, len(retained_components), tree)


def _remove_empty_regions(
    reduced_partition: Partition, labels: Ints, present_labels: Ints, context: RunContext
) -> Partition:
    """Renumber `labels` in place without the regions that lost every pixel in upsampling, as thin ones can."""
    is_present = np.bincount(present_labels, minlength=reduced_partition.base_count + 2)[1:-1] > 0
    label_lookup = np.pad(np.cumsum(is_present), 1).astype(np.int32)
    context.map(lambda rows: label_lookup.take(labels[rows], out=labels[rows]), split_into_row_chunks(*labels.shape))
    return Partition(
        labels,
        int(is_present.sum()),
        reduced_partition.tree and prune_leaves(reduced_partition.tree, is_present),
        connected=False,
    )


def _shift_boundaries_to_edges(base: Ints, reduced_image: Image, max_shift: int) -> Ints:
    """Return `base` with each boundary moved to a stronger edge within `max_shift` pixels, in x and then in y.

    Downscaling and blurring widen an edge, and a method may put its boundary anywhere within that width.
    """
    colours = reduced_image.pixels
    for _ in range(2):
        _shift_row_boundaries(base := base.copy(), colours.copy(), max_shift)
        base = base.T
        colours = colours.transpose(1, 0, 2)
    return base


@inline
def _compute_edge_strength(colours: Floats, x: int) -> float:
    """Return the RMS difference over channels between columns `x - 1` and `x` of the row `colours` (W, C)."""
    squared_distance = 0.0
    for channel in range(colours.shape[1]):
        squared_distance += (colours[x, channel] - colours[x - 1, channel]) ** 2
    return math.sqrt(squared_distance / colours.shape[1])


@kernel
def _shift_row_boundaries(labels: Ints, colours: Floats, max_shift: int) -> None:
    """Move each boundary in a row to a clearly stronger edge within `max_shift`, but never past another boundary."""
    width = labels.shape[1]
    for y in range(len(labels)):
        row, x = labels[y], 1
        while x < width:
            left_label, right_label = row[x - 1], row[x]
            if left_label != right_label and left_label and right_label:
                best_x = x
                best_strength = 2 * _compute_edge_strength(colours[y], x) + _COLOUR_TOLERANCE
                for direction, label in ((-1, left_label), (1, right_label)):
                    candidate_x = x + direction
                    while (
                        abs(candidate_x - x) <= max_shift
                        and 0 < candidate_x < width
                        and row[candidate_x - (direction > 0)] == label
                    ):
                        if (
                            row[candidate_x - (direction < 0)]
                            and _compute_edge_strength(colours[y], candidate_x) > best_strength
                        ):
                            best_x = candidate_x
                            best_strength = _compute_edge_strength(colours[y], candidate_x)
                        candidate_x += direction
                for fill_x in range(min(best_x, x), max(best_x, x)):
                    row[fill_x] = left_label if best_x > x else right_label
                x = max(best_x, x)
            x += 1


def _upsample_labels(cell_labels: Ints, reduced_image: Image, image: Image, context: RunContext) -> Ints:
    """Return full-size labels from `cell_labels`, which has one label for each pixel (cell) of `reduced_image`."""
    guide = as_read_only(normalize_to_uint8(image, context.create_subcontext(0, 0.3)))
    valid = as_read_only(np.empty((0, 0), bool) if image.valid is None else image.valid)
    cell_rows, row_weights = _compute_cell_weights(image.height, reduced_image.height)
    cell_columns, column_weights = _compute_cell_weights(image.width, reduced_image.width)
    # Padding with label 0, which never gets a vote, avoids bounds checks.
    base, colours = np.pad(np.ascontiguousarray(cell_labels), 1), np.pad(reduced_image.pixels, ((1, 1), (1, 1), (0, 0)))
    labels = np.empty(image.shape, np.int32)
    grid = cell_rows, cell_columns, row_weights, column_weights

    def upsample_chunk(rows: slice) -> None:
        candidates, votes = np.empty((2, 9), np.int32), np.empty(9, np.float32)
        _upsample_cell_rows(
            base, colours, guide, valid, *grid, rows.start, rows.stop, candidates[0], candidates[1], votes, labels
        )

    context.create_subcontext(0.3, 1).map(upsample_chunk, split_into_row_chunks(*reduced_image.shape))
    return labels


def _compute_cell_weights(pixel_count: int, cell_count: int) -> tuple[Ints, Floats]:
    """Return each cell's first pixel along an axis, and each pixel's quadratic B-spline weights for 3 nearest cells."""
    position = (np.arange(pixel_count) + 0.5) * cell_count / pixel_count
    starts = np.searchsorted(position, np.arange(cell_count + 1)).astype(np.int32)
    offset = position % 1
    weights = np.column_stack([(1 - offset) ** 2 / 2, 0.5 + offset * (1 - offset), offset**2 / 2])
    # The minimum weight lets a cell of matching colour outweigh nearer cells of another colour.
    return starts, (weights + 0.02).astype(np.float32)


@inline
def _list_candidates(base: Ints, row: int, column: int, candidates: Ints, slots: Ints) -> int:
    """Write the distinct labels of a cell's 3 x 3 neighbourhood to `candidates`, and return their count.

    `slots` receives each of the nine cells' index in `candidates`, or -1 for label 0.
    """
    candidate_count = 0
    for neighbour in range(9):
        label = base[row + neighbour // 3, column + neighbour % 3]
        slot = 0
        while slot < candidate_count and candidates[slot] != label:
            slot += 1
        if slot == candidate_count and label:
            candidates[candidate_count] = label
            candidate_count += 1
        slots[neighbour] = slot if label else -1
    return candidate_count


@kernel
def _upsample_cell_rows(
    base: Ints,
    colours: Floats,
    guide: Bytes,
    valid: Bools,
    cell_rows: Ints,
    cell_columns: Ints,
    row_weights: Floats,
    column_weights: Floats,
    top: int,
    bottom: int,
    candidates: Ints,
    slots: Ints,
    votes: Floats,
    labels: Ints,
) -> None:
    """Write `labels` for the cell rows from `top` to `bottom`, by joint bilateral upsampling.

    The nine nearest cells vote for their labels, weighted by proximity and by colour similarity to `guide`.
    """
    channel_count = guide.shape[2]
    distance_offset = np.float32(channel_count * _COLOUR_TOLERANCE**2)
    for row in range(top, bottom):
        for column in range(len(cell_columns) - 1):
            candidate_count = _list_candidates(base, row, column, candidates, slots)
            for y in range(np.uint64(cell_rows[row]), np.uint64(cell_rows[row + 1])):
                for x in range(np.uint64(cell_columns[column]), np.uint64(cell_columns[column + 1])):
                    if candidate_count == 0 or (valid.size and not valid[y, x]):
                        labels[y, x] = 0
                        continue
                    best_slot = 0
                    if candidate_count > 1:
                        for slot in range(9):
                            votes[slot] = 0
                        for dy in range(3):
                            for dx in range(3):
                                slot = slots[3 * dy + dx]
                                if slot < 0:
                                    continue
                                colour = colours[row + dy, column + dx]
                                difference = distance_offset
                                for channel in range(channel_count):
                                    difference += (np.float32(guide[y, x, channel]) - colour[channel]) ** 2
                                votes[slot] += row_weights[y, dy] * column_weights[x, dx] / difference**2
                        for slot in range(1, candidate_count):
                            best_slot = slot if votes[slot] > votes[best_slot] else best_slot
                    labels[y, x] = candidates[best_slot]
