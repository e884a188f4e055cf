"""The timestamps of a video's frames, which OpenCV does not report without decoding them.

OpenCV derives the frame count and the target of a seek from the average frame rate. Both are wrong for a variable
frame rate, for an edit list, and for an audio track that is longer than the video.
"""

import os
from typing import BinaryIO, NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError

MAX_FRAME_COUNT = 10_000_000


class FrameIndex(NamedTuple):
    """What a container states about the frames of its first video track."""

    times: Array | None
    """The ascending time of each frame in seconds, from any origin. None if only decoding determines them."""
    has_decode_times: bool = False
    """Whether `times` are those of decoding. The decoder then gives each frame the time of a later one."""
    has_leading_frames: bool = False
    """Whether `times` omits frames that are displayed before the first keyframe, which few decoders can output."""
    orientation: int | None = None
    """The EXIF orientation, if the container's transform can include a reflection, which OpenCV does not report."""
    is_aligned: bool = False
    """Whether `times` are already those that OpenCV reports."""


def read_bytes(file: BinaryIO, offset: int, size: int) -> bytes:
    """Return at most `size` bytes of `file` from `offset`."""
    file.seek(offset)
    return file.read(size)


def get_file_size(file: BinaryIO) -> int:
    """Return the size of `file` in bytes."""
    return file.seek(0, os.SEEK_END)


def check_frame_count(frame_count: int) -> None:
    """Raise ImageError if `frame_count` exceeds MAX_FRAME_COUNT."""
    if frame_count > MAX_FRAME_COUNT:
        raise ImageError(f"It has {frame_count:,} frames, and the limit is {MAX_FRAME_COUNT:,}. Split the video.")


def sort_decodable_times(times: Array, first_keyframe: int) -> tuple[Array, Array]:
    """Return the sorted `times`, given in decoding order, from that of `first_keyframe`, and those that precede it."""
    sorted_times = np.sort(times[first_keyframe:])
    leading_count = np.searchsorted(sorted_times, times[first_keyframe]) if len(sorted_times) else 0
    return sorted_times[leading_count:], sorted_times[:leading_count]
