"""A quick measure of the strongest local contrast in a part of an image, for ranking its tiles."""

import cv2
import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask import Box
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.masks.boxes import get_box_slices, pad_box

_PEAK_STEP, _PEAK_RADIUS = 4, 2


def measure_peak_detail(image: Image, core: Box) -> float:
    """Return the largest difference between a block of pixels and its surroundings near `core`, without hot pixels."""
    crop = image.crop(get_box_slices(pad_box(core, _PEAK_STEP * _PEAK_RADIUS, image.shape)))
    size = -(-crop.width // _PEAK_STEP), -(-crop.height // _PEAK_STEP)
    brightness = normalize_intensity(crop, slice(None)) @ np.ones(crop.channel_count, np.float32)
    blocks = cv2.resize(cv2.medianBlur(brightness, 3), size, interpolation=cv2.INTER_AREA)
    window = (2 * _PEAK_RADIUS + 1,) * 2
    detail = np.abs(blocks - cv2.blur(blocks, window))
    if crop.valid is not None:
        invalid_fraction = cv2.resize((~crop.valid).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        detail[cv2.dilate(invalid_fraction, np.ones(window, np.uint8)) > 0] = 0
    return float(detail[_PEAK_RADIUS:-_PEAK_RADIUS, _PEAK_RADIUS:-_PEAK_RADIUS].max(initial=0))
