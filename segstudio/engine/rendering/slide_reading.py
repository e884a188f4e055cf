"""Reading a region of a slide so that the read can be cancelled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from segstudio.core.image import Image
from segstudio.core.slide import PlaneRegion, Slide

_MAX_STRIP_PIXELS = 2**24
_STRIP_ALIGNMENT = 512


def read_region_in_strips(slide: Slide, region: PlaneRegion, check_cancelled: Callable[[], None]) -> Image:
    """Return `slide.read_region(region)`, calling `check_cancelled` between strips if the file has no small level.

    A reduced region of such a file may need gigapixels to be decoded.
    """
    (left, top, right, bottom), factor = region
    alignment = max(_STRIP_ALIGNMENT, factor)
    strip_height = max(_MAX_STRIP_PIXELS // (right - left) // alignment, 1) * alignment
    if not slide.is_overview_sampled or strip_height >= bottom - top:
        return slide.read_region(region)
    strips = []
    for y in range(top, bottom, strip_height):
        check_cancelled()
        strips.append(slide.read_region(PlaneRegion((left, y, right, min(y + strip_height, bottom)), factor)))
    valid = np.concatenate([np.ones(strip.shape, bool) if strip.valid is None else strip.valid for strip in strips])
    return replace(strips[0], pixels=np.concatenate([strip.pixels for strip in strips]), valid=valid)
