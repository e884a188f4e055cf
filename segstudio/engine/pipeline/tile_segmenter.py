"""The interface of a calibrated method, which segments each tile of a slide in the same way."""

from abc import ABC, abstractmethod

from segstudio.core.arrays import Floats, Ints
from segstudio.core.image import Image
from segstudio.engine.runtime.context import RunContext


class TileSegmenter(ABC):
    """A method whose automatic parameters are fixed. Lengths are in the pixels of the image that calibrated it."""

    @property
    @abstractmethod
    def diameter(self) -> float:
        """The diameter of a typical object."""

    @property
    @abstractmethod
    def chosen_values(self) -> dict[str, float | str]:
        """The estimate of each parameter that the user left unset, by name."""

    @property
    @abstractmethod
    def reduction(self) -> float:
        """The factor, at least 1, by which the method reduces the image before it segments it."""

    @property
    @abstractmethod
    def tile_size(self) -> int:
        """The preferred side of a tile's core."""

    @property
    @abstractmethod
    def margin(self) -> int:
        """The padding around a core that covers an object and its context."""

    @property
    def drops_edge_objects(self) -> bool:
        """Whether objects that touch the edge of the whole image are omitted."""
        return False

    @abstractmethod
    def compute_heights(self, image: Image, context: RunContext) -> Floats:
        """Return the (H, W) signal of `image`, at any scale, in which a typical object is 1 above its background."""

    @abstractmethod
    def label_tile(self, image: Image, context: RunContext) -> Ints:
        """Return the (H, W) labels of the objects in the padded tile `image`, with 0 as background."""
