"""Converting a box to a mask, and refining a rough outline, with any cut-out backend.

A backend predicts the whole object, and may choose a part or a neighbour. So in a refinement its proposal is only one
term of a minimum cut over a band around the old outline, beside colour, edges and the distance from that outline.
"""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.cutout.anchors import find_anchors
from segstudio.engine.cutout.apply_prompt import apply_prompt
from segstudio.engine.cutout.grabcut.boundary_refinement import BAND_RADIUS, refine_boundary
from segstudio.engine.cutout.grabcut.crop import choose_crop_box, compute_patch_crop
from segstudio.engine.cutout.local_colours import estimate_local_colours
from segstudio.engine.cutout.local_cut import compute_grid_edges
from segstudio.engine.cutout.prompts import CutoutBackend, CutoutState, StrokePrompt
from segstudio.engine.cutout.scaled_crop import compute_distances
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.masks.boxes import get_box_area, get_box_slices, get_full_box, get_valid_part, pad_box
from segstudio.engine.masks.distances import compute_signed_distances
from segstudio.engine.masks.morphology import label_connected_pixels
from segstudio.engine.masks.specks import remove_new_specks
from segstudio.engine.runtime.context import RunContext

_BAND_FRACTION, _MIN_BAND_RADIUS = 0.08, 2.0
"""An outline moves by at most this fraction of the square root of the mask's area, or this many pixels."""
_CAPACITY_UNIT, _FIXED_LOG_ODDS = 1000, 1e4
# Terms of the log-odds that a pixel is foreground, relative to the colour term.
_DISTANCE_WEIGHT, _INERTIA_WEIGHT, _PROPOSAL_WEIGHT = 1.3, 0.1, 0.5
_SMOOTHNESS = 0.6
# Limits on the ratio of the mean edge weights along a new outline and along the old one.
_MAX_OUTLINE_COST_RATIO, _MAX_SECTION_COST_RATIO = 0.55, 0.25
_MIN_ACCURATE_IOU = 0.8
_MIN_RESULT_IOU = 0.5


def convert_box_to_mask(image: Image, backend: CutoutBackend, box_mask: Mask, context: RunContext) -> Mask:
    """Return the mask of the object in `box_mask`, a rectangle of `image`, or `box_mask` if none is found."""
    if not get_valid_part(box_mask, image):
        return box_mask
    return apply_prompt(image, backend, CutoutState(), box_mask.box, context).mask or box_mask


def refine_mask(image: Image, backend: CutoutBackend, mask: Mask, context: RunContext) -> Mask:
    """Return `mask` with its outline moved to the nearby edges of its object in `image`.

    Only pixels in a band around the outline change. The result is `mask` itself if it follows those edges already.
    """
    if not get_valid_part(mask, image):
        return mask
    radius = max(_BAND_FRACTION * mask.area**0.5, _MIN_BAND_RADIUS)
    box = pad_box(mask.box, round(radius / 3), image.shape)
    if not (anchors := tuple(find_anchors(mask, [StrokePrompt(mask, (), include=True)], image.shape))):
        return mask
    proposal, _ = backend.predict_mask(image, CutoutState(mask, box, anchors, is_reopened=True), anchors[-1], context)

    crop = compute_patch_crop(image, choose_crop_box(box, get_full_box(image.shape), image.shape), context)
    scale = (get_box_area(crop.box) / crop.labels.size) ** 0.5
    radius /= scale
    before = crop.rasterize_mask(mask)
    if not before.any():
        return mask
    slices = get_box_slices(pad_box(Mask.from_array(before).box, int(2 * radius) + 2, before.shape))
    after = before.copy()
    colours = np.ascontiguousarray(crop.colours[:, *slices].transpose(1, 2, 0))
    after[slices] = _cut_band(colours, before[slices], crop.rasterize_mask(proposal)[slices], radius, context)
    if not (changed := after != before).any():
        return mask
    if scale == 1:
        refined = (mask - crop.create_mask(changed)) | crop.create_mask(after & changed)
    else:
        region = (compute_distances(changed) <= BAND_RADIUS) & (np.abs(compute_signed_distances(before)) <= radius)
        refined = (mask - crop.create_mask(region)) | refine_boundary(image, crop, after, region, context)
    refined = remove_new_specks(mask, refined)
    refined = (refined & mask) | get_valid_part(refined, image)
    return refined if refined.compute_iou(mask) >= _MIN_RESULT_IOU else mask


