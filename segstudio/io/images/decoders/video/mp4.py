"""Reading the frame index of an MP4 or QuickTime file from its sample tables (ISO/IEC 14496-12)."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import ImageError
from segstudio.io.images.decoders.video.frame_index import (
    FrameIndex,
    check_frame_count,
    get_file_size,
    read_bytes,
    sort_decodable_times,
)

# The EXIF orientation for the signs of a, b, c and d in a track's matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_RUN_DURATION_FLAG, _RUN_OFFSET_FLAG, _RUN_FIELD_FLAGS = 0x100, 0x800, 0xF00


class _Box(NamedTuple):
    """The byte range of a box's content."""

    file: BinaryIO
    start: int
    end: int

    def iterate_children(self, box_type: bytes) -> Iterator[_Box]:
        """Yield the child boxes of `box_type`. Raise ValueError if one that has frames or tables is truncated."""
        offset = self.start
        while offset + 8 <= self.end:
            header = read_bytes(self.file, offset, 16)
            size, child_type = struct.unpack_from(">I4s", header)
            header_size = 16 if size == 1 else 8
            size = int.from_bytes(header[8:]) if size == 1 else size or self.end - offset
            if not header_size <= size <= self.end - offset:
                if child_type in (box_type, b"mdat"):
                    raise ValueError(f"the {child_type.decode()} box at byte {offset:,} is incomplete")
                return  # Cameras append data that is not a box.
            if child_type == box_type:
                yield _Box(self.file, offset + header_size, offset + size)
            offset += size

    def find_box(self, path: bytes) -> _Box | None:
        """Return the first descendant at `path`, whose box types are separated by slashes."""
        box_type, _, remaining_path = path.partition(b"/")
        child = next(self.iterate_children(box_type), None)
        return child.find_box(remaining_path) if child and remaining_path else child

    def read_content(self, path: bytes = b"") -> bytes:
        """Return the content of this box or of its descendant at `path`, or nothing if that is missing."""
        box = self.find_box(path) if path else self
        return read_bytes(self.file, box.start, box.end - box.start) if box else b""


def read_mp4_index(file: BinaryIO) -> FrameIndex:
    """Return the index of the first video track in `file`, with its edit list applied."""
    root = _Box(file, 0, get_file_size(file))
    if not (movie := root.find_box(b"moov")):
        raise ValueError("the moov box is missing")
    tracks = (track for track in movie.iterate_children(b"trak") if track.read_content(b"mdia/hdlr")[8:12] == b"vide")
    if not (track := next(tracks, None)):
        raise ImageError("It has no video track.")
    track_header = track.read_content(b"tkhd")
    a, b, _, c, d = np.sign(struct.unpack_from(">5i", track_header, 52 if track_header[0] else 40)).tolist()
    orientation = _ORIENTATIONS.get((a, b, c, d), 1)

    durations = _expand_runs(track.read_content(b"mdia/minf/stbl/stts"))
    ticks = np.cumsum(durations) - durations
    offsets = _expand_runs(track.read_content(b"mdia/minf/stbl/ctts"))[: len(ticks)]
    ticks[: len(offsets)] += offsets
    fragments = _iterate_fragment_ticks(root, movie, _get_field_after_dates(track_header), int(durations.sum()))
    first_keyframe = max(int.from_bytes(track.read_content(b"mdia/minf/stbl/stss")[8:12]) - 1, 0)
    ticks, leading_ticks = sort_decodable_times(np.concatenate([ticks, *fragments]), first_keyframe)

    timescale = _get_field_after_dates(track.read_content(b"mdia/mdhd"))
    edits = _parse_edits(track.read_content(b"edts/elst"))
    if len(edits) > 1 or not timescale:
        return FrameIndex(None, orientation=orientation)
    for duration, start in edits:
        # FFmpeg applies only the start of an edit to a fragmented file.
        is_bounded = duration and not movie.find_box(b"mvex")
        movie_timescale = _get_field_after_dates(movie.read_content(b"mvhd"))
        end = start + (duration * timescale + movie_timescale // 2) // movie_timescale if is_bounded else np.inf
        ticks, leading_ticks = ticks[(ticks >= start) & (ticks < end)], leading_ticks[leading_ticks >= start]
    return FrameIndex(ticks / timescale, has_leading_frames=len(leading_ticks) > 0, orientation=orientation)


def _get_field_after_dates(header: bytes) -> int:
    """Return the timescale in the content of an mvhd or mdhd box, or the track id in that of a tkhd box."""
    return struct.unpack_from(">I", header, 20 if header[0] else 12)[0]


def _expand_runs(table: bytes) -> Array:
    """Return one value for each sample from the (count, value) entries of an stts or ctts `table`."""
    entries = np.frombuffer(table[8:], ">i4", 2 * int.from_bytes(table[4:8])).astype(np.int64)
    check_frame_count(int(np.abs(entries[::2]).sum()))
    return np.repeat(entries[1::2], entries[::2])


def _parse_edits(table: bytes) -> list[tuple[int, int]]:
    """Return the (duration, media time) of each edit in an elst `table` that is not a pause."""
    entry_format = struct.Struct(">Qq4x" if table[:1] == b"\1" else ">Ii4x")
    entries = table[8 : 8 + entry_format.size * int.from_bytes(table[4:8])]
    return [(duration, start) for duration, start in entry_format.iter_unpack(entries) if start >= 0]


def _iterate_fragment_ticks(root: _Box, movie: _Box, track_id: int, decode_tick: int) -> Iterator[Array]:
    """Yield the display times of each run of samples that follows `decode_tick` in the fragments of `track_id`."""
    extension = movie.find_box(b"mvex")
    defaults = extension.iterate_children(b"trex") if extension else ()
    track_durations = dict(struct.unpack_from(">4xI4xI", box.read_content()) for box in defaults)
    frame_count = 0
    # This also visits every top-level box of a file without fragments, and so detects its truncation.
    for fragment in (box for parent in root.iterate_children(b"moof") for box in parent.iterate_children(b"traf")):
        header = fragment.read_content(b"tfhd")
        flags, fragment_track_id = struct.unpack_from(">II", header)
        if fragment_track_id != track_id:
            continue
        duration = track_durations.get(track_id, 0)
        if flags & 8:
            [duration] = struct.unpack_from(">I", header, 8 + 8 * (flags & 1) + 2 * (flags & 2))
        if base_time := fragment.read_content(b"tfdt"):
            decode_tick = int.from_bytes(base_time[4:])
        for box in fragment.iterate_children(b"trun"):
            flags, sample_count = struct.unpack_from(">II", run := box.read_content())
            check_frame_count(frame_count := frame_count + sample_count)
            field_count = (flags & _RUN_FIELD_FLAGS).bit_count()
            fields = np.frombuffer(run[8 + 4 * (flags & 1) + (flags & 4) :], ">i4", sample_count * field_count)
            durations = fields[::field_count] if flags & _RUN_DURATION_FLAG else np.full(sample_count, duration)
            offsets = fields[field_count - 1 :: field_count] if flags & _RUN_OFFSET_FLAG else 0
            yield decode_tick + np.cumsum(durations, dtype=np.int64) - durations + offsets
            decode_tick += int(durations.sum(dtype=np.int64))
