"""The data that the Explain panel shows over the image."""

from dataclasses import dataclass

from segstudio.core.arrays import Array, Bytes


@dataclass(frozen=True, eq=False)
class ExplainOverlay:
    """An optional translucent image and an optional polyline, both drawn over the active pane."""

    rgba: Bytes | None = None
    """(H, W, 4) pixels of any size, stretched over the whole image."""
    path: Array | None = None
    """(N, 2) image coordinates (x, y), drawn as a line that ends in a dot."""
    radius: float = 0
    """The radius, in image pixels, of a circle around the last point of `path`."""
    step_title: str = ""
    """If `rgba` shows an intermediate result in place of the run's, the name of that step."""

    @property
    def is_empty(self) -> bool:
        return self.rgba is None and self.path is None
