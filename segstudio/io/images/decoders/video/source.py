"""A video file as an image source, whose planes are its frames."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from cachetools import LRUCache

from segstudio.core.arrays import Array
from segstudio.core.image import Image
from segstudio.core.image_source import ImageHeader, SingleLevelSource, check_plane_index
from segstudio.core.plane_layout import AxisStep
from segstudio.io.images.decoders.base import DecodedPlane
from segstudio.io.images.decoders.video.avi import read_avi_index
from segstudio.io.images.decoders.video.frame_decoder import FrameDecoder
from segstudio.io.images.decoders.video.frame_index import FrameIndex
from segstudio.io.images.decoders.video.matroska import read_matroska_index
from segstudio.io.images.decoders.video.mp4 import read_mp4_index

_MAX_BUFFER_BYTES = 128 * 2**20
_MAX_BUFFER_FRAMES = 32
_INDEX_READERS: dict[bytes, Callable[[BinaryIO], FrameIndex]] = {
    b"RIFF": read_avi_index,
    b"\x1a\x45\xdf\xa3": read_matroska_index,
}
_MIN_CACHED_FRAME_COUNT = 200
_INDEX_CACHE = LRUCache[tuple[int, ...], FrameIndex](8)
_INDEX_CACHE_LOCK = threading.Lock()


class VideoSource(SingleLevelSource):
    """An MP4, QuickTime, Matroska, WebM or AVI file. Plane N is the Nth frame that sequential decoding yields."""

    def __init__(self, file: BinaryIO) -> None:
        self._decoder = _open_decoder(file)
        self._previous_index = -1
        self._buffered_frames: dict[int, Array] = {}

    @property
    def sizes(self) -> Mapping[str, int]:
        return {"T": len(self._decoder.times)}

    def get_axis_steps(self, index: int) -> Mapping[str, AxisStep]:
        """Return the mean frame interval as the step of T."""
        times = self._decoder.times[1:]
        times = times[np.isfinite(times)]
        interval = float(times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 0
        return {"T": AxisStep(float(f"{interval:.9g}"), "s")} if interval > 0 else {}

    def read_header(self, index: int = 0) -> ImageHeader:
        decoder = self._decoder
        return ImageHeader(decoder.width, decoder.height, decoder.pixel_bytes, decoder.orientation)

    def decode_plane(self, index: int) -> Image:
        check_plane_index(index, len(self._decoder.times))
        if index not in self._buffered_frames:
            self._buffered_frames = {}
            self._buffer_frames(index)
        self._previous_index = index
        return DecodedPlane(self._buffered_frames[index], orientation=self._decoder.orientation).to_image()

    def close(self) -> None:
        self._decoder.close()

    def _buffer_frames(self, index: int) -> None:
        """Decode frame `index`. On a short step backwards, keep the preceding frames too, which saves their seeks."""
        decoder = self._decoder
        capacity = min(_MAX_BUFFER_FRAMES, _MAX_BUFFER_BYTES // (decoder.width * decoder.height * decoder.pixel_bytes))
        if 0 < self._previous_index - index < capacity // 2:
            try:
                for earlier_index in range(max(index - capacity + 1, 0), index):
                    self._buffered_frames[earlier_index] = decoder.read_frame(earlier_index)
            except ValueError:
                pass  # A damaged frame is reported when it is requested.
        self._buffered_frames[index] = decoder.read_frame(index)


def _open_decoder(file: BinaryIO) -> FrameDecoder:
    """Return a decoder for `file`. The index of a long video is cached until the file changes."""
    status = os.fstat(file.fileno())
    key = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with _INDEX_CACHE_LOCK:
        frame_index = _INDEX_CACHE.get(key)
    if frame_index is None:
        read_index = _INDEX_READERS.get(file.read(4), read_mp4_index)
        # A read buffer would also load the frames between the headers.
        with Path(file.name).open("rb", buffering=0) as unbuffered_file:
            frame_index = read_index(unbuffered_file)
    decoder = FrameDecoder(file, frame_index)
    if len(decoder.times) >= _MIN_CACHED_FRAME_COUNT:
        with _INDEX_CACHE_LOCK:
            _INDEX_CACHE[key] = FrameIndex(decoder.times, orientation=decoder.orientation, is_aligned=True)
    return decoder
