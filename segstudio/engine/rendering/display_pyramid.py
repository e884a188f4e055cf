"""Conversion of an image to 8-bit sRGB for display, and its resolution pyramid."""

import math
from dataclasses import replace

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bytes
from segstudio.core.display_settings import DisplaySettings
from segstudio.core.image import Image
from segstudio.engine.features.intensity import convert_to_rgb, normalize_to_uint8
from segstudio.engine.rendering.image_adjustment import NO_ADJUSTMENT, ImageAdjustment
from segstudio.engine.rendering.viewport import Viewport
from segstudio.engine.runtime.blas_threads import one_blas_thread
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

_COARSEST_LEVEL_SIZE = 128
_MIN_NEAREST_ZOOM = 3
_SAMPLES_PER_PIXEL = 8


def compute_display_colours(image: Image, context: RunContext, display: DisplaySettings | None = None) -> Bytes:
    """Return `image` as (H, W, 3) RGB bytes, using `display`.

    Channels are tinted and summed. Invalid pixels show a chequerboard. Without `display`, the tints ignore the channel
    names, so that renaming a channel changes no model's input.
    """
    display = display or DisplaySettings.from_image(image, uses_channel_names=False)
    values = normalize_to_uint8(
        replace(image, known_range=display.intensity_range) if display.intensity_range else image, context
    )
    values = ~values if image.is_display_inverted else values
    if (weights := display.mixing_matrix).shape == (3, 3) and np.array_equal(weights, np.eye(3)):
        colours = values
    elif weights.shape == (1, 3) and (weights == 1).all():
        colours = convert_to_rgb(values)
    else:
        colours = np.empty((*image.shape, 3), np.uint8)

        @one_blas_thread
        def mix_channels(rows: slice) -> None:
            mixed = values[rows].reshape(-1, image.channel_count).astype(np.float32) @ weights
            colours[rows] = cv2.convertScaleAbs(mixed).reshape(-1, image.width, 3)

        context.map(mix_channels, split_into_row_chunks(*image.shape))
    if image.valid is None:
        return colours
    square_size = max(max(image.shape) // 80, 1)
    rows, columns = (np.arange(length) // square_size % 2 == 1 for length in image.shape)
    chequerboard = np.where(rows[:, None] ^ columns, np.uint8(150), np.uint8(120))
    return np.where(image.valid[..., None], colours, chequerboard[..., None])


def create_thumbnail(image: Image, max_size: int, context: RunContext) -> Bytes:
    """Return `image` as RGBA bytes, with at most `max_size` pixels along its longer side."""
    size = [max(round(length * min(max_size / max(image.shape), 1)), 1) for length in image.shape[::-1]]
    step = max(max(image.shape) // (_SAMPLES_PER_PIXEL * max_size), 1)
    colours = compute_display_colours(image.crop(np.s_[::step, ::step]), context, DisplaySettings.from_image(image))
    reduced = cv2.resize(colours, size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(reduced, cv2.COLOR_RGB2RGBA), np.uint8)


class DisplayPyramid:
    """An image's display colours at successively halved resolutions.

    Rendering time depends on the size of the viewport, not on the size of the image.
    """

    def __init__(self, image: Image, context: RunContext, display: DisplaySettings | None = None) -> None:
        self.display = display or DisplaySettings.from_image(image)
        self.colours = compute_display_colours(image, context, self.display)
        self._levels: list[Array] = []
        """The reduced levels as packed ARGB, which OpenCV resamples twice as fast as three channels."""
        level: Array = self.colours
        while min(level.shape[:2]) > 1 and max(level.shape[:2]) > _COARSEST_LEVEL_SIZE:
            context.check_cancelled()
            level = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            self._levels.append(pack_argb(level))
        self._cache: tuple[Viewport, Array, ImageAdjustment, Array] | None = None
        """The latest viewport with its pixels, and the latest adjustment with its result."""

    def render_viewport(self, viewport: Viewport, adjustment: ImageAdjustment = NO_ADJUSTMENT) -> Array:
        """Return the image in `viewport`, after `adjustment`, as (height, width) packed 0xAARRGGBB.

        The latest result is cached, because every pane requests the same viewport.
        """
        cached = self._cache
        if cached is None or cached[0] != viewport:
            if level := min(choose_level(viewport.zoom), len(self._levels)):
                pixels = resample_argb(self._levels[level - 1], viewport.convert_to_level(0, 0, 2**level))
            else:
                pixels = render_colours(self.colours, viewport)
            cached = viewport, pixels, NO_ADJUSTMENT, pixels
        if cached[2] != adjustment:
            cached = viewport, cached[1], adjustment, adjustment.adjust_pixels(cached[1])
        self._cache = cached
        return cached[3]


def choose_level(zoom: float) -> int:
    """Return how many times the resolution is halved for display at `zoom`."""
    return max(math.floor(0.3 - math.log2(zoom)), 0)


def render_colours(colours: Array, viewport: Viewport) -> Array:
    """Return `viewport` of the full-resolution RGB bytes `colours` as packed ARGB, with sharp pixels at a high zoom."""
    if viewport.zoom < _MIN_NEAREST_ZOOM and viewport.zoom != 1:
        return pack_argb(resample_colours(colours, viewport))
    rows, columns = viewport.compute_sample_grid(colours.shape[:2])
    crop = pack_argb(colours[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    if viewport.zoom == 1 and crop.shape == (len(rows), len(columns)):
        return crop
    return crop.take(columns - columns[0], axis=1).take(rows - rows[0], axis=0)


def resample_colours(colours: Array, viewport: Viewport) -> Array:
    """Return `viewport` of the (H, W, 3 or 4) bytes `colours` with the same channels, by bilinear interpolation."""
    step = 1 / viewport.zoom
    x, y = (start + step / 2 - 0.5 for start in (viewport.x, viewport.y))
    left = min(max(int(x), 0), colours.shape[1] - 1)
    top = min(max(int(y), 0), colours.shape[0] - 1)
    crop = colours[top : top + int(viewport.height * step) + 3, left : left + int(viewport.width * step) + 3]
    return cv2.warpAffine(
        crop,
        np.array([[step, 0, x - left], [0, step, y - top]]),
        (viewport.width, viewport.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def resample_argb(pixels: Array, viewport: Viewport) -> Array:
    """Like `resample_colours`, for (H, W) packed ARGB `pixels`."""
    return resample_colours(pixels[..., None].view(np.uint8), viewport).view("<u4")[..., 0]


def pack_argb(colours: Array) -> Array:
    """Return the (H, W, 3) RGB bytes `colours` as (H, W) opaque 0xAARRGGBB values."""
    return cv2.cvtColor(colours, cv2.COLOR_RGB2BGRA).view("<u4")[..., 0]


def unpack_argb(pixels: Array) -> Array:
    """Return the (H, W) 0xAARRGGBB values `pixels` as (H, W, 3) RGB bytes."""
    return cv2.cvtColor(pixels[..., None].view(np.uint8), cv2.COLOR_BGRA2RGB)
