"""Correcting a reopened mask at one click or stroke, whichever backend made the proposal.

A backend predicts the whole object, and may differ from a good mask anywhere. So its proposal is only one term of a
local minimum cut. A change of more than a few percent of the object must be confirmed: the cut and the proposal agree,
the proposal has the shape of a limb, or the stroke is so far from the mask that a large part must be missing.
"""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.cutout.local_cut import find_mislabelled_pixels
from segstudio.engine.cutout.prompts import StrokePrompt
from segstudio.engine.cutout.scaled_crop import ScaledCrop, compute_depths, compute_distances
from segstudio.engine.masks.boxes import create_box_mask, pad_box
from segstudio.engine.masks.specks import find_new_specks, select_components
from segstudio.engine.runtime.context import RunContext

# In units of the square root of the mask's area. The centre of a disc is at a depth of 0.56.
_MAX_RADIUS, _MAX_CONFIRMED_DEPTH = 0.25, 0.4
_MAX_LIMB_DEPTH, _RIM_WIDTH = 0.11, 0.025
_MAX_LIMB_FRACTION, _MIN_LIMB_PIXELS = 0.22, 8
_MIN_LIMB_ELONGATION = 2.5
"""A stroke this many half-widths from the mask confirms a limb. Nearer, it may mean only the outline."""
_MAX_LIMB_REACH = 2.5
"""The maximum distance of a limb's pixels from the stroke, in units of the stroke's distance from the mask."""
_MAX_LIMB_CONTACT = 0.25
"""The maximum fraction of a limb's outline that touches the mask."""
_MIN_PART_DISTANCE, _MIN_PART_CENTRALITY, _MAX_PART_REACH = 0.2, 0.6, 4
"""For a large missing part. The distance is the stroke's from the mask, and the reach is in units of that distance."""
_MIN_PROPOSAL_CENTRALITY, _MIN_CONFIRMED_CENTRALITY = 0.5, 0.8
_MIN_CONFIRMED_IOU, _MIN_BRIDGE_IOU = 0.7, 0.9
_MAX_CONFIRMED_ELONGATION = 2.5
"""The maximum distance of a confirmed change from the stroke, in units of the change's half-width there."""
_MAX_UNCONFIRMED_FRACTION = 0.035
_MAX_TIP_FRACTION = 0.25
_COLOUR_TOLERANCE = 8.0
"""In Lab units."""


class _ChangeRasters(NamedTuple):
    """A proposed addition to a mask, in the pixels of a `crop` around it."""

    crop: ScaledCrop
    region: Bools
    """The added pixels."""
    seeds: Bools
    """The stroke's pixels outside the mask."""
    mask_distances: Array
    seed_distances: Array
    object_size: float
    """The square root of the mask's area."""

    @classmethod
    def from_masks(cls, image: Image, mask: Mask, stroke: StrokePrompt, change: Mask) -> _ChangeRasters:
        """Return the rasters of `change`, which the include `stroke` would add to `mask`."""
        crop = ScaledCrop.from_box(change.box, 3, image.shape)
        editable, seeds = _rasterize_editable(crop, mask, stroke)
        distances = compute_distances(~editable), compute_distances(seeds)
        return cls(crop, crop.rasterize_mask(change), seeds, *distances, mask.area**0.5 / crop.scale)


def get_editable_part(pixels: Mask, mask: Mask, include: bool) -> Mask:
    """Return the `pixels` that an include stroke could add to `mask`, or an exclude stroke remove."""
    return pixels - mask if include else pixels & mask


def correct_mask(image: Image, mask: Mask, stroke: StrokePrompt, proposal: Mask, context: RunContext) -> Mask:
    """Return `mask` with the error at `stroke` corrected, guided by the backend's `proposal` for the whole object.

    `stroke` must contradict `mask` in at least one pixel.
    """
    seeds = get_editable_part(stroke.mask, mask, stroke.include)
    change = select_components(proposal - mask if stroke.include else mask - proposal, seeds)
    if stroke.include and change:
        rasters = _ChangeRasters.from_masks(image, mask, stroke, change)
        if limb := _find_limb(change, rasters):
            return mask | limb
        if change.area <= mask.area and _is_large_part(rasters):
            return mask | change
    if not (change and _is_distinct(image, mask, stroke, change, context)):
        change = _find_local_change(image, mask, stroke, change, context)
    if stroke.include:
        return mask | change
    # Also remove small components that the change disconnects, such as the tip of a removed limb.
    remainder = mask - change
    max_tip_area = _MAX_TIP_FRACTION * min(mask.compute_intersection_area(change), remainder.area)
    return remainder - find_new_specks(mask, remainder, max_area=max_tip_area)


