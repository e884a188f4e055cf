"""Decoding a video's frames by index. Each decoded frame is identified by its timestamp, never by OpenCV's counter."""

import io
import math
import os
from functools import cache
from typing import Any, BinaryIO

import cv2
import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.image import check_plane_size
from segstudio.io.images.decoders.video.frame_index import FrameIndex, check_frame_count

_MAX_SKIPPED_FRAMES = 48
"""Up to this distance, decoding forwards is faster than a seek, which decodes from an earlier keyframe."""
_TIME_TOLERANCE_SECONDS = 1e-6
_FFMPEG_QUIET_LEVEL = "-8"
_GREY_PIXEL_BYTES = {b"Y800": 1, b"Y1\0\x10": 2}
_ROTATION_ORIENTATIONS = {90: 6, 180: 3, 270: 8}


class _CaptureStream(io.BufferedIOBase):
    """A view of `file` for OpenCV, whose callbacks must not raise. FFmpeg gets no path to interpret."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            return self._file.read(-1 if size is None else size)
        except OSError, ValueError:
            return b""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError:
            return -1


class FrameDecoder:
    """Decodes the frames of the video `file`, which has `frame_index`. It is not thread-safe."""

    def __init__(self, file: BinaryIO, frame_index: FrameIndex) -> None:
        _silence_logs()
        # OpenCV releases its reference to the stream without the GIL, so that must not be the last one.
        self._stream: Any = _CaptureStream(file)
        self._capture = cv2.VideoCapture()
        self._position: int | None = None
        """The index of the frame that was grabbed last: -1 before the first, and None if it is unknown."""
        try:
            self._rewind()
            get_property = self._capture.get
            self.width = int(get_property(cv2.CAP_PROP_FRAME_WIDTH))
            self.height = int(get_property(cv2.CAP_PROP_FRAME_HEIGHT))
            self.pixel_bytes = self._get_grey_pixel_bytes() or 3
            rotation = int(get_property(cv2.CAP_PROP_ORIENTATION_META))
            self.orientation = frame_index.orientation or _ROTATION_ORIENTATIONS.get(rotation, 1)
            check_plane_size(self.width, self.height, self.pixel_bytes)
            self.times = self._align_times(frame_index)
            """The time that OpenCV reports for each frame, in seconds."""
        except BaseException:
            self.close()
            raise

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Release the decoder."""
        self._capture.release()

    def read_frame(self, index: int) -> Array:
        """Return frame `index` as stored, in grey or RGB. Raise ValueError if it cannot be decoded."""
        if self._position is None or not 0 <= index - self._position <= _MAX_SKIPPED_FRAMES:
            self._seek_before(index)
        while self._position is not None and self._position < index:
            self._grab_frame(self._position)
        is_decoded, frame = self._capture.retrieve() if self._position == index else (False, None)
        if not is_decoded or frame is None:
            raise ValueError(f"frame {index} cannot be decoded")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, frame) if frame.ndim == 3 else frame

    def _rewind(self) -> None:
        """Open the video again, which is the only exact way to its first frame."""
        self._capture.release()
        self._position = None
        self._stream.seek(0)
        if not self._capture.open(self._stream, cv2.CAP_FFMPEG, []):
            raise ValueError("its header is invalid or its codec is not supported")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0 if self._get_grey_pixel_bytes() else 1)
        self._position = -1

    def _get_grey_pixel_bytes(self) -> int | None:
        pixel_format = int(self._capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) & 0xFFFFFFFF
        return _GREY_PIXEL_BYTES.get(pixel_format.to_bytes(4, "little"))

    def _get_time(self) -> float:
        return self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def _align_times(self, frame_index: FrameIndex) -> Array:
        """Return the times of `frame_index` on OpenCV's clock. If the first frames disagree, decode all of them."""
        times = frame_index.times
        if times is not None and frame_index.is_aligned:
            return times
        if not self._capture.grab():
            raise ValueError("its first frame is invalid or its codec is not supported")
        if frame_index.has_leading_frames and self._capture.get(cv2.CAP_PROP_FRAME_TYPE) != ord("I"):
            times = None
        decoded_times = [self._get_time()]
        while len(decoded_times) < 3 and self._capture.grab():
            decoded_times.append(self._get_time())
        if times is not None and len(times) > 3 and len(decoded_times) == 3:
            # Frame 0 is no reference: OpenCV replaces a display time of 0 with the decoding time.
            if frame_index.has_decode_times:
                delay = max(int(np.searchsorted(times, decoded_times[1] - _TIME_TOLERANCE_SECONDS)) - 1, 0)
                times = np.append(times[delay:], np.full(delay, np.inf))
            else:
                times = times + (decoded_times[1] - times[1])
            if np.allclose(times[1:3], decoded_times[1:], rtol=0, atol=_TIME_TOLERANCE_SECONDS):
                self._position = 2
                return times
        while self._capture.grab():
            decoded_times.append(self._get_time())
            check_frame_count(len(decoded_times))
        self._position = None
        times = np.array(decoded_times)
        return times if (np.diff(times[1:]) >= 0).all() else np.full(len(times), np.inf)

    def _find_grabbed_frame(self) -> int | None:
        """Return the index of the only frame after the first that has the grabbed frame's time."""
        time = self._get_time()
        start, end = np.searchsorted(self.times[1:], [time - _TIME_TOLERANCE_SECONDS, time + _TIME_TOLERANCE_SECONDS])
        return int(end) if end - start == 1 else None

    def _grab_frame(self, position: int) -> None:
        """Decode the frame after `position`. The decoder skips a damaged frame, which its successor's time reveals."""
        if not self._capture.grab():
            self._position = None
        else:
            self._position = max(position + 1, self._find_grabbed_frame() or 0) if position >= 0 else 0

    def _seek_before(self, index: int) -> None:
        """Make the position a known one that is at most `index`."""
        frame_rate = self._capture.get(cv2.CAP_PROP_FPS)
        # Without a frame count, OpenCV resets the decoder but does not seek, which corrupts the next frames.
        is_seekable = self._capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1
        distance = 0
        while is_seekable and index - distance > 1:
            # OpenCV converts its frame number to a time at the average rate, and may then overshoot.
            if math.isfinite(frame_number := self.times[index - distance] * frame_rate) and frame_number >= 2:
                self._capture.set(cv2.CAP_PROP_POS_FRAMES, int(frame_number))
                self._position = self._find_grabbed_frame()
                if self._position is not None and self._position <= index:
                    return
            distance = 4 * distance or 8
        if self._position is None or self._position > index:
            self._rewind()


@cache
def _silence_logs() -> None:
    """Keep the messages of FFmpeg and OpenCV off standard error, once, unless their environment variables are set."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", _FFMPEG_QUIET_LEVEL)
    if "OPENCV_LOG_LEVEL" not in os.environ:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
