"""Converting the model's coarse logits to a mask whose outline follows the image's edges at full resolution.

This is the fast guided filter of He and Sun (2015). In each small window, the logits are approximated by an affine
function of the colour. The functions are fitted at the encoder's resolution, and evaluated at the image's.
"""

import cv2
import numpy as np

from segstudio.core.arrays import Array, Floats, concatenate_ranges
from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, ROW_STRIDE, Box, Mask
from segstudio.engine.masks.boxes import create_box_mask, get_box_slices, pad_box, resample_mask
from segstudio.engine.masks.specks import find_new_specks
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import LOGITS_SIZE
from segstudio.engine.sam.colours import render_colours
from segstudio.engine.sam.encoded_crop import EncodedCrop

_RADIUS_IN_CELLS = 0.7
"""The radius of a window, in units of the spacing of the logits."""
_LOGIT_SCALE = 0.5
_REGULARIZATION = 1e-3 * 255**2
"""The variance of colour, in 8-bit units, below which a window has no edge."""
_BAND_RADIUS = 2
"""The distance, in the encoder's pixels, that an outline may move at full resolution."""
_PIXELS_PER_CHUNK = 30_000  # cv2.remap takes fewer than 32,767 columns.


def refine_outline(image: Image, crop: EncodedCrop, logits: Floats, context: RunContext) -> Mask:
    """Return the pixels of `image` where `logits`, which cover `crop`, are positive after edge-aware upsampling.

    Beyond the encoder's resolution, the cost is proportional to the length of the outline.
    """
    height, width, _ = crop.colours.shape
    upsampled = np.asarray(cv2.resize(logits, (width, height), interpolation=cv2.INTER_CUBIC))
    left, top, box_width, box_height = cv2.boundingRect((upsampled > 0).view(np.uint8))
    if not box_width:
        return EMPTY_MASK
    radius = round(_RADIUS_IN_CELLS * (width * height) ** 0.5 / LOGITS_SIZE)
    box = pad_box((left, top, left + box_width, top + box_height), 2 * radius + _BAND_RADIUS, (height, width))
    colours = crop.colours[get_box_slices(box)].astype(np.float32)
    coefficients = _fit_coefficients(colours, np.tanh(_LOGIT_SCALE * upsampled[get_box_slices(box)]), radius)
    is_inside = _evaluate_coefficients(coefficients, colours) > 0
    if (width, height) == crop.box.size:
        return Mask.from_array(is_inside, crop.box.left + box[0], crop.box.top + box[1])

    def enlarge_to_image(pixels: Array) -> Mask:
        return resample_mask(Mask.from_array(pixels, *box[:2]), (0, 0, width, height), crop.box)

    window = np.ones((2 * _BAND_RADIUS + 1,) * 2, np.uint8)
    in_band = cv2.morphologyEx(is_inside.view(np.uint8), cv2.MORPH_GRADIENT, window) > 0
    band = enlarge_to_image(in_band)
    positions = concatenate_ranges(band.span_bounds[::2], band.span_bounds[1::2])
    scales = np.divide(crop.box.size, (width, height))

    def select_inside_positions(start: int) -> Array:
        chunk = positions[start : start + _PIXELS_PER_CHUNK]
        ys, xs = np.divmod(chunk[None], ROW_STRIDE)
        coordinates = (np.dstack([xs, ys]) + 0.5 - crop.box[:2]) / scales - 0.5 - box[:2]
        local = cv2.remap(
            coefficients, coordinates.astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return chunk[_evaluate_coefficients(local, render_colours(image, (ys, xs), context))[0] > 0]

    chunks = context.create_subcontext(0, 0).map(select_inside_positions, range(0, len(positions), _PIXELS_PER_CHUNK))
    mask = Mask.from_union([enlarge_to_image(is_inside & ~in_band), *map(Mask.from_positions, chunks)])
    # Noise and texture leave components and holes that are finer than the logits.
    return _remove_small_parts(mask, pad_box(mask.box, 1, image.shape), (2 * _BAND_RADIUS) ** 2 * scales.prod())


def _fit_coefficients(colours: Floats, values: Floats, radius: int) -> Floats:
    """Return (H, W, 4): the three slopes and the offset of the local affine fit of `values` (H, W) to `colours`."""

    def average(plane: Array) -> Array:
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    planes = cv2.split(colours)
    means, mean_value = [average(plane) for plane in planes], average(values)
    covariances = [average(plane * values) - mean * mean_value for plane, mean in zip(planes, means, strict=True)]
    rr, rg, rb, gg, gb, bb = (
        average(planes[i] * planes[j]) - means[i] * means[j] + _REGULARIZATION * (i == j)
        for i in range(3)
        for j in range(i, 3)
    )
    # Gaussian elimination of the symmetric positive definite 3 × 3 system at each pixel.
    green_factor, blue_factor = rg / rr, rb / rr
    gg, gb, bb = gg - green_factor * rg, gb - green_factor * rb, bb - blue_factor * rb
    green_target = covariances[1] - green_factor * covariances[0]
    blue = (covariances[2] - blue_factor * covariances[0] - gb / gg * green_target) / (bb - gb / gg * gb)
    green = (green_target - gb * blue) / gg
    red = covariances[0] / rr - green_factor * green - blue_factor * blue
    offset = mean_value - red * means[0] - green * means[1] - blue * means[2]
    return average(cv2.merge([red, green, blue, offset]))


def _evaluate_coefficients(coefficients: Array, colours: Array) -> Array:
    return sum((coefficients[..., channel] * colours[..., channel] for channel in range(3)), coefficients[..., 3])


def _remove_small_parts(mask: Mask, box: Box, max_area: float) -> Mask:
    """Return `mask` without the components, and the gaps within `box`, of at most `max_area` pixels."""
    gaps = create_box_mask(box) - mask
    mask |= find_new_specks(EMPTY_MASK, gaps, max_area=max_area)
    return mask - find_new_specks(EMPTY_MASK, mask, max_area=max_area) or mask