def _rasterize_editable(crop: ScaledCrop, mask: Mask, stroke: StrokePrompt) -> tuple[Bools, Bools]:
    """Return the pixels of `crop` that `stroke` may change, and those of `stroke` among them."""
    editable = crop.rasterize_mask(mask) != stroke.include
    return editable, crop.rasterize_stroke(stroke) & editable


def _find_limb(change: Mask, rasters: _ChangeRasters) -> Mask:
    """Return the thin, small protrusion that `change` adds at the stroke, or an empty mask if it adds none.

    The local cut expects a compact error, and would add a disc of background around such a stroke.
    """
    crop, region, seeds, mask_distances, seed_distances, object_size = rasters
    # A proposal often adds a rim along the whole outline too, which would connect the limb to other changes.
    rim_width = max(_RIM_WIDTH * object_size, 1.5)
    core = select_components(Mask.from_array(region & (mask_distances > rim_width)), Mask.from_array(seeds))
    if not core:
        return EMPTY_MASK
    region = region & (compute_distances(core.to_array(crop.scaled_box)) <= 2 * rim_width + 1)
    depths = compute_depths(region)
    half_width, seed_distance = depths.max(), mask_distances[seeds].max()
    is_limb = (
        half_width <= _MAX_LIMB_DEPTH * object_size
        and seed_distance >= max(_MIN_LIMB_ELONGATION * half_width, _MIN_LIMB_PIXELS / crop.scale)
        and seed_distances[region].max() <= _MAX_LIMB_REACH * seed_distance
        and region.sum() <= _MAX_LIMB_FRACTION * object_size**2
        and (mask_distances[region & (depths < 1.5)] < 1.5).mean() <= _MAX_LIMB_CONTACT
    )
    return change & crop.create_mask(compute_distances(region) < 1.5) if is_limb else EMPTY_MASK


def _is_large_part(rasters: _ChangeRasters) -> bool:
    """Return whether the change is thick and touches the mask, with the stroke in its middle and far from the mask."""
    crop, region, seeds, mask_distances, seed_distances, object_size = rasters
    if not (seeds & region).any() or mask_distances[region].min() >= 1.5:
        return False
    seed_distance = mask_distances[seeds].min()
    return bool(
        seed_distance >= max(_MIN_PART_DISTANCE * object_size, _MIN_LIMB_PIXELS / crop.scale)
        and compute_depths(region).max() > _MAX_LIMB_DEPTH * object_size
        and _measure_centrality(region, seeds) >= _MIN_PART_CENTRALITY
        and seed_distances[region].max() <= _MAX_PART_REACH * seed_distance
    )


