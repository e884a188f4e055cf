"""A base for sources whose series each have their own axes, levels and channels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from segstudio.core.plane_layout import PlaneLayout

_ASSOCIATED_IMAGE_NAMES = ("label", "macro", "thumbnail", "overview")


def is_associated_image_name(name: str) -> bool:
    """Return whether a scanner or Bio-Formats gives `name` to a slide's label, macro photograph or thumbnail."""
    return name.casefold().removesuffix(" image") in _ASSOCIATED_IMAGE_NAMES


class MultiSeriesSource(ABC):
    """The members of ImageSource that follow from `layout`, which a subclass sets, and from the first series."""

    layout: PlaneLayout

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    def sizes(self) -> Mapping[str, int]:
        return self.layout.sizes

    @property
    def level_shapes(self) -> Sequence[tuple[int, int]]:
        return self.get_level_shapes(0)

    @cached_property
    def channel_names(self) -> tuple[str, ...]:
        """The channel names of the first series, if each channel has one."""
        names = self.get_channel_names(0)
        return names if all(names) else ()

    def get_axis_sizes(self, index: int) -> Mapping[str, int]:
        return self.layout.series_sizes[self.layout.locate_plane(index)[0]]

    @abstractmethod
    def get_level_shapes(self, index: int) -> tuple[tuple[int, int], ...]:
        """Return the upright (height, width) of each pyramid level of plane `index`."""

    @abstractmethod
    def get_channel_names(self, index: int) -> tuple[str, ...]:
        """Return the name of each channel of plane `index`, which is "" if it has none, or () if none is listed."""

    def close(self) -> None:  # noqa: B027
        """Do nothing. A subclass that opens other files closes them here."""
