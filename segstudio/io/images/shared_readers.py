"""Sharing one open file among the threads that read the planes of a stack."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from segstudio.core.image import Image
from segstudio.core.slide import Plane, Slide
from segstudio.io.images.reader import FileHeader, ImageFile, read_file_stamp
from segstudio.io.images.slide_reader import read_plane_or_slide

_MAX_CACHED_PLANES = 64


@dataclass(eq=False)
class _SharedFile:
    stamp: tuple[int, int]
    image_file: ImageFile | None = None
    user_count: int = 0
    is_stack: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)
    recent_images: OrderedDict[int, Image] = field(default_factory=OrderedDict)


class SharedPlaneReaders:
    """Thread-safe reading by path, which keeps the last stack open until another is read or its file changes.

    `open_plane` also keeps that stack's latest planes, up to `cache_bytes`, because a step back in a video needs a
    seek. The reading methods raise ImageError on failure.
    """

    def __init__(self, cache_bytes: int = 0) -> None:
        self._cache_bytes = cache_bytes
        self._lock = threading.RLock()  # The finalizer of a Slide may run while its thread holds the lock.
        self._files: dict[Path, _SharedFile] = {}

    def read_image(self, path: Path, plane: int) -> Image:
        """Decode `plane` of the file `path`."""
        with self._use_file(path) as (shared_file, image_file):
            image = image_file.read_image(plane)
            shared_file.is_stack = image.planes > 1
            return image

    def read_header(self, path: Path, plane: int) -> FileHeader:
        """Return the metadata of `plane` of the file `path`."""
        with self._use_file(path) as (shared_file, image_file):
            header = image_file.read_header(plane)
            shared_file.is_stack = header.planes > 1
            return header

    def open_plane(self, path: Path, plane: int) -> Plane:
        """Return `plane` of the file `path`. A Slide keeps the file open until it is collected."""
        with self._use_file(path) as (shared_file, image_file), shared_file.lock:
            images = shared_file.recent_images
            result = images.pop(plane, None) or read_plane_or_slide(image_file, plane)
            shared_file.is_stack = result.planes > 1
            if isinstance(result, Slide):
                with self._lock:
                    shared_file.user_count += 1
                weakref.finalize(result.source, self._release_file, path, shared_file)
            else:
                images[plane] = result
                while (
                    sum(image.pixels.nbytes for image in images.values()) > self._cache_bytes
                    or len(images) > _MAX_CACHED_PLANES
                ):
                    images.popitem(last=False)
            return result

    def close(self) -> None:
        """Close the files. One that is in use is closed when its last user is done."""
        with self._lock:
            for path in list(self._files):
                self._discard_file(path)

    @contextmanager
    def _use_file(self, path: Path) -> Iterator[tuple[_SharedFile, ImageFile]]:
        stamp = read_file_stamp(path)
        with self._lock:
            if path in self._files and self._files[path].stamp != stamp:
                self._discard_file(path)
            shared_file = self._files.setdefault(path, _SharedFile(stamp))
            shared_file.user_count += 1
        try:
            with shared_file.lock:  # Not the common lock: a file that is slow to open must not delay the others.
                image_file = shared_file.image_file = shared_file.image_file or ImageFile(path)
            yield shared_file, image_file
        finally:
            self._release_file(path, shared_file)

    def _release_file(self, path: Path, shared_file: _SharedFile) -> None:
        """End one use of `shared_file`. If it is a stack, close the other idle files, and otherwise close it."""
        with self._lock:
            shared_file.user_count -= 1
            if self._files.get(path) is not shared_file:
                _close_if_idle(shared_file)
                return
            for other_path, other_file in list(self._files.items()):
                if not other_file.user_count and (other_file is shared_file) != shared_file.is_stack:
                    self._discard_file(other_path)

    def _discard_file(self, path: Path) -> None:
        if shared_file := self._files.pop(path, None):
            _close_if_idle(shared_file)


def _close_if_idle(shared_file: _SharedFile) -> None:
    if shared_file.image_file and not shared_file.user_count:
        shared_file.image_file.close()