def _is_distinct(image: Image, mask: Mask, stroke: StrokePrompt, change: Mask, context: RunContext) -> bool:
    """Return whether `change` is compact and has the colour under `stroke` while adjacent editable pixels do not.

    Such an area is unambiguous wherever it is clicked, unless it is the whole object.
    """
    if change == mask:
        return False
    crop = ScaledCrop.from_box(change.box, 4 + change.area // 10_000, image.shape)
    editable, seeds = _rasterize_editable(crop, mask, stroke)
    region = crop.rasterize_mask(change)
    depths = compute_depths(region)
    distances = compute_distances(region)
    interior = depths > 2
    max_distance = 2 * _MAX_CONFIRMED_ELONGATION * depths.max()
    if not (seeds & interior).any() or compute_distances(seeds)[region].max() > max_distance:
        return False
    colours = crop.compute_colours(image, context)
    colours = np.asarray(cv2.blur(colours, (3, 3)), np.float32).reshape(colours.shape)
    differences = np.linalg.norm(colours - np.median(colours[seeds & interior], axis=0), axis=2)
    spread = np.quantile(differences[interior], 0.98)
    surroundings = editable & (distances > 1) & (distances <= 3)
    is_isolated = not surroundings.any() or np.quantile(differences[surroundings], 0.1) > 2 * _COLOUR_TOLERANCE
    return bool(spread < _COLOUR_TOLERANCE and is_isolated)


def _find_local_change(image: Image, mask: Mask, stroke: StrokePrompt, proposed: Mask, context: RunContext) -> Mask:
    """Return the pixels to add to or remove from `mask` around `stroke`, given the backend's `proposed` change."""
    object_size = mask.area**0.5
    seed_box = get_editable_part(stroke.mask, mask, stroke.include).box
    max_radius = max(_MAX_RADIUS * object_size, 2)
    depth = _measure_depth(image, mask, stroke, round(_MAX_CONFIRMED_DEPTH * object_size) + 2)
    centrality = 0.0
    if proposed:
        crop = ScaledCrop.from_box(proposed.box, 2, image.shape)
        centrality = _measure_centrality(crop.rasterize_mask(proposed), crop.rasterize_stroke(stroke))
    # Users click near the middle of an error, so a proposal with the stroke at its edge is unrelated to it.
    proposed = proposed if centrality >= _MIN_PROPOSAL_CENTRALITY else EMPTY_MASK
    extent = create_box_mask(pad_box(seed_box, int(5 * min(depth, max_radius)) + 8, image.shape)) | proposed
    crop = ScaledCrop.from_box(extent.box, 8, image.shape)
    editable, seeds = _rasterize_editable(crop, mask, stroke)
    if not seeds.any():
        return EMPTY_MASK
    radius = max(min(depth, max_radius) / crop.scale, 1)
    proposed_pixels = crop.rasterize_mask(proposed)
    colours = crop.compute_colours(image, context)
    mislabelled = find_mislabelled_pixels(
        colours, editable, seeds, proposed_pixels, depth / crop.scale, radius, context
    )
    mislabelled = select_components(Mask.from_array(mislabelled), Mask.from_array(seeds)).to_array(crop.scaled_box)

    # A click far outside the mask whose change bridges the whole gap may include the background in that gap.
    is_bridge = stroke.include and depth > max_radius and (compute_distances(mislabelled)[~editable] < 1.5).any()
    min_iou = _MIN_BRIDGE_IOU if is_bridge else _MIN_CONFIRMED_IOU
    is_confirmed = (
        (stroke.include or depth <= _MAX_CONFIRMED_DEPTH * object_size)
        and (mislabelled & proposed_pixels).sum() >= min_iou * (mislabelled | proposed_pixels).sum()
        and min(centrality, _measure_centrality(mislabelled, seeds)) >= _MIN_CONFIRMED_CENTRALITY
    )
    max_count = int(_MAX_UNCONFIRMED_FRACTION * mask.area / crop.scale**2)
    if mislabelled.sum() > max_count:
        # Between the stroke and a nearby outline, pixels are mislabelled even without confirmation.
        shallow_depth = np.quantile(compute_distances(~editable)[seeds], 0.25)
        trusted_distance = min(radius, shallow_depth) - 0.5 if depth <= max_radius else 0
        if is_confirmed:
            trusted_distance = _MAX_CONFIRMED_ELONGATION * compute_depths(mislabelled)[seeds].max()
        distances = compute_distances(seeds)
        mislabelled &= distances < max(np.sort(distances[mislabelled])[max_count], trusted_distance)
    if crop.scale == 1:
        return crop.create_mask(mislabelled)
    # Where the change follows the outline of the mask or of the proposal, it does so at full resolution.
    adjacent = compute_distances(mislabelled) < 1.5
    cut_change = crop.create_mask((mislabelled & ~proposed_pixels) | (adjacent & ~editable))
    return cut_change | (crop.create_mask(adjacent) & proposed)


def _measure_depth(image: Image, mask: Mask, stroke: StrokePrompt, max_depth: int) -> float:
    """Return the median distance in pixels from `stroke` to the outline of `mask`; inexact beyond `max_depth`.

    The image's edge bounds an error as the outline does, so the distance to that edge is an upper limit.
    """
    seed_box = get_editable_part(stroke.mask, mask, stroke.include).box
    for margin in (16, max(max_depth, 16)):
        crop = ScaledCrop.from_box(seed_box, margin, image.shape)
        editable, seeds = _rasterize_editable(crop, mask, stroke)
        depth = float(np.median(compute_distances(~editable)[seeds])) * crop.scale if seeds.any() else 1.0
        if depth <= margin:
            break
    x0, y0, x1, y1 = seed_box
    centre_x, centre_y = (x0 + x1) / 2, (y0 + y1) / 2
    return min(depth, 0.5 + min(centre_x, centre_y, image.width - centre_x, image.height - centre_y))


def _measure_centrality(region: Bools, seeds: Bools) -> float:
    """Return the greatest depth of `seeds` in `region`, as a fraction of the greatest depth in `region`."""
    depths = compute_depths(region)
    return float(depths[seeds].max(initial=0) / max(depths.max(), 1))
