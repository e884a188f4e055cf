"""The colours of an image as Segment Anything sees them."""

from typing import Any

import cv2
import numpy as np

from segstudio.core.arrays import Bytes
from segstudio.core.image import Image
from segstudio.engine.rendering.display_pyramid import compute_display_colours
from segstudio.engine.runtime.context import RunContext

_INVALID_PIXEL_VALUE = np.uint8(128)


def render_colours(image: Image, index: Any, context: RunContext) -> Bytes:
    """Return the (H, W, 3) display colours at the numpy (rows, columns) `index`, with invalid pixels grey."""
    part = image.crop(index)
    colours = compute_display_colours(part, context.create_subcontext(0, 0))
    return colours if part.valid is None else np.where(part.valid[..., None], colours, _INVALID_PIXEL_VALUE)


def resize_colours(colours: Bytes, width: int, height: int) -> Bytes:
    """Return a resized copy of `colours`. Either no axis is enlarged, or no axis is reduced."""
    is_reduced = width * height < colours.shape[0] * colours.shape[1]
    return np.asarray(
        cv2.resize(colours, (width, height), interpolation=cv2.INTER_AREA if is_reduced else cv2.INTER_CUBIC)
    )
