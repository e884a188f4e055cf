import cv2
import numpy as np
import pytest
from skimage.measure import label as label_components
from skimage.measure import regionprops

from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.pipeline.label_upscaling import upscale_labels
from segstudio.engine.pipeline.tiling import segment_in_tiles
from segstudio.engine.runtime.context import RunContext


def create_discs(shape, disc_count, max_radius, seed=0):
    """Return the connected components of random overlapping discs."""
    rng, labels = np.random.default_rng(seed), np.zeros(shape, np.int32)
    for label in range(1, disc_count + 1):
        centre = int(rng.integers(shape[1])), int(rng.integers(shape[0]))
        cv2.circle(labels, centre, int(rng.integers(2, max_radius)), label, -1)
    return label_components(labels).astype(np.int32)


def assert_same_objects(partition, expected):
    assert np.array_equal(partition.base > 0, expected > 0)
    assert np.array_equal(np.unique(partition.base[expected > 0]), np.arange(1, partition.count + 1))
    pairs = np.unique(np.stack([partition.base[expected > 0], expected[expected > 0]]), axis=1)
    assert pairs.shape[1] == partition.count == expected.max()


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(("disc_count", "max_radius"), [(150, 8), (30, 25), (8, 70)])
def test_segment_in_tiles_keeps_objects_once_and_whole(disc_count, max_radius, thread_count):
    expected = create_discs((170, 230), disc_count, max_radius)
    boxes = []

    def segment_tile(box):
        boxes.append(box)
        return 3 * label_components(expected[get_box_slices(box)]).astype(np.int32)

    partition = segment_in_tiles(expected.shape, 48, 12, segment_tile, RunContext(thread_count=thread_count))
    assert_same_objects(partition, expected)
    assert max(max(right - left, bottom - top) for left, top, right, bottom in boxes) == 48 + 2 * 12


def test_segment_in_tiles_keeps_one_object_where_tiles_disagree():
    def segment_tile(box):
        labels = np.zeros((40, 80), np.int32)
        # Each tile has the centre in the other's core.
        cv2.circle(labels, (39 if box[0] else 40, 20), 6, 1, -1)
        return labels[get_box_slices(box)]

    partition = segment_in_tiles((40, 80), 40, 16, segment_tile, RunContext())
    assert partition.count == 1
    assert partition.base.sum() == segment_tile((0, 0, 80, 40)).sum()


def test_segment_in_tiles_does_not_copy_single_tile():
    labels = create_discs((50, 60), 5, 8)
    assert np.shares_memory(segment_in_tiles(labels.shape, 50, 10, lambda _: labels, RunContext()).base, labels)
    assert_same_objects(segment_in_tiles(labels.shape, 50, 10, lambda _: 2 * labels, RunContext()), labels)


@pytest.mark.parametrize("factor", [1.5, 4, 9.3])
def test_upscale_labels_gives_smooth_disc(factor):
    def create_disc(side):
        return (np.hypot(*((np.indices((side, side)) + 0.5) / side - 0.49)) < 0.3).astype(np.int32)

    expected = create_disc(round(40 * factor))
    upscaled = upscale_labels(create_disc(40), expected.shape, RunContext())
    nearest = cv2.resize(create_disc(40), expected.shape, interpolation=cv2.INTER_NEAREST_EXACT)
    assert np.count_nonzero(upscaled != expected) < 0.8 * np.count_nonzero(nearest != expected)
    assert regionprops(upscaled)[0].perimeter == pytest.approx(regionprops(expected)[0].perimeter, rel=0.02)


@pytest.mark.parametrize("shape", [(7, 10), (8, 9), (14, 18), (50, 41)])
def test_upscale_labels_preserves_every_label(shape):
    labels = np.arange(63, dtype=np.int32).reshape(7, 9)
    assert np.array_equal(np.unique(upscale_labels(labels, shape, RunContext())), labels.ravel())
