"""Configuring a batch, and submitting its tasks to an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from segstudio.core.errors import ExportError, ModelError, ParameterError
from segstudio.core.parameters import StampedPath
from segstudio.core.text_format import format_count
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.engine.runtime.context import RunContext
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from segstudio.io.filesystem.atomic_write import check_writable
from segstudio.io.filesystem.directories import compute_file_digest
from segstudio.io.filesystem.transaction import lock_directory, recover_directory
from segstudio.services.batch import journal
from segstudio.services.batch.aggregation import write_aggregate_files
from segstudio.services.batch.allocation import allocate_results
from segstudio.services.batch.catalog import (
    SUMMARY_FILE_NAME,
    ResultRecord,
    load_catalog,
    register_class_names,
    save_catalog,
)
from segstudio.services.batch.recipe_record import encode_recipe_record, write_recipe_record
from segstudio.services.batch.task import BatchConfig, Task, TaskResult, hash_json
from segstudio.services.batch.task_runner import run_task
from segstudio.services.images.projection import Projection
from segstudio.services.results.result_export import RESULT_FORMATS
from segstudio.services.runs.executors import BatchExecutor
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.step_data import encode_steps
from segstudio.services.runs.steps import list_class_names
from segstudio.version import __version__


@dataclass
class BatchReport:
    """The totals of one batch: its image counts, error and loss messages, and the aggregate files written."""

    segmented_count: int = 0
    up_to_date_count: int = 0
    error_messages: list[str] = field(default_factory=list)
    loss_messages: list[str] = field(default_factory=list)
    aggregate_files: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """The counts as a sentence, such as "2 images segmented, 1 up to date, 1 failed."."""
        other_counts = f", {self.up_to_date_count:,} up to date" * bool(
            self.up_to_date_count
        ) + f", {len(self.error_messages):,} failed" * bool(self.error_messages)
        return f"{format_count(self.segmented_count, 'image')} segmented{other_counts}."


def list_batch_formats() -> dict[str, str]:
    """Return the title of each format that a batch can write, by name."""
    titles = {name: file_format.title for name, file_format in RESULT_FORMATS.items()}
    return titles | {
        name: file_format.title
        for name, file_format in ANNOTATION_FORMATS.items()
        if name not in titles and not file_format.groups_sequences
    }


def create_batch_config(
    recipe: Recipe,
    formats: Sequence[str],
    output_directory: Path,
    has_table: bool,
    thread_count: int,
    projection: Projection | None = None,
) -> BatchConfig:
    """Return the BatchConfig for these options, with the digests that identify `recipe` and its model files."""
    model_files = [
        sorted(Path(value).iterdir()) if Path(value).is_dir() else [Path(value)]
        for value in recipe.overrides.values()
        if isinstance(value, StampedPath)
    ]
    model_digests = [compute_file_digest(file) for files in model_files for file in files]
    plugin_versions = [version] if (version := ALL_METHODS.get_plugin_version(recipe.method_name)) else []
    # A model is identified by its content, however its path is spelled.
    parameters = {name: value for name, value in recipe.overrides.items() if not isinstance(value, StampedPath)}
    parameters |= dict(recipe.list_revised_defaults())
    settings_digest = hash_json(
        [recipe.method_name, parameters, model_digests, *encode_steps(recipe.steps), *(projection or ())]
    )[:16]
    unique_formats = tuple(dict.fromkeys(formats))
    if {"png", "png-palette"} <= set(formats):
        raise ParameterError("The formats png and png-palette write the same files. Choose one of them.")
    return BatchConfig(
        recipe,
        __version__,
        model_digests,
        plugin_versions,
        unique_formats,
        output_directory,
        has_table or bool(list_class_names(recipe.steps)),  # A label image has no classes.
        thread_count,
        settings_digest,
        projection=projection,
    )


def run_batch(
    tasks: Sequence[Task],
    config: BatchConfig,
    executor: BatchExecutor,
    context: RunContext,
    on_task_done: Callable[[Task, TaskResult], None],
) -> BatchReport:
    """Run `tasks` on `executor`, add their results to the output directory, and return the totals.

    `on_task_done` is called for each task, in order. The tables and index files are rewritten to cover every batch in
    the directory. An error in one image is recorded in the report, but a ModelError stops the batch.
    """
    recipe_record = encode_recipe_record(config.recipe, config.projection)
    check_writable(config.output_directory, for_output=True)
    config = config._replace(
        output_directory=config.output_directory.absolute()
    )  # Workers have other working directories.
    recover_directory(config.output_directory)
    journal.remove_temporary_files(config.output_directory)
    with lock_directory(config.output_directory):
        catalog = load_catalog(config.output_directory)
        records = allocate_results(tasks, config, catalog)
        save_catalog(config.output_directory, catalog)
        config = _add_directory_settings(config)
    tasks = [task._replace(name=record.name, stem=record.stem) for task, record in zip(tasks, records, strict=True)]
    subdirectories = {record.entry_name: record.subdirectory for record in records}
    unrecorded_subdirectories = set(subdirectories.values())

    def record_recipe(task: Task, task_result: TaskResult) -> None:
        """Write the recipe beside the first result in each subdirectory, and call `on_task_done`."""
        subdirectory = subdirectories[task.entry_name]
        if subdirectory in unrecorded_subdirectories and not task_result.error_message:
            unrecorded_subdirectories.remove(subdirectory)
            with lock_directory(config.output_directory):
                write_recipe_record(recipe_record, config.output_directory / subdirectory)
        on_task_done(task, task_result)

    try:
        report = _run_tasks(tasks, config, executor, context, record_recipe)
    except ModelError:
        _finalize_catalog(records, config.output_directory)
        raise
    with lock_directory(config.output_directory):
        listed_records = _finalize_catalog(records, config.output_directory)
        if report.segmented_count or report.up_to_date_count:
            report.aggregate_files = write_aggregate_files(listed_records, _add_directory_settings(config), context)
    return report


def _add_directory_settings(config: BatchConfig) -> BatchConfig:
    """Return `config` with the tables and classes of the other batches in its output directory, whose lock is held."""
    shared_files = journal.read_valid_entry(config.output_directory, journal.SHARED_FILES_ENTRY).get("files", {})
    return config._replace(
        has_table=config.has_table or SUMMARY_FILE_NAME in shared_files,
        class_names=register_class_names(config.output_directory, list_class_names(config.recipe.steps)),
    )


def _finalize_catalog(records: Sequence[ResultRecord], output_directory: Path) -> list[ResultRecord]:
    """Remove those `records` that have no journal entry from the catalog, and return all its listed results."""
    with lock_directory(output_directory):
        catalog = load_catalog(output_directory)
        for record in records:
            if journal.has_entry(output_directory, record.entry_name):
                catalog[record.entry_name] = record
            else:
                catalog.pop(record.entry_name, None)
        save_catalog(output_directory, catalog)
        listed_records = (record for record in catalog.values() if record.is_listed)
        return [record for record in listed_records if journal.has_entry(output_directory, record.entry_name)]


def _run_tasks(
    tasks: Sequence[Task],
    config: BatchConfig,
    executor: BatchExecutor,
    context: RunContext,
    on_task_done: Callable[[Task, TaskResult], None],
) -> BatchReport:
    """Submit `tasks`, with a bounded number queued at a time, and call `on_task_done` for each in order."""
    report = BatchReport()
    context.report_progress(0)
    for index, (task, future) in enumerate(executor.run_tasks(run_task, tasks, config, context), 1):
        task_result = _get_task_result(future, task)
        if task_result.error_message:
            report.error_messages.append(task_result.error_message)
        elif not _is_committed(task, config):
            raise ExportError(
                f"The results of {task.name} are missing from {config.output_directory}. "
                "Every cluster worker must have access to that directory."
            )
        else:
            report.loss_messages += [f"{task.name}: {task_result.loss_message}"] * bool(task_result.loss_message)
            report.up_to_date_count += task_result.is_up_to_date
            report.segmented_count += not task_result.is_up_to_date
        on_task_done(task, task_result)
        if index < len(tasks):
            context.report_progress(index / len(tasks))
    return report


def _is_committed(task: Task, config: BatchConfig) -> bool:
    """Return whether the journal entry of `task` is visible to this process."""
    if journal.has_entry(config.output_directory, task.entry_name):
        return True
    with lock_directory(config.output_directory):  # A concurrent batch may be replacing the entry.
        return journal.has_entry(config.output_directory, task.entry_name)


def _get_task_result(future: Future[TaskResult], task: Task) -> TaskResult:
    """Return the result of `future`, converting any exception but ModelError to a failed TaskResult."""
    try:
        return future.result()
    except ModelError:  # Every other image would fail in the same way.
        raise
    except Exception as error:  # For example, the worker process crashed on this image.
        return TaskResult(
            "", [], error_message=f"{task.path}: segmentation failed unexpectedly ({type(error).__name__}: {error})."
        )
