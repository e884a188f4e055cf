"""Type aliases for numpy arrays, and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Table = dict[str, Array]
"""Columns of equal length, by name."""


def as_read_only(array: Array) -> Array:
    """Return a read-only view of `array`, without changing the flags of `array` itself."""
    view = array.view()
    view.flags.writeable = False
    return view


def sum_by_group(group_indices: Array, values: Array) -> Doubles:
    """Return the sum of `values` for each index from 0 to the maximum of `group_indices`."""
    return np.asarray(np.bincount(group_indices, values), np.float64)


def concatenate_ranges(starts: Array, stops: Array) -> Array:
    """Return the concatenation of `arange(start, stop)` for each pair from `starts` and `stops`."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
