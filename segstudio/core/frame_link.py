"""The link from an image to the next frame of its sequence, which is read only when optical flow is computed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from segstudio.core.arrays import Doubles


class FramePair[Frame](Protocol):
    """A frame and its adjacent frame: the next one, or the previous one for the last frame of a sequence."""

    @property
    def identity(self) -> str | None:
        """A cache key that changes with either frame, or None if there is no adjacent frame. It decodes no pixels."""

    @property
    def is_reversed(self) -> bool:
        """Whether the adjacent frame is the previous one."""

    @property
    def adjacent_hash(self) -> str:
        """The content hash of the adjacent frame, which must exist. It may decode that frame."""

    @property
    def stack_identity(self) -> str | None:
        """A cache key that all planes of the frame's stack share, or None if it is the only plane of its series."""

    def iterate_stack_samples(self) -> Iterator[Frame]:
        """Yield a few readable planes that are spread over the frame's stack."""

    def read_frames(self) -> tuple[Frame, Frame]:
        """Return the frame and its adjacent frame, or raise ImageError."""


@dataclass(frozen=True, eq=False)
class FrameLink[Frame]:
    """A FramePair, and the part of its first frame that an image shows after cropping and downscaling."""

    pair: FramePair[Frame]
    frame_shape: tuple[int, int]
    rows: Doubles
    """For each row of the image, the y coordinate of its centre in the frame."""
    columns: Doubles
    scale: float = 1.0
    """The image's pixels per pixel of the frame, along one axis."""
    channel_indices: tuple[int, ...] | None = None
    """The frame's channels that the image has, or None for all."""

    @classmethod
    def from_pair(cls, pair: FramePair[Frame], shape: tuple[int, int]) -> FrameLink[Frame]:
        """Return the link of the whole first frame of `pair`, which has the (height, width) `shape`."""
        return cls(pair, shape, np.arange(0.5, shape[0], dtype=np.float64), np.arange(0.5, shape[1], dtype=np.float64))

    @property
    def shape(self) -> tuple[int, int]:
        """The (height, width) of the image that this link belongs to."""
        return len(self.rows), len(self.columns)

    def crop(self, index: Any) -> FrameLink[Frame]:
        """Return the link of the image's pixels at the numpy (rows, columns) `index`."""
        rows, columns, *_ = (*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))
        return replace(self, rows=self.rows[rows].ravel(), columns=self.columns[columns].ravel())

    def resize(self, shape: tuple[int, int]) -> FrameLink[Frame]:
        """Return the link of the image resized to the (height, width) `shape`."""
        rows, columns = (
            np.interp((np.arange(size) + 0.5) * len(centres) / size - 0.5, np.arange(len(centres)), centres)
            for size, centres in zip(shape, (self.rows, self.columns), strict=True)
        )
        side_ratio = (shape[0] * shape[1] / (len(self.rows) * len(self.columns))) ** 0.5
        return replace(self, rows=rows, columns=columns, scale=self.scale * side_ratio)

    def select_channels(self, indices: list[int]) -> FrameLink[Frame]:
        """Return the link of the image's channels at `indices`."""
        current = self.channel_indices
        return replace(self, channel_indices=tuple(current[index] if current else index for index in indices))
