"""The blocking steps that the Python API and `segstudio propagate` share."""

import math
from pathlib import PurePosixPath

from segstudio.core import slide
from segstudio.core.errors import ParameterError
from segstudio.core.parameters import Number
from segstudio.core.plane_layout import SERIES_AXIS
from segstudio.core.records import ImageKey
from segstudio.core.sequences import list_sequence_paths
from segstudio.engine.propagation import tracker
from segstudio.io.images.reader import read_file_header
from segstudio.services.datasets.discovery import list_image_names
from segstudio.services.images.plane_axes import PlaneAxis, create_file_axis, list_plane_axes
from segstudio.services.project.project import Project
from segstudio.services.propagation.frames import FrameSequence
from segstudio.services.propagation.propagation_run import PropagationRun, select_sources
from segstudio.services.propagation.sequence_run import EditFunction
from segstudio.services.suggestion.model_loading import download_published_models

FRAME_COUNT_KIND = Number(1, 2**31, is_integer=True)


def open_sequence(
    project: Project, image_key: ImageKey, axis_name: str | None, backwards: bool = False
) -> FrameSequence:
    """Return the sequence through `image_key` along `axis_name`. Raise ParameterError for a slide or an unknown axis.

    The default is Z, then T, then any other axis but the series, and for a file without one its numbered neighbours.
    """
    header = read_file_header(project.image_directory / (path := image_key.path), image_key.plane)
    if header.is_tiled and math.prod(header.shape) > slide.SLIDE_MIN_PIXELS:
        raise ParameterError(f"{path} is a slide. Objects are followed only through images that open whole.")
    axes = {axis.name: axis for axis in list_plane_axes(header, image_key) if axis.name != SERIES_AXIS}
    if axis_name is not None and axis_name not in list(axes):
        expected_text = f"one of {', '.join(axes)} for {path}" if axes else f"omitted for {path}, which has none"
        raise ParameterError(f"axis must be {expected_text}; got {axis_name!r}.")
    axis = next((axes[name] for name in (axis_name, "Z", "T", *axes) if name in axes), None)
    return FrameSequence(axis or _create_file_axis(project, image_key), header.shape, -1 if backwards else 1)


def prepare_propagation(
    project: Project, sequence: FrameSequence, apply_edit: EditFunction, frame_count: int | None
) -> PropagationRun:
    """Return a run for all objects on the origin of `sequence`, after downloading the models that it needs.

    Raise ParameterError, before any download or change, if there is nothing to follow.
    """
    select_sources(project, sequence, None)
    download_published_models(tracker.PROPAGATION_MODELS)
    return PropagationRun(project, sequence, apply_edit, None, frame_count)


def _create_file_axis(project: Project, image_key: ImageKey) -> PlaneAxis:
    directory = PurePosixPath(image_key.path).parent
    names = list_image_names(project.image_directory / directory, recursive=False)
    paths = list_sequence_paths(image_key.path, ((directory / name).as_posix() for name in names))
    return create_file_axis(paths, {path: index for index, path in enumerate(paths)}, image_key)
