"""The pending suggestions of the displayed image: which are shown, hovered and selected, and deciding on them."""

from collections.abc import Collection, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import ProjectError
from segstudio.core.mask import Mask
from segstudio.core.records import DEFAULT_MIN_SCORE, SuggestionRecord
from segstudio.core.slide import PlaneRegion
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.project.project import Transaction
from segstudio.services.suggestion import edits


class ShownSuggestions(QObject):
    """Tracks the displayed image's pending suggestions. Each acceptance or rejection is one undo entry."""

    changed = Signal()
    """`pending_records`, `records`, `min_score` or `selected_ids` changed."""
    hover_changed = Signal()
    rejected = Signal()

    def __init__(self, editor: Editor, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._state, self._project_controller = editor, state, editor.project_controller
        self.min_score: float = DEFAULT_MIN_SCORE
        self.pending_records: tuple[SuggestionRecord, ...] = ()
        """Those of visible classes, at any score."""
        self.records: tuple[SuggestionRecord, ...] = ()
        """The shown ones, whose score is at least `min_score`, by descending score."""
        self._hidden_class_records: tuple[SuggestionRecord, ...] = ()
        self.selected_ids: frozenset[int] = frozenset()
        self.hovered_record: SuggestionRecord | None = None
        self.searched_region: PlaneRegion | None = None
        """The part of the displayed slide that was searched last."""
        state.image_state.image_changed.connect(partial(self.set_searched_region, None))
        self._project_controller.changed.connect(self._load_records)
        self._project_controller.edit_hooks.append(self._delete_redrawn_suggestions)
        editor.changed.connect(self._drop_replaced_selection)
        for signal in (self.changed, state.view_state.hover_changed, state.view_state.style_changed):
            signal.connect(self._update_hover)
        self._selected_object_ids = editor.selected_ids

    @property
    def target_records(self) -> list[SuggestionRecord]:
        """The selected suggestions, or else the hovered one."""
        selected_records = [record for record in self.records if record.id in self.selected_ids]
        return selected_records or ([self.hovered_record] if self.hovered_record else [])

    @property
    def hidden_class_count(self) -> int:
        """The number of suggestions that would be shown if their classes were not hidden."""
        return sum(record.score >= self.min_score for record in self._hidden_class_records)

    def set_min_score(self, min_score: float) -> None:
        if min_score != self.min_score:
            self.min_score = min_score
            self._filter_records()

    @property
    def is_slide(self) -> bool:
        return self._editor.is_slide

    def set_searched_region(self, region: PlaneRegion | None) -> None:
        if region != self.searched_region:
            self.searched_region = region
            self.changed.emit()

    def find_record_at(self, pixel: tuple[int, int] | None) -> SuggestionRecord | None:
        """Return the smallest shown suggestion at `pixel`, unless a visible object there is at most as large."""
        if not (pixel and self.records and self._state.view_state.is_overlay_visible):
            return None
        x, y = pixel
        hits = (
            record
            for record in self.records
            if record.mask.box[0] <= x < record.mask.box[2]
            and record.mask.box[1] <= y < record.mask.box[3]
            and record.mask.contains_pixel(x, y)
        )
        if (record := min(hits, key=lambda record: record.mask.area, default=None)) is None:
            return None
        objects = self._editor.visible_annotation.find_objects_at(x, y)
        return record if all(other.mask.area > record.mask.area for other in objects) else None

    def find_ids_in_mask(self, mask: Mask) -> set[int]:
        """Return the ids of the shown suggestions that have a pixel in `mask`."""
        is_visible = self._state.view_state.is_overlay_visible
        return {record.id for record in self.records if is_visible and record.mask & mask}

    def select_records(self, ids: Collection[int]) -> None:
        """Select the shown suggestions with `ids`. A later change of the selected objects deselects them."""
        if frozenset(ids) != self.selected_ids:
            self.selected_ids = frozenset(ids)
            self.changed.emit()

    def accept_records(self, records: Sequence[SuggestionRecord]) -> list[int]:
        """Make objects of `records`, and return their ids, or an empty list on error."""
        title = f"Accept {format_count(len(records), 'suggestion')}"
        change = partial(edits.accept_suggestions, records=records, overlap_policy=self._editor.options.overlap_policy)
        return (self._project_controller.apply_edit(title, change) if records else None) or []

    def reject_records(self, records: Sequence[SuggestionRecord]) -> None:
        """Reject `records`, which makes them negative examples."""
        if records:
            title = f"Reject {format_count(len(records), 'suggestion')}"
            self._project_controller.apply_edit(title, partial(edits.reject_suggestions, records=records))
            self.rejected.emit()

    def _load_records(self) -> None:
        controller = self._project_controller
        records: tuple[SuggestionRecord, ...] = ()
        hidden_records: tuple[SuggestionRecord, ...] = ()
        project, image_record = controller.project, controller.image_record
        if project and image_record and not controller.error_message:
            try:
                is_current = controller.image_change_status == ImageChange.SAME
                pending_records = edits.list_pending_suggestions(project, image_record) if is_current else []
            except ProjectError as error:
                self._state.notifier.show_status(f"The suggestions cannot be shown. {error}")
                pending_records = []
            visible_records = (record for record in pending_records if not project.classes[record.class_id].is_hidden)
            records = tuple(sorted(visible_records, key=lambda record: -record.score))
            hidden_records = tuple(record for record in pending_records if project.classes[record.class_id].is_hidden)
        if (records, hidden_records) != (self.pending_records, self._hidden_class_records):
            self.pending_records, self._hidden_class_records = records, hidden_records
            self._filter_records()
        self._update_hover()

    def _delete_redrawn_suggestions(self, transaction: Transaction, drawn_ids: Sequence[int]) -> None:
        if image_record := self._project_controller.image_record:
            edits.delete_redrawn_suggestions(transaction, image_record, drawn_ids)

    def _filter_records(self) -> None:
        self.records = tuple(record for record in self.pending_records if record.score >= self.min_score)
        self.selected_ids &= {record.id for record in self.records}
        self.changed.emit()

    def _drop_replaced_selection(self) -> None:
        if self._editor.selected_ids != self._selected_object_ids:
            self._selected_object_ids = self._editor.selected_ids
            self.select_records(())

    def _update_hover(self) -> None:
        if (record := self.find_record_at(self._state.view_state.hover_point)) != self.hovered_record:
            self.hovered_record = record
            self.hover_changed.emit()
