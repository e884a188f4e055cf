"""The 8-connected pixel grid graph.

Edge `4 * pixel + direction` leads from a pixel to its right, lower-left, lower or lower-right neighbour. An edge's key
is a uint64 with the float32 weight's bits in the upper half and the edge index in the lower half. Weights are
non-negative, so keys sort by weight.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from operator import call

import numpy as np

from segstudio.core.arrays import Array, Bools, Floats, Ints
from segstudio.engine.features.spaces import compute_unit_vectors
from segstudio.engine.graph.radix_sort import sort_by_upper_half
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import inline, int64, kernel, prefetch, trailing_zeros
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_STAGE_QUANTILES = (0.13, 0.27, 0.45, 0.7)
_LIGHTER_FRACTION = 0.45
_KEYS_PER_BATCH = 500_000
_PREFETCH_DISTANCE = 32


def compute_edge_weights(planes: Floats, valid: Bools | None, distance: str, context: RunContext) -> Floats:
    """Return the feature distance from each pixel of `planes` (F, H, W) to four of its neighbours, as (H, 4, W).

    `distance` is "cosine", or else Euclidean. Edges that leave the image or touch an invalid pixel are infinite.
    """
    use_cosine = distance == "cosine"
    planes = compute_unit_vectors(planes) if use_cosine else planes
    _, height, width = planes.shape
    weights = np.empty((height, 4, width), np.float32)
    mask = np.empty((0, 0), bool) if valid is None else valid.copy()
    context.map(
        lambda rows: _compute_row_weights(planes, mask, use_cosine, rows.start, rows.stop, weights),
        split_into_row_chunks(height, width),
    )
    return weights


def split_weight_ranges(weights: Floats) -> list[tuple[float, float]]:
    """Return consecutive (low, high) ranges that cover `weights`, in ascending order.

    A caller that processes the edges range by range can discard, before sorting, those that earlier ranges have put
    inside a region (filter-Kruskal; Osipov, Sanders and Singler).
    """
    sample = _sample_weights(weights, 4000, 0, math.inf)
    limits = [float(sample[int(quantile * len(sample))]) for quantile in _STAGE_QUANTILES if len(sample)]
    return list(pairwise(sorted({0.0, *limits, math.inf})))


def process_sorted_edges(
    weights: Floats,
    low: float,
    high: float,
    regions: Ints,
    process_batch: Callable[[Ints, Floats], None],
    context: RunContext,
    *,
    require_both_active: bool = True,
) -> None:
    """Call `process_batch` in order with the edges of `low <= weight < high` that join different active regions.

    A batch is the edges' two region ids (E, 2) and their weights (E,). `regions` (H, W) holds each pixel's region id,
    as `~id` for an inactive region. If `require_both_active` is False, one active endpoint is enough.
    `process_batch` must not change `regions`.
    """
    height, _, width = weights.shape
    # One thread sorts and processes the lighter edges, while another sorts the heavier ones.
    sample = _sample_weights(weights, 500, low, high)
    middle = sample[int(_LIGHTER_FRACTION * len(sample))] if len(sample) else low
    low_bits, middle_bits, high_bits = np.array([low, middle, high], np.float32).view(np.int32).tolist()
    limits = low_bits, middle_bits, high_bits

    def collect_chunk(rows: slice) -> tuple[Array, Array]:
        keys = np.empty(4 * width * (rows.stop - rows.start) + 1, np.uint64)
        is_selected = np.zeros(-(-width // 64) * 64, np.uint8)
        lower_stop, upper_start = _collect_edge_keys(
            weights.view(np.int32), *limits, regions, require_both_active, rows.start, rows.stop, is_selected, keys
        )
        return keys[:lower_stop].copy(), keys[upper_start:][::-1].copy()

    silent_context = context.create_subcontext(1, 1)
    part_chunks = list(zip(*context.map(collect_chunk, split_into_row_chunks(height, width)), strict=True))

    def sort_part(part: int) -> list[tuple[Ints, Floats]]:
        keys, part_chunks[part] = np.concatenate(part_chunks[part]), ()
        keys = sort_by_upper_half(keys, limits[part], limits[part + 1], silent_context)
        batches = [keys[start : start + _KEYS_PER_BATCH] for start in range(0, len(keys), _KEYS_PER_BATCH)]
        return silent_context.map(lambda batch: _decode_edges(batch, regions), batches)

    def process_batches(batches: list[tuple[Ints, Floats]]) -> None:
        for batch in batches:
            context.check_cancelled()
            process_batch(*batch)

    heavier_batches: list[tuple[Ints, Floats]] = []
    silent_context.map(call, [lambda: process_batches(sort_part(0)), lambda: heavier_batches.extend(sort_part(1))])
    process_batches(heavier_batches)


def _sample_weights(weights: Floats, sample_size: int, low: float, high: float) -> Floats:
    """Return the values with `low <= weight < high` among about `sample_size` of `weights`, in ascending order."""
    sample = np.sort(weights.ravel()[:: weights.size // sample_size | 1])
    return sample[slice(*sample.searchsorted((low, high)))]


def _decode_edges(keys: Array, regions: Ints) -> tuple[Ints, Floats]:
    """Return the region ids (E, 2) and the weights (E,) of the edges `keys`. The ids reuse the memory of `keys`."""
    region_pairs, weights = keys.view(np.int32).reshape(-1, 2), np.empty(len(keys), np.float32)
    _decode_keys(keys, regions.ravel(), regions.shape[1], region_pairs, weights.view(np.uint32))
    return region_pairs, weights


@inline
def _decode_endpoints(key: np.uint64, width: int) -> tuple[int, int]:
    """Return the flat indices of the two pixels that the edge `key` joins."""
    edge = int64(key & np.uint64(0xFFFFFFFF))
    pixel, direction = edge >> 2, edge & 3
    return pixel, pixel + (1 if direction == 0 else width + direction - 2)


@kernel
def _decode_keys(keys: Array, regions: Ints, width: int, region_pairs: Ints, weight_bits: Array) -> None:
    for index in range(len(keys)):
        for pixel in _decode_endpoints(keys[np.uint32(min(index + _PREFETCH_DISTANCE, len(keys) - 1))], width):
            prefetch(regions, pixel)
        key = keys[index]
        first_pixel, second_pixel = _decode_endpoints(key, width)
        first, second = regions[np.uint32(first_pixel)], regions[np.uint32(second_pixel)]
        region_pairs[index, 0], region_pairs[index, 1] = max(first, ~first), max(second, ~second)
        weight_bits[index] = key >> np.uint64(32)


@inline
def _get_neighbour_offset(direction: int, width: int) -> tuple[int, int, int, int]:
    """Return dy and dx of `direction`, and the start and stop of the columns whose neighbour is in the image."""
    dy, dx = (0, 1) if direction == 0 else (1, direction - 2)
    return dy, dx, max(-dx, 0), width - max(dx, 0)


@kernel
def _compute_row_weights(
    planes: Floats, valid: Bools, use_cosine: bool, top: int, bottom: int, weights: Floats
) -> None:
    """Fill rows `top:bottom` of `weights`. An empty `valid` means that every pixel is valid."""
    feature_count, height, width = planes.shape
    for y in range(top, bottom):
        for direction in range(4):
            dy, dx, start, stop = _get_neighbour_offset(direction, width)
            row = weights[y, direction]
            for x in range(width):
                row[x] = np.inf
            if y + dy == height:
                continue
            out = row[start:stop]
            for x in range(len(out)):
                out[x] = 0
            for feature in range(feature_count):
                pixel_values, neighbour_values = planes[feature, y, start:], planes[feature, y + dy, start + dx :]
                for x in range(len(out)):
                    out[x] += (pixel_values[x] - neighbour_values[x]) ** 2
            for x in range(len(out)):
                out[x] = out[x] * np.float32(0.5) if use_cosine else np.sqrt(out[x])
            if valid.size:
                for x in range(start, stop):
                    if not (valid[y, x] and valid[y + dy, x + dx]):
                        row[x] = np.inf


@kernel
def _collect_edge_keys(
    weight_bits: Array,
    low: int,
    middle: int,
    high: int,
    regions: Ints,
    require_both_active: bool,
    top: int,
    bottom: int,
    is_selected: Array,
    keys: Array,
) -> tuple[int, int]:
    """Write the keys of the matching edges in rows `top:bottom` into `keys`, and return the bounds of the unused part.

    Keys with weight bits below `middle` fill `keys` from the front, and the others from the back.
    For each row, a vectorised pass fills `is_selected`, and a second pass visits only the selected edges.
    """
    height, _, width = weight_bits.shape
    selection_words = is_selected.view(np.uint64)
    front_index, back_index = np.uint64(0), np.uint64(len(keys) - 1)
    for y in range(top, bottom):
        for direction in range(1 if y + 1 == height else 4):
            dy, dx, start, stop = _get_neighbour_offset(direction, width)
            row = weight_bits[y, direction, start:stop]
            pixel_regions = regions[y, start:]
            neighbour_regions = regions[y + dy, start + dx :]
            for x in range(len(row)):
                sign_bits = (
                    pixel_regions[x] | neighbour_regions[x]
                    if require_both_active
                    else pixel_regions[x] & neighbour_regions[x]
                )
                is_selected[x] = (
                    (row[x] >= np.int32(low))
                    & (row[x] < np.int32(high))
                    & (pixel_regions[x] != neighbour_regions[x])
                    & (np.int32(sign_bits) >= 0)
                )
            is_selected[width - 1] *= len(row) == width
            first_edge = 4 * (y * width + start) + direction
            for group in range(len(is_selected) // 64):
                bitmask = np.uint64(0)
                for word in range(8):
                    # The multiplication packs eight bytes of 0 or 1 into the top eight bits.
                    packed_byte = selection_words[8 * group + word] * np.uint64(0x0102040810204080) >> np.uint64(56)
                    bitmask |= packed_byte << np.uint64(8 * word)
                while bitmask:
                    x = np.uint64(64 * group) + trailing_zeros(bitmask)
                    bits = row[x]
                    key = np.uint64(bits) << np.uint64(32) | np.uint64(first_edge) + np.uint64(4) * x
                    keys[front_index] = keys[back_index] = key
                    front_index += np.uint64(bits < middle)
                    back_index -= np.uint64(bits >= middle)
                    bitmask &= bitmask - np.uint64(1)
    return int64(front_index), int64(back_index) + 1
