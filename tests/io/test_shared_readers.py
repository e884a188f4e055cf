"""Keeping a stack open between reads."""

import numpy as np
import pytest
import tifffile

from segstudio.io.images import shared_readers
from segstudio.io.images.reader import ImageFile
from segstudio.io.images.shared_readers import SharedPlaneReaders


@pytest.fixture
def calls(monkeypatch):
    """The calls on every ImageFile that the readers open."""
    recorded_calls = []

    class RecordingFile(ImageFile):
        def __init__(self, path):
            recorded_calls.append(f"open {path.stem}")
            super().__init__(path)

        def read_image(self, plane=0, *arguments):
            recorded_calls.append(plane)
            return super().read_image(plane, *arguments)

        def close(self):
            recorded_calls.append(f"close {self.path.stem}")
            super().close()

    monkeypatch.setattr(shared_readers, "ImageFile", RecordingFile)
    return recorded_calls


def write_stack(path, plane_count, value=0):
    tifffile.imwrite(path, np.full((plane_count, 8, 8), value, np.uint8), imagej=True, metadata={"axes": "ZYX"})
    return path


def test_shared_readers_keep_one_stack_open_and_cache_recent_planes(tmp_path, calls):
    a, b, single = (write_stack(tmp_path / f"{name}.tif", count) for name, count in (("a", 5), ("b", 5), ("single", 1)))
    readers = SharedPlaneReaders(cache_bytes=2 * 64)
    for path, plane in ((a, 0), (a, 1), (a, 0), (single, 0), (a, 2), (a, 1), (b, 0)):
        assert readers.open_plane(path, plane).plane == plane
    readers.close()
    assert calls == ["open a", 0, 1, "open single", 0, "close single", 2, 1, "open b", 0, "close a", "close b"]


def test_shared_readers_reopen_changed_file(tmp_path, calls):
    readers = SharedPlaneReaders(cache_bytes=1000)
    readers.open_plane(path := write_stack(tmp_path / "a.tif", 5), 1)
    image = readers.open_plane(write_stack(path, 6, value=9), 1)
    readers.close()
    assert (image.planes, image.pixels.max()) == (6, 9)
    assert calls == ["open a", 1, "close a", "open a", 1, "close a"]
