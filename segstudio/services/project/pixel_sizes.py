"""The pixel sizes that the user has entered, which are stored in the project's property `pixel_sizes`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from segstudio.core.json_object import JsonObject

if TYPE_CHECKING:  # A batch imports this module, and opens no project.
    from segstudio.services.project.project import Project, Transaction

PIXEL_SIZES_PROPERTY = "pixel_sizes"
"""Maps the relative path of an image or a directory to a size as text. The image directory itself is "."."""


def read_pixel_sizes(project: Project) -> dict[str, str]:
    """Return the size texts that `project` stores, keyed by absolute image or directory path."""
    stored_sizes = project.get_property(PIXEL_SIZES_PROPERTY)
    return {str(project.image_directory / path): text for path, text in stored_sizes.items() if isinstance(text, str)}


def stage_pixel_sizes(transaction: Transaction, size_texts: Mapping[str, str], overwrite: bool = True) -> None:
    """Stage `size_texts`, which are keyed by absolute path. Paths outside the image directory are ignored.

    An empty text deletes the entry of its path. Without `overwrite`, a path that has an entry keeps it.
    """
    project = transaction.project
    new_sizes = {
        Path(path).relative_to(project.image_directory).as_posix(): text
        for path, text in size_texts.items()
        if Path(path).is_relative_to(project.image_directory)
    }
    old_sizes = dict(transaction.get_staged_property(PIXEL_SIZES_PROPERTY))
    merged_sizes = old_sizes | new_sizes if overwrite else new_sizes | old_sizes
    if (sizes := {path: text for path, text in merged_sizes.items() if text}) != old_sizes:
        project.set_property(transaction, PIXEL_SIZES_PROPERTY, JsonObject.from_mapping(sizes))


def move_pixel_size(transaction: Transaction, old_path: str, new_path: str) -> None:
    """Move the entry of the image `old_path`, if it has one, to `new_path`. Both are relative paths."""
    directory = transaction.project.image_directory
    if size_text := transaction.get_staged_property(PIXEL_SIZES_PROPERTY).get(old_path):
        stage_pixel_sizes(transaction, {str(directory / old_path): "", str(directory / new_path): size_text})
