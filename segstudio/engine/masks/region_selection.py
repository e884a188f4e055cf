"""Choosing the regions of a slide to read for its objects, and the objects in a region."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segstudio.core.annotation import Annotation
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.slide import Plane, PlaneRegion
from segstudio.engine.masks.boxes import get_full_box
from segstudio.engine.masks.region_mapping import convert_mask_to_region

BoxF = tuple[float, float, float, float]
"""(left, top, right, bottom), which may be fractional and may extend beyond the plane."""


class RegionImage(NamedTuple):
    """The pixels `image` of `region` in `plane`. For an ordinary image, `image` is `plane`."""

    plane: Plane
    region: PlaneRegion
    image: Image

    @classmethod
    def from_image(cls, image: Image) -> RegionImage:
        return cls(image, PlaneRegion(get_full_box(image.shape), 1), image)

    @property
    def is_whole_plane(self) -> bool:
        return self.image is self.plane


def enclose_box(box: BoxF, shape: tuple[int, int], factor: int, min_side: float = 0) -> PlaneRegion:
    """Return the region at `factor` that covers the part of `box` in a plane of `shape`.

    A side below `min_side` full-resolution pixels is extended to that, as far as the plane allows.
    """
    ranges = []
    for start, stop, length in ((box[0], box[2], shape[1]), (box[1], box[3], shape[0])):
        start, stop = max(start, 0), min(stop, length)
        side = min(max(stop - start, min_side, 1), length)
        start = min(max((start + stop - side) / 2, 0), length - side)
        ranges.append((int(start // factor) * factor, min(math.ceil((start + side) / factor) * factor, length)))
    (left, right), (top, bottom) = ranges
    return PlaneRegion((left, top, right, bottom), factor)


def iterate_covering_regions(
    masks: Sequence[Mask], shape: tuple[int, int], factor: int, side: int
) -> Iterator[PlaneRegion]:
    """Yield square regions of `side` reduced pixels, each centred on the last of `masks` that no earlier one covers.

    A mask counts as covered if the centre of its box is in the middle 80% of a region.
    """
    boxes = MaskBatch.from_masks(masks).boxes if masks else np.empty((0, 4))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    while len(centres):
        x, y = centres[-1].tolist()
        yield enclose_box((x, y, x, y), shape, factor, side * factor)
        centres = centres[np.abs(centres - (x, y)).max(axis=1) > 0.4 * side * factor]


def convert_annotation_to_region(annotation: Annotation, region: PlaneRegion) -> Annotation:
    """Return the objects of `annotation` that cover a pixel of `region`, with their masks in its coordinates."""
    return Annotation(
        tuple(
            record._replace(mask=mask)
            for record in annotation.find_objects_in_box(region.box)
            if (mask := convert_mask_to_region(record.mask, region))
        )
    )


def describe_region(region: PlaneRegion) -> str:
    """Return the size and the resolution of `region`, such as "2,048 × 1,024 px at 1:2 resolution"."""
    (left, top, right, bottom), factor = region
    return f"{right - left:,} × {bottom - top:,} px at {f'1:{factor}' if factor > 1 else 'full'} resolution"