def _cut_band(colours: Floats, before: Bools, proposal: Bools, radius: float, context: RunContext) -> Bools:
    """Return the foreground of `colours` (H, W, C), which differs from `before` within `radius` of its outline."""
    distances = compute_signed_distances(before)
    in_band = np.abs(distances) <= radius
    if not in_band.any():
        return before
    alpha, confidence = estimate_local_colours(colours, distances, radius / 4, round(radius)).estimate_alpha(colours)
    log_odds = (
        confidence * (2 * alpha - 1)
        + _DISTANCE_WEIGHT * distances / radius
        + _INERTIA_WEIGHT * np.sign(distances)
        + _PROPOSAL_WEIGHT * np.where(_revert_distant_changes(proposal, before, in_band, radius), 1, -1)
    )
    log_odds = np.where(in_band, log_odds, _FIXED_LOG_ODDS * np.sign(distances))
    # The nodes are the band and a border of fixed pixels.
    is_node = np.abs(distances) <= radius + 1.5
    edges, weights = compute_grid_edges(colours)
    is_inside = is_node.ravel()[edges].all(axis=1)
    edges, weights = edges[is_inside], weights[is_inside]
    node_indices = is_node.cumsum(dtype=np.int32) - 1
    capacities = (_SMOOTHNESS * radius**0.5 * _CAPACITY_UNIT * weights).astype(np.int32)
    terminals = (log_odds[is_node] * _CAPACITY_UNIT).astype(np.int32)
    network = FlowNetwork(len(terminals), node_indices[edges])
    after = before.copy()
    after[is_node] = network.find_minimum_cut(terminals, capacities, capacities, context)[1]
    return _revert_weak_changes(after, before, edges, weights)


def _revert_distant_changes(proposal: Bools, before: Bools, in_band: Bools, radius: float) -> Bools:
    """Return `proposal`, reset to `before` where a change leaves the band: it concerns another object or a part."""
    result = proposal.copy()
    for change in (proposal & ~before, before & ~proposal):
        if (distant := change & ~in_band).any():
            labels = label_connected_pixels(change)
            result ^= np.isin(labels, labels[distant]) & (compute_distances(distant) < 2 * radius)
    return result


def _revert_weak_changes(after: Bools, before: Bools, edges: Ints, weights: Array) -> Bools:
    """Return `after` if its outline is clearly better than that of `before`, and otherwise only its best changes.

    An outline is better if it crosses `edges` of lower `weights`. A cut always finds slightly stronger edges than an
    accurate mask follows, such as those of a shadow.
    """
    was_cut, is_cut = (np.not_equal(*pixels.ravel()[edges].T) for pixels in (before, after))
    if not (was_cut.any() and is_cut.any()):
        return before
    is_accurate = (after & before).sum() >= _MIN_ACCURATE_IOU * (after | before).sum()
    if not is_accurate or weights[is_cut].mean() < _MAX_OUTLINE_COST_RATIO * weights[was_cut].mean():
        return after
    label_count, labels = cv2.connectedComponents((after != before).view(np.uint8))
    edge_labels = labels.ravel()[edges].max(axis=1)
    old_costs, new_costs = (
        np.bincount(edge_labels, weights * is_selected, label_count)
        / np.bincount(edge_labels, is_selected, label_count).clip(1)
        for is_selected in (was_cut, is_cut)
    )
    return np.where((new_costs < _MAX_SECTION_COST_RATIO * old_costs)[labels], after, before)
