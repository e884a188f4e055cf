"""The quality of propagation from the first frame's labels, and its time beside Sam2VideoModel in transformers."""

import os
import tempfile
import time

import numpy as np

import segstudio
from benchmarks.data import DATA_DIRECTORY
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.engine.pretrained.download import download_model_if_needed
from segstudio.engine.propagation.tracker import ObjectTracker
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.model import SAM_MODEL

_STACK_NAME, _TIMED_NAME = "mitochondria", "camel"
_TIMED_COUNT = 10
"""The peer's memory is full from its eighth frame."""


def load_sequence(name):
    """Return the image of each frame, with its true masks by label."""
    frames = []
    for path in sorted((DATA_DIRECTORY / "sequences" / name).glob("*_labels.png")):
        labels = segstudio.open_image(path).pixels[..., 0]
        [image_path] = path.parent.glob(path.stem.removesuffix("_labels") + ".*")
        masks = {label: Mask.from_array(labels == label) for label in np.unique(labels[labels > 0]).tolist()}
        frames.append((segstudio.open_image(image_path), masks))
    return frames


def track_sequence(frames, is_stack=False):
    """Yield the results and the true masks of each frame after the first, for the objects of the first."""
    tracker, context = ObjectTracker(is_stack), RunContext()
    tracker.set_masks(*frames[0], context)
    for image, true_masks in frames[1:]:
        yield tracker.track_objects(image, context), {key: true_masks[key] for key in frames[0][1] if key in true_masks}


def compute_ious(results, true_masks):
    """Return the IoU of each object that is present, or suggested from score 0.5."""
    masks = {key: result.mask for key, result in results.items() if result.score >= 0.5}
    return [masks.get(key, EMPTY_MASK).compute_iou(true_masks.get(key, EMPTY_MASK)) for key in masks | true_masks]


def measure_quality():
    means = []
    for directory in sorted((DATA_DIRECTORY / "sequences").iterdir()):
        if directory.name != _STACK_NAME:
            means.append(np.mean([compute_ious(*frame) for frame in track_sequence(load_sequence(directory.name))]))
            print(f"{directory.name}: mean IoU {means[-1]:.3f}", flush=True)
    print(f"all videos: mean IoU {np.mean(means):.3f}")
    frames, start_time = load_sequence(_STACK_NAME), time.perf_counter()
    ious = [compute_ious(*frame) for frame in track_sequence(frames, is_stack=True)]
    seconds = (time.perf_counter() - start_time) / len(frames)
    for count in (3, len(ious)):
        print(f"{_STACK_NAME}, the next {count} slices: mean IoU {np.concatenate(ious[:count]).mean():.3f}")
    print(f"{_STACK_NAME}: {seconds:.2f} s a slice, from {len(frames[0][1])} objects", flush=True)


def measure_speed():
    """Time the same frames in both, alternating, with nothing cached."""
    import torch
    from transformers import Sam2VideoInferenceSession, Sam2VideoModel

    peer, frames = Sam2VideoModel.from_pretrained(SAM_MODEL.find_directory(None)), load_sequence(_TIMED_NAME)
    frames = frames[:_TIMED_COUNT]

    def resize_to_input(array):
        return torch.nn.functional.interpolate(torch.tensor(array).permute(2, 0, 1)[None].float(), (1024, 1024))

    video = torch.cat([resize_to_input((image.pixels - 115.0) / 58) for image, _ in frames])
    (height, width), [mask] = frames[0][0].shape, frames[0][1].values()
    session = Sam2VideoInferenceSession(video, height, width, dtype=torch.float32)
    session.add_mask_inputs(
        session.obj_id_to_idx(1), 0, resize_to_input(mask.to_array((0, 0, width, height))[..., None])
    )
    session.obj_with_new_inputs = [1]
    peer(session, frame_idx=0)
    results, rows = track_sequence(frames), []
    for index in range(1, len(frames)):
        start_time = time.perf_counter()
        next(results)
        middle_time = time.perf_counter()
        peer(session, frame_idx=index)
        rows.append((middle_time - start_time, time.perf_counter() - middle_time))
    seconds, peer_seconds = np.median(rows[-3:], axis=0)
    print(f"a frame: {seconds:.2f} s; the peer: {peer_seconds:.2f} s; {peer_seconds / seconds:.1f}x", flush=True)


def run_benchmark():
    download_model_if_needed(SAM_MODEL, None)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SEGSTUDIO_CACHE"] = directory
        measure_speed()
        measure_quality()
