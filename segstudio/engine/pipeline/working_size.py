"""The size at which a method works, and whether a run at that size fits in memory."""

from typing import Any

from segstudio.core.errors import SegStudioError
from segstudio.core.image import Image
from segstudio.engine.features.downscale import compute_downscaled_shape
from segstudio.engine.pipeline.method import CommonParams, Method

TILED_BYTES_PER_PIXEL = 8
"""The memory of a tiled method for each pixel of the image, apart from its tiles: the labels and a reduced copy."""

# Reducing the area by less than this ratio saves less time than edge snapping costs.
_MIN_REDUCTION_RATIO = 1.5
_SNAP_BYTES_PER_PIXEL = 10
_MAX_UNCHECKED_BYTES = 64 * 2**20
_MAX_AUTO_FEATURE_BYTES = 512 * 2**20


def compute_working_shape(image: Image, method: Method[Any], params: CommonParams) -> tuple[int, int]:
    """Return the (height, width) at which `method` runs on `image`. Raise SegStudioError if memory is insufficient."""
    # Features may be held twice, as they are and as unit vectors.
    feature_bytes = 8 * params.count_features(image)
    area = float(image.area)
    estimate = method.estimate_resources(params)
    if estimate.is_tiled:
        # Memory is bounded apart from the labels, so only an explicit number of megapixels reduces the image.
        area = area if isinstance(params.resolution, str) else min(area, params.resolution * 1e6)
        check_memory(image, method, area, TILED_BYTES_PER_PIXEL)
        return compute_downscaled_shape(image, area)
    if params.resolution == "auto":
        max_area = min(estimate.auto_megapixels * 1e6, _MAX_AUTO_FEATURE_BYTES / feature_bytes)
        area = max_area if area > _MIN_REDUCTION_RATIO * max_area else area
    elif not isinstance(params.resolution, str):
        area = min(area, params.resolution * 1e6)
    check_memory(image, method, area, estimate.bytes_per_pixel + feature_bytes)
    return compute_downscaled_shape(image, area)


def check_memory(image: Image, method: Method[Any], area: float, bytes_per_pixel: float) -> None:
    """Raise SegStudioError, with a resolution that fits, if a run on `area` pixels exceeds the available memory."""
    snapping_bytes = image.area * _SNAP_BYTES_PER_PIXEL
    required_bytes = area * bytes_per_pixel + (snapping_bytes if area < image.area else 0)
    if required_bytes <= _MAX_UNCHECKED_BYTES:
        return
    import psutil

    available_bytes = psutil.virtual_memory().available
    if required_bytes <= available_bytes:
        return
    max_megapixels = 0.8 * (available_bytes - snapping_bytes) / bytes_per_pixel / 1e6
    remedy = (
        f"Set resolution to {max_megapixels:.2g} megapixels or less"
        if max_megapixels >= 0.01
        else "Close other programs"
    )
    raise SegStudioError(
        f"{method.name} at {area / 1e6:.3g} megapixels needs about {required_bytes / 2**30:.1f} GiB of memory, and "
        f"{available_bytes / 2**30:.1f} GiB is free. {remedy}."
    )
