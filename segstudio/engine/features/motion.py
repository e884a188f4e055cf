"""Dense optical flow from an image to the next frame of its sequence."""

from typing import NamedTuple

import cv2
import numpy as np

from segstudio.core.arrays import Bytes, Doubles, Floats
from segstudio.core.errors import ImageError
from segstudio.core.frame_link import FrameLink
from segstudio.core.image import Image
from segstudio.engine.features.downscale import downscale_image
from segstudio.engine.features.filters import apply_gaussian_blur
from segstudio.engine.features.intensity import normalize_intensity
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext

_MAX_FLOW_PIXELS = 1_000_000
_MAX_FULL_DETAIL_PIXELS = 250_000
"""Larger frames are matched down to half their resolution only, which takes a quarter of the time."""
_MIN_FLOW_SIDE, _MAX_FLOW_SIDE = 64, 4096
"""OpenCV's DIS flow rejects frames that are smaller than its patches, or longer than 32,767 pixels."""
_FEATURE_RANGE = 100
"""The length of the feature vectors of the fastest 1% of a frame, which equals the range of L*."""
_MIN_SPEED_PIXELS = 1.0
"""The least speed that maps to _FEATURE_RANGE, so that the noise of a static scene is not amplified."""
_MIN_CORRELATION = 0.45
"""Below it the frames show different scenes, as numbered photographs do."""

# The tiles of one image share its flow even if their context has no cache.
_flow_cache = WorkCache(32 * 2**20)


class _FrameFlow(NamedTuple):
    vectors: Floats
    """(2, H, W) x and y displacements, in pixels of this array."""
    median: Floats
    """(2, 1, 1): the median vector, which is the camera's translation if most of the frame is background."""
    top_speed: float
    """The 99th percentile of the distance from `median`."""
    correlation: float
    """Between the detail of the frame and that of the adjacent frame, warped by `vectors`."""


def compute_flow(image: Image, context: RunContext) -> Floats | None:
    """Return the (2, H, W) x and y displacement of each pixel to the next frame, or None if `image` has none.

    For the last frame of a sequence it is the displacement from the previous frame. A next frame that shows
    another scene counts as none. Raise ImageError if a frame cannot be read.
    """
    if not (link := image.frame_link) or not image.has_next_frame:
        return None
    if (flow := _get_frame_flow(link, context)).correlation < _MIN_CORRELATION:
        return None
    ratios = np.divide(link.frame_shape, flow.vectors.shape[1:], dtype=np.float32)[::-1, None, None]
    return _sample_planes(flow.vectors, link) * ratios * np.float32(link.scale)


def compute_motion_features(image: Image, sigma: float, context: RunContext) -> Floats:
    """Return the (2, H, W) flow of `image` minus its median, scaled to the range of L*a*b* and blurred by `sigma`.

    Raise ImageError if `image` has no next frame.
    """
    if not (link := image.frame_link) or not image.has_next_frame:
        raise ImageError(
            f"features=motion needs a next frame, and {image.name} has none. Open a video, a time series or one of "
            "several numbered files of equal size, or pass next_frame to open_image."
        )
    flow = _get_frame_flow(link, context)
    planes = (_sample_planes(flow.vectors, link) - flow.median) / np.float32(max(flow.top_speed, _MIN_SPEED_PIXELS))
    planes *= _FEATURE_RANGE / np.maximum(np.hypot(*planes), 1)
    return np.stack([apply_gaussian_blur(plane, sigma) for plane in planes])


def _get_frame_flow(link: FrameLink[Image], context: RunContext) -> _FrameFlow:
    """Return the flow of the whole frame of `link` at the resolution of its image, within the size limits."""
    height, width = link.frame_shape
    scale = min(link.scale, 1, (_MAX_FLOW_PIXELS / (height * width)) ** 0.5, _MAX_FLOW_SIDE / max(height, width))
    shape = max(round(height * scale), 1), max(round(width * scale), 1)
    return _flow_cache.get_or_compute(
        (link.pair.identity, shape, link.channel_indices),
        lambda: _estimate_frame_flow(link, shape, context),
        lambda flow: flow.vectors.nbytes,
        context.check_cancelled,
    )


