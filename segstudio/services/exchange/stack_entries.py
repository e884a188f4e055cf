"""Distributing an annotation file's shapes over the planes of a stack, by the positions that they state."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from segstudio.core.errors import AnnotationError, ImageError
from segstudio.core.records import ImageKey
from segstudio.io.annotations.base import ImportEntry
from segstudio.io.images.reader import open_image_source


def split_stack_entries(
    image_directory: Path, entries: Sequence[ImportEntry], candidate_keys: Sequence[list[ImageKey]]
) -> tuple[list[ImportEntry], list[list[ImageKey]]]:
    """Return `entries` and their `candidate_keys`, with one entry for each plane that an entry's shapes lie on."""
    pairs = [
        pair
        for entry, image_keys in zip(entries, candidate_keys, strict=True)
        for pair in _split_entry(image_directory, entry, image_keys)
    ]
    return [entry for entry, _ in pairs], [image_keys for _, image_keys in pairs]


def _split_entry(
    image_directory: Path, entry: ImportEntry, image_keys: list[ImageKey]
) -> Iterator[tuple[ImportEntry, list[ImageKey]]]:
    """Yield the entry of each annotated plane. A plane in the file's name takes precedence over the positions.

    An error is deferred until the entry is decoded, so that a preview lists it with those of the other entries.
    """
    if entry.split_by_plane is None or len(image_keys) != 1:
        yield entry, image_keys
        return
    [(path, named_plane)] = image_keys
    try:
        with open_image_source(image_directory / path) as source:
            axis_sizes = {} if named_plane else dict(source.sizes)
        entries_by_plane = entry.split_by_plane(axis_sizes)
    except ImageError:
        entries_by_plane = {0: entry}
    except AnnotationError as error:
        entries_by_plane = {0: entry._replace(read_objects=partial(_raise_error, error))}
    for plane in sorted(entries_by_plane):
        yield entries_by_plane[plane], [ImageKey(path, named_plane or plane)]


def _raise_error(error: AnnotationError, *_: object) -> NoReturn:
    raise error
