"""Suggestions on a slide: the resolution that suits its objects, the crops to learn from, and the region to search."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from segstudio.core.errors import ParameterError
from segstudio.core.mask import Box, Mask
from segstudio.core.slide import PlaneRegion, Slide, choose_factor
from segstudio.engine.masks.boxes import get_box_extent
from segstudio.engine.masks.region_mapping import convert_mask_to_plane, convert_mask_to_region
from segstudio.engine.masks.region_selection import (
    BoxF,
    enclose_box,
    iterate_covering_regions,
)
from segstudio.engine.suggestion.types import LabelledImage, Suggestion

_MAX_OBJECT_SIZE = 64
"""A slide is reduced until the square root of its typical object's area is at most this many pixels."""
_OBJECTS_PER_CROP_SIDE, _MIN_CROP_SIDE = 13, 96
"""A crop is one tile of the suggestion engine."""
_MAX_OBJECTS_PER_SIDE, _MAX_SEARCH_SIDE = 128, 3072
"""Limits on the square root of a searched region's area, in typical objects and in its pixels."""
_UNSCALED_SEARCH_SIDE = 2048
_UNLABELLED_WEIGHT = 0.2


class ViewTooLargeError(ParameterError):
    """The visible area of a slide is too large to search at the resolution of its objects."""


class SlideScale(NamedTuple):
    """The reduction `factor` of a slide, at which the square root of a typical object's area is `object_size` px."""

    factor: int
    object_size: float

    @classmethod
    def from_masks(cls, masks: Sequence[Mask], reference_masks: Sequence[Mask] = ()) -> SlideScale:
        """Return the scale for the slide's `masks`. It matches their size to that of any `reference_masks`."""
        size = _compute_typical_size(masks)
        max_size = math.sqrt(2) * _compute_typical_size(reference_masks) if reference_masks else _MAX_OBJECT_SIZE
        factor = choose_factor(size, max_size)
        return cls(factor, size / factor)

    @property
    def crop_side(self) -> int:
        """The side of a training crop, in reduced pixels."""
        return int(min(max(_OBJECTS_PER_CROP_SIDE * self.object_size, _MIN_CROP_SIDE), _MAX_SEARCH_SIDE))


def choose_search_region(visible_box: BoxF, shape: tuple[int, int], scale: SlideScale | None) -> PlaneRegion:
    """Return the region to search for `visible_box` of a slide of `shape`. Without `scale`, the view sets the factor.

    Raise ViewTooLargeError if it would hold too many objects or pixels.
    """
    box = enclose_box(visible_box, shape, 1).box
    if scale is None:
        return enclose_box(box, shape, choose_factor(get_box_extent(box), _UNSCALED_SEARCH_SIDE), _MIN_CROP_SIDE)
    max_side = min(max(_MAX_OBJECTS_PER_SIDE * scale.object_size, 4 * _MIN_CROP_SIDE), _MAX_SEARCH_SIDE)
    if (ratio := math.sqrt((box[2] - box[0]) * (box[3] - box[1])) / scale.factor / max_side) > 1:
        raise ViewTooLargeError(
            f"The visible area is too large for objects of this size. Zoom in {math.ceil(ratio)} times, and try again."
        )
    # The margin completes the objects that the view cuts.
    margin = 2 * scale.object_size * scale.factor
    padded_box = box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin
    return enclose_box(padded_box, shape, scale.factor, scale.crop_side * scale.factor)


def list_labelled_crops(
    slide: Slide,
    scale: SlideScale,
    masks: Sequence[Mask],
    class_ids: Sequence[int],
    negative_masks: Sequence[Mask],
    is_complete: bool,
    max_count: int,
) -> list[LabelledImage]:
    """Return at most `max_count` crops of `slide`: around the newest object of each class, then the other labels."""
    newest_masks = dict(zip(class_ids, masks, strict=True)).values()
    anchors = [*negative_masks, *masks, *negative_masks[-1:], *newest_masks]
    crops = []
    for region in islice(iterate_covering_regions(anchors, slide.shape, scale.factor, scale.crop_side), max_count):
        converted = [convert_mask_to_region(mask, region) for mask in masks]
        crops.append(
            LabelledImage(
                f"{slide.content_hash}{slide.stamp}{region}",
                region.shape,
                partial(slide.read_region, region),
                list(filter(None, converted)),
                [class_id for class_id, mask in zip(class_ids, converted, strict=True) if mask],
                list(filter(None, (convert_mask_to_region(mask, region) for mask in negative_masks))),
                is_complete,
                _UNLABELLED_WEIGHT,
                scale.factor,
            )
        )
    return crops


def convert_suggestions_to_plane(
    suggestions: Iterable[Suggestion], region: PlaneRegion, shape: tuple[int, int]
) -> list[Suggestion]:
    """Return the `suggestions` of `region` in the pixels of a slide of `shape`, without those that the region cuts."""
    converted = (item._replace(mask=convert_mask_to_plane(item.mask, region)) for item in suggestions)
    return [item for item in converted if item.mask and not _is_cut(item.mask.box, region.box, shape)]


def _is_cut(box: Box, region_box: Box, shape: tuple[int, int]) -> bool:
    """Return whether `box` touches a side of `region_box` that is not a side of the plane of `shape`."""
    return any(
        side == region_side != plane_side
        for side, region_side, plane_side in zip(box, region_box, (0, 0, shape[1], shape[0]), strict=True)
    )


def _compute_typical_size(masks: Sequence[Mask]) -> float:
    return float(np.median(np.sqrt([mask.area for mask in masks])))
