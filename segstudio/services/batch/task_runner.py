"""Processing one image of a batch. The same code runs on a local thread and on a cluster worker."""

from dataclasses import replace
from typing import Any

from segstudio.core.errors import ModelError, SegStudioError, is_out_of_memory
from segstudio.core.image import Image
from segstudio.core.records import ImageKey, format_image_error
from segstudio.engine.runtime.context import RunContext
from segstudio.io.filesystem.directories import compute_file_digest, compute_source_digest
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.images.reader import open_plane_reader, read_header, read_image
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.batch import journal
from segstudio.services.batch.memory_budget import MEMORY_BUDGET, estimate_memory_bytes
from segstudio.services.batch.result_staging import stage_result
from segstudio.services.batch.task import (
    BatchConfig,
    Task,
    TaskResult,
    compute_result_key,
    list_class_counts,
    list_written_formats,
)
from segstudio.services.images.projection import project_planes
from segstudio.services.runs.class_counts import (
    format_class_counts,
)
from segstudio.services.runs.recipe_runner import run_recipe

_MAX_SINGLE_THREAD_PIXELS = 2_000_000


def run_task(
    task: Task, config: BatchConfig, context: RunContext | None = None, readers: SharedPlaneReaders | None = None
) -> TaskResult:
    """Segment the image of `task`, and commit its files and its journal entry to the output directory.

    The image is skipped if it, the recipe and the output files all match the journal. A SegStudioError or a lack of
    memory is returned as the result's `error_message`, except that ModelError is raised. A stack is read
    through `readers`, so that it is not parsed again for each plane.
    """
    if task.error_message:
        return TaskResult("", [], error_message=task.error_message)
    context = context or RunContext()
    entry_name = task.entry_name
    context.check_cancelled()
    image_digest = task.image_digest or compute_source_digest(task.path)
    pixel_sizes = config.pixel_size_overrides.get_size_texts(task.path)
    key = compute_result_key(image_digest, config.compute_fingerprint(task), task.name, pixel_sizes)
    previous_entry = journal.read_valid_entry(config.output_directory, entry_name)
    if previous_entry.get("key") == key and _has_intact_outputs(previous_entry, task, config):
        return _create_task_result(previous_entry, config)._replace(is_up_to_date=True)
    try:
        with (
            MEMORY_BUDGET.open_reservation(context) as acquire_memory,
            open_staged_output(config.output_directory, recover=False) as staged_output,
        ):
            acquire_memory(estimate_memory_bytes(task.header or read_header(task.path, task.plane), config.recipe))
            image = config.pixel_size_overrides.apply_to_image(
                _read_task_image(task, config, context, readers), task.path
            )
            is_multithreaded = image.area > _MAX_SINGLE_THREAD_PIXELS or not config.has_table
            context = replace(context, thread_count=config.thread_count if is_multithreaded else 1)
            result = run_recipe(image, config.recipe, context)
            entry = stage_result(result, task, config, list_written_formats(previous_entry), staged_output, context)
            context.check_cancelled()
            entry |= {"key": key, "image_digest": image_digest, "pixel_size": pixel_sizes[0]}
            entry = journal.commit_with_entry(staged_output, entry_name, entry)
    except ModelError:
        raise
    except SegStudioError as error:
        return TaskResult("", [], error_message=format_image_error(ImageKey(str(task.path), task.plane), error))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return TaskResult("", [], error_message=f"{task.path}: there is not enough memory. Close other programs.")
    return _create_task_result(entry, config)


def _read_task_image(task: Task, config: BatchConfig, context: RunContext, readers: SharedPlaneReaders | None) -> Image:
    """Return the plane of `task`, or the projection of its planes."""
    if config.projection and len(task.projected_planes) > 1:
        with open_plane_reader(task.path) as read_plane:
            method, projection_context = config.projection.method, context.create_subcontext(0, 0)
            image = project_planes(read_plane, task.projected_planes, method, projection_context)
        return image.replace_metadata(plane=task.plane)  # Annotation formats name their files after it.
    return (readers.read_image if readers and task.plane_count > 1 else read_image)(task.path, task.plane)


def _has_intact_outputs(entry: dict[str, Any], task: Task, config: BatchConfig) -> bool:
    """Return whether `entry` has every output that `config` requests, and the files match their digests."""
    if not entry.get("formats", {}).keys() >= set(config.formats) or (config.has_table and "table" not in entry):
        return False
    if config.is_task_linked(task) and "axes" not in entry:
        return False
    return all(
        compute_file_digest(config.output_directory / name) == entry["files"][name]
        for name in _create_task_result(entry, config).files
    )


def _create_task_result(entry: dict[str, Any], config: BatchConfig) -> TaskResult:
    losses = "; ".join(entry["losses"][format_name] for format_name in config.formats if format_name in entry["losses"])
    files = [name for format_name in config.formats for name in entry["formats"][format_name]]
    class_summary = format_class_counts(list_class_counts(entry))
    return TaskResult(entry["summary"] + f": {class_summary}" * bool(class_summary), files, loss_message=losses)
