"""Listing the tasks of a batch: one for each selected plane of each image file."""

import os
from collections.abc import Sequence
from pathlib import Path

from segstudio.core.errors import ImageError
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import ListingErrorHandler, compute_source_digest
from segstudio.io.images.plane_listing import list_plane_headers
from segstudio.io.images.reader import read_file_header
from segstudio.io.images.registry import is_ordinary_directory
from segstudio.services.batch.task import Task
from segstudio.services.datasets.discovery import split_batch_names
from segstudio.services.images.projection import Projection
from segstudio.services.results.file_naming import create_unique_stems, fold_name


def create_tasks(
    inputs: Sequence[Path],
    planes: Sequence[int] | None,
    on_error: ListingErrorHandler | None = None,
    context: RunContext | None = None,
    projection: Projection | None = None,
) -> list[Task]:
    """Return a Task for each of the ascending `planes`, or for every plane if None, of each image in `inputs`.

    `inputs` are image files or directories. Subdirectories are mirrored in the task names, and an image that occurs
    twice is listed once. `on_error` is called for each directory that cannot be listed. With `projection`,
    there is one Task for each projection that includes one of `planes`, and the stems end with its method.
    """
    file_tasks = _create_file_tasks(inputs, on_error)
    if projection:
        file_tasks = [task._replace(stem=f"{task.stem}_{projection.method}") for task in file_tasks]
    used_names = {fold_name(file_task.stem) for file_task in file_tasks}
    tasks = []
    for file_task in file_tasks:
        if context:
            context.check_cancelled()
        plane_tasks = _create_plane_tasks(file_task, planes)
        plane_tasks = _merge_projected_tasks(file_task, plane_tasks, projection) if projection else plane_tasks
        # Plane 1 of a.tif and the image a_plane1.tif would share their result files.
        while any(
            fold_name(task.entry_name) in used_names for task in plane_tasks if task.entry_name != file_task.stem
        ):
            stem = f"{plane_tasks[0].stem}_{file_task.path.suffix[1:]}"
            plane_tasks = [task._replace(stem=stem) for task in plane_tasks]
        used_names.update(fold_name(task.entry_name) for task in plane_tasks)
        tasks += plane_tasks
    return tasks


def _create_file_tasks(inputs: Sequence[Path], on_error: ListingErrorHandler | None) -> list[Task]:
    """Return a Task with a unique stem for plane 0 of each image in `inputs`."""
    images: dict[str, tuple[str, str]] = {}
    for input_path in inputs:
        absolute_path = Path(os.path.abspath(input_path))  # noqa: PTH100
        is_directory = is_ordinary_directory(input_path)
        directory = absolute_path if is_directory else absolute_path.parent
        for name in split_batch_names(input_path, on_error)[0] if is_directory else [absolute_path.name]:
            images.setdefault(f"{directory}/{name}", (name, directory.name))
    stems = create_unique_stems(
        *({path: name_and_hint[index] for path, name_and_hint in images.items()} for index in range(2))
    )
    has_duplicate_names = len({name for name, _ in images.values()}) < len(images)
    return [
        Task(Path(path), stems[path] + Path(name).suffix if has_duplicate_names else name, stems[path])
        for path, (name, _) in images.items()
    ]


def _create_plane_tasks(file_task: Task, planes: Sequence[int] | None) -> list[Task]:
    """Return a copy of `file_task` for each of `planes` that its file has.

    An unreadable file, and the first of `planes` that the file lacks, get a task that reports the error when it runs.
    """
    try:
        plane_count, headers = list_plane_headers(file_task.path, planes)
    except ImageError as error:
        return [file_task._replace(plane=planes[0] if planes else 0, error_message=str(error))]
    image_digest = compute_source_digest(file_task.path) if len(headers) > 1 else ""
    file_task = file_task._replace(plane_count=plane_count, image_digest=image_digest)
    missing_planes = (planes or ())[len(headers) :][:1]
    tasks = [file_task._replace(plane=plane, header=header, axes=axes) for plane, (header, axes) in headers.items()]
    return tasks + [file_task._replace(plane=plane) for plane in missing_planes]


def _merge_projected_tasks(file_task: Task, plane_tasks: list[Task], projection: Projection) -> list[Task]:
    """Return one Task for each projection through the `plane_tasks` of `file_task`, at the first plane that it has.

    A task that reports an error is kept as it is.
    """
    tasks_by_plane: dict[int, Task] = {}
    if not (readable_tasks := [task for task in plane_tasks if task.header]):
        return plane_tasks
    try:
        layout = read_file_header(file_task.path).layout
        for task in readable_tasks:
            planes = projection.list_planes(layout, task.plane)
            if planes[0] not in tasks_by_plane:
                first, last = layout.get_coordinates(planes[0]), layout.get_coordinates(planes[-1])
                coordinates = {
                    name: index for name, index in task.axes.coordinates.items() if first[name] == last[name]
                }
                axes = task.axes._replace(coordinates=coordinates)
                tasks_by_plane[planes[0]] = task._replace(plane=planes[0], axes=axes, projected_planes=planes)
    except ImageError as error:
        return [file_task._replace(error_message=f"Cannot project {file_task.path}. {error}")]
    return [*tasks_by_plane.values(), *(task for task in plane_tasks if not task.header)]
