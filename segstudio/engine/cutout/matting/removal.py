"""Removal of the background around a mask, by solving for alpha and the foreground colour along its outline."""

import cv2
import numpy as np

from segstudio.core.arrays import Bools, Bytes
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.cutout.matting.closed_form import solve_alpha
from segstudio.engine.cutout.matting.sampling import estimate_alpha
from segstudio.engine.cutout.matting.soft_edges import SAMPLING_RATIO, get_search_radius, get_working_scale
from segstudio.engine.cutout.matting.trimap import (
    UNKNOWN,
    compute_trimap,
    get_band_radius,
    pad_tile,
    sample_known_colours,
    split_into_tiles,
)
from segstudio.engine.masks.boxes import get_box_area, get_box_slices, get_valid_part, pad_box
from segstudio.engine.masks.distances import compute_signed_distances
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext

# The overlap of tiles in pixels. The data term limits how far a pixel's influence extends, so tiles agree at seams.
_TILE_MARGIN = 16
_MIXTURE_PRIOR = 2.0
# The prior log odds of foreground at one band radius inside the outline, and their limit.
_PRIOR_SLOPE, _MAX_PRIOR_LOGIT = 6.0, 5.0
# The data term's weight is _DATA_WEIGHT / (variance of the sampled alpha + _MIN_VARIANCE).
_DATA_WEIGHT, _MIN_VARIANCE = 0.003, 0.005
# The weight of the mask's term, and the distance in 8-bit RGB between the two sides at which it is halved.
_PRIOR_WEIGHT, _LOW_CONTRAST = 3.0, 15.0
# Alpha within this distance of 0 or 1 is noise.
_ALPHA_MARGIN = 0.02


def remove_image_background(image: Image, mask: Mask, context: RunContext, *, is_hard_edge: bool = False) -> Bytes:
    """Return the object `mask` of `image` as (H, W, 4) sRGB with straight, not premultiplied, alpha.

    With `is_hard_edge`, exactly the pixels of `mask` are opaque. Transparent pixels are black, so that a saved file
    reveals nothing of the background.
    """
    rgba = np.zeros((*image.shape, 4), np.uint8)
    if not (mask := get_valid_part(mask, image)):
        return rgba
    scale = get_working_scale(get_box_area(mask.box))
    band_radius, search_radius = get_band_radius(mask.area), get_search_radius(mask.area, scale)
    box = get_matte_box(mask, image.shape)
    slices = get_box_slices(box)
    colours = compute_display_colours(image, context.create_subcontext(0, 0.05))[slices]
    foreground = mask.to_array(box)
    rgba[slices] = cv2.copyTo(cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA), foreground.view(np.uint8))
    if not is_hard_edge:
        valid = np.ones_like(foreground) if image.valid is None else image.valid[slices]
        trimap_context = context.create_subcontext(0.05, 0.35)
        trimap = compute_trimap(colours, foreground, valid, band_radius, search_radius, scale, trimap_context)
        _solve_unknown_pixels(
            colours, foreground, valid, trimap, band_radius, rgba[slices], context.create_subcontext(0.35, 1)
        )
    return rgba


def get_matte_box(mask: Mask, shape: tuple[int, ...]) -> Box:
    """Return the box that the matte of `mask` reads and may cover, in an image of `shape`."""
    scale = get_working_scale(get_box_area(mask.box))
    return pad_box(mask.box, round(SAMPLING_RATIO * get_search_radius(mask.area, scale) * scale), shape)


def trim_transparent_border(rgba: Bytes) -> Bytes:
    """Return a copy of `rgba` (H, W, 4), cropped to the pixels that are not fully transparent."""
    left, top, width, height = cv2.boundingRect(rgba[..., 3].copy())
    return rgba[top : top + height, left : left + width].copy()


def _solve_unknown_pixels(
    colours: Bytes, foreground: Bools, valid: Bools, trimap: Bytes, band_radius: float, rgba: Bytes, context: RunContext
) -> None:
    """Write the foreground colour and alpha of each unknown pixel of `trimap` to `rgba`, one tile at a time."""
    stride = round(band_radius * 2 / 3)
    inner_samples, outer_samples = sample_known_colours(colours, trimap, stride, context.create_subcontext(0, 0.1))
    if not (inner_samples.neighbour_count and outer_samples.neighbour_count):
        return

    def solve_tile(tile: Box) -> None:
        padded, inner = pad_tile(tile, _TILE_MARGIN, trimap.shape)
        unknown = trimap[padded] == UNKNOWN
        points = np.argwhere(unknown) + np.array([padded[0].start, padded[1].start])
        mixed = colours[padded][unknown]
        logits = _PRIOR_SLOPE / band_radius * compute_signed_distances(foreground[padded])[unknown]
        priors = 1 / (1 + np.exp(-logits.clip(-_MAX_PRIOR_LOGIT, _MAX_PRIOR_LOGIT)))
        estimates = estimate_alpha(
            points, mixed, priors, _MIXTURE_PRIOR, ([inner_samples], [outer_samples]), 2 * stride
        )
        initial_alpha = foreground[padded].astype(np.float32)
        sample_weights = _DATA_WEIGHT / (estimates.variance + _MIN_VARIANCE)
        # Where the two sides look alike, colour is no evidence, and alpha follows the mask.
        prior_weights = _PRIOR_WEIGHT / (1 + (estimates.compute_contrasts() / _LOW_CONTRAST) ** 4)
        weights = sample_weights + prior_weights
        initial_alpha[unknown] = (sample_weights * estimates.alpha + prior_weights * priors) / weights
        alpha = solve_alpha(colours[padded], initial_alpha, unknown, valid[padded], weights)[:, None]
        alpha = ((alpha - _ALPHA_MARGIN) / (1 - 2 * _ALPHA_MARGIN)).clip(0, 1)
        # The least-squares correction that makes the two sampled colours mix to the observed one.
        residuals = mixed - alpha * estimates.foreground - (1 - alpha) * estimates.background
        unmixed = estimates.foreground + residuals * alpha / (alpha**2 + (1 - alpha) ** 2)
        pixels = np.rint(np.hstack([unmixed, 255 * alpha])).clip(0, 255).astype(np.uint8)
        pixels[pixels[:, 3] == 0] = 0
        is_inner = np.zeros_like(unknown)
        is_inner[inner] = True
        rgba[padded][unknown & is_inner] = pixels[is_inner[unknown]]

    tiles = [tile for tile in split_into_tiles(trimap.shape) if (trimap[get_box_slices(tile)] == UNKNOWN).any()]
    context.create_subcontext(0.1, 1).map(solve_tile, tiles)
