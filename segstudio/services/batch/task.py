"""A batch's settings and tasks, and the keys and journal entries that describe their results."""

import hashlib
import json
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from segstudio.core.errors import ImageError
from segstudio.core.image_source import ImageHeader
from segstudio.core.sequence_plane import LinkAxis, PlaneAxes
from segstudio.engine.masks.linking import DEFAULT_MIN_OVERLAP
from segstudio.io.filesystem.directories import compute_source_digest
from segstudio.io.images.reader import ImageFile
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.images.projection import Projection
from segstudio.services.results.file_naming import format_plane_stem
from segstudio.services.runs.class_counts import (
    ClassCount,
    compute_class_percentages,
)
from segstudio.services.runs.recipe import Recipe


class BatchConfig(NamedTuple):
    """The settings that apply to every image of a batch."""

    recipe: Recipe
    version: str
    """The version of SegStudio that started the batch."""
    model_digests: list[str]
    """The digests of the recipe's model files."""
    plugin_versions: list[str]
    """The version of the method's plug-in, if it has one. Another version may give other labels."""
    formats: tuple[str, ...]
    output_directory: Path
    has_table: bool
    """Whether to compute region statistics for the batch's tables."""
    thread_count: int
    """The number of threads for an image that is large, or is the only one in its batch."""
    settings_digest: str
    """A digest of the recipe and its model. Results with different settings do not replace each other."""
    pixel_size_overrides: PixelSizeOverrides = PixelSizeOverrides({})
    class_names: tuple[str, ...] = ()
    """The classes of every recipe in the output directory. Their order gives the class ids of annotation formats."""
    link_axis: LinkAxis = LinkAxis.AUTO
    min_overlap: float = DEFAULT_MIN_OVERLAP
    projection: Projection | None = None

    def is_task_linked(self, task: Task) -> bool:
        """Return whether the journal entry of `task` must hold its axes and its masks, from which tracks are built."""
        return self.has_table and (task.plane_count > 1 or self.link_axis != LinkAxis.AUTO)

    def compute_fingerprint(self, task: Task) -> str:
        """Return a digest of the versions, recipe, plane, model and next frame that determine the result of `task`."""
        return hash_json(
            [
                self.version,
                self.recipe.to_data(),
                task.plane,
                self.model_digests,
                *self.plugin_versions,
                *self.recipe.list_revised_defaults(),
                *(self.projection or ()),
                *(_identify_adjacent_file(task) if self.recipe.uses_next_frame else ()),
            ]
        )


class Task(NamedTuple):
    """One plane of a batch: its file, its name in the tables, and the relative stem of its result files."""

    path: Path
    name: str
    stem: str
    plane: int = 0
    plane_count: int = 0
    """The number of planes in the file, or 0 if it is unknown."""
    header: ImageHeader | None = None
    """The plane's header, if it has been read."""
    image_digest: str = ""
    """The file's digest, if it has been computed once for all its planes."""
    error_message: str = ""
    """The reason why the file's planes could not be listed."""
    axes: PlaneAxes = PlaneAxes()
    projected_planes: range = range(0)
    """The planes that the batch's projection combines, the first of which is `plane`."""

    @property
    def entry_name(self) -> str:
        """The name of this task's journal entry, which is also the stem of its files."""
        return format_plane_stem(self.stem, self.plane)


class TaskResult(NamedTuple):
    """The result of one task: a one-line summary and the relative paths of its files, or an error message."""

    summary: str
    files: list[str]
    is_up_to_date: bool = False
    """Whether the image was skipped because its results were up to date."""
    error_message: str = ""
    loss_message: str = ""
    """A description of the data that the output formats could not represent."""


def hash_json(value: object) -> str:
    """Return the SHA-256 digest of the JSON encoding of `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def compute_result_key(image_digest: str, fingerprint: str, name: str, pixel_sizes: tuple[str, str]) -> str:
    """Return a hash of everything that determines a result. A journal entry with another key is stale."""
    return hash_json([image_digest, fingerprint, name, pixel_sizes])


def list_written_formats(entry: dict[str, Any]) -> set[str]:
    """Return the formats that any run has written for the journal `entry`."""
    return {*entry.get("formats", ()), *entry.get("earlier_formats", ())}


def list_class_counts(entry: dict[str, Any]) -> list[ClassCount]:
    """Return the count and percentage of each class in the journal `entry`, or [] if no step gave classes."""
    return compute_class_percentages(dict(entry.get("class_counts", ())))


def _identify_adjacent_file(task: Task) -> tuple[str | bool, ...]:
    """Return the digest of the other file that holds the adjacent frame of `task` and whether it precedes, or ()."""
    # Reading the image reports the error.
    with suppress(ImageError), closing(ImageFile(task.path)) as image_file:
        pair = image_file.create_frame_pair(task.plane)
        if (adjacent := pair.adjacent_location) and adjacent.path != pair.location.path:
            return compute_source_digest(adjacent.path), adjacent.is_reversed
    return ()
