"""The grid of image pixels at which labels are sampled for a viewport."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Ints
from segstudio.engine.rendering.viewport import Viewport, compute_pixel_coordinates


class SampleAxis(NamedTuple):
    """The rows or the columns of a SampleGrid."""

    coordinates: Ints
    """The image coordinate of each sample, ascending. Those in the margin may lie outside the image."""
    sample_indices: Ints
    """The index of the sample that each screen pixel shows."""
    origin: float
    """The screen coordinate at which the first sample begins."""
    first_index: int
    """The index of the first sample, counted from the image's origin. It is the same in every viewport of one zoom."""

    @classmethod
    @lru_cache(maxsize=64)  # All panes, layers and strips share their axes. Callers must not modify the arrays.
    def from_range(cls, start: float, length: int, zoom: float, margin: int) -> SampleAxis:
        """Return the axis for `length` screen pixels from the image coordinate `start`, plus `margin` samples."""
        if zoom < 1:
            coordinates = compute_pixel_coordinates(start, np.arange(-margin, length + margin), zoom)
            indices = np.arange(margin, margin + length, dtype=np.int32)
            return cls(coordinates, indices, -margin, math.floor(start * zoom + 0.25) - margin)
        visible = compute_pixel_coordinates(start, np.arange(length), zoom)
        first = int(visible[0]) - margin
        coordinates = np.arange(first, visible[-1] + 1 + margin, dtype=np.int32)
        return cls(coordinates, visible - first, (first - start) * zoom, first)


class SampleGrid(NamedTuple):
    """One sample for each image pixel or each screen pixel, whichever is larger, so its size is bounded by both."""

    rows: SampleAxis
    columns: SampleAxis
    spacing: float
    """Screen pixels per sample, at least 1."""

    @classmethod
    def from_viewport(cls, viewport: Viewport, margin: int) -> SampleGrid:
        """Return the grid that covers `viewport`, and `margin` more samples on each side."""
        return cls(
            SampleAxis.from_range(viewport.y, viewport.height, viewport.zoom, margin),
            SampleAxis.from_range(viewport.x, viewport.width, viewport.zoom, margin),
            max(viewport.zoom, 1.0),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.coordinates), len(self.columns.coordinates)

    def clamp_coordinates(self, shape: tuple[int, int]) -> tuple[Ints, Ints]:
        """Return the image row of each grid row and the image column of each grid column, clamped to `shape`."""
        rows, columns = self.rows.coordinates, self.columns.coordinates
        return np.minimum(np.maximum(rows, 0), shape[0] - 1), np.minimum(np.maximum(columns, 0), shape[1] - 1)
