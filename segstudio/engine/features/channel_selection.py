"""The image that a value of the parameter `channels` selects: stored channels by number or name, or stains."""

from collections.abc import Sequence

import numpy as np

from segstudio.core.channel_names import RGB_NAMES, find_channel_index, split_channels
from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.core.text_format import format_count
from segstudio.engine.features.intensity import split_into_intensity_chunks
from segstudio.engine.features.sampling import sample_pixels
from segstudio.engine.features.stains import STAIN_NAMES, compute_stain_densities, is_bright_field, is_stained
from segstudio.engine.runtime.context import RunContext

_ALTERNATIVE_SPELLINGS = {"hematoxylin": "Haematoxylin", "gray": "Grey"}


def list_selectable_channels(image: Image) -> tuple[str, ...]:
    """Return the channel names of `image`, followed by STAIN_NAMES if it is a colour bright-field image."""
    return image.channel_names + (STAIN_NAMES if is_stained(image) else ())


def find_channel_indices(image: Image, channels: str) -> list[int]:
    """Return the sorted indices that `channels` names. Those from `image.channel_count` on are STAIN_NAMES.

    Raise ImageError if `image` lacks one of them.
    """
    return sorted({_find_index(image, channel) for channel in split_channels(channels, image.channel_names)})


def select_channels(image: Image, channels: str, context: RunContext) -> Image:
    """Return `image` with only `channels`, of which stains are optical densities.

    Raise ImageError if `image` lacks one of them, or if they include both stored channels and stains.
    """
    indices = find_channel_indices(image, channels)
    if indices[0] < image.channel_count <= indices[-1]:
        raise ImageError(f"channels must be either colour channels or stains; got {channels}.")
    return select_channel_indices(image, indices, context)


def select_channel_indices(image: Image, indices: Sequence[int], context: RunContext) -> Image:
    """Return `image` with only the `indices` from `find_channel_indices`, which are all channels or all stains."""
    if indices[-1] < image.channel_count:
        return image.select_channels([index + 1 for index in indices])
    stain_indices = [index - image.channel_count for index in indices]
    densities = np.empty((*image.shape, len(indices)), np.float32)

    def fill_rows(rows: slice) -> None:
        densities[rows] = compute_stain_densities(image, rows)[..., stain_indices]

    context.create_subcontext(0, 0).map(fill_rows, split_into_intensity_chunks(image))
    return Image(
        densities,
        image.valid,
        separate_channels=True,
        pixel_size=image.pixel_size,
        path=image.path,
        frame_link=image.frame_link,
        stored_channel_names=tuple(STAIN_NAMES[index] for index in stain_indices),
    )


def _find_index(image: Image, channel: str) -> int:
    names = image.channel_names
    if (index := find_channel_index(channel, names)) is not None:
        return index
    if channel.isdecimal():
        raise ImageError(f"{image.name} has {format_count(len(names), 'channel')}, so no channel {channel}.")
    # In a file that does not name its channels, red, green and blue mean the first three.
    if (
        not any(image.stored_channel_names)
        and (index := find_channel_index(channel, RGB_NAMES[: len(names)])) is not None
    ):
        return index
    # An empty field of a slide has no stain's colour, but its densities are valid.
    names += STAIN_NAMES if image.is_rgb and is_bright_field(sample_pixels(image)) else ()
    if (index := find_channel_index(_ALTERNATIVE_SPELLINGS.get(channel.casefold(), channel), names)) is None:
        raise ImageError(f"{image.name} has no channel named {channel}. Its channels are {', '.join(names)}.")
    return index
