"""Tracking with the published model, on frames whose objects are known."""

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.propagation.tracker import ObjectTracker
from segstudio.engine.runtime.context import RunContext

pytestmark = pytest.mark.usefixtures("model_directory")

COLOURS = {1: (230, 60, 40), 2: (40, 90, 220)}


def create_frame(centres):
    """Return a gravel-like image with a disc at each of `centres`, and the discs' masks by the same keys."""
    pixels = cv2.GaussianBlur(np.random.default_rng(0).integers(40, 200, (200, 300, 3), np.uint8), (0, 0), 1.5)
    ys, xs = np.indices(pixels.shape[:2])
    masks = {}
    for key, (x, y) in centres.items():
        pixels[is_inside := np.hypot(xs - x, ys - y) < 25] = COLOURS[key]
        masks[key] = Mask.from_array(is_inside)
    return segstudio.open_image(pixels), masks


def test_tracker_finds_a_hidden_object_again_and_drops_one_that_leaves():
    first, *frames = map(
        create_frame,
        [{1: (60, 60), 2: (255, 140)}, {1: (80, 70), 2: (285, 140)}, {}, {1: (130, 90)}],
    )
    tracker = ObjectTracker()
    tracker.set_masks(*first, RunContext())
    for image, expected_masks in frames:
        results = tracker.track_objects(image, RunContext())
        assert {key for key, result in results.items() if result.score >= 0.5} == set(expected_masks)
        assert all(results[key].mask.compute_iou(mask) > 0.9 for key, mask in expected_masks.items())
    assert list(tracker.track_ids) == [1]


def test_correction_moves_a_track_to_another_object():
    image, masks = create_frame({1: (60, 60), 2: (255, 140)})
    tracker = ObjectTracker()
    tracker.set_masks(image, {7: masks[1]}, RunContext())
    assert tracker.track_objects(image, RunContext(), excluded_ids=[7]) == {}
    tracker.set_masks(image, {7: masks[2]}, RunContext())
    assert tracker.track_objects(image, RunContext())[7].mask.compute_iou(masks[2]) > 0.9


def test_track_in_stack_does_not_jump_to_similar_neighbour():
    first, neighbour_frame = create_frame({1: (100, 100)}), create_frame({1: (152, 100)})[0]
    tracker = ObjectTracker(is_stack=True)
    tracker.set_masks(*first, RunContext())
    assert [tracker.track_objects(neighbour_frame, RunContext()) for _ in range(2)] == [{}, {}]
    assert not tracker.track_ids
