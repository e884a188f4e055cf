"""GrabCut (Rother et al., 2004) on superpixel patches, with a small network in place of its colour term."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from segstudio import paths
from segstudio.core.arrays import Array, Bools, Doubles
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.cutout.grabcut.boundary_refinement import BAND_RADIUS, refine_boundary
from segstudio.engine.cutout.grabcut.crop import PatchCrop, choose_crop_box, compute_patch_crop
from segstudio.engine.cutout.grabcut.patch_features import PatchPrompts
from segstudio.engine.cutout.grabcut.patch_network import predict_patch_logits
from segstudio.engine.cutout.prompts import CutoutState, Point, Prompt, Proposals, StrokePrompt
from segstudio.engine.graph.maxflow import FlowNetwork
from segstudio.engine.masks.boxes import create_box_mask, get_box_slices, get_full_box, map_points_between_boxes
from segstudio.engine.masks.morphology import label_connected_pixels
from segstudio.engine.nn.network import ForwardPass, Weights, copy_aligned
from segstudio.engine.pretrained.model_spec import ModelSpec
from segstudio.engine.runtime.context import RunContext

PATCH_NETWORK_FILE = "cutout.npz"

_CAPACITY_UNIT, _FIXED_CAPACITY = 1e6, 2**29
_SMOOTHNESS = 0.003
_MAX_RECROP_COUNT = 3
_MIN_BOX_FRACTION = 0.8
_MIN_BACKDROP_FRACTION = 0.7
# In Lab units.
_MIN_CONTRAST, _BACKDROP_TOLERANCE = 0.01, 5.0


class _GrabCutState(NamedTuple):
    crop: PatchCrop
    foreground: Bools
    """The previous prediction, in the crop's pixels."""


class GrabCutBackend:
    """The built-in CutoutBackend: a minimum cut over the patches of a crop, then one over the outline's pixels."""

    title: ClassVar[str] = "GrabCut"
    model: ClassVar[ModelSpec | None] = None
    prefetches: ClassVar[bool] = False

    def prepare(self, image: Image, context: RunContext) -> None:
        """Compute the patches of all of `image`, and store them in `context`'s cache."""
        if _has_valid_pixels(image, get_full_box(image.shape)):
            compute_patch_crop(image, get_full_box(image.shape), context)

    def propose_masks(self, image: Image, point: Point, context: RunContext) -> Proposals:
        """Return one proposal: the mask of a click at `point`. Its crops stay in `context`'s cache for that click."""
        click = StrokePrompt.from_point(point)
        mask, _ = self.predict_mask(image, CutoutState(strokes=(click,)), click, context)
        return Proposals((mask,), 0)

    def predict_mask(
        self, image: Image, state: CutoutState, prompt: Prompt, context: RunContext
    ) -> tuple[Mask, _GrabCutState | None]:
        """Return the mask for all prompts in `state`, from a crop that suits the object's size, and the new state."""
        previous: _GrabCutState | None = state.backend_state
        included = Mask.from_union(stroke.mask for stroke in state.strokes if stroke.include)
        if not (state.box or state.mask or included):
            return state.mask, previous
        is_reopened = state.is_reopened
        box = previous.crop.box if previous else get_full_box(image.shape)
        if state.box or state.mask:
            box = choose_crop_box(state.box or (state.mask | included).box, box, image.shape)
        if not _has_valid_pixels(image, box):
            return state.mask, None
        crop = previous.crop if previous and previous.crop.box == box else compute_patch_crop(image, box, context)
        if not isinstance(prompt, StrokePrompt) and np.ptp(crop.colours, axis=(1, 2)).max() < _MIN_CONTRAST:
            return create_box_mask(prompt), None
        is_same_crop = previous is not None and previous.crop is crop and not is_reopened
        before = previous.foreground if previous and is_same_crop else crop.rasterize_mask(state.mask)
        foreground = _predict_foreground(crop, state, prompt, before, context)
        if isinstance(prompt, StrokePrompt):
            foreground = foreground | before if prompt.include else foreground & before
        for _ in range(0 if state.box or is_reopened else _MAX_RECROP_COUNT):
            # Without a box prompt, the object's size is known only after a first prediction.
            coarse = crop.create_mask(foreground)
            if not coarse or (box := choose_crop_box((coarse | included).box, crop.box, image.shape)) == crop.box:
                break
            crop = compute_patch_crop(image, box, context)
            is_same_crop = False
            foreground = _predict_foreground(crop, state, prompt, crop.rasterize_mask(coarse), context)
        is_update = is_reopened or (is_same_crop and isinstance(prompt, StrokePrompt))
        changed = foreground != before if is_update else foreground
        update_region = cv2.dilate(changed.view(np.uint8), np.ones((2 * BAND_RADIUS + 1,) * 2, np.uint8)).view(bool)
        mask = refine_boundary(image, crop, foreground, update_region, context)
        if is_update:
            mask = (state.mask - crop.create_mask(update_region)) | mask
        return mask, _GrabCutState(crop, foreground)


