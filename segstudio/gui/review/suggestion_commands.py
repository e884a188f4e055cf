"""The commands that apply to the suggestions listed in Review."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QVBoxLayout, QWidget

from segstudio.core.arrays import Array
from segstudio.core.records import DEFAULT_MIN_SCORE, SuggestionRecord
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.review.crop_grid import CropGrid
from segstudio.gui.review.sort_bar import create_score_box
from segstudio.gui.review.suggestion_controller import SuggestionController
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_label, create_row
from segstudio.services.project.project import Transaction
from segstudio.services.review.edits import find_pending_suggestions, set_suggestion_class
from segstudio.services.review.suggestion_listing import SuggestionListing
from segstudio.services.suggestion.edits import accept_suggestions, reject_suggestions

type SuggestionEdit = Callable[[Transaction, Sequence[SuggestionRecord]], object]


class ScoreDialog(QDialog):
    """Asks for the minimum score of the suggestions to accept, and shows how many of `listing` have it."""

    rows_chosen = Signal(object)
    """Carries the rows of the listing's table to accept."""

    def __init__(self, listing: SuggestionListing, parent: QWidget) -> None:
        super().__init__(parent)
        self._listing = listing
        self.setWindowTitle("Accept above a score")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.score_box = create_score_box("Accept the listed suggestions with at least this score.")
        self.score_box.setKeyboardTracking(True)
        self.score_box.setMinimum(listing.query.min_score)
        self.score_box.setValue(DEFAULT_MIN_SCORE)
        self.count_label = create_label(role="muted")
        button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.accept_button = button_box.addButton("Accept", QDialogButtonBox.ButtonRole.AcceptRole)
        layout = QVBoxLayout(self)
        layout.addWidget(create_row(create_label("Accept the suggestions with a score of at least"), self.score_box))
        layout.addWidget(self.count_label)
        layout.addWidget(button_box)
        self.score_box.valueChanged.connect(self._update_count)
        button_box.accepted.connect(self.accept)
        button_box.rejected.connect(self.reject)
        self.accepted.connect(lambda: self.rows_chosen.emit(self._select_rows()))
        self._update_count()

    def _select_rows(self) -> Array:
        rows = self._listing.rows
        return rows[self._listing.table["score"][rows] >= round(self.score_box.value(), 2)]

    def _update_count(self) -> None:
        rows = self._select_rows()
        image_text = format_count(len(np.unique(self._listing.table["image_id"][rows])), "image")
        self.count_label.setText(f"{len(rows):,} of the {len(self._listing.rows):,} listed, on {image_text}.")
        self.accept_button.setEnabled(len(rows) > 0)


class SuggestionCommands(QObject):
    """Accepts, rejects or reclasses suggestions of `grid`, each as one undo step."""

    def __init__(
        self,
        grid: CropGrid,
        controller: SuggestionController,
        editor: Editor,
        notifier: Notifier,
    ) -> None:
        super().__init__(grid)
        self._grid, self._controller = grid, controller
        self._editor, self._project_controller, self._notifier = editor, editor.project_controller, notifier

    def accept_selection(self) -> None:
        self._decide_cells("Accept", self._accept_records, np.flatnonzero(self._grid.is_selected))

    def reject_selection(self) -> None:
        self._decide_cells("Reject", reject_suggestions, np.flatnonzero(self._grid.is_selected))

    def accept_page(self) -> None:
        """Accept the suggestions whose crops are entirely visible."""
        if indices := self._grid.list_unclipped_indices():
            self._decide_cells("Accept", self._accept_records, np.array(indices))
        else:
            self._notifier.show_status("No crop is entirely visible. Scroll, or make the crops smaller.")

    def show_score_dialog(self) -> None:
        """Ask for a score, and accept those of the suggestions listed now that have at least that score."""
        if listing := self._controller.listing:
            dialog = ScoreDialog(listing, self._grid)
            dialog.rows_chosen.connect(partial(self._decide_rows, "Accept", self._accept_records, listing))
            dialog.open()

    def set_selection_class(self, class_id: int) -> None:
        """Give the selected suggestions the class `class_id`. They stay pending, listed and selected."""
        if (listing := self._controller.listing) and (is_selected := self._grid.is_selected).any():
            self._controller.retain_ids(listing.ids[is_selected])
            edit = partial(set_suggestion_class, class_id=class_id)
            self._edit_rows("Reclass", edit, listing, listing.rows[is_selected])

    def _accept_records(self, transaction: Transaction, records: Sequence[SuggestionRecord]) -> list[int]:
        return accept_suggestions(transaction, records, self._editor.options.overlap_policy)

    def _decide_cells(self, verb: str, edit: SuggestionEdit, indices: Array) -> None:
        """Apply `edit` to the cells with the ascending `indices`, and select the cell that follows the first."""
        if (listing := self._controller.listing) and len(indices):
            self._decide_rows(verb, edit, listing, listing.rows[indices])
            self._grid.select_only(int(indices[0]))

    def _decide_rows(self, verb: str, edit: SuggestionEdit, listing: SuggestionListing, rows: Array) -> None:
        if changed_ids := self._edit_rows(verb, edit, listing, rows):
            self._controller.remove_ids(np.array(changed_ids))

    def _edit_rows(self, verb: str, edit: SuggestionEdit, listing: SuggestionListing, rows: Array) -> list[int]:
        """Apply `edit` to those `rows` of the table of `listing` that are still pending, and return the changed ids."""

        def edit_records(transaction: Transaction) -> tuple[list[int], bool]:
            image_ids, ids = listing.table["image_id"][rows], listing.table["id"][rows]
            edit(transaction, records := find_pending_suggestions(transaction.project, image_ids, ids))
            changed_ids = [record.id for record in records if record.id in transaction.changes]
            return changed_ids, bool(transaction.skipped_objects)

        title = f"{verb} {format_count(len(rows), 'suggestion')}"
        changed_ids, has_warning = self._project_controller.apply_edit(title, edit_records) or ([], True)
        if not has_warning:  # Otherwise the status bar says why suggestions were skipped.
            self._notifier.show_status(f"{verb}ed {format_count(len(changed_ids), 'suggestion')}.")
        return changed_ids
