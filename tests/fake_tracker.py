"""A tracker that follows bright blobs, and a stack for it, so that tests need no model."""

from typing import ClassVar

import cv2
import numpy as np
import tifffile

from segstudio.core.mask import Mask
from segstudio.engine.propagation.tracker import TrackedMask

FRAME_SHAPE = 90, 160


class FakeTracker:
    """Moves each mask to the blob that it overlaps most, and drops it if there is none.

    The score is 1 less 0.01 for each frame since the track's label, which shows the label that a result came from.
    """

    tracked_planes: ClassVar[list[int]] = []
    is_stack = None

    def __init__(self, is_stack=False):
        FakeTracker.is_stack = is_stack
        self.masks, self._ages = {}, {}

    @property
    def track_ids(self):
        return self.masks.keys()

    def set_masks(self, image, masks, context):
        self.masks |= masks
        self._ages |= dict.fromkeys(masks, 0)

    def track_objects(self, image, context, excluded_ids=()):
        self.tracked_planes.append(image.plane)
        pixels = np.atleast_3d(image.pixels)[..., 0]
        count, labels = cv2.connectedComponents((pixels > pixels.max() / 2).view(np.uint8))
        blobs, results = [Mask.from_array(labels == label) for label in range(1, count)], {}
        for track_id in self.masks.keys() - set(excluded_ids):
            previous = self.masks.pop(track_id)
            if (blob := max(blobs, key=previous.compute_iou, default=None)) and blob & previous:
                self.masks[track_id], self._ages[track_id] = blob, self._ages[track_id] + 1
                results[track_id] = TrackedMask(blob, 1 - self._ages[track_id] / 100)
        return results


def install_fake_tracker(monkeypatch):
    """Replace the tracker, and empty its models so that nothing is downloaded."""
    monkeypatch.setattr("segstudio.engine.propagation.tracker.ObjectTracker", FakeTracker)
    monkeypatch.setattr("segstudio.engine.propagation.tracker.PROPAGATION_MODELS", ())
    monkeypatch.setattr(FakeTracker, "tracked_planes", [])


def create_square(index, row=0):
    """Return the mask on frame `index` of the square in `row` (0 or 1), which moves right by 6 pixels a frame."""
    pixels = np.zeros(FRAME_SHAPE, bool)
    pixels[10 + 45 * row : 30 + 45 * row, 10 + 6 * index : 30 + 6 * index] = True
    return pixels


def create_frames(frame_count=8):
    return np.array([create_square(index) | create_square(index, 1) for index in range(frame_count)]) * np.uint8(255)


def write_stack(path, frames, axes="ZYX"):
    tifffile.imwrite(path, frames, imagej=True, metadata={"axes": axes})
