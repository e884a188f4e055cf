"""A box of an image, scaled down so that work on its pixels has a bounded cost."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Array, Bools, Floats
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.cutout.prompts import StrokePrompt
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.masks.boxes import get_box_area, get_box_slices, map_points_between_boxes, pad_box, resample_mask
from segstudio.engine.runtime.context import RunContext

_MAX_PIXELS = 200**2


class ScaledCrop(NamedTuple):
    """A box of an image, with a pixel grid of its own that has at most about 200 × 200 pixels."""

    box: Box
    """In image pixels."""
    scaled_box: Box
    """The same area in the crop's own pixels, from the origin."""

    @classmethod
    def from_box(cls, box: Box, margin: int, image_shape: tuple[int, int], max_area: int = _MAX_PIXELS) -> ScaledCrop:
        """Return the crop of `box` padded by `margin` pixels, within an image of `image_shape`.

        It is scaled down to about `max_area` pixels.
        """
        left, top, right, bottom = box = pad_box(box, margin, image_shape)
        zoom = min((max_area / get_box_area(box)) ** 0.5, 1)
        return cls(box, (0, 0, max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)))

    @property
    def scale(self) -> float:
        """Image pixels per crop pixel, along one axis."""
        return float((get_box_area(self.box) / get_box_area(self.scaled_box)) ** 0.5)

    def rasterize_mask(self, mask: Mask) -> Bools:
        """Return `mask`, which is in image pixels, as an (H, W) array of the crop's pixels."""
        return resample_mask(mask, self.box, self.scaled_box).to_array(self.scaled_box)

    def rasterize_stroke(self, stroke: StrokePrompt) -> Bools:
        """Return the pixels of `stroke`, at least one pixel wide at any scale."""
        pixels = self.rasterize_mask(stroke.mask)
        vertices = np.floor(
            map_points_between_boxes(np.add([*stroke.points, stroke.points[-1]], 0.5), self.box, self.scaled_box)
        )
        cv2.polylines(pixels.view(np.uint8), [vertices.astype(np.int32)], False, 1)
        return pixels

    def create_mask(self, pixels: Bools) -> Mask:
        """Return the crop's `pixels` as a mask in the image."""
        return resample_mask(Mask.from_array(pixels), self.scaled_box, self.box)

    def compute_colours(self, image: Image, context: RunContext) -> Floats:
        """Return (H, W, C) Lab colours, with at most three channels."""
        # Sampling at about twice the crop's resolution bounds the cost, and leaves some noise to average out.
        step = max(int(self.scale / 2), 1)
        (rows, columns) = get_box_slices(self.box)
        part = image.crop((slice(rows.start, rows.stop, step), slice(columns.start, columns.stop, step)))
        planes = compute_features(part, "lab", 0, 0, context.create_subcontext(0, 0))
        colours = np.dstack([cv2.resize(plane, self.scaled_box[2:], interpolation=cv2.INTER_AREA) for plane in planes])
        if len(planes) > 3:
            centred = (colours - colours.mean(axis=(0, 1))).reshape(-1, len(planes))
            principal_axes = np.linalg.eigh(centred.T @ centred)[1][:, -3:]
            colours = colours @ principal_axes
        return colours.astype(np.float32)


def compute_distances(targets: Bools) -> Array:
    """Return each pixel's distance to the nearest true pixel of `targets`, or 10,000 if there is none."""
    return np.minimum(cv2.distanceTransform((~targets).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5), 1e4)


def compute_depths(region: Bools) -> Array:
    """Return each pixel's distance to the outside of `region`, which includes everything beyond the array."""
    return compute_distances(~np.pad(region, 1))[1:-1, 1:-1]
