"""Display settings of an image. They affect no segmentation result and no statistic."""

from typing import NamedTuple

import numpy as np

from segstudio.core.arrays import Floats
from segstudio.core.channel_colours import choose_channel_colours
from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange

_MAX_WEIGHT_SUM = 2


class DisplaySettings(NamedTuple):
    """The colour and visibility of each channel, and the displayed intensity range."""

    channel_colours: tuple[int, ...]
    """The colour of each channel, as 0xRRGGBB."""
    channel_visibility: tuple[bool, ...]
    """Whether each channel is visible."""
    intensity_range: IntensityRange | None = None
    """The displayed range, or None for `Image.intensity_range`."""

    @classmethod
    def from_image(cls, image: Image, uses_channel_names: bool = True) -> DisplaySettings:
        """Return the default settings for `image`. Without `uses_channel_names`, colours depend on the index only."""
        colours = (
            choose_channel_colours(image.channel_names if uses_channel_names else [""] * image.channel_count)
            if image.is_multichannel
            else (0xFF0000, 0xFF00, 0xFF)
            if image.is_rgb
            else (0xFFFFFF,)
        )
        return cls(colours, (True,) * image.channel_count)

    @property
    def mixing_matrix(self) -> Floats:
        """The (channels, 3) matrix from intensities to RGB, scaled down so that many channels do not sum to white."""
        weights = (
            np.array([list(colour.to_bytes(3)) for colour in self.channel_colours])
            / 255
            * np.array(self.channel_visibility)[:, None]
        )
        return (weights / max(weights.sum(axis=0).max() / _MAX_WEIGHT_SUM, 1)).astype(np.float32)

    def adapt_to_image(self, image: Image, previous_image: Image) -> DisplaySettings:
        """Return the settings to use after switching from `previous_image` to `image`.

        Colours and visibility are kept if both have the same channels, and the range only if they come from the same
        file.
        """
        if image.channel_names != previous_image.channel_names:
            return DisplaySettings.from_image(image)
        return self if image.path and image.path == previous_image.path else self._replace(intensity_range=None)
