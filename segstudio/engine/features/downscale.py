"""Downscaled copies of an image."""

import cv2
import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.image import Image
from segstudio.engine.features.intensity import cache_srgb_conversion, normalize_intensity, split_into_intensity_chunks
from segstudio.engine.features.quantization import estimate_quantization_step
from segstudio.engine.runtime.context import RunContext


def compute_downscaled_shape(image: Image, area: float) -> tuple[int, int]:
    """Return the shape of `image`, scaled down to about `area` pixels if it has more."""
    area = min(area, image.area)
    short_side, long_side = sorted(image.shape)
    new_short_side = max(round(short_side * (area / image.area) ** 0.5), 1)
    new_long_side = min(max(round(area / new_short_side), 1), long_side)
    return (new_short_side, new_long_side) if image.height <= image.width else (new_long_side, new_short_side)


def downscale_image(image: Image, shape: tuple[int, int], context: RunContext) -> Image:
    """Return `image` downscaled to `shape`, cached in `context`, or `image` itself if it has that shape."""
    if shape == image.shape:
        return image
    return context.get_or_compute(
        ("reduced", image, shape),
        lambda: _compute_downscaled_image(image, shape, context),
        lambda copy: copy.pixels.nbytes,
    )


def _compute_downscaled_image(image: Image, shape: tuple[int, int], context: RunContext) -> Image:
    """Return an image of `shape` whose pixels are the mean normalised intensities of the valid pixels they cover."""
    height, width = shape
    resized_rows = np.empty((image.height, width, image.channel_count + (image.valid is not None)), np.float32)

    def resize_rows(rows: slice) -> None:
        values = normalize_intensity(image, rows)
        if image.valid is not None:
            values = np.dstack([values, image.valid[rows]])
        resized_rows[rows] = _resize_by_area(values, len(values), width)

    cache_srgb_conversion(image, context.create_subcontext(0, 0))
    context.map(resize_rows, split_into_intensity_chunks(image))
    pixels = _resize_by_area(resized_rows, height, width)
    valid = None
    if image.valid is not None:
        coverage = pixels[..., -1:]
        valid = coverage[..., 0] > 0
        pixels = np.divide(pixels[..., :-1], np.where(coverage > 0, coverage, 1), dtype=np.float32)
    quantization_step = estimate_quantization_step(image)
    return Image(
        pixels.clip(0, 255),
        valid,
        image.separate_channels,
        is_normalized=True,
        known_quantization_step=quantization_step,
        stored_channel_names=image.stored_channel_names,
        frame_link=image.frame_link and image.frame_link.resize(shape),
    )


def _resize_by_area(values: Floats, height: int, width: int) -> Floats:
    """Resize `values` (H, W, C) by area averaging, in groups of four channels, which is OpenCV's limit."""
    groups = (values[..., start : start + 4] for start in range(0, values.shape[2], 4))
    return np.dstack([cv2.resize(group, (width, height), interpolation=cv2.INTER_AREA) for group in groups])
