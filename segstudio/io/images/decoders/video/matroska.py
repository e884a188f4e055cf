"""Reading the frame index of a Matroska or WebM file from its block headers (RFC 9559)."""

import struct
from array import array
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from segstudio.core.errors import ImageError
from segstudio.io.images.decoders.video.frame_index import (
    FrameIndex,
    check_frame_count,
    get_file_size,
    read_bytes,
    sort_decodable_times,
)

_TIMESTAMP_SCALE, _CLUSTER_TIMESTAMP = 0x2AD7B1, 0xE7
_TRACK_ENTRY, _TRACK_NUMBER, _TRACK_TYPE, _CODEC_ID = 0xAE, 0xD7, 0x83, 0x86
_SIMPLE_BLOCK, _BLOCK, _REFERENCE_BLOCK = 0xA3, 0xA1, 0xFB
_SEGMENT = 0x18538067
# Segment, Info, Tracks, TrackEntry, Cluster and BlockGroup.
_PARENT_IDS = frozenset({_SEGMENT, 0x1549A966, 0x1654AE6B, _TRACK_ENTRY, 0x1F43B675, 0xA0})
_VIDEO_TRACK_TYPE = b"\1"
_KEYFRAME_FLAG, _LACING_FLAGS, _VP8_SHOW_FRAME_FLAG = 0x80, 0x06, 0x10
_PREFIX_BYTES = 32


def read_matroska_index(file: BinaryIO) -> FrameIndex:
    """Return the index of the first video track in `file`. Frame data is skipped."""
    tracks: list[dict[int, bytes]] = []
    video_track: dict[int, bytes] = {}
    nanoseconds_per_tick, cluster_tick, video_track_number = 1_000_000, 0, None
    ticks, keyframe_flags = array("d"), bytearray()
    is_video_block = False
    for element_id, content in _iterate_elements(file):
        if element_id in (_SIMPLE_BLOCK, _BLOCK):
            track_number, offset = _parse_integer(content, 0)
            if not (is_video_block := track_number == video_track_number):
                continue
            relative_tick, flags = struct.unpack_from(">hB", content, offset)
            if flags & _LACING_FLAGS:
                return FrameIndex(None)
            if video_track.get(_CODEC_ID) == b"V_VP8" and not content[offset + 3] & _VP8_SHOW_FRAME_FLAG:
                is_video_block = False
                continue
            ticks.append(cluster_tick + relative_tick)
            keyframe_flags.append(element_id == _BLOCK or flags >= _KEYFRAME_FLAG)
            check_frame_count(len(ticks))
        elif element_id == _REFERENCE_BLOCK and is_video_block:
            keyframe_flags[-1] = False
        elif element_id == _CLUSTER_TIMESTAMP:
            cluster_tick = int.from_bytes(content)
            video_track = next((track for track in tracks if track.get(_TRACK_TYPE) == _VIDEO_TRACK_TYPE), {})
            video_track_number = int.from_bytes(video_track.get(_TRACK_NUMBER, b""))
        elif element_id == _TIMESTAMP_SCALE:
            nanoseconds_per_tick = int.from_bytes(content)
        elif element_id == _TRACK_ENTRY:
            tracks.append({})
        elif element_id in (_TRACK_NUMBER, _TRACK_TYPE, _CODEC_ID):
            tracks[-1][element_id] = content
    if video_track_number == 0:
        raise ImageError("It has no video track.")
    times, leading_times = sort_decodable_times(np.array(ticks), max(keyframe_flags.find(True), 0))
    return FrameIndex(times * (nanoseconds_per_tick / 1e9), has_leading_frames=len(leading_times) > 0)


def _iterate_elements(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the id and the first bytes of each element, in file order, entering those in _PARENT_IDS."""
    offset, end = 0, get_file_size(file)
    while offset < end:
        prefix = read_bytes(file, offset, _PREFIX_BYTES)
        _, id_end = _parse_integer(prefix, 0)
        size, header_end = _parse_integer(prefix, id_end)
        element_id = int.from_bytes(prefix[:id_end])
        is_size_unknown = element_id in _PARENT_IDS and size == (1 << 7 * (header_end - id_end)) - 1
        if not is_size_unknown and offset + header_end + size > end:
            raise ValueError(f"the element at byte {offset:,} is incomplete")
        if element_id == _SEGMENT and not is_size_unknown:
            end = offset + header_end + size
        yield element_id, prefix[header_end : header_end + size]
        offset += header_end if element_id in _PARENT_IDS else header_end + size


def _parse_integer(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length integer at `offset` in `data`, and the offset after it."""
    if not data[offset]:
        raise ValueError("an element has an invalid header")
    byte_count = 9 - data[offset].bit_length()
    return int.from_bytes(data[offset : offset + byte_count]) - (1 << 7 * byte_count), offset + byte_count
