"""Refining an outline from a crop's resolution to the image's, by a minimum cut over a band of pixels along it."""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Ints, concatenate_ranges
from segstudio.core.image import Image
from segstudio.core.import_lock import IMPORT_LOCK
from segstudio.core.mask import ROW_STRIDE, Mask
from segstudio.engine.cutout.grabcut.crop import PatchCrop
from segstudio.engine.cutout.local_colours import estimate_local_colours
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.graph.region_graph import compute_squared_distances
from segstudio.engine.masks.boxes import get_box_area, get_box_slices, map_points_between_boxes, pad_box
from segstudio.engine.masks.distances import compute_signed_distances
from segstudio.engine.runtime.context import RunContext

BAND_RADIUS = 3
"""The maximum distance that an outline moves, in the crop's pixels."""

_CAPACITY_UNIT = 1000
_PIXELS_PER_CHUNK, _OVERLAP_ROW_COUNT = 40_000, 6
_COLOUR_RADIUS = 5
_COLOUR_WEIGHT = 3.0
_DISTANCE_WEIGHT = 0.7
_SMOOTHNESS = 1.0
# The 8-neighbourhood, as offsets between pixel keys. A pixel's key is y * ROW + x.
_EDGE_WEIGHT_BY_OFFSET = {1: 1.0, ROW_STRIDE: 1.0, ROW_STRIDE - 1: 0.7, ROW_STRIDE + 1: 0.7}


def refine_boundary(image: Image, crop: PatchCrop, foreground: Bools, region: Bools, context: RunContext) -> Mask:
    """Return the part of `foreground` within `region`, both (H, W) in `crop`, as a full-resolution mask of `image`.

    The cost is proportional to the length of the outline within `region`, and not to the area.
    """
    with IMPORT_LOCK:
        from scipy.ndimage import map_coordinates

    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    box = pad_box((left, top, left + width, top + height), BAND_RADIUS + _COLOUR_RADIUS, foreground.shape)
    slices = get_box_slices(box)
    in_band = np.zeros_like(foreground)
    signed_distances = compute_signed_distances(foreground[slices])
    in_band[slices] = (np.abs(signed_distances) < BAND_RADIUS) & region[slices]
    interior, band = crop.create_mask(foreground & region & ~in_band), crop.create_mask(in_band)
    if not band:
        return interior
    keys = concatenate_ranges(band.span_bounds[::2], band.span_bounds[1::2])
    scale = (get_box_area(crop.box) / foreground.size) ** 0.5
    local = estimate_local_colours(crop.colours[:, *slices].transpose(1, 2, 0), signed_distances, 1.5, _COLOUR_RADIUS)
    chunk_context = context.create_subcontext(0, 0)

    def cut_chunk(start: int) -> Array:
        """Return the foreground keys of the chunk at index `start`, cut together with some rows of its neighbours."""
        stop = min(start + _PIXELS_PER_CHUNK, len(keys))
        padded_start, padded_stop = keys.searchsorted(
            [keys[start] - _OVERLAP_ROW_COUNT * ROW_STRIDE, keys[stop - 1] + _OVERLAP_ROW_COUNT * ROW_STRIDE]
        )
        ys, xs = np.divmod(keys[padded_start:padded_stop], ROW_STRIDE)
        coordinates = (
            map_points_between_boxes(np.column_stack([xs, ys]) + 0.5, crop.box, crop.scaled_box) - box[:2]
        ).T[::-1]
        colours = compute_features(image.crop((ys[None], xs[None])), "lab", 0, 0, chunk_context)[:, 0].T
        alpha, confidence = local.select_pixels(tuple(coordinates.astype(np.intp))).estimate_alpha(colours)
        distances = map_coordinates(signed_distances, coordinates - 0.5, order=1, mode="nearest")
        log_odds = _COLOUR_WEIGHT * confidence * (2 * alpha - 1) + _DISTANCE_WEIGHT * distances * (1 + distances**2)
        edges, capacities = _compute_band_edges(keys[padded_start:padded_stop], colours, scale)
        terminals = (log_odds * _CAPACITY_UNIT).astype(np.int32)
        is_foreground = FlowNetwork(len(ys), edges).find_minimum_cut(terminals, capacities, capacities, chunk_context)[
            1
        ]
        return keys[start:stop][is_foreground[start - padded_start : stop - padded_start]]

    selected = np.concatenate(context.map(cut_chunk, range(0, len(keys), _PIXELS_PER_CHUNK)))
    return interior | Mask.from_positions(selected)


def _compute_band_edges(keys: Array, colours: Array, scale: float) -> tuple[Ints, Ints]:
    """Return the (E, 2) pairs of 8-neighbours among `keys`, and capacities that are low where `colours` differ.

    `scale`, the image pixels per crop pixel, keeps the balance between outline length and area the same at any size.
    """
    pairs, weights = [], []
    for offset, weight in _EDGE_WEIGHT_BY_OFFSET.items():
        neighbours = keys.searchsorted(keys + offset).clip(max=len(keys) - 1)
        sources = np.flatnonzero(keys[neighbours] == keys + offset)
        pairs.append(np.column_stack([sources, neighbours[sources]]))
        weights.append(np.full(len(sources), weight))
    edges = np.concatenate(pairs, dtype=np.int32)
    contrasts = compute_squared_distances(colours.astype(np.float64, order="C"), edges)
    similarities = np.exp(-contrasts / (contrasts.sum() / max(len(edges), 1) + 1e-6))
    capacities = np.concatenate(weights) * (0.1 + similarities) * (_SMOOTHNESS * scale * _CAPACITY_UNIT)
    return edges, capacities.astype(np.int32)
