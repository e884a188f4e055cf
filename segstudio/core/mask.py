"""Run-length encoded binary masks.

A mask stores its spans: the horizontal runs of its pixels. Time and memory are proportional to its perimeter and not
its area, so edits of large objects are fast and the undo history stays small.
"""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segstudio.core.arrays import Array, Bools, as_read_only

Box = tuple[int, int, int, int]
"""(left, top, right, bottom) in pixels, where right and bottom are exclusive."""
ROW_STRIDE = 1 << 32
"""A position (x, y) is encoded as the integer `y * ROW_STRIDE + x`."""


@dataclass(frozen=True, eq=False)
class Mask:
    """An immutable set of pixels, with the operators of a set: union, intersection and difference."""

    span_bounds: Array
    """The start and the exclusive stop of each span, as strictly ascending int64 values of `y * ROW_STRIDE + x`."""

    def __post_init__(self) -> None:
        if self.span_bounds.flags.writeable:
            object.__setattr__(self, "span_bounds", as_read_only(self.span_bounds))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and self.span_bounds.data == other.span_bounds.data

    def __hash__(self) -> int:
        # A constant-time summary, so that records with large masks are cheap dictionary keys.
        return hash((len(self.span_bounds), self.span_bounds[:2].tobytes()))

    def __bool__(self) -> bool:
        return len(self.span_bounds) > 0

    @classmethod
    def from_array(cls, pixels: Bools, left: int = 0, top: int = 0) -> Mask:
        """Return the mask of the true `pixels` (H, W), whose top-left corner is at (`left`, `top`) in the image."""
        positions = np.flatnonzero(np.diff(pixels, axis=1, prepend=False, append=False))
        ys, xs = np.divmod(positions, pixels.shape[1] + 1)
        return cls((ys + top) * ROW_STRIDE + xs + left)

    @classmethod
    def from_crossings(cls, crossings: Array) -> Mask:
        """Return the mask that `crossings`, encoded positions in any order, enclose by the even-odd rule.

        Two crossings at one position cancel, which joins adjacent spans.
        """
        positions, counts = np.unique(crossings, return_counts=True)
        return cls(positions[counts & 1 == 1])

    @classmethod
    def from_positions(cls, positions: Array) -> Mask:
        """Return the mask of the pixels at `positions`, which are encoded and strictly ascending."""
        starts = positions[np.diff(positions, prepend=-2) > 1]
        stops = positions[np.diff(positions, append=2**62) > 1] + 1
        return cls(np.column_stack([starts, stops]).ravel())

    @classmethod
    def from_union(cls, masks: Iterable[Mask]) -> Mask:
        """Return the union of `masks`."""
        span_bounds = np.concatenate([EMPTY_MASK.span_bounds, *(mask.span_bounds for mask in masks)])
        starts, stops = np.sort(span_bounds[::2]), np.sort(span_bounds[1::2])
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        return cls(np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]])))

    @cached_property
    def area(self) -> int:
        """The number of pixels."""
        return int((self.span_bounds[1::2] - self.span_bounds[::2]).sum())

    @cached_property
    def box(self) -> Box:
        """The bounding box, or zeros if the mask is empty."""
        if not self:
            return 0, 0, 0, 0
        xs = self.span_bounds % ROW_STRIDE
        return (
            int(xs.min()),
            int(self.span_bounds[0] // ROW_STRIDE),
            int(xs.max()),
            int(self.span_bounds[-1] // ROW_STRIDE) + 1,
        )

    @cached_property
    def compressed_spans(self) -> bytes:
        """The form that projects store: the spans' rows, starts and stops, delta-encoded and compressed with zlib."""
        starts, stops = self.span_bounds[::2], self.span_bounds[1::2]
        columns = np.array([starts // ROW_STRIDE, starts % ROW_STRIDE, stops % ROW_STRIDE], "<i4")
        columns[:, 1:] -= columns[:, :-1].copy()
        return zlib.compress(columns.tobytes(), 1)

    def precompute_properties(self) -> Mask:
        """Compute the cached properties and return `self`. Workers call this to keep that cost off the GUI thread."""
        _ = self.box, self.area, self.compressed_spans
        return self

    def contains_pixel(self, x: int, y: int) -> bool:
        """Return whether the pixel (`x`, `y`) is in the mask."""
        return bool(self.span_bounds.searchsorted(y * ROW_STRIDE + x, "right") & 1)

    def to_array(self, box: Box) -> Bools:
        """Return the mask as a boolean array that covers `box`, which must contain the mask's bounding box."""
        left, top, right, bottom = box
        ys, xs = np.divmod(self.span_bounds, ROW_STRIDE)
        lengths = np.diff((ys - top) * (right - left) + xs - left, prepend=0, append=(bottom - top) * (right - left))
        return np.repeat(np.arange(len(lengths)) & 1 == 1, lengths).reshape(bottom - top, right - left)

    def translate(self, dx: int, dy: int) -> Mask:
        """Return the mask moved right by `dx` and down by `dy` pixels. No pixel's x or y may become negative."""
        return Mask(self.span_bounds + (dy * ROW_STRIDE + dx))

    def compute_intersection_area(self, other: Mask) -> int:
        """Return `(self & other).area`, without creating that mask."""
        spans = np.concatenate([self.span_bounds, other.span_bounds]).reshape(-1, 2)
        starts, stops = np.sort(spans.T, kind="stable")
        return int(np.maximum(stops[:-1] - starts[1:], 0).sum())

    def compute_iou(self, other: Mask) -> float:
        """Return the intersection over union with `other`, or 0 if both masks are empty."""
        intersection_area = self.compute_intersection_area(other)
        return intersection_area / max(self.area + other.area - intersection_area, 1)

    def __or__(self, other: Mask) -> Mask:
        return self._combine_spans(other, np.logical_or)

    def __sub__(self, other: Mask) -> Mask:
        return self._combine_spans(Mask(other.span_bounds[other._find_row_slice(self)]), np.greater)

    def __and__(self, other: Mask) -> Mask:
        return self - (self - other)

    def _find_row_slice(self, other: Mask) -> slice:
        """Return the slice of `span_bounds` that lies between the first and the last row of `other`."""
        if not other:
            return slice(0, 0)
        return slice(
            *self.span_bounds.searchsorted(
                [
                    other.span_bounds[0] // ROW_STRIDE * ROW_STRIDE,
                    (other.span_bounds[-1] // ROW_STRIDE + 1) * ROW_STRIDE,
                ]
            )
        )

    def _combine_spans(self, other: Mask, operation: Callable[[Array, Array], Array]) -> Mask:
        """Return the mask of `operation(in self, in other)`, evaluated only in the rows that `other` covers."""
        row_slice = self._find_row_slice(other)
        row_bounds = self.span_bounds[row_slice]
        positions = np.sort(np.concatenate([row_bounds, other.span_bounds]), kind="stable")
        is_inside = operation(
            row_bounds.searchsorted(positions, "right") & 1, other.span_bounds.searchsorted(positions, "right") & 1
        )
        combined_bounds = positions[np.diff(is_inside, prepend=False)]
        return Mask(
            np.concatenate([self.span_bounds[: row_slice.start], combined_bounds, self.span_bounds[row_slice.stop :]])
        )


EMPTY_MASK = Mask(np.empty(0, np.int64))
