"""Drawing an image's objects on its thumbnail."""

import cv2
import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.arrays import Array, Bytes
from segstudio.engine.rendering.mask_stack import MaskStack

# More opaque than on the canvas: at this size an object has no visible outline.
_FILL_ALPHA = 170
_SUPERSAMPLING_FACTOR = 3


def draw_thumbnail_objects(thumbnail: Bytes, shape: tuple[int, int], annotation: Annotation, colours: Array) -> Bytes:
    """Return a copy of `thumbnail`, the RGBA reduction of an image of `shape`, with `annotation` drawn anti-aliased.

    `colours` has the 0xRRGGBB colour of each object.
    """
    height, width = thumbnail.shape[:2]
    rows, columns = (
        ((np.arange(sample_count) + 0.5) * (length / sample_count)).astype(np.int32)
        for length, sample_count in zip(shape, _SUPERSAMPLING_FACTOR * np.array([height, width]), strict=True)
    )
    order = annotation.drawing_order
    labels = np.zeros((len(rows), len(columns)), np.int32)
    MaskStack([annotation.objects[index].mask for index in order.tolist()], order + 1).draw_labels(
        rows, columns, labels
    )
    premultiplied_colours = np.zeros((len(colours) + 1, 4), np.float32)
    premultiplied_colours[1:, :3] = (colours[:, None] >> np.array([16, 8, 0]) & 255) * (_FILL_ALPHA / 255)
    premultiplied_colours[1:, 3] = _FILL_ALPHA
    overlay = cv2.resize(premultiplied_colours[labels], (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(np.rint(overlay + thumbnail * (1 - overlay[..., 3:] / 255)), np.uint8)