def _estimate_frame_flow(link: FrameLink[Image], shape: tuple[int, int], context: RunContext) -> _FrameFlow:
    frame, adjacent_frame = link.pair.read_frames()
    if (frame.shape, frame.channel_count) != (adjacent_frame.shape, adjacent_frame.channel_count):
        raise ImageError(
            f"Frames must have equal sizes and channel counts; got {frame.description} in {frame.name} and "
            f"{adjacent_frame.description} in {adjacent_frame.name}."
        )
    if frame.pixels.dtype == adjacent_frame.pixels.dtype:  # Optical flow assumes constant brightness.
        adjacent_frame = adjacent_frame.replace_metadata(known_range=frame.intensity_range)
    first, second = (_convert_to_grey(image, link, shape, context) for image in (frame, adjacent_frame))
    context.check_cancelled()
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(int(first.size > _MAX_FULL_DETAIL_PIXELS))
    flow = estimator.calc(first, second, None)  # type: ignore[call-overload]
    sign = np.float32(-1 if link.pair.is_reversed else 1)
    vectors = np.ascontiguousarray(flow[: shape[0], : shape[1]].transpose(2, 0, 1)) * sign
    median = np.median(vectors, axis=(1, 2), keepdims=True)
    top_speed = float(np.percentile(np.hypot(*(vectors - median)), 99))
    return _FrameFlow(vectors, median, top_speed, _compute_warped_correlation(first, second, flow))


def _compute_warped_correlation(first: Bytes, second: Bytes, flow: Floats) -> float:
    """Return the correlation of the band-pass filtered frames, after warping `second` by `flow` (H, W, 2)."""
    first_detail, second_detail = (
        apply_gaussian_blur(values, 1.5) - apply_gaussian_blur(values, 3)
        for values in (first.astype(np.float32), second.astype(np.float32))
    )
    positions = flow + np.indices(first.shape, np.float32)[::-1].transpose(1, 2, 0)
    warped = cv2.remap(second_detail, positions[..., 0], positions[..., 1], cv2.INTER_LINEAR)
    return float((first_detail * warped).sum() / max(np.sqrt((first_detail**2).sum() * (warped**2).sum()), 1e-6))


def _convert_to_grey(frame: Image, link: FrameLink[Image], shape: tuple[int, int], context: RunContext) -> Bytes:
    """Return the mean of the channels of `frame` that `link` selects, at `shape`, padded to _MIN_FLOW_SIDE."""
    reduced_frame = downscale_image(frame, shape, RunContext(context.cancel_event, thread_count=context.thread_count))
    values = normalize_intensity(reduced_frame, slice(None))
    grey = (values[..., link.channel_indices] if link.channel_indices else values).mean(axis=2)
    return np.pad(np.rint(grey).astype(np.uint8), [(0, max(_MIN_FLOW_SIDE - side, 0)) for side in shape], "edge")


def _sample_planes(planes: Floats, link: FrameLink[Image]) -> Floats:
    """Return `planes` (2, h, w), which cover the frame of `link`, interpolated at the pixels of its image."""
    for axis, centres, frame_size in zip((1, 2), (link.rows, link.columns), link.frame_shape, strict=True):
        planes = _interpolate_axis(planes, centres * planes.shape[axis] / frame_size - 0.5, axis)
    return planes


def _interpolate_axis(planes: Floats, positions: Doubles, axis: int) -> Floats:
    positions = positions.clip(0, planes.shape[axis] - 1)
    indices = positions.astype(np.intp)
    weights = (positions - indices).astype(np.float32).reshape((-1, 1) if axis == 1 else -1)
    return planes.take(indices, axis) * (1 - weights) + planes.take(indices + 1, axis, mode="clip") * weights
