"""The masks of a slide's objects in an `.npz` file, written and read one group of nearby masks at a time."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from segstudio.core.arrays import Array
from segstudio.core.errors import AnnotationError
from segstudio.core.mask import ROW_STRIDE
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.safe_archives import parse_npy, read_zip_members
from segstudio.core.safe_reading import open_regular_file

_MAX_COMPRESSION_RATIO = 250
_BASE_BUDGET_BYTES = 64 * 2**20


class MaskArchiveWriter:
    """Appends groups to the new file `path`.

    The member `spans_N` is (3, spans): the differences between consecutive rows, starts and stops. `objects_N` is
    (2, objects): each one's span count and class index.
    """

    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(path, "w")
        self._group_count = 0

    def add_group(self, batch: MaskBatch, class_indices: Array) -> None:
        """Append the masks of `batch`, whose labels follow those of the previous group."""
        ys, xs = np.divmod(batch.span_bounds, ROW_STRIDE)
        arrays = {
            "spans": np.diff([ys[::2], xs[::2], xs[1::2]], prepend=0),
            "objects": np.array([batch.lengths // 2, class_indices]),
        }
        for name, array in arrays.items():
            # A ZipInfo has a constant date, so equal results give equal files.
            member = zipfile.ZipInfo(f"{name}_{self._group_count}.npy")
            member.compress_type, member.compress_level = zipfile.ZIP_DEFLATED, 1
            with self._archive.open(member, "w") as file:
                np.lib.format.write_array(file, array.astype("<i4"))
        self._group_count += 1

    def close(self) -> None:
        self._archive.close()


class MaskArchiveReader:
    """The groups of an open archive, whose masks lie in an image of `shape`."""

    def __init__(self, archive: zipfile.ZipFile, shape: tuple[int, int]) -> None:
        self._archive, self._shape = archive, shape
        self.group_count = len(archive.infolist()) // 2

    def read_group(self, index: int) -> tuple[MaskBatch, Array]:
        """Return the masks and the class indices of the group `index`."""
        ys, starts, stops = self._read_array(f"spans_{index}").cumsum(axis=1, dtype=np.int64)
        span_counts, class_indices = self._read_array(f"objects_{index}").astype(np.int64)
        is_inside = (ys >= 0) & (ys < self._shape[0]) & (starts >= 0) & (starts < stops) & (stops <= self._shape[1])
        if not (is_inside.all() and (span_counts > 0).all() and span_counts.sum() == len(ys)):
            raise ValueError(f"group {index} has an empty mask, or one outside the shape {self._shape}")
        bounds = np.column_stack([ys * ROW_STRIDE + starts, ys * ROW_STRIDE + stops]).ravel()
        return MaskBatch(bounds, 2 * span_counts), class_indices

    def _read_array(self, name: str) -> Array:
        member = self._archive.getinfo(f"{name}.npy")
        max_bytes = _BASE_BUDGET_BYTES + _MAX_COMPRESSION_RATIO * member.compress_size
        array = parse_npy(*read_zip_members(self._archive, [member], max_bytes))
        if array.dtype != "<i4" or array.ndim != 2:
            raise ValueError(f"{name} must be a 2-D array of int32; got {array.dtype} with the shape {array.shape}")
        return array


@contextmanager
def open_mask_archive(path: Path, shape: tuple[int, int]) -> Iterator[MaskArchiveReader]:
    """Yield a reader of `path`. Raise AnnotationError if it is missing or damaged."""
    try:
        with open_regular_file(path) as file, zipfile.ZipFile(file) as archive:
            yield MaskArchiveReader(archive, shape)
    except (OSError, zipfile.BadZipFile, NotImplementedError, KeyError, ValueError) as error:
        raise AnnotationError(f"Cannot read the objects in {path}: {error}. Count the slide again.") from error
