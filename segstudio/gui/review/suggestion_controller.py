"""Keeping Review's list of suggestions current in a background job, in an order that is stable on screen."""

from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from segstudio.core.arrays import Array
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.workspace import AnnotateWorkspace
from segstudio.gui.review.grid_view import GridView
from segstudio.gui.review.listing_controller import ListingController
from segstudio.gui.state.app_state import AppState
from segstudio.services.review.listing import SuggestionGroup
from segstudio.services.review.object_index import EMPTY_INDEX, ObjectIndex, ProjectSnapshot, update_suggestion_index
from segstudio.services.review.suggestion_listing import SuggestionListing, create_suggestion_listing

_NO_IDS = np.empty(0, np.int64)


class SuggestionController(QObject):
    """Lists the pending suggestions for the query of `listing_controller`.

    Until the query or the image filter changes, the cells up to the last one that `grid` has shown are pinned: they
    keep their order, and new suggestions are sorted into the rest. Decided ones stay pinned, so that an undo restores
    their positions.
    """

    changed = Signal()
    """`listing` or `error_message` changed."""

    listing: SuggestionListing | None
    _listed_version: object
    _listed_criteria: object
    _pinned_ids: Array
    _retained_ids: Array
    _removed_ids: Array

    def __init__(
        self, listing_controller: ListingController, grid: GridView, workspace: AnnotateWorkspace, state: AppState
    ) -> None:
        super().__init__(grid)
        self._listing_controller, self._grid = listing_controller, grid
        self._project_controller, self._navigator = workspace.project_controller, workspace.navigator
        self._jobs, self._notifier = state.jobs, state.notifier
        self._is_active = False
        self._removal_count = 0
        """A job that started before the latest `remove_ids` may still list those suggestions."""
        self._clear_listing()
        listing_controller.project_replaced.connect(self._clear_listing)
        for signal in (
            self._project_controller.changed,
            self._navigator.filter_changed,
            listing_controller.query_changed,
        ):
            signal.connect(self._update_listing)

    def set_active(self, is_active: bool) -> None:
        """Start or stop following the project. The index is kept, so that resuming reads only the changed images."""
        self._is_active = is_active
        self._jobs.cancel_job(self)
        self._update_listing()

    def remove_ids(self, ids: Array) -> None:
        """Remove the decided suggestions `ids` from `listing` at once, so that the next key acts on the next cell."""
        if listing := self.listing:
            self._pin_shown_cells()
            self.listing = listing._replace(rows=listing.rows[~np.isin(listing.ids, ids)])
            self._removed_ids = np.concatenate([self._removed_ids, ids])
            self._removal_count += 1
            self._listed_version = None
            self._update_listing()
            self.changed.emit()

    def retain_ids(self, ids: Array) -> None:
        """Keep the suggestions `ids` listed until the query changes, even if they are given another class."""
        self._retained_ids = np.union1d(self._retained_ids, ids)

    def _clear_listing(self) -> None:
        self._jobs.cancel_job(self)
        self._index = EMPTY_INDEX
        self._pinned_ids = self._retained_ids = self._removed_ids = _NO_IDS
        self.listing = self._listed_version = self._listed_criteria = None
        self.error_message = ""

    def _get_criteria(self) -> object:
        return self._listing_controller.query, self._navigator.image_filter

    def _update_listing(self) -> None:
        """Start a job if `listing` is outdated. A running job is not replaced: its completion calls this again."""
        project = self._project_controller.project
        if project is None or not self._is_active or self._jobs.find_job(self):
            return
        query, criteria = self._listing_controller.get_filtered_query(), self._get_criteria()
        if (version := (project.revision, project.image_directory, query, criteria)) == self._listed_version:
            return
        snapshot, index = ProjectSnapshot.from_project(project), self._index
        retained_ids = self._retained_ids if criteria == self._listed_criteria else _NO_IDS

        def compute_listing(context: RunContext) -> tuple[ObjectIndex, SuggestionListing]:
            new_index = update_suggestion_index(index, snapshot, context)
            return new_index, create_suggestion_listing(new_index, snapshot, query, retained_ids)

        self._jobs.submit_job(
            self,
            "",
            compute_listing,
            partial(self._store_listing, version, criteria, self._removal_count),
            partial(self._report_error, version),
            survives_image_change=True,
        )

    def _store_listing(
        self, version: object, criteria: object, removal_count: int, result: tuple[ObjectIndex, SuggestionListing]
    ) -> None:
        self._index, listing = result
        if criteria == self._get_criteria() and removal_count == self._removal_count:
            if criteria == self._listed_criteria:
                self._pin_shown_cells()
            else:
                self._pinned_ids = self._retained_ids = self._removed_ids = _NO_IDS
            self._listed_version, self._listed_criteria, self.error_message = version, criteria, ""
            self.listing = listing.move_to_front(self._pinned_ids)
            self.changed.emit()
            self._select_restored_cells()
        self._update_listing()

    def _select_restored_cells(self) -> None:
        """Select the suggestions that an undo has restored, so that the next key corrects the decision."""
        grid = self._grid
        if (is_restored := np.isin(grid.ids, self._removed_ids)).any():
            self._removed_ids = self._removed_ids[~np.isin(self._removed_ids, grid.ids)]
            grid.select_only(int(is_restored.argmax()))
            grid.set_selection(is_restored)

    def _report_error(self, version: object, error: Exception) -> None:
        self._listed_version, self.error_message = version, str(error)
        self.changed.emit()
        self._notifier.show_error(error)

    def _pin_shown_cells(self) -> None:
        if self.listing and isinstance(self.listing.query.group, SuggestionGroup):
            shown_ids = self.listing.table["id"][self.listing.rows[: self._grid.visible_indices.stop]]
            self._pinned_ids = np.concatenate([self._pinned_ids, shown_ids[~np.isin(shown_ids, self._pinned_ids)]])
