"""Conversion of stored pixel values to normalised intensities: 0 to 255, and in sRGB for colour images."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import cv2
import imagecodecs
import numpy as np

from segstudio.core.arrays import Array, Bytes, Floats, as_read_only
from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.rescaling import rescale_values
from segstudio.engine.features.filters import apply_gaussian_blur, compute_blur_radius
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.thread_pool import split_into_row_chunks

# Creating an ICC transform takes milliseconds per call, so images with a profile use few, large chunks.
_MIN_PROFILE_ROWS = 256
# The direct formula loses precision when `white - black` is under this many epsilons of the larger bound.
_MIN_SPAN_EPSILONS = {np.dtype(np.float32): 2**8, np.dtype(np.float64): 2**28}
# Phone photographs all have an ICC profile, and applying it is slower than most other passes over the pixels.
_srgb_cache: WeakKeyDictionary[Image, Bytes] = WeakKeyDictionary()


def split_into_intensity_chunks(image: Image, min_rows: int = 1) -> list[slice]:
    """Return the row slices in which to call `normalize_intensity` on `image`, aiming for at least `min_rows` rows."""
    return split_into_row_chunks(
        *image.shape, max(min_rows, _MIN_PROFILE_ROWS if _needs_profile(image) and image not in _srgb_cache else 1)
    )


def normalize_intensity(image: Image, rows: slice) -> Floats:
    """Return the normalised intensities (rows, W, C) of the `rows` of `image`, with 0 at invalid pixels."""
    return _convert_rows(image, rows).astype(np.float32, copy=False)


def blur_intensity(image: Image, rows: slice, sigma: float) -> Floats:
    """Return the `rows` of the normalised intensities of `image` after a Gaussian blur of `sigma` pixels."""
    margin = compute_blur_radius(sigma)
    top = max(rows.start - margin, 0)
    blurred = apply_gaussian_blur(_convert_rows(image, slice(top, rows.stop + margin)), sigma)
    return blurred[rows.start - top : rows.stop - top]


def normalize_to_uint8(image: Image, context: RunContext) -> Bytes:
    """Return the normalised intensities (H, W, C) of `image`, rounded to uint8.

    If `image.pixels` needs no conversion, as for an 8-bit sRGB photograph, it is returned without a copy.
    """
    if image.pixels.dtype == np.uint8 and _is_already_normalized(image) and not _needs_profile(image):
        return image.pixels
    if (cached_pixels := _srgb_cache.get(image)) is not None:
        return cached_pixels
    rounded = np.empty(image.pixels.shape, np.uint8)

    def fill_rows(rows: slice) -> None:
        values = _convert_rows(image, rows)
        np.copyto(rounded[rows], values if values.dtype == np.uint8 else np.rint(values), "unsafe")

    context.map(fill_rows, split_into_intensity_chunks(image))
    if _is_srgb_cacheable(image):
        _srgb_cache[image] = rounded = as_read_only(rounded)
    return rounded


def cache_srgb_conversion(image: Image, context: RunContext) -> None:
    """Cache the sRGB conversion of an 8-bit `image` with an ICC profile. Call it before several passes over `image`."""
    if _is_srgb_cacheable(image):
        normalize_to_uint8(image, context)


def get_cached_srgb_image(image: Image) -> Image:
    """Return an image with the normalised intensities of `image` and no profile if they are cached, or else `image`."""
    cached_pixels = _srgb_cache.get(image)
    return image if cached_pixels is None else Image(cached_pixels, image.valid, is_normalized=True)


def _convert_rows(image: Image, rows: slice) -> Array:
    """Return the normalised intensities of `rows` as a new array: uint8 if they need no scaling, otherwise float."""
    if (cached_pixels := _srgb_cache.get(image)) is not None:
        return cached_pixels[rows].copy()
    stored = image.pixels[rows]
    if image.valid is not None:
        stored = np.where(image.valid[rows, :, None], stored, 0)
    scaled = stored.copy() if _is_already_normalized(image) else _rescale_channels(stored, image.intensity_range)
    if _needs_profile(image) and scaled.dtype == np.uint8:
        scaled = _convert_to_srgb(scaled, image.profile)
    elif _needs_profile(image):
        scaled = np.divide(
            _convert_to_srgb(np.rint(scaled * 257).astype(np.uint16), image.profile), 257, dtype=np.float32
        )
    if image.valid is not None:
        scaled[~image.valid[rows]] = 0
    return scaled


def _rescale_channels(stored: Array, intensity_range: IntensityRange) -> Floats:
    """Map `stored` (rows, W, C) from `intensity_range` to [0, 255], clipping the rest."""
    dtype = np.result_type(stored.dtype, np.float32)
    bounds = list(zip(*intensity_range, strict=True))
    if not all(_is_well_conditioned(black, white, dtype) for black, white in bounds):
        channels = [
            rescale_values(stored[..., index], black, white, 255) for index, (black, white) in enumerate(bounds)
        ]
        return np.stack(channels, axis=2, dtype=np.float32)
    # Repeating the range along the row keeps numpy's inner loops long.
    black, white = (np.tile(np.array(bound, np.float64), (stored.shape[1], 1)) for bound in intensity_range)
    with np.errstate(over="ignore"):  # Only values outside the range overflow, and they are clipped.
        shifted: Array = (stored - black.astype(dtype)) / (white / 255 - black / 255).astype(dtype)
    return shifted.clip(0, 255, out=shifted).astype(np.float32, copy=False)


def _is_well_conditioned(black: float, white: float, dtype: np.dtype) -> bool:
    """Return whether `(value - black) / (white / 255 - black / 255)` is finite and accurate in `dtype`."""
    limits = np.finfo(dtype)
    magnitude = max(abs(black), abs(white))
    min_span = max(_MIN_SPAN_EPSILONS[dtype] * float(limits.eps) * magnitude, 255 * float(limits.smallest_normal))
    return magnitude < float(limits.max) / 2 and white - black >= min_span


def convert_to_rgb(pixels: Array) -> Array:
    """Return `pixels` (H, W, 1 or 3) with three channels."""
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] == 1 else pixels


def _is_already_normalized(image: Image) -> bool:
    is_in_range = image.pixels.dtype == np.uint8 or image.is_normalized
    return is_in_range and set(image.intensity_range.black) == {0} and set(image.intensity_range.white) == {255}


def _is_srgb_cacheable(image: Image) -> bool:
    return _needs_profile(image) and image.pixels.dtype == np.uint8 and _is_already_normalized(image)


def _needs_profile(image: Image) -> bool:
    return image.is_rgb and image.profile is not None and _is_distinct_from_srgb(image.profile)


@lru_cache(maxsize=16)
def _is_distinct_from_srgb(profile: bytes) -> bool:
    """Return whether the ICC `profile` changes colours noticeably when they are converted to sRGB.

    It is False for the many variants of sRGB, and for a corrupt or non-RGB profile, which image viewers also ignore.
    """
    colour_grid = (np.indices((6, 6, 6)).reshape(3, 36, 6).transpose(1, 2, 0) * 13107).astype(np.uint16, order="C")
    try:
        return bool(np.abs(_convert_to_srgb(colour_grid, profile).astype(int) - colour_grid).mean() > 128)
    except imagecodecs.CmsError:
        return False


def _convert_to_srgb(colours: Array, profile: bytes | None) -> Array:
    assert profile is not None
    return imagecodecs.cms_transform(
        colours, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )
