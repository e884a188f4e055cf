"""Following objects from frame to frame."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from segstudio.core.image import Image
from segstudio.core.mask import EMPTY_MASK, Box, Mask
from segstudio.engine.masks.specks import remove_new_specks
from segstudio.engine.nn.network import sigmoid
from segstudio.engine.propagation.memory import ObjectMemory
from segstudio.engine.propagation.search_area import SearchArea, group_into_crops
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.encoded_crop import EncodedCrop
from segstudio.engine.sam.model import SAM_MODEL

PROPAGATION_MODELS = (SAM_MODEL,)

_MAX_MISS_COUNT = 15
"""An object is dropped after this many consecutive frames without a mask of `_MIN_FOUND_SCORE`."""
_MAX_STACK_MISS_COUNT = 2
"""The same in a stack, where nothing occludes an object. One miss allows for a damaged slice."""
_MIN_STACK_OVERLAP = 0.1
"""In a stack, the fraction of the smaller mask that two consecutive masks of a track must share."""
_MIN_SCORE, _MIN_FOUND_SCORE = 0.1, 0.5
_SCORE_WEIGHTS = -8.0, 10.0, 0.5, -1.5
"""Of a constant, the predicted IoU, the presence logit, and whether the object was missed on the previous frame."""


class TrackedMask(NamedTuple):
    """An object's `mask` on one frame, which is worth accepting from a `score` of 0.5."""

    mask: Mask
    score: float


@dataclass
class _Track:
    mask: Mask
    """The mask of the object when it was last found."""
    miss_count: int = 0
    memory: ObjectMemory = field(default_factory=ObjectMemory)


class ObjectTracker:
    """Follows objects through consecutive frames, in one direction.

    With `is_stack`, the frames are slices of solids, so a mask that does not continue the previous one is a neighbour.
    Its methods raise ModelError if Segment Anything is missing or damaged; nothing is downloaded.
    """

    def __init__(self, is_stack: bool = False) -> None:
        self._is_stack = is_stack
        self._max_miss_count = _MAX_STACK_MISS_COUNT if is_stack else _MAX_MISS_COUNT
        self._tracks: dict[int, _Track] = {}
        self._frame_index = 0

    @property
    def track_ids(self) -> Collection[int]:
        """The objects that are still followed."""
        return self._tracks.keys()

    def set_masks(self, image: Image, masks: Mapping[int, Mask], context: RunContext) -> None:
        """Start or correct the tracks whose ids are the keys of `masks`, on the current frame `image`."""
        areas = {key: SearchArea.from_object_box(mask.box, image.shape) for key, mask in masks.items() if mask}
        for track_id, crop in _encode_crops(image, areas, context):
            mask = masks[track_id]
            track = self._tracks.setdefault(track_id, _Track(mask))
            track.mask, track.miss_count = mask, 0
            track.memory.add_label(self._frame_index, crop, areas[track_id].box, mask, context)

    def track_objects(
        self, image: Image, context: RunContext, excluded_ids: Collection[int] = ()
    ) -> dict[int, TrackedMask]:
        """Advance to the frame `image`, and return the visible objects by track id, except `excluded_ids`.

        Where two masks overlap, the one with the higher score keeps the pixels.
        """
        self._frame_index += 1
        areas = {
            track_id: SearchArea.from_object_box(track.mask.box, image.shape, 1 + track.miss_count)
            for track_id, track in self._tracks.items()
            if track_id not in excluded_ids
        }
        estimates = {
            key: self._follow_track(key, crop, areas[key], context)
            for key, crop in _encode_crops(image, areas, context)
        }
        results, occupied = {}, EMPTY_MASK
        for track_id in sorted(estimates, key=lambda key: -estimates[key].score):
            mask, score = estimates[track_id]
            if score >= _MIN_SCORE and (mask := remove_new_specks(EMPTY_MASK, mask - occupied)):
                occupied |= mask
                results[track_id] = TrackedMask(mask, score)
            track = self._tracks[track_id]
            if track.miss_count >= self._max_miss_count or (not mask and _touches_edge(track.mask.box, image.shape)):
                del self._tracks[track_id]
        return results

    def _follow_track(self, track_id: int, crop: EncodedCrop, area: SearchArea, context: RunContext) -> TrackedMask:
        """Return the mask of `track_id` in `area`, which may be empty.

        Only a confident mask moves the track and is remembered, so that a track does not drift to another object.
        """
        track = self._tracks[track_id]
        estimate = track.memory.estimate_mask(self._frame_index, crop, area.box, context)
        mask = crop.box.create_mask(estimate.logits) if estimate.presence_logit > 0 else EMPTY_MASK
        min_shared_area = _MIN_STACK_OVERLAP * min(mask.area, track.mask.area)
        if self._is_stack and mask.compute_intersection_area(track.mask) < min_shared_area:
            mask = EMPTY_MASK
        cues = 1, estimate.predicted_iou, estimate.presence_logit, track.miss_count > 0
        score = float(sigmoid(np.dot(_SCORE_WEIGHTS, cues))) if mask else 0
        if score < _MIN_FOUND_SCORE:
            track.miss_count += 1
        else:
            track.mask, track.miss_count = mask, 0
            track.memory.add_estimate(self._frame_index, crop, area.box, estimate, context)
        return TrackedMask(mask, score)


def _encode_crops(
    image: Image, areas: Mapping[int, SearchArea], context: RunContext
) -> Iterator[tuple[int, EncodedCrop]]:
    """Yield each key of `areas` with an encoded crop of `image` that contains its area."""
    for box, track_ids in group_into_crops(areas, image.shape).items():
        crop = EncodedCrop.from_image(image, box, None, context.create_subcontext(0, 0))
        yield from ((track_id, crop) for track_id in track_ids)


def _touches_edge(box: Box, shape: tuple[int, int]) -> bool:
    return min(box[0], box[1], shape[1] - box[2], shape[0] - box[3]) <= 0
