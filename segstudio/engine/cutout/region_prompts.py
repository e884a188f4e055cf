"""Cut-outs on a slide: prompts and masks are in the plane's pixels, and the backend sees one region."""

from collections.abc import Callable
from dataclasses import replace

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.core.slide import Plane, PlaneRegion, Slide, choose_factor
from segstudio.engine.cutout.apply_prompt import add_prompt, apply_prompt
from segstudio.engine.cutout.prompts import CutoutBackend, CutoutState, Prompt, StrokePrompt
from segstudio.engine.masks import region_mapping
from segstudio.engine.masks.boxes import contains_box, create_box_mask, get_box_extent
from segstudio.engine.masks.region_selection import RegionImage, enclose_box
from segstudio.engine.runtime.context import RunContext

_MAX_REGION_SIDE = 2048
_CONTEXT_FACTOR, _MIN_CONTEXT_SIDE = 2, 512
"""The region of an object has this many times its extent, and at least this side in its own pixels."""


def cover_prompt(source: RegionImage, prompt: Prompt) -> RegionImage:
    """Return `source` if its region contains `prompt`, and otherwise read a region around `prompt`.

    The working region lags behind a pan, so a quick click may lie outside it.
    """
    box = prompt.mask.box if isinstance(prompt, StrokePrompt) else prompt
    if not isinstance(source.plane, Slide) or contains_box(source.region.box, box):
        return source
    factor = max(source.region.factor, choose_factor(get_box_extent(box), _MAX_REGION_SIDE))
    region = enclose_box(box, source.plane.shape, factor, max(source.image.shape) * factor)
    return RegionImage(source.plane, region, source.plane.read_region(region))


def apply_prompt_in_region(
    source: RegionImage, backend: CutoutBackend, state: CutoutState, prompt: Prompt, context: RunContext
) -> CutoutState:
    """Return `apply_prompt` for `state` and `prompt` in the plane's pixels, computed on the region of `source`.

    `state.backend_state` must be None or belong to that region. The mask keeps its pixels outside the region, and
    those away from the change.
    """
    if source.is_whole_plane:
        return apply_prompt(source.image, backend, state, prompt, context)
    region = source.region
    if isinstance(prompt, StrokePrompt):
        region_prompt: Prompt | None = _convert_stroke(prompt, region)
    else:
        region_prompt = region_mapping.convert_box_to_region(prompt, region)
    if region_prompt is None:
        raise ParameterError(f"The prompt lies outside the region {region.box}. Try again.")
    region_state = replace(
        state,
        mask=region_mapping.convert_mask_to_region(state.mask, region),
        box=state.box and region_mapping.convert_box_to_region(state.box, region),
        strokes=tuple(filter(None, (_convert_stroke(stroke, region) for stroke in state.strokes))),
    )
    result = apply_prompt(source.image, backend, region_state, region_prompt, context)
    mask = region_mapping.merge_region_edit(state.mask, result.mask, region)
    state = add_prompt(state, prompt)
    if state.box:
        mask -= (mask - create_box_mask(state.box)) & create_box_mask(region.box)
    return replace(
        state, mask=mask.precompute_properties(), backend_state=result.backend_state, is_reopened=result.is_reopened
    )


def recompute_mask(plane: Plane, mask: Mask, compute_mask: Callable[[Image, Mask], Mask]) -> Mask:
    """Return `compute_mask(plane, mask)`. On a slide it runs on a region around `mask`, at the finest factor that fits.

    Pixels away from the change stay exact, and a mask that is too thin for that factor is returned as it is.
    """
    if not isinstance(plane, Slide):
        return compute_mask(plane, mask)
    side = _CONTEXT_FACTOR * get_box_extent(mask.box)
    factor = choose_factor(min(side, max(plane.shape)), _MAX_REGION_SIDE)
    region = enclose_box(mask.box, plane.shape, factor, max(side, _MIN_CONTEXT_SIDE * factor))
    if not (region_mask := region_mapping.convert_mask_to_region(mask, region)):
        return mask
    return region_mapping.merge_region_edit(mask, compute_mask(plane.read_region(region), region_mask), region)


def _convert_stroke(stroke: StrokePrompt, region: PlaneRegion) -> StrokePrompt | None:
    """Return the part of `stroke` in `region`, with a pixel for each vertex, or None if it has no vertex there."""
    if not (points := tuple(filter(None, (region_mapping.convert_pixel_to_region(p, region) for p in stroke.points)))):
        return None
    point_masks = (StrokePrompt.from_point(point).mask for point in points)
    mask = Mask.from_union([region_mapping.convert_mask_to_region(stroke.mask, region), *point_masks])
    return stroke._replace(mask=mask, points=points)
