"""Telling a directory's source images from the masks and renderings that belong to them."""

import posixpath
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from segstudio.io.annotations.base import PLANE_STEM_PATTERN
from segstudio.io.labels.naming import (
    RENDERING_ENDING_PATTERN,
    is_in_label_directory,
    strip_label_affixes,
    strip_role_directories,
)

_RESULT_NAME_PATTERN = re.compile(r"_(labels|masks)\.(png|tiff?)$", re.IGNORECASE)


class MaskFilter:
    """A test of whether a file is derived from another image in the same directory tree.

    `list_names` returns the relative POSIX paths of all image files. It is called only once a name looks like a mask's.
    """

    def __init__(self, list_names: Callable[[], Iterable[str]]) -> None:
        self._list_names = list_names

    def is_derived(self, name: str) -> bool:
        """Return whether `name` is a mask or a rendering of an image that exists.

        A `_labels` or `_masks` file without an image also counts, if other masks in its directory have theirs.
        """
        return self._has_source_image(name) or (
            bool(_RESULT_NAME_PATTERN.search(name)) and posixpath.dirname(name) in self._mask_directories
        )

    def _has_source_image(self, name: str) -> bool:
        stem = posixpath.splitext(posixpath.basename(name))[0]
        image_stem = strip_label_affixes(RENDERING_ENDING_PATTERN.sub("", stem))
        if image_stem != stem:
            plane_match = PLANE_STEM_PATTERN.fullmatch(image_stem)
            spellings = [image_stem, plane_match[1]] if plane_match else [image_stem]
            return any(spelling.casefold() in self._image_stems for spelling in spellings)
        return is_in_label_directory(name) and _create_location_key(name) in self._image_locations

    @cached_property
    def _names(self) -> list[str]:
        return list(self._list_names())

    @cached_property
    def _image_stems(self) -> set[str]:
        """Each spelling of each file in a mask's name: `a`, `a.png` and `a_png`."""
        name_parts = (posixpath.basename(name).casefold().rpartition(".") for name in self._names)
        return {stem + ending for stem, _, suffix in name_parts for ending in ("", f".{suffix}", f"_{suffix}")}

    @cached_property
    def _image_locations(self) -> set[str]:
        return {_create_location_key(name) for name in self._names if not is_in_label_directory(name)}

    @cached_property
    def _mask_directories(self) -> set[str]:
        return {posixpath.dirname(name) for name in self._names if self._has_source_image(name)}


def _create_location_key(name: str) -> str:
    """Return a key that is equal for `images/train/a.jpg` and `masks/train/a.png`."""
    return strip_role_directories(posixpath.splitext(name)[0]).casefold()
