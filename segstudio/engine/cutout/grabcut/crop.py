"""The crop of an image in which an object is segmented, at the working resolution of the Gestalt method."""

from dataclasses import replace
from typing import NamedTuple

from segstudio.core.arrays import Bools, Floats, Ints
from segstudio.core.image import Image
from segstudio.core.mask import Box, Mask
from segstudio.engine.cutout.grabcut.patches import Patches, compute_patches
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.features.spaces import compute_features
from segstudio.engine.masks.boxes import (
    contains_box,
    get_box_area,
    get_box_slices,
    get_full_box,
    pad_box,
    resample_mask,
)
from segstudio.engine.methods.gestalt import METHOD, get_grouping
from segstudio.engine.pipeline.working_size import compute_working_shape
from segstudio.engine.runtime.context import RunContext

_MARGIN_FRACTION, _MIN_MARGIN = 0.3, 16
# A crop is reused while its area is at most this multiple of the area of the object's padded box.
_MAX_AREA_RATIO = 6


class PatchCrop(NamedTuple):
    """A box of an image, downscaled and divided into superpixel patches."""

    box: Box
    """In image pixels."""
    patches: Patches
    labels: Ints
    """(H, W): each pixel's patch number from 1, or 0 if the pixel is invalid."""
    colours: Floats
    """(F, H, W): Lab features."""

    @property
    def scaled_box(self) -> Box:
        """The same area as `box` in the crop's own pixels, from the origin."""
        return get_full_box(self.labels.shape)

    def rasterize_mask(self, mask: Mask) -> Bools:
        """Return `mask`, which is in image pixels, as an (H, W) array of the crop's pixels."""
        return resample_mask(mask, self.box, self.scaled_box).to_array(self.scaled_box)

    def create_mask(self, pixels: Bools) -> Mask:
        """Return the crop's `pixels` as a mask in the image."""
        return resample_mask(Mask.from_array(pixels), self.scaled_box, self.box)


def choose_crop_box(object_box: Box, current_box: Box, image_shape: tuple[int, int]) -> Box:
    """Return the box to crop for an object in `object_box`.

    Prefer `current_box`, and then the whole image, whose patches are likely to be cached: either must contain the
    object with a small margin, and not be too large. Otherwise return `object_box` padded.
    """
    margin = round(_MARGIN_FRACTION * get_box_area(object_box) ** 0.5) + _MIN_MARGIN
    padded_box, min_box = pad_box(object_box, margin, image_shape), pad_box(object_box, margin // 5, image_shape)
    candidates = (box for box in (current_box, get_full_box(image_shape)) if contains_box(box, min_box))
    return next(
        (box for box in candidates if get_box_area(box) <= _MAX_AREA_RATIO * get_box_area(padded_box)), padded_box
    )


def compute_patch_crop(image: Image, box: Box, context: RunContext) -> PatchCrop:
    """Return the PatchCrop of `box` in `image`, from `context`'s cache if possible.

    A crop of the whole image reuses the cached grouping of a Gestalt run on it, if there is one.
    """

    def compute_uncached() -> PatchCrop:
        is_full_image = box == get_full_box(image.shape)
        cropped, crop_context = (
            (image, context) if is_full_image else (image.crop(get_box_slices(box)), replace(context, cache=None))
        )
        params = METHOD.resolve_params({}, cropped.area)
        downscaled = downscale_image(cropped, compute_working_shape(cropped, METHOD, params), crop_context)
        colours = compute_features(downscaled, "lab", 0, 0, crop_context)
        return PatchCrop(box, *compute_patches(get_grouping(downscaled, params, crop_context), crop_context), colours)

    return context.get_or_compute(
        ("patch crop", image, box), compute_uncached, lambda crop: crop.labels.nbytes + crop.colours.nbytes
    )
