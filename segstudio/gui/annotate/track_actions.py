"""The actions that link the objects of the current stack, video or numbered files into tracks."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject

from segstudio.core.sequence_plane import LinkAxis
from segstudio.core.sequences import get_frame_pattern
from segstudio.core.text_format import format_count
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.services.analysis.counting_settings import list_counted_class_names
from segstudio.services.project.project import Transaction
from segstudio.services.project.track_edits import LinkReport, link_project_objects, unlink_objects, unlink_sequence


class TrackActions(QObject):
    """Registers the menu `annotate.link` with its `link.*` actions."""

    def __init__(
        self, registry: ActionRegistry, editor: Editor, comparison: ComparisonState, notifier: Notifier, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._registry, self._project_controller, self._notifier = registry, editor.project_controller, notifier
        self._editor, self._comparison = editor, comparison
        registry.register(
            "link.time",
            "Link through &time",
            "Give one track id to objects that overlap from each frame to the next",
            partial(self._link_objects, LinkAxis.TIME),
        )
        registry.register(
            "link.depth",
            "Link through &Z",
            "Give one track id to objects that overlap from each slice to the next, also where they branch",
            partial(self._link_objects, LinkAxis.DEPTH),
        )
        registry.register(
            "link.remove_selected",
            "Unlink &selected",
            "Take the selected objects out of their tracks",
            self._unlink_selection,
        )
        registry.register(
            "link.remove", "&Unlink all", "Remove the track ids of this stack, video or sequence", self._unlink_sequence
        )
        registry.register_menu("annotate.link", "Lin&k into tracks", ["link.*"])
        editor.project_controller.changed.connect(self._update_actions)
        self._update_actions()

    def _link_objects(self, axis: LinkAxis) -> None:
        controller = self._project_controller
        controller.end_gesture()
        if image_key := controller.image_key:
            steps = self._comparison.active_pane.recipe.steps

            def link_objects(transaction: Transaction) -> LinkReport:
                names = list_counted_class_names(transaction.project, steps)
                return link_project_objects(
                    transaction, [image_key.path], axis, transaction.context, equivalent_names=names
                )

            if report := controller.apply_edit("Link into tracks", link_objects, is_large=True):
                text = "Every object has a track id already. To link them differently, choose Unlink all first."
                self._notifier.show_status(str(report) if report.objects else text)

    def _unlink_selection(self) -> None:
        self._project_controller.end_gesture()
        records = self._editor.selected_objects
        self._apply_unlinking("Unlink selected", lambda transaction: unlink_objects(transaction, records))

    def _unlink_sequence(self) -> None:
        self._project_controller.end_gesture()
        if image_key := self._project_controller.image_key:
            self._apply_unlinking("Unlink all", partial(unlink_sequence, path=image_key.path))

    def _apply_unlinking(self, title: str, change: Callable[[Transaction], int]) -> None:
        if (count := self._project_controller.apply_edit(title, change, is_large=True)) is not None:
            self._notifier.show_status(f"Removed the track id of {format_count(count, 'object')}.")

    def _update_actions(self) -> None:
        record = self._project_controller.image_record
        is_in_sequence = record is not None and bool(record.plane_count > 1 or get_frame_pattern(record.path))
        self._registry.set_enabled(is_in_sequence, "annotate.link", "link.*")
