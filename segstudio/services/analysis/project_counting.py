"""Counting every unlabelled image of a project with a recipe, and storing the results as objects."""

import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import NamedTuple

from segstudio.core.errors import ImageError, ModelError, SegStudioError
from segstudio.core.labels import split_labels_into_masks
from segstudio.core.mask import Mask
from segstudio.core.records import (
    FINISHED_STATUSES,
    ImageKey,
    ImageRecord,
    ImageStatus,
    ObjectRecord,
)
from segstudio.core.slide import Slide
from segstudio.engine.runtime.context import RunContext
from segstudio.io.images.plane_listing import list_plane_headers
from segstudio.io.images.reader import read_file_stamp
from segstudio.io.images.shared_readers import SharedPlaneReaders
from segstudio.services.analysis.counting_report import CountingReport, ImageFailure
from segstudio.services.analysis.counting_settings import (
    CountingSettings,
    find_counting_settings,
    stage_counting_settings,
)
from segstudio.services.analysis.step_edit import merge_steps
from segstudio.services.exchange.export_content import MAX_REGIONS
from segstudio.services.images.pixel_size_overrides import PixelSizeOverrides
from segstudio.services.project.class_edits import get_or_add_classes
from segstudio.services.project.image_edits import adopt_file_metadata, create_image_record
from segstudio.services.project.pixel_sizes import stage_pixel_sizes
from segstudio.services.project.project import Project, Transaction, UndoEntry
from segstudio.services.project.protection import match_editable_objects
from segstudio.services.runs.counting_defaults import get_default_class_name
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_runner import run_recipe
from segstudio.services.runs.steps import (
    UNCLASSIFIED_NAME,
    list_class_names,
    parse_class_name,
)

# These bound the results that wait in memory, the duration of one transaction, and the work that a crash loses.
_MAX_CHUNK_OBJECTS = 2000
_MAX_CHUNK_SECONDS = 2.0


class _ImageCount(NamedTuple):
    """The objects of one image plane, before they are stored."""

    image_record: ImageRecord
    """Its id is 0 until it is stored."""
    masks: list[Mask]
    class_names: Sequence[str]


