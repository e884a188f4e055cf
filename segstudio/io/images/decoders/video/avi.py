"""Reading the frame index of an AVI file from its chunk headers."""

import struct
from array import array
from typing import BinaryIO

import numpy as np

from segstudio.core.errors import ImageError
from segstudio.io.images.decoders.video.frame_index import FrameIndex, check_frame_count, get_file_size, read_bytes


def read_avi_index(file: BinaryIO) -> FrameIndex:
    """Return the index of the first video stream in `file`. An empty chunk takes a frame's time, but is no frame."""
    offset, end, file_size = 0, 12, get_file_size(file)
    stream_count = chunk_count = 0
    frame_chunk_ids: tuple[bytes, ...] = ()
    frame_seconds = 0.0
    ticks = array("q")
    # A file of over 1 GiB has several RIFF chunks. Anything else after the first is ignored.
    while offset + 8 <= end or read_bytes(file, offset, 4) == b"RIFF":
        chunk_id, size = struct.unpack("<4sI", read_bytes(file, offset, 8))
        if offset + 8 + size > file_size or chunk_id == bytes(4):
            raise ValueError(f"the chunk at byte {offset:,} is incomplete")
        if chunk_id == b"RIFF":
            end = offset + 8 + size
        elif chunk_id == b"strh":
            stream_type, scale, rate = struct.unpack("<4s16xII", file.read(28))
            if stream_type == b"vids" and not frame_chunk_ids:
                frame_chunk_ids, frame_seconds = (b"%02ddc" % stream_count, b"%02ddb" % stream_count), scale / rate
            elif stream_type == b"iavs":  # DV that interleaves sound and pictures in one stream.
                return FrameIndex(None)
            stream_count += 1
        elif chunk_id in frame_chunk_ids:
            if size:
                ticks.append(chunk_count)
            check_frame_count(chunk_count := chunk_count + 1)
        offset += 12 if chunk_id in (b"RIFF", b"LIST") else 8 + size + size % 2
    if not frame_chunk_ids:
        raise ImageError("It has no video track.")
    return FrameIndex(np.array(ticks) * frame_seconds, has_decode_times=True)
