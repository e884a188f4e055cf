"""The listed image files, with their summaries and the filter that selects among them."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.engine.runtime.context import RunContext
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.attribute_index import AttributeIndex, FileAttributes, create_attribute_job
from segstudio.services.project.discovery import ImageListing, ListingScope, list_images
from segstudio.services.project.file_summaries import EMPTY_SUMMARY, FileSummary, FileSummaryIndex
from segstudio.services.project.image_filter import ImageFilter

_INDEX_DELAY_MS = 30
"""Indexing holds the GIL, so it starts after the repaint that follows an edit."""


class ImageList(QObject):
    """The image files of the open scope, and those of them that match the filter. Both follow the project's edits."""

    listing_changed = Signal()
    filter_changed = Signal()
    """`image_filter` or `filtered_paths` changed."""
    summaries_changed = Signal()
    attributes_indexed = Signal()
    """`attribute_index` changed."""

    def __init__(self, project_controller: ProjectController, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._project_controller, self._state = project_controller, state
        self.scope: ListingScope | None = None
        self.listing = ImageListing([], [], {})
        self.image_filter = ImageFilter()
        self.filtered_paths: list[str] = []
        """The paths of `listing` that match `image_filter`, in the same order. The list is replaced, not modified."""
        self.attribute_index = AttributeIndex()
        self._row_by_path: dict[str, int] = {}
        self._summary_index = FileSummaryIndex(None)
        self._unindexed_paths: set[str] = set()
        self._index_job_key = self, "attributes"
        self._index_timer = QTimer(self, singleShot=True, interval=_INDEX_DELAY_MS)
        self._index_timer.timeout.connect(self._start_indexing)
        project_controller.changed.connect(self._update_summaries)

    @property
    def is_idle(self) -> bool:
        """Whether no indexing is scheduled. A submitted job may still be running."""
        return not self._index_timer.isActive()

    @property
    def directory(self) -> Path:
        """The directory that the listing's paths are relative to."""
        if project := self._project_controller.project:
            return project.image_directory
        return self.scope.directory if self.scope else Path()

    @property
    def summaries(self) -> Mapping[str, FileSummary]:
        """The summary of each file that has a record, by relative path."""
        return self._summary_index.summaries

    @property
    def is_searching(self) -> bool:
        """Whether `filtered_paths` is provisional, because attributes are still being indexed."""
        return bool(self.image_filter.attribute_name and self._unindexed_paths)

    def is_listed(self, path: str) -> bool:
        """Return whether the relative `path` is in the listing."""
        return path in self._row_by_path

    def find_filtered_range(self, path: str) -> range:
        """Return the row of `path` in `filtered_paths` as a range, which is empty at its position if it has none."""
        row, get_row = self._row_by_path.get(path, -1), self._row_by_path.__getitem__
        paths = self.filtered_paths
        return range(bisect_left(paths, row, key=get_row), bisect_right(paths, row, key=get_row))

    def set_filter(self, image_filter: ImageFilter) -> None:
        """Replace `image_filter`. The displayed image stays open even if it does not match."""
        if image_filter != self.image_filter:
            self.image_filter = image_filter
            self._apply_filter()

    def finish_search(self) -> None:
        """Make `filtered_paths` final, by indexing the remaining attributes on this thread."""
        if self.is_searching and (project := self._summary_index.project):
            self._state.jobs.cancel_job(self._index_job_key)
            self._store_attributes(create_attribute_job(project, self._get_unindexed_summaries())(RunContext()))

    def _start_listing(self, scope: ListingScope) -> None:
        """List the files of `scope` in a background job."""
        project = self._project_controller.project
        image_records = list(filter(project.is_started, project.image_records.values())) if project else []
        self._state.jobs.submit_job(
            self,
            "",
            partial(list_images, self.directory, scope, image_records),
            self._set_listing,
            self._state.notifier.show_error,
            survives_image_change=True,
        )

    def _set_listing(self, listing: ImageListing) -> None:
        is_changed = listing._replace(rename_candidates={}) != self.listing._replace(rename_candidates={})
        if is_changed or listing.rename_candidates.keys() != self.listing.rename_candidates.keys():
            self.listing, self._row_by_path = listing, {path: row for row, path in enumerate(listing.paths)}
            self._apply_filter()
            self.listing_changed.emit()

    def _select_paths(self, paths: Collection[str]) -> list[str]:
        return self.image_filter.select_paths(paths, self._summary_index.project, self.summaries, self.attribute_index)

    def _apply_filter(self) -> None:
        self.filtered_paths = self._select_paths(self.listing.paths)
        self.filter_changed.emit()

    def _refilter_paths(self, changed_paths: Collection[str]) -> None:
        """Update `filtered_paths` if one of `changed_paths` has started or stopped matching the filter."""
        if self.image_filter.is_active:
            paths, old_matches = self._row_by_path.keys() & changed_paths, set(self.filtered_paths)
            if (matches := (old_matches - paths).union(self._select_paths(paths))) != old_matches:
                self.filtered_paths = [path for path in self.listing.paths if path in matches]
                self.filter_changed.emit()

    def _update_summaries(self) -> None:
        project = self._project_controller.project
        is_new_project = project is not self._summary_index.project
        if is_new_project:
            self._state.jobs.cancel_job(self._index_job_key)
            self._summary_index, self.attribute_index = FileSummaryIndex(project), AttributeIndex()
            self._unindexed_paths = set()
            self.set_filter(ImageFilter())
            self.attributes_indexed.emit()
        changed_paths = self._summary_index.update_summaries()
        if project and self.image_filter.class_id not in project.classes:
            self.set_filter(self.image_filter._replace(class_id=None))
        if changed_paths or is_new_project:
            self._unindexed_paths |= changed_paths
            self._refilter_paths(changed_paths)
            self.summaries_changed.emit()
            self._state.jobs.cancel_job(self._index_job_key)
            self._index_timer.start()

    def _get_unindexed_summaries(self) -> dict[str, FileSummary]:
        summaries = self.summaries
        return {path: summaries.get(path, EMPTY_SUMMARY) for path in self._unindexed_paths}

    def _start_indexing(self) -> None:
        """Read the attributes of the files that changed since they were indexed."""
        if self._unindexed_paths and (project := self._summary_index.project):
            self._state.jobs.submit_job(
                self._index_job_key,
                "",
                create_attribute_job(project, self._get_unindexed_summaries()),
                self._store_attributes,
                self._state.notifier.show_error,
                survives_image_change=True,
            )

    def _store_attributes(self, attributes_by_path: Mapping[str, FileAttributes]) -> None:
        self._unindexed_paths = set()
        self.attribute_index.update_files(attributes_by_path)
        if self.image_filter.attribute_name:
            self._refilter_paths(attributes_by_path)
        self.attributes_indexed.emit()
