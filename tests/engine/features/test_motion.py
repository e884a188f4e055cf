"""Optical flow, the feature `motion`, and how an image finds its next frame."""

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

import segstudio
from segstudio.core.errors import ImageError
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.features.motion import compute_flow
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.services.runs.recipe import Recipe
from tests.moving_images import OBJECT_MASK, create_frames, write_frames
from tests.sample_images import load_sample_pixels


def measure_object_flow(image):
    return np.median(compute_flow(image, RunContext())[:, OBJECT_MASK], axis=1)


def write_stack(path, frames, kind):
    if kind == "gif":
        first, *others = map(PIL.Image.fromarray, frames)
        first.save(path, "GIF", save_all=True, append_images=others)
    elif kind == "pages":
        tifffile.imwrite(path, np.stack(frames), photometric="minisblack", metadata=None)
    else:
        tifffile.imwrite(path, np.stack([frames, np.zeros_like(frames)], 1), imagej=True, metadata={"axes": "TZYX"})


@pytest.mark.parametrize(("kind", "plane"), [("gif", 0), ("gif", 1), ("pages", 0), ("TZ", 0), ("TZ", 2)])
def test_flow_follows_time_axis_of_stack(tmp_path, kind, plane):
    write_stack(tmp_path / "stack", create_frames(), kind)
    assert measure_object_flow(segstudio.open_image(tmp_path / "stack", plane)) == pytest.approx((3, 0), abs=0.3)


@pytest.mark.parametrize("index", [0, 1])
def test_flow_follows_numbered_files(tmp_path, index):
    paths = write_frames(tmp_path, names=("9.png", "12.png"))
    assert measure_object_flow(segstudio.open_image(paths[index])) == pytest.approx((3, 0), abs=0.3)


def test_flow_matches_crops_and_downscaled_images():
    first, second = create_frames()
    image, context = segstudio.open_image(first, next_frame=second), RunContext()
    index = np.s_[20:70:2, 31:90]
    assert np.array_equal(compute_flow(image.crop(index), context), compute_flow(image, context)[:, *index])
    assert compute_flow(downscale_image(image, (48, 64), context), context)[0, 24, 32] == pytest.approx(1.5, abs=0.3)


def test_flow_is_none_for_unrelated_photographs():
    cat, coffee = (load_sample_pixels(name, 2)[:140, :200] for name in ("Cat", "Coffee"))
    assert compute_flow(segstudio.open_image(cat, next_frame=coffee), RunContext()) is None


def test_recipe_uses_next_frame_for_motion_and_common_fate():
    recipes = [("grouping", {}), ("grouping", {"factor": "closure"}), ("mrf", {"features": "lab+motion"}), ("mrf", {})]
    assert [Recipe(*arguments).uses_next_frame for arguments in recipes] == [True, False, True, False]


def test_flow_uses_selected_channels():
    pixels = [np.dstack(pair) for pair in zip(create_frames(), create_frames(-3), strict=True)]
    image = segstudio.open_image(pixels[0], next_frame=pixels[1])
    assert measure_object_flow(image.select_channels([2])) == pytest.approx((-3, 0), abs=0.3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (70, 2)])
def test_motion_is_zero_for_static_frames_of_any_shape(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.abs(segstudio.features(segstudio.open_image(pixels, next_frame=pixels), "motion")).max() < 1


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if "features" in method.parameters])
def test_motion_separates_camouflaged_object(method):
    first, second = create_frames()
    labels = segstudio.segment(segstudio.open_image(first, next_frame=second), method, features="motion").labels
    assert labels[48, 64] not in labels[:8]


def test_motion_ignores_camera_translation():
    first, second = create_frames()
    image = segstudio.open_image(first, next_frame=np.roll(second, 2, axis=0))
    speeds = np.hypot(*segstudio.features(image, "motion").transpose(2, 0, 1))
    assert np.median(speeds[~OBJECT_MASK]) < 5 < 80 < np.median(speeds[OBJECT_MASK])


def test_motion_requires_next_frame(tmp_path):
    paths = write_frames(tmp_path)
    cv2.imwrite(str(paths[1]), np.zeros((20, 20), np.uint8))
    tifffile.imwrite(tmp_path / "z.tif", np.stack(create_frames()), imagej=True, metadata={"axes": "ZYX"})
    for source in (paths[0], tmp_path / "z.tif", create_frames()[0]):
        assert compute_flow(segstudio.open_image(source), RunContext()) is None
        with pytest.raises(ImageError, match="needs a next frame"):
            segstudio.segment(source, "kmeans", features="lab+motion")
    with pytest.raises(ImageError, match="next_frame must have the shape"):
        segstudio.open_image(paths[0], next_frame=paths[1])


def test_batch_recomputes_motion_after_next_frame_changes(cli, tmp_path):
    write_frames(tmp_path)
    command, labels_path = "run 0.png --method kmeans --features motion --clusters 2 --out out", "out/0_labels.png"
    cli(command)
    original_labels = segstudio.open_image(labels_path).pixels
    cv2.imwrite("1.png", create_frames(0)[1])
    cli(command)
    assert len(np.unique(original_labels)) == 2
    assert not np.array_equal(segstudio.open_image(labels_path).pixels, original_labels)