def _has_valid_pixels(image: Image, box: Box) -> bool:
    return image.valid is None or bool(image.valid[get_box_slices(box)].any())


def _predict_foreground(
    crop: PatchCrop, state: CutoutState, prompt: Prompt, before: Bools, context: RunContext
) -> Bools:
    """Return the object's pixels in `crop`, given the previous prediction `before`, which a box `prompt` ignores.

    Without a previous prediction the network runs twice, the second time with its own output as that input.
    """
    stroke_signs = _rasterize_strokes(crop, state.strokes)
    in_box = crop.rasterize_mask(create_box_mask(state.box or (0, 0, 0, 0)))
    latest_signs = _rasterize_strokes(crop, [prompt] if isinstance(prompt, StrokePrompt) else [])
    prompts = _pool_prompts(
        crop, state.box, in_box, stroke_signs, latest_signs, before & isinstance(prompt, StrokePrompt)
    )
    if state.box:
        prompts = prompts._replace(box_coverage=prompts.box_coverage * ~_find_plain_backdrop(crop, in_box))
    for _ in range(1 if prompts.previous_coverage.any() else 2):
        is_selected = _cut_patch_graph(crop, prompts, context)
        prompts = prompts._replace(previous_coverage=is_selected * 1.0)
    foreground = np.append(False, is_selected).take(crop.labels)
    _split_conflicting_patches(crop, stroke_signs, foreground)
    if isinstance(prompt, StrokePrompt):
        # A separate object of similar appearance is not included until it is clicked.
        foreground = _select_components((stroke_signs > 0) | before, foreground)
    return foreground & in_box if state.box else foreground


def _find_plain_backdrop(crop: PatchCrop, in_box: Bools) -> Bools:
    """Return the patches to treat as outside the box, if its pixels `in_box` cover almost all of `crop`.

    The network models the background from the patches outside the box. If most of the crop's border has one colour,
    and so have most pixels outside the box, the area of that colour which is connected to the border serves instead.
    """
    is_backdrop = np.zeros(len(crop.patches.areas) + 1, bool)
    valid = crop.labels > 0
    border = valid.copy()
    border[1:-1, 1:-1] = False
    if in_box.mean() < _MIN_BOX_FRACTION or not border.any():
        return is_backdrop[1:]
    colours = np.dstack([cv2.blur(plane, (3, 3)) for plane in crop.colours])
    matches = np.linalg.norm(colours - np.median(colours[border], axis=0), axis=2) < _BACKDROP_TOLERANCE
    if all(matches[pixels].sum() >= _MIN_BACKDROP_FRACTION * pixels.sum() for pixels in (border, valid & ~in_box)):
        is_backdrop = np.bincount(crop.labels.ravel(), 2.0 * _select_components(border, matches).ravel() - 1) > 0
    return is_backdrop[1:]