class ProjectCounting:
    """One count of the images `paths` of `project`, which are relative to its directory, with `recipe`.

    A plane is counted only if it has no objects and is not finished, and gets the status "review". Objects that no step
    classifies get the class `class_name`. Raise ParameterError if that name is invalid. The planes
    `recounted_records` are counted too, and lose their objects, unless one of those is hidden or locked. With
    `stores_pixel_size`, the `for_all` of `pixel_size_overrides` is stored for the counted images' directories.

    Until `is_finished`, call `count_next_images` on any thread, and then `stage_counts` and `merge_undo_entries` on the
    project's thread. After a cancellation, those two still store the finished images. `count_all_images` does all this.
    """

    def __init__(
        self,
        project: Project,
        recipe: Recipe,
        paths: Sequence[str],
        pixel_size_overrides: PixelSizeOverrides | None = None,
        class_name: str | None = None,
        recounted_records: Collection[ImageRecord] = (),
        stores_pixel_size: bool = False,
    ) -> None:
        class_name = get_default_class_name(recipe) if class_name is None else class_name
        self._settings = CountingSettings(recipe, parse_class_name("class_name", class_name), recipe.steps)
        self._project, self._image_directory = project, project.image_directory
        self._pixel_size_overrides = PixelSizeOverrides.from_project(project, pixel_size_overrides)
        self._stored_size_text = self._pixel_size_overrides.for_all if stores_pixel_size else ""
        self._recounted_versions = {record.id: project.object_versions.get(record.id) for record in recounted_records}
        self._protected_keys = {key for key in project.image_records if self._is_protected(key)}
        previous_settings = find_counting_settings(project)
        self._previous_steps = previous_settings.count_steps if previous_settings else ()
        self._previously_counted_ids = {
            record.id
            for record in project.image_records.values()
            if record.status == ImageStatus.REVIEW and project.image_object_counts[record.id]
        }
        """The images that still have the objects of a count with `_previous_steps`."""
        self._pending_paths = deque(dict.fromkeys(paths))
        self._path_count = len(self._pending_paths)
        self._pending_keys: deque[ImageKey] = deque()
        self._file_plane_count = 1
        self._image_counts: deque[_ImageCount] = deque()
        self._undo_entry: UndoEntry | None = None
        self._last_transaction: Transaction | None = None
        self.report = CountingReport(class_counts=Counter(dict.fromkeys(list_class_names(recipe.steps), 0)))

    @property
    def is_finished(self) -> bool:
        """Whether `count_next_images` has processed every image."""
        return not (self._pending_paths or self._pending_keys)

    def count_all_images(
        self, open_transaction: Callable[[], AbstractContextManager[Transaction]], context: RunContext
    ) -> CountingReport:
        """Count and store every image, in transactions from `open_transaction`, and return the report.

        If it is cancelled or interrupted, the finished images are stored before the exception propagates.
        """
        while not self.is_finished:
            try:
                self.count_next_images(context)
            finally:
                if self._image_counts:
                    with open_transaction() as transaction:
                        self.stage_counts(transaction)
                    self.merge_undo_entries()
        return self.report

    def count_next_images(self, context: RunContext) -> None:
        """Count one chunk of images, without accessing the project. Progress is reported for the whole count.

        An error in one image is added to the report, but a ModelError is raised.
        """
        deadline, object_count = time.monotonic() + _MAX_CHUNK_SECONDS, 0
        with closing(SharedPlaneReaders()) as readers:
            while not self.is_finished:
                if not self._pending_keys:
                    context.report_progress(1 - len(self._pending_paths) / self._path_count)
                    self._list_next_planes()
                    continue
                object_count += self._count_plane(self._pending_keys[0], readers, self._create_plane_context(context))
                self._pending_keys.popleft()
                if object_count >= _MAX_CHUNK_OBJECTS or time.monotonic() > deadline:
                    return

    def stage_counts(self, transaction: Transaction) -> None:
        """Stage the objects of the images that are counted but not yet stored, and the project's recipe.

        An image that the user has edited, or whose file has changed, since it was counted is not stored.
        """
        self._last_transaction = transaction
        project = transaction.project
        image_counts = [self._image_counts.popleft() for _ in range(len(self._image_counts))]
        if not (image_counts := [image_count for image_count in image_counts if self._check_storable(image_count)]):
            return
        # New objects get a project's first class. An object that is drawn later must not become a positive.
        step_names = list_class_names(self._settings.recipe.steps)
        class_names = [self._settings.class_name, *step_names] if step_names else []
        class_names += [name for image_count in image_counts for name in image_count.class_names]
        class_ids = get_or_add_classes(transaction, dict.fromkeys(class_names))
        for image_record, masks, object_class_names in image_counts:
            previous_record = project.image_records.get(image_record.image_key)
            image_record = (
                adopt_file_metadata(previous_record, image_record)._replace(status=image_record.status)
                if previous_record
                else image_record._replace(id=project.allocate_id())
            )
            transaction.stage_change(previous_record, image_record)
            for record in project.get_foreground_annotation(previous_record).objects:
                transaction.stage_change(record, None)
            for mask, name in zip(masks, object_class_names, strict=True):
                transaction.stage_change(
                    None, ObjectRecord(project.allocate_id(), image_record.id, class_ids[name], mask)
                )
            self._previously_counted_ids.discard(image_record.id)
            self.report.image_count += 1
            self.report.class_counts.update(object_class_names)
        count_steps = merge_steps(
            self._previous_steps if self._previously_counted_ids else (), self._settings.count_steps
        )
        stage_counting_settings(transaction, self._settings._replace(count_steps=count_steps))
        if self._stored_size_text:
            directories = (str((self._image_directory / item.image_record.path).parent) for item in image_counts)
            stage_pixel_sizes(transaction, dict.fromkeys(directories, self._stored_size_text))

    def merge_undo_entries(self) -> None:
        """Join the committed transaction of `stage_counts` to the previous one, unless another edit lies between."""
        undo_stack, transaction = self._project.undo_stack, self._last_transaction
        self._last_transaction = None
        if not (transaction and undo_stack and undo_stack[-1] is transaction.undo_entry):
            return  # The transaction changed nothing, or was not committed.
        if len(undo_stack) > 1 and undo_stack[-2] is self._undo_entry:
            self._project.history.join_last_entries()
        self._undo_entry = undo_stack[-1]

    def _list_next_planes(self) -> None:
        """Replace the first pending path with the keys of those of its planes that are to be counted."""
        path = self._pending_paths.popleft()
        try:
            _, headers = list_plane_headers(self._image_directory / path, None)
        except ImageError as error:
            self.report.failures.append(ImageFailure.from_message(str(error)))
            return
        self._pending_keys += (key for plane in headers if (key := ImageKey(path, plane)) not in self._protected_keys)
        self._file_plane_count = len(self._pending_keys)
        self.report.skipped_count += len(headers) - self._file_plane_count

    def _create_plane_context(self, context: RunContext) -> RunContext:
        """Return the uncached subcontext of `context` for the first pending plane."""
        start, stop = (
            1 - (len(self._pending_paths) + plane_count / self._file_plane_count) / self._path_count
            for plane_count in (len(self._pending_keys), len(self._pending_keys) - 1)
        )
        return replace(context.create_subcontext(start, stop), cache=None)

    def _count_plane(self, image_key: ImageKey, readers: SharedPlaneReaders, context: RunContext) -> int:
        """Queue the objects of `image_key` for `stage_counts`, or report its error. Return their number."""
        context.report_progress(0)
        path = self._image_directory / image_key.path
        try:
            if isinstance(plane := readers.open_plane(path, image_key.plane), Slide):
                raise ImageError(
                    "It is a slide, which is counted in tiles. Use Count whole slide, or `segstudio count FILE`."
                )
            image = self._pixel_size_overrides.apply_to_image(plane, path)
            result = run_recipe(image, self._settings.recipe, context)
            masks = list(split_labels_into_masks(result.labels, MAX_REGIONS).values())
        except ModelError:  # Every other image would fail in the same way.
            raise
        except SegStudioError as error:
            self.report.failures.append(ImageFailure.from_error(image_key, error))
            return 0
        class_names = [
            self._settings.class_name if name == UNCLASSIFIED_NAME else name
            for name in result.class_names or [UNCLASSIFIED_NAME] * len(masks)
        ]
        image_record = create_image_record(0, image_key, image, ImageStatus.REVIEW)
        self._image_counts.append(_ImageCount(image_record, masks, class_names))
        return len(masks)

    def _check_storable(self, image_count: _ImageCount) -> bool:
        """Return whether `image_count` is still valid, and otherwise add the reason to the report."""
        record = image_count.image_record
        annotation = self._project.get_annotation_by_key(record.image_key)
        if self._is_protected(record.image_key) or not match_editable_objects(annotation, self._project.classes).all():
            self.report.skipped_count += 1
            return False
        if read_file_stamp(self._image_directory / record.path) != (record.file_size, record.modification_time):
            self.report.failures.append(
                ImageFailure.from_message(f"{record.path} changed while it was being counted. Count it again.")
            )
            return False
        return True

    def _is_protected(self, image_key: ImageKey) -> bool:
        """Return whether the image `image_key` is finished, or has objects that this count may not replace."""
        project, versions = self._project, self._recounted_versions
        if (record := project.image_records.get(image_key)) is None:
            return False
        is_replaceable = record.id in versions and versions[record.id] == project.object_versions.get(record.id)
        return record.status in FINISHED_STATUSES or (project.image_object_counts[record.id] > 0 and not is_replaceable)
