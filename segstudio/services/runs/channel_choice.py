"""Restricting the window's channel choice to images that have the same channels."""

from collections.abc import Sequence

from segstudio.core.errors import ImageError
from segstudio.core.image import Image
from segstudio.engine.features.channel_selection import find_channel_indices, list_selectable_channels
from segstudio.services.runs.recipe import Recipe


def adapt_channel_choice(recipe: Recipe, source_channel_names: Sequence[str], image: Image) -> Recipe:
    """Return `recipe` for `image`, with its `channels` unset unless they were chosen among the same channels.

    `source_channel_names` is `list_selectable_channels` of the image on which they were chosen. It is empty in the
    settings of earlier versions, whose choice is retained if `image` has the chosen channels.
    """
    if (channels := recipe.overrides.get("channels")) is None:
        return recipe
    if source_channel_names:
        is_retained = tuple(source_channel_names) == list_selectable_channels(image)
    else:
        is_retained = bool(find_selected_indices(image, channels))
    return recipe if is_retained else recipe.replace_value("channels", None)


def find_selected_indices(image: Image, channels: str) -> list[int]:
    """Return `find_channel_indices(image, channels)`, or an empty list if `image` lacks one of the channels."""
    try:
        return find_channel_indices(image, channels)
    except ImageError:
        return []
