import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from segstudio.core.errors import ImageError
from segstudio.io.images.decoders.video import frame_decoder, source
from segstudio.io.images.reader import open_plane_reader, read_file_header, read_image
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.testing import check_image_reader
from tests.io.images.vendor_files import VIDEO_DIRECTORY, write_video

FIXTURE_NAMES = sorted(path.name for path in VIDEO_DIRECTORY.iterdir() if path.suffix != ".sh")
FRAMES = np.random.default_rng(0).integers(0, 256, (40, 32, 48, 3), np.uint8)


def decode_sequentially(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return frames


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_video_frame_after_seek_equals_sequential_decoding(monkeypatch, name):
    monkeypatch.setattr(frame_decoder, "_MAX_SKIPPED_FRAMES", 1)
    monkeypatch.setattr(source, "_MAX_BUFFER_FRAMES", 1)
    video = source.VideoSource(file := (VIDEO_DIRECTORY / name).open("rb"))
    with file:
        assert video._decoder._position == 2, "opening decoded more than three frames"
        expected = decode_sequentially(VIDEO_DIRECTORY / name)
        assert video.sizes == {"T": len(expected)}
        for index in np.random.default_rng(0).permutation(len(expected)).tolist():
            assert np.array_equal(video.read_plane(index).pixels, expected[index]), index
        video.close()


@pytest.mark.parametrize(
    ("name", "suffix", "codec"), [("mp4", ".mp4", "mp4v"), ("matroska", ".mkv", "FFV1"), ("avi", ".avi", "MJPG")]
)
def test_video_reader_keeps_contract_at_non_ascii_path(tmp_path, name, suffix, codec):
    path = write_video(tmp_path / f"a{suffix}", FRAMES, codec).rename(tmp_path / f"vidéo 映像 %03d{suffix}")
    check_image_reader(IMAGE_READERS[name], path)
    header = read_file_header(path)
    assert (header.sizes, header.axis_steps) == ({"T": 40}, {"T": (0.04, "s")})


@pytest.mark.parametrize("edits", [[(0.5, 0.9)], [(0.2, 0.4), (1.7, 1.0)]])
def test_video_has_only_frames_of_its_edits(tmp_path, edits):
    data = bytearray((VIDEO_DIRECTORY / "h264.mp4").read_bytes())
    movie_scale, media_scale = (struct.unpack_from(">I", data, data.index(box) + 16)[0] for box in (b"mvhd", b"mdhd"))
    table = b"".join(
        struct.pack(">III", int(duration * movie_scale), int(start * media_scale), 1 << 16) for start, duration in edits
    )
    data[data.index(b"elst") + 8 : data.index(b"elst") + 24] = len(edits).to_bytes(4) + table
    for offset in (data.index(box) - 4 for box in (b"moov", b"trak", b"edts", b"elst")):
        struct.pack_into(">I", data, offset, int.from_bytes(data[offset : offset + 4]) + len(table) - 12)
    (path := tmp_path / "a.mp4").write_bytes(data)
    expected = decode_sequentially(path)
    assert 3 < read_file_header(path).planes == len(expected) < 40
    assert np.array_equal(read_image(path, len(expected) - 1).pixels, expected[-1])


def test_video_keeps_16_bit_grey_values(tmp_path):
    frames = np.random.default_rng(0).integers(0, 2**16, (5, 32, 48), np.uint16)
    assert np.array_equal(read_image(write_video(tmp_path / "a.mkv", frames, "FFV1"), 3).pixels[..., 0], frames[3])


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [((0, 1, 0, -1, 0), lambda frame: np.rot90(frame, -1)), ((-1, 0, 0, 0, 1), np.fliplr)],
)
def test_video_is_upright(tmp_path, matrix, transform):
    data = bytearray((VIDEO_DIRECTORY / "h264.mp4").read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *(value << 16 for value in matrix))
    (path := tmp_path / "a.mp4").write_bytes(data)
    expected = transform(decode_sequentially(VIDEO_DIRECTORY / "h264.mp4")[20])
    assert np.array_equal(read_image(path, 20).pixels, expected)
    assert read_file_header(path).shape == expected.shape[:2]


def test_video_steps_backwards_with_few_seeks(tmp_path, monkeypatch):
    seeks = count_calls(monkeypatch, frame_decoder.FrameDecoder, "_seek_before")
    with open_plane_reader(write_video(tmp_path / "a.mkv", FRAMES, "FFV1")) as read_plane:
        assert all(np.array_equal(read_plane(index).pixels, FRAMES[index]) for index in reversed(range(40)))
    assert len(seeks) == 2


def test_video_index_is_cached_until_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_MIN_CACHED_FRAME_COUNT", 1)
    index_reads = count_calls(monkeypatch, source, "read_mp4_index")
    path = Path(shutil.copy(VIDEO_DIRECTORY / "edit_list.mp4", tmp_path))
    expected = decode_sequentially(path)
    assert all(np.array_equal(read_image(path, index).pixels, expected[index]) for index in (9, 0, 20))
    assert len(index_reads) == 1
    shutil.copy(VIDEO_DIRECTORY / "h264.mp4", path)
    assert read_image(path).planes == len(decode_sequentially(path)) != len(expected)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.avi", "fragmented.mp4", "leading_frames.mkv"])
def test_truncated_video_is_rejected_silently(tmp_path, capfd, name):
    data = (VIDEO_DIRECTORY / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(ImageError, match="truncated or damaged"):
        read_image(tmp_path / name)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("text", ["ffconcat version 1.0\nfile h264.mp4\n", "#EXTM3U\n#EXTINF:4,\nh264.mp4\n"])
def test_playlist_with_video_suffix_is_rejected(tmp_path, text):
    shutil.copy(VIDEO_DIRECTORY / "h264.mp4", tmp_path)
    (tmp_path / "a.mp4").write_text(text)
    with pytest.raises(ImageError, match="not an image in a format"):
        read_image(tmp_path / "a.mp4")