def _rasterize_strokes(crop: PatchCrop, strokes: Sequence[StrokePrompt]) -> Array:
    """Return (H, W) signs in `crop`: 1 along the include `strokes`, -1 along the exclude ones, and 0 elsewhere."""
    signs = np.zeros(crop.labels.shape, np.int8)
    for stroke in strokes:
        vertices = np.floor(
            map_points_between_boxes(np.array([*stroke.points, stroke.points[-1]]) + 0.5, crop.box, crop.scaled_box)
        )
        cv2.polylines(signs, [vertices.astype(np.int32)], False, 1 if stroke.include else -1)
    return signs


def _pool_prompts(
    crop: PatchCrop, box: Box | None, in_box: Bools, stroke_signs: Array, latest_signs: Array, before: Bools
) -> PatchPrompts:
    """Return the per-pixel prompts and the previous prediction `before`, aggregated over each patch of `crop`."""
    patches = crop.patches

    def compute_coverage(pixels: Bools) -> Doubles:
        pixel_counts = np.bincount(crop.labels[pixels], minlength=len(patches.areas) + 1)[1:]
        return pixel_counts / patches.areas / patches.unit_length**2

    corners = (
        box
        and map_points_between_boxes(np.reshape(box, (2, 2)), crop.box, crop.scaled_box).ravel() / patches.unit_length
    )
    included, excluded, latest = (
        compute_coverage(pixels) > 0 for pixels in (stroke_signs > 0, stroke_signs < 0, latest_signs != 0)
    )
    # A patch with strokes of both signs is included, unless the latest stroke excludes it.
    included &= ~(excluded & latest & (latest_signs.min() < 0))
    return PatchPrompts(
        corners, compute_coverage(in_box), included, excluded & ~included, latest, compute_coverage(before)
    )


def _cut_patch_graph(crop: PatchCrop, prompts: PatchPrompts, context: RunContext) -> Bools:
    """Return which patches are foreground, by a minimum cut with the network's logits as the unary term."""
    patches = crop.patches
    logits = predict_patch_logits(patches, prompts, ForwardPass(_load_weights(), context)).values[0, :, 0].clip(-6, 6)
    terminals = np.select(
        [prompts.included, prompts.excluded],
        [_FIXED_CAPACITY, -_FIXED_CAPACITY],
        logits * patches.areas * _CAPACITY_UNIT,
    )
    capacities = (_SMOOTHNESS * _CAPACITY_UNIT * patches.border_lengths * np.exp(-4 * patches.merge_heights)).astype(
        np.int32
    )
    network = FlowNetwork(len(terminals), patches.pairs)
    return network.find_minimum_cut(terminals.astype(np.int32), capacities, capacities, context)[1]


def _split_conflicting_patches(crop: PatchCrop, stroke_signs: Array, foreground: Bools) -> None:
    """In each patch with strokes of both signs, set each pixel of `foreground` in place from its nearest stroke."""
    conflicting_labels = np.intersect1d(crop.labels[stroke_signs > 0], crop.labels[stroke_signs < 0])
    if len(conflicting_labels):
        pixels = np.isin(crop.labels, conflicting_labels)
        include_distances, exclude_distances = (
            cv2.distanceTransform((stroke_signs * pixels != sign).view(np.uint8), cv2.DIST_L2, 3) for sign in (1, -1)
        )
        foreground[pixels] = (include_distances < exclude_distances)[pixels]


def _select_components(seeds: Bools, pixels: Bools) -> Bools:
    """Return the connected components of `pixels` that overlap `seeds`."""
    labels = label_connected_pixels(pixels)
    has_seed = np.zeros(labels.max() + 1, bool)
    has_seed[labels[seeds & pixels]] = True
    return has_seed.take(labels)


@cache
def _load_weights() -> Weights:
    with np.load(paths.get_resource_path(PATCH_NETWORK_FILE), allow_pickle=False) as arrays:
        return {name: copy_aligned(arrays[name]) for name in arrays}
