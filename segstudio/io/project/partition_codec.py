"""Serialisation of a partition as a NumPy archive of its run-length encoded labels and its merge tree."""

import io

import numpy as np

from segstudio.core.arrays import Array, Ints, Table
from segstudio.core.image import MAX_PIXELS
from segstudio.core.merge_tree import MergeTree
from segstudio.core.partition import Partition
from segstudio.core.safe_archives import read_npz_arrays

# The worst case, in which every pixel is a leaf of the merge tree.
_MAX_BYTES_PER_PIXEL, _HEADER_BYTES = 40, 4096
_MAX_DEFLATE_RATIO = 1032


def encode_partition(partition: Partition) -> bytes:
    """Return the base labels and the merge tree of `partition` as a compressed .npz archive."""
    flat_labels = partition.base.ravel()
    run_starts = np.append(0, np.flatnonzero(flat_labels[1:] != flat_labels[:-1]) + 1)
    arrays = {
        "lengths": np.diff(run_starts, append=len(flat_labels)).astype(np.int32),
        "labels": flat_labels[run_starts],
    }
    if tree := partition.tree:
        arrays |= {"pairs": tree.pairs, "costs": tree.costs} | ({} if tree.ncuts is None else {"ncuts": tree.ncuts})
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def decode_partition(data: bytes, shape: tuple[int, int], is_connected: bool) -> Partition:
    """Return the uncut partition of `shape` (height, width) that `data` encodes.

    Raise ValueError, or an error of the archive reader, if `data` is corrupt. The validation is strict because the
    kernels index with these arrays without bounds checks.
    """
    area = shape[0] * shape[1]
    arrays = read_npz_arrays(io.BytesIO(data), _MAX_BYTES_PER_PIXEL * area + _HEADER_BYTES)
    labels, lengths = (_validate_int_range(arrays[name], area) for name in ("labels", "lengths"))
    label_count = int(labels.max())
    if (
        labels.ndim != 1
        or lengths.sum(dtype=np.int64) != area
        or len(np.union1d(labels[lengths > 0], 0)) != label_count + 1
    ):
        raise ValueError(f"its labels must be consecutive and cover {area} pixels")
    tree = _decode_merge_tree(arrays, label_count) if "pairs" in arrays else None
    return Partition(labels.repeat(lengths).reshape(shape), label_count, tree, connected=is_connected)


def count_partition_pixels(data: bytes) -> int:
    """Return the area of the image that the serialised partition `data` belongs to."""
    lengths = read_npz_arrays(io.BytesIO(data), _MAX_DEFLATE_RATIO * len(data))["lengths"]
    area = int(_validate_int_range(lengths, MAX_PIXELS).sum(dtype=np.int64))
    if not 0 < area <= MAX_PIXELS:
        raise ValueError(f"its labels cover {area} pixels")
    return area


def _validate_int_range(values: Array, max_value: int) -> Ints:
    """Return `values` as int32. Raise ValueError unless they are integers from 0 to `max_value`."""
    if values.dtype.kind == "f" or values.min(initial=0) < 0 or values.max(initial=0) > max_value:
        raise ValueError(f"its arrays must hold integers from 0 to {max_value}")
    return values.astype(np.int32, order="C")


def _decode_merge_tree(arrays: Table, label_count: int) -> MergeTree:
    pairs = _validate_int_range(arrays["pairs"], label_count - 1)
    costs = arrays["costs"].astype(float)
    ncuts = arrays.get("ncuts")
    tree = MergeTree(pairs, costs, None if ncuts is None else ncuts.astype(float))
    if not tree.is_valid(label_count):
        raise ValueError(f"its merge tree is not a valid tree over {label_count} labels")
    return tree
