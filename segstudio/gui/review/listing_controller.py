"""Keeping Review's listing current in background jobs, only while the workspace is shown."""

from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.project import Project
from segstudio.services.review.listing import (
    Group,
    ListingQuery,
    ObjectListing,
    SortKey,
    SortSource,
    SuggestionGroup,
    create_listing,
)
from segstudio.services.review.mistakes import Mistake
from segstudio.services.review.object_index import (
    EMPTY_INDEX,
    ObjectIndex,
    ProjectSnapshot,
    update_object_index,
    update_pixel_index,
)

# The first objects are shown before the rest are read. Each later job reads more, up to the maximum.
_MIN_JOB_OBJECT_COUNT, _MAX_JOB_OBJECT_COUNT = 1000, 20_000


class ListingController(QObject):
    """Holds the object index of the open project, the user's query, and the listing that results."""

    changed = Signal()
    """`listing`, `query` or `error_message` changed."""
    query_changed = Signal()
    project_replaced = Signal()

    query: ListingQuery

    def __init__(
        self,
        project_controller: ProjectController,
        navigator: ImageNavigator,
        state: AppState,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._project_controller, self._navigator = project_controller, navigator
        self._jobs, self._notifier = state.jobs, state.notifier
        self._index_key, self._pixel_key, self._listing_key = ((self, name) for name in ("index", "pixels", "listing"))
        self._is_active = False
        self._set_project(None)
        project_controller.changed.connect(self._update_index)
        navigator.filter_changed.connect(self._update_listing)
        # Queued, because a job is removed just before its result is delivered.
        state.jobs.changed.connect(self._revert_cancelled_sort, Qt.ConnectionType.QueuedConnection)

    def set_active(self, is_active: bool) -> None:
        """Start or stop following the project. The index is kept, so that resuming reads only the changed images."""
        self._is_active = is_active
        if is_active:
            self._update_index()
            self._update_pixel_index()
            self._update_listing()
        else:
            self._cancel_jobs()

    @property
    def error_message(self) -> str:
        """Why the index or the listing is outdated, or an empty string."""
        return self._index_error or self._listing_error

    def get_filtered_query(self) -> ListingQuery:
        """Return `query` with the image filter's current result."""
        navigator = self._navigator
        return self.query._replace(image_paths=navigator.filtered_paths, is_filtered=navigator.image_filter.is_active)

    def update_query(self, **changes: Any) -> None:
        """Replace the fields of `query` that `changes` names. A PIXELS sort key without a name chooses a column."""
        self.query = self.query._replace(**changes)
        if "sort_key" in changes:
            self._update_pixel_index()
        self._update_listing()
        self.query_changed.emit()

    def select_group(self, group: Group) -> None:
        """List `group`. The mistake lists share one sort order, the suggestions another, and the rest a third."""
        query = self.query
        self._sort_orders[_get_group_type(query.group)] = query.sort_key, query.is_descending
        sort_key, is_descending = self._sort_orders.get(_get_group_type(group), (SortKey(), False))
        self.update_query(group=group, sort_key=sort_key, is_descending=is_descending)

    def _set_project(self, project: Project | None) -> None:
        self._project = project
        self._snapshot: ProjectSnapshot | None = None
        self._indexed_version: object = None
        self._is_measuring = False
        self.index = self.pixel_index = EMPTY_INDEX
        self.query = ListingQuery()
        self._sort_orders: dict[type | None, tuple[SortKey, bool]] = {
            Mistake: (SortKey(SortSource.SEVERITY), True),
            SuggestionGroup: (SortKey(SortSource.SCORE), False),
        }
        self.listing: ObjectListing | None = None
        self._index_error = self._listing_error = ""
        self._cancel_jobs()

    def _cancel_jobs(self) -> None:
        self._is_measuring = False
        for key in (self._index_key, self._pixel_key, self._listing_key):
            self._jobs.cancel_job(key)

    def _update_index(self) -> None:
        """Start reading the changed images. A running job is not replaced: its completion calls this again."""
        project = self._project_controller.project
        if project is not self._project:
            self._set_project(project)
            self.project_replaced.emit()
            self.changed.emit()
        if project is None or not self._is_active or self._jobs.find_job(self._index_key):
            return
        version = project.revision, project.image_directory
        if version != self._indexed_version or (self.index.pending_image_count and not self._index_error):
            snapshot = ProjectSnapshot.from_project(project)
            object_count = min(max(2 * len(self.index.table["id"]), _MIN_JOB_OBJECT_COUNT), _MAX_JOB_OBJECT_COUNT)
            self._jobs.submit_job(
                self._index_key,
                "",
                partial(update_object_index, self.index, snapshot, max_object_count=object_count),
                partial(self._store_index, version, snapshot),
                partial(self._report_index_error, version),
                survives_image_change=True,
            )

    def _store_index(self, version: object, snapshot: ProjectSnapshot, index: ObjectIndex) -> None:
        self._indexed_version, self._snapshot, self.index, self._index_error = version, snapshot, index, ""
        self._update_listing()
        if not index.pending_image_count:
            self._update_pixel_index()
        self._update_index()

    def _report_index_error(self, version: object, error: Exception) -> None:
        """Show `error` until the index is read again, which happens once the project is not at `version`."""
        self._indexed_version, self._index_error = version, str(error)
        self.changed.emit()
        self._notifier.show_error(error)

    def _update_pixel_index(self) -> None:
        """Measure the changed images if the sort key needs pixels, and otherwise stop measuring."""
        self._is_measuring = self._is_active and self.query.sort_key.source == SortSource.PIXELS
        if not (self._snapshot and self._is_measuring):
            self._jobs.cancel_job(self._pixel_key)
        elif not self._jobs.find_job(self._pixel_key):  # Replacing a running job would lose its progress.
            size_overrides = self._project_controller.pixel_size_overrides
            self._jobs.submit_job(
                self._pixel_key,
                "Measuring the objects",
                partial(update_pixel_index, self.pixel_index, self._snapshot, size_overrides),
                partial(self._store_pixel_index, self._snapshot),
                self._notifier.show_error,
                survives_image_change=True,
            )

    def _store_pixel_index(self, snapshot: ProjectSnapshot, pixel_index: ObjectIndex) -> None:
        self.pixel_index, self._is_measuring = pixel_index, False
        if self.query.sort_key.name not in pixel_index.table:
            name = next((name for name in pixel_index.table if name.startswith("mean_")), "")
            self.query = self.query._replace(sort_key=SortKey(SortSource.PIXELS, name) if name else SortKey())
        if snapshot is not self._snapshot:
            self._update_pixel_index()
        self._update_listing()

    def _revert_cancelled_sort(self) -> None:
        """Sort by image if the measurement of the sort key was cancelled or has failed."""
        if self._is_measuring and not self._jobs.find_job(self._pixel_key):
            self.update_query(sort_key=SortKey())

    def _update_listing(self) -> None:
        if (snapshot := self._snapshot) is None or not self._is_active:
            return
        if isinstance(self.query.group, int) and self.query.group not in snapshot.classes:
            self.query = self.query._replace(group=None)
        index, pixel_index, query = self.index, self.pixel_index, self.get_filtered_query()
        self._jobs.submit_job(
            self._listing_key,
            "",
            lambda _: create_listing(index, pixel_index, snapshot, query),
            self._store_listing,
            self._report_listing_error,
            survives_image_change=True,
        )

    def _store_listing(self, listing: ObjectListing) -> None:
        self.listing, self._listing_error = listing, ""
        self.changed.emit()

    def _report_listing_error(self, error: Exception) -> None:
        """Show `error` until a listing succeeds. A dialog shows it only once, since closing one triggers a rescan."""
        previous_error, self._listing_error = self._listing_error, str(error)
        self.changed.emit()
        if self._listing_error != previous_error:
            self._notifier.show_error(error)


def _get_group_type(group: Group) -> type | None:
    """Return the key of the sort order of `group`, which is None for a class or all objects."""
    return type(group) if isinstance(group, Mistake | SuggestionGroup) else None
