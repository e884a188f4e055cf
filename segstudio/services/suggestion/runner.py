"""Suggesting objects on the unfinished images of a project, with resumption.

Each stored plane gets a marker: a project property with the model's fingerprint and the file's stamp. It is written in
the same transaction as the suggestions, also if there are none, and a later run skips the planes whose marker is valid.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from segstudio.core.errors import ImageError, ModelError, ProjectError
from segstudio.core.json_object import JsonObject
from segstudio.core.records import (
    DEFAULT_MIN_SCORE,
    FINISHED_STATUSES,
    SUGGESTION_MARKER_PREFIX,
    ImageKey,
    ImageRecord,
    format_image_error,
)
from segstudio.core.text_format import format_count
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import QualityEstimate
from segstudio.io.images.plane_listing import list_plane_headers
from segstudio.io.images.reader import read_file_header, read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.project import Project, Transaction
from segstudio.services.runs.executors import BatchExecutor
from segstudio.services.suggestion.edits import replace_suggestions
from segstudio.services.suggestion.task import PlaneResult, PlaneTask, SuggestionModel, run_plane_task

# These bound the results that wait in memory, the duration of one transaction, and the work that a crash loses.
_MAX_CHUNK_SUGGESTIONS = 2000
_MAX_CHUNK_SECONDS = 2.0
MAX_UNNAMED_PLANE_COUNT = 500
"""A video or stack with more planes is searched only if the user names it."""


@dataclass
class SuggestionReport:
    """The totals of suggesting objects on a project's images. Each plane of a stack counts as an image.

    Attributes
    ----------
    image_count : int
        The number of images whose suggestions were computed and stored.
    suggestion_count : int
        The number of suggestions that were stored, at any score.
    confident_count : int
        The number of those with a score of at least 0.5.
    up_to_date_count : int
        The number of images that already had this model's suggestions.
    finished_count : int
        The number of images that were skipped because they are done or empty.
    quality : QualityEstimate or None
        `precision` and `recall` at score 0.5, from leaving out each of `image_count` labelled images in turn. It is
        None for a user's model, and with fewer than two completely labelled images.
    error_messages : list of str
        A message for each image that failed.
    """

    image_count: int = 0
    suggestion_count: int = 0
    confident_count: int = 0
    up_to_date_count: int = 0
    finished_count: int = 0
    quality: QualityEstimate | None = None
    error_messages: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {"up to date": self.up_to_date_count, "finished": self.finished_count}
        counts["failed"] = len(self.error_messages)
        other_counts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return (
            f"{format_count(self.suggestion_count, 'suggestion')} on {format_count(self.image_count, 'image')}, "
            f"{self.confident_count:,} with a score of at least {DEFAULT_MIN_SCORE}."
        ) + f" Other images: {other_counts}." * bool(other_counts)


class SuggestionRun:
    """One run of `model` over the unfinished planes of the files `paths`, relative to the directory of `project`.

    Until `is_finished`, call `suggest_next_image` on any thread, and then `stage_results` on the project's thread.
    `suggest_all_images` does all this with an executor. A slide is reported as an error, and so is a file of over
    MAX_UNNAMED_PLANE_COUNT planes unless `are_paths_named` is set.
    """

    def __init__(
        self, project: Project, model: SuggestionModel, paths: Sequence[str], are_paths_named: bool = False
    ) -> None:
        self.model, self._are_paths_named = model, are_paths_named
        self._readers = SharedPlaneReaders()
        self.report = SuggestionReport(quality=model.quality)
        self.is_finished = False
        """Whether every image has been computed."""
        self.completed_fraction = 0.0
        self.current_keys: list[ImageKey] = []
        """The planes whose stored suggestions are known to be those of `model`."""
        self._image_directory = project.image_directory
        # Shallow copies, which a worker thread reads while the project is edited.
        self._image_records, self._properties = dict(project.image_records), dict(project.properties)
        self._record_ids = project.classes.keys() | project.image_records_by_id.keys()
        self._last_suggestion_ids = dict(project.last_suggestion_ids)
        self._tasks = self._iterate_tasks(list(dict.fromkeys(paths)))
        self._current_task: PlaneTask | None = None
        self._results: deque[PlaneResult] = deque()

    def suggest_next_image(self, context: RunContext) -> None:
        """Compute the next due plane without accessing the project. Progress is reported for the whole run.

        An error in the image is added to the report, but a ModelError is raised.
        """
        while self._current_task is None and not self.is_finished:
            context.check_cancelled()
            self._current_task = next(self._tasks, None)
        if task := self._current_task:  # It stays current if it is cancelled.
            plane_context = replace(context.create_subcontext(*task.progress_range), cache=None)
            self._add_result(task, run_plane_task(task, self.model, plane_context, self._readers))
            self._current_task = None

    def suggest_all_images(
        self,
        executor: BatchExecutor,
        open_transaction: Callable[[], AbstractContextManager[Transaction]],
        context: RunContext,
    ) -> SuggestionReport:
        """Compute every due plane on `executor`, store it in a transaction from `open_transaction`, and report.

        If it is cancelled or interrupted, the computed planes are stored before the exception propagates.
        """

        def store_results() -> None:
            if self._results:
                with open_transaction() as transaction:
                    self.stage_results(transaction)

        deadline, suggestion_count = time.monotonic() + _MAX_CHUNK_SECONDS, 0
        try:
            for task, future in executor.run_tasks(run_plane_task, filter(None, self._tasks), self.model, context):
                try:
                    result = future.result()
                except ModelError:  # Every other image would fail in the same way.
                    raise
                except Exception as error:  # For example, the worker process crashed on this image.
                    result = f"{task.image_key.path}: suggesting failed unexpectedly ({type(error).__name__}: {error})."
                self._add_result(task, result)
                suggestion_count += 1 if isinstance(result, str) else 1 + len(result.suggestions)
                if suggestion_count >= _MAX_CHUNK_SUGGESTIONS or time.monotonic() > deadline:
                    store_results()
                    deadline, suggestion_count = time.monotonic() + _MAX_CHUNK_SECONDS, 0
                context.report_progress(self.completed_fraction)
        finally:
            store_results()
        return self.report

    def stage_results(self, transaction: Transaction, skipped_key: ImageKey | None = None) -> None:
        """Stage the planes that are computed but not yet stored, in a transaction without a title.

        A result for `skipped_key` is discarded.
        """
        results = [self._results.popleft() for _ in range(len(self._results))]
        results = [result for result in results if result.image_record.image_key != skipped_key]
        self.current_keys += stage_plane_results(transaction, self.model, results, self.report)

    def _add_result(self, task: PlaneTask, result: PlaneResult | str) -> None:
        if isinstance(result, str):
            self.report.error_messages.append(result)
        else:
            self._results.append(result)
        self.completed_fraction = task.progress_range[1]

    def _iterate_tasks(self, paths: Sequence[str]) -> Iterator[PlaneTask | None]:
        """Yield a task for each due plane, and None after each file, where the caller may check for cancellation."""
        for index, path in enumerate(paths):
            planes = self._list_due_planes(path)
            for offset, plane in enumerate(planes):
                start, stop = ((index + count / len(planes)) / len(paths) for count in (offset, offset + 1))
                yield PlaneTask(self._image_directory / path, ImageKey(path, plane), (start, stop))
            yield None
        self._readers.close()
        self.is_finished = True

    def _list_due_planes(self, path: str) -> list[int]:
        """Return the planes of `path` that are unfinished and have no valid marker, and count the others."""
        try:
            planes = self._list_planes(file_path := self._image_directory / path, path)
        except ImageError as error:
            self.report.error_messages.append(str(error))
            return []
        due_planes, stamp = [], list(read_file_stamp(file_path))
        for plane in planes:
            record = self._image_records.get(image_key := ImageKey(path, plane))
            marker = self._properties.get(_get_marker_name(image_key))
            if record and record.status in FINISHED_STATUSES:
                self.report.finished_count += 1
            elif marker and self._is_valid_marker(marker.value.to_dict(), stamp, record):
                self.report.up_to_date_count += 1
                self.current_keys.append(image_key)
            else:
                due_planes.append(plane)
        return due_planes

    def _list_planes(self, file_path: Path, path: str) -> list[int]:
        record = self._image_records.get(ImageKey(path))
        if record and record.plane_count == 1 and record.status in FINISHED_STATUSES:
            return [0]
        plane_count = 0 if self._are_paths_named else read_file_header(file_path).planes
        if plane_count > MAX_UNNAMED_PLANE_COUNT:
            raise ImageError(
                f"{path} has {plane_count:,} planes, and a run over all images takes {MAX_UNNAMED_PLANE_COUNT:,} of a "
                "file. Suggest on single planes in the window, or name the file in project.suggest_objects(images)."
            )
        return list(list_plane_headers(file_path, None)[1])

    def _is_valid_marker(self, marker: dict[str, object], stamp: list[int], record: ImageRecord | None) -> bool:
        """Return whether `marker` is of this model and of the file with `stamp`, and its suggestions are still stored.

        They are deleted with their class or image record, and replaced by newer ones from another source.
        """
        parent_ids, last_id = marker.get("parent_ids"), marker.get("last_id")
        return (
            (marker.get("fingerprint"), marker.get("stamp")) == (self.model.fingerprint, stamp)
            and isinstance(last_id, int)
            and (record is None or self._last_suggestion_ids.get(record.id, 0) <= last_id)
            and isinstance(parent_ids, list)
            and all(isinstance(record_id, int) and record_id in self._record_ids for record_id in parent_ids)
        )


def stage_plane_results(
    transaction: Transaction, model: SuggestionModel, results: Sequence[PlaneResult], report: SuggestionReport
) -> list[ImageKey]:
    """Stage the suggestions and the marker of each of `results`, add them to `report`, and return their keys.

    A plane that has been finished, or whose file has changed, since it was computed is not stored. The classes that a
    user's model has found are added by name.
    """
    project, stored_keys = transaction.project, []
    project.unload_records()
    if model.class_names is not None:
        indices = sorted({item.class_id for result in results for item in result.suggestions})
        class_ids = get_or_add_classes(transaction, dict.fromkeys(model.class_names[index] for index in indices))
    for image_record, suggestions, region in results:
        image_key, stamp = image_record.image_key, (image_record.file_size, image_record.modification_time)
        if project.get_image_status(image_key) in FINISHED_STATUSES:
            report.finished_count += 1
            continue
        if model.class_names is not None:
            suggestions = [item._replace(class_id=class_ids[model.class_names[item.class_id]]) for item in suggestions]
        try:
            if read_file_stamp(project.image_directory / image_key.path) != stamp:
                raise ProjectError("The file changed while its suggestions were computed. Suggest again.")
            records = replace_suggestions(transaction, image_record, suggestions, model.name, box=region and region.box)
        except ProjectError as error:
            report.error_messages.append(format_image_error(image_key, error))
            continue
        parent_ids = sorted({key for record in records for key in (record.image_record_id, record.class_id)})
        stored_record = project.image_records.get(image_key)
        kept_ids = (item.id for item in project.list_suggestions(stored_record) if item.id not in transaction.changes)
        last_id = records[-1].id if records else max(kept_ids, default=0)
        marker = {"fingerprint": model.fingerprint, "stamp": stamp, "parent_ids": parent_ids, "last_id": last_id}
        if region is None:  # A slide is never up to date.
            project.set_property(transaction, _get_marker_name(image_key), JsonObject.from_mapping(marker))
        report.image_count += 1
        report.suggestion_count += len(records)
        report.confident_count += sum(record.score >= DEFAULT_MIN_SCORE for record in records)
        stored_keys.append(image_key)
    return stored_keys


def _get_marker_name(image_key: ImageKey) -> str:
    return f"{SUGGESTION_MARKER_PREFIX}{image_key.plane}/{image_key.path}"
