"""One display range for all planes of a stack."""

from collections.abc import Iterable

from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange

_MAX_SAMPLE_COUNT = 5
_MAX_SAMPLED_PIXELS = 40_000_000


def select_sample_indices(plane_count: int, plane_area: int) -> list[int]:
    """Return up to five evenly spaced indices below `plane_count`, and fewer if `plane_area` is large."""
    sample_count = min(_MAX_SAMPLE_COUNT, _MAX_SAMPLED_PIXELS // plane_area, plane_count)
    return [(2 * index + 1) * plane_count // (2 * sample_count) for index in range(sample_count)]


def measure_shared_range(image: Image, other_images: Iterable[Image]) -> IntensityRange | None:
    """Return the range that covers `image` and `other_images`, or None if they differ in dtype or channel count.

    A constant plane contributes nothing.
    """
    ranges = [] if _is_constant(image) else [image.intensity_range]
    for other in other_images:
        if (other.pixels.dtype, other.channel_count) != (image.pixels.dtype, image.channel_count):
            return None
        ranges += [] if _is_constant(other) else [other.intensity_range]
    if not ranges:
        return None
    blacks, whites = zip(*ranges, strict=True)
    return IntensityRange(tuple(map(min, zip(*blacks, strict=True))), tuple(map(max, zip(*whites, strict=True))))


def _is_constant(image: Image) -> bool:
    return bool(image.pixels.min() == image.pixels.max())
