"""A bounded cache of arrays on disk, for results that are slow to compute and worth keeping across restarts."""

import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.safe_archives import read_npz_arrays
from segstudio.paths import get_cache_directory

_MEMBER_COUNT_BYTES = slice(-12, -10)
"""The field of a zip file's end record."""


class ArrayCache:
    """A least-recently-used cache of at most `max_bytes`, in the subdirectory `name` of the cache directory.

    Processes may share it. A damaged entry or a full disk costs only a recomputation.
    """

    def __init__(self, name: str, max_bytes: int) -> None:
        self._name = name
        self._max_bytes = max_bytes

    def get_or_compute(self, key: str, compute: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        """Return the arrays stored for `key`, which is a valid file name, or else store and return `compute()`."""
        path = get_cache_directory() / self._name / f"{key}.npz"
        with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
            return self._read_arrays(path)
        arrays = compute()
        with suppress(OSError):
            self._store_arrays(path, arrays)
        return arrays

    def _read_arrays(self, path: Path) -> list[Array]:
        """Return the arrays in `path`. np.load would skip the checksum of an array whose damaged header shortens it."""
        content = path.read_bytes()
        arrays = read_npz_arrays(io.BytesIO(content), len(content))
        # zipfile ignores the stored count, so a damaged directory entry can hide the members after it.
        if len(arrays) != int.from_bytes(content[_MEMBER_COUNT_BYTES], "little"):
            raise ValueError(f"{path} has only {len(arrays)} of its members")
        path.touch()
        return [array.copy() for array in arrays.values()]

    def _store_arrays(self, path: Path, arrays: Sequence[Array]) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._evict_entries(path.parent, self._max_bytes - sum(array.nbytes for array in arrays))
        # A file that a failure or a kill leaves behind is evicted like any other.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.savez(file, *arrays, allow_pickle=False)
        Path(file.name).replace(path)

    def _evict_entries(self, directory: Path, max_bytes: int) -> None:
        """Delete the least recently used files of `directory`, until the others have at most `max_bytes`."""
        total_bytes = 0
        for entry in sorted(os.scandir(directory), key=lambda entry: -entry.stat().st_mtime_ns):
            total_bytes += entry.stat().st_size
            if total_bytes > max_bytes:
                Path(entry).unlink(missing_ok=True)
