"""The offer to join the parts of an object that an occluder separates."""

import logging
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from segstudio.core.annotation import Annotation
from segstudio.core.records import ImageKey, ObjectRecord
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.tools.shape_painting import OutlineOverlay
from segstudio.gui.state.app_state import AppState
from segstudio.io.annotations.edge_tracing import trace_edge_polygons
from segstudio.services.project import object_edits
from segstudio.services.project.occluded_parts import find_join_partner, list_join_candidates

_SEARCH_DEBOUNCE_MS = 400
_logger = logging.getLogger("segstudio")


class JoinOffer(NamedTuple):
    """The ids of two objects that are probably one, and the outlines that highlight them."""

    ids: frozenset[int]
    overlay: OutlineOverlay


class JoinController(QObject):
    """Searches in the background for another part of the selected or newest object, and merges the two on request."""

    changed = Signal()
    """`offer` changed."""

    def __init__(self, editor: Editor, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._state = editor, state
        self.offer: JoinOffer | None = None
        self._image_key: ImageKey | None = None
        self._annotation = Annotation()
        self._created_id: int | None = None
        self._search_key: Hashable = None
        self._answered_pairs: set[tuple[ImageKey | None, frozenset[int]]] = set()
        self._timer = QTimer(self, singleShot=True, interval=_SEARCH_DEBOUNCE_MS)
        self._timer.timeout.connect(self._submit_search)
        editor.project_controller.directory_changed.connect(self._clear_answers)
        for signal in (editor.changed, editor.project_controller.changed, state.view_state.mode_changed):
            signal.connect(self._schedule_search)

    @property
    def is_searching(self) -> bool:
        return self._timer.isActive() or self._state.jobs.find_job(self) is not None

    def accept_offer(self) -> None:
        """Merge the offered objects as one undo step, and select the result."""
        self._editor.project_controller.end_gesture()
        if offer := self.offer:
            self.dismiss_offer()  # An undo must not repeat the offer.
            merge = partial(object_edits.merge_objects, ids=offer.ids)
            self._editor.select_objects(self._editor.edit_existing_objects("Join parts", merge) or ())

    def dismiss_offer(self) -> None:
        """Hide the offer, and do not repeat it for these objects."""
        if self.offer:
            self._answered_pairs.add((self._image_key, self.offer.ids))
            self._set_offer(None)

    def _clear_answers(self) -> None:
        self._answered_pairs.clear()

    def _set_offer(self, offer: JoinOffer | None) -> None:
        if offer is not self.offer:
            self.offer = offer
            self.changed.emit()

    def _update_created_id(self) -> None:
        """Record the object that an edit has added, until another is selected or the image changes."""
        controller = self._editor.project_controller
        annotation = controller.annotation
        if controller.image_key != self._image_key or not self._editor.selected_ids <= {self._created_id}:
            self._created_id = None
        if controller.image_key == self._image_key and len(annotation.objects) == len(self._annotation.objects) + 1:
            self._created_id = int(annotation.ids.max())
        self._image_key, self._annotation = controller.image_key, annotation

    def _get_subject(self) -> ObjectRecord | None:
        """Return the only selected object, or else the one just created, if it is editable."""
        ids = self._editor.selected_ids or {self._created_id or 0}
        if not self._state.view_state.is_annotating or len(ids) > 1:
            return None
        return next((record for record in self._editor.editable_annotation.select_objects(ids) if record.mask), None)

    def _schedule_search(self) -> None:
        self._update_created_id()
        subject = self._get_subject()
        search_key = subject and (self._image_key, subject.id, self._editor.editable_annotation)
        if search_key != self._search_key:
            self._search_key = search_key
            self._state.jobs.cancel_job(self)
            self._set_offer(None)
            self._timer.start() if subject else self._timer.stop()

    def _submit_search(self) -> None:
        if (subject := self._get_subject()) and (source := self._editor.region_image):
            candidates = [
                record
                for record in list_join_candidates(self._editor.editable_annotation, subject, source.plane.shape)
                if (self._image_key, frozenset((subject.id, record.id))) not in self._answered_pairs
            ]
            if candidates:
                work = partial(_find_offer, source, subject, candidates)
                self._state.jobs.submit_job(self, "", work, self._set_offer, _log_search_error)


def _find_offer(
    source: RegionImage, subject: ObjectRecord, candidates: list[ObjectRecord], context: RunContext
) -> JoinOffer | None:
    if (partner := find_join_partner(source, subject, candidates, context)) is None:
        return None
    outlines = trace_edge_polygons([subject.mask, partner.mask])
    rings = (ring for polygons in outlines for polygon in polygons for ring in polygon)
    return JoinOffer(frozenset((subject.id, partner.id)), OutlineOverlay(rings))


def _log_search_error(error: Exception) -> None:
    """Log `error` without a dialog, because the user did not request the search."""
    _logger.warning("The search for occluded parts failed.", exc_info=error)
