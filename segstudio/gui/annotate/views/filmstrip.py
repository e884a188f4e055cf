"""The filmstrip: the image filter, the thumbnails, and the status of the current image."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QComboBox, QGridLayout, QHBoxLayout, QPushButton, QWidget

from segstudio.core.records import FINISHED_STATUSES, STATUS_TITLES, ImageRecord, ImageStatus
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.views.filter_bar import FilterBar
from segstudio.gui.annotate.views.image_commands import ImageCommands
from segstudio.gui.annotate.views.thumbnail_cache import ThumbnailCache
from segstudio.gui.annotate.views.thumbnail_view import ThumbnailView
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry
from segstudio.gui.widgets.basic import ElidedLabel, create_label, create_row, format_tooltip, set_help_text

_STATUS_HELP: dict[str, str] = {
    ImageStatus.TODO: "Not finished yet.",
    ImageStatus.DONE: "Every object is annotated.",
    ImageStatus.EMPTY: "Finished, with nothing to annotate.",
    ImageStatus.REVIEW: "Needs another look.",
}


class Filmstrip(QWidget):
    """Shows the filter on the left, the matching thumbnails, and the current image's status on the right."""

    def __init__(self, navigator: ImageNavigator, editor: Editor, state: AppState, registry: ActionRegistry) -> None:
        super().__init__()
        self._navigator, self._editor, self._registry = navigator, editor, registry
        self._project_controller = project_controller = editor.project_controller
        self._view_state = state.view_state
        state.view_state.mode_changed.connect(self._update_controls)
        self.thumbnail_cache = ThumbnailCache(navigator, project_controller, state, self)
        self.commands = ImageCommands(navigator, project_controller, state, self)
        self.filter_bar = FilterBar(navigator, project_controller)
        self.view = ThumbnailView(navigator, self.thumbnail_cache)
        self._status_panel = QWidget()
        self.progress_label = ElidedLabel("muted")
        self.status_box = set_help_text(QComboBox(), "Status of this image", "Set the status of the open image.")
        self.done_button = set_help_text(
            QPushButton("Done, and next"),
            "Done, and next",
            "Mark this image as done, and go to the next unfinished one ({annotate.finish_image}).",
        )
        self.skip_button = set_help_text(
            QPushButton("Skip"),
            "Skip",
            "Leave this image as it is, and go to the next unfinished one ({annotate.next_unfinished}).",
        )
        self._build_layout()
        self._register_actions()
        self.view.customContextMenuRequested.connect(self._show_context_menu)
        self.skip_button.clicked.connect(navigator.go_to_next_unfinished)
        for signal in (self.view.clicked, self.done_button.clicked, self.skip_button.clicked):
            signal.connect(self.filter_bar.leave_text_field)
        self.status_box.activated.connect(self._set_image_status)
        for signal in (navigator.filter_changed, navigator.target_changed, project_controller.changed):
            signal.connect(self._update_controls)
        for signal in (project_controller.changed, state.view_state.object_style_changed):
            signal.connect(self.view.repaint_thumbnails)
        self._update_controls()

    def _build_layout(self) -> None:
        for index, (status, title) in enumerate(STATUS_TITLES.items()):
            self.status_box.addItem(title, str(status))
            self.status_box.setItemData(index, format_tooltip(_STATUS_HELP[status]), Qt.ItemDataRole.ToolTipRole)
        for control in (self.status_box, self.done_button, self.skip_button):
            control.setProperty("role", "small")
            control.setFixedHeight(self.filter_bar.name_field.maximumHeight())
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Each has an action, so the canvas keeps the focus.
        grid = QGridLayout(self._status_panel)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.addWidget(create_label("Status"), 0, 0)
        grid.addWidget(self.status_box, 0, 1)
        grid.addWidget(button_row := create_row(self.done_button, self.skip_button), 1, 0, 1, 2)
        grid.addWidget(self.progress_label, 2, 0, 1, 2)
        grid.setColumnStretch(1, 1)
        self.progress_label.setFixedSize(button_row.sizeHint().width(), self.status_box.maximumHeight())
        row = QHBoxLayout(self)
        row.setContentsMargins(8, 3, 8, 3)
        row.setSpacing(10)
        for widget in (self.filter_bar, self.view, self._status_panel):
            row.addWidget(widget, int(widget is self.view))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    def _register_actions(self) -> None:
        """Register the keyboard route to the filter, and to the context menu's commands for the current image."""
        register, filter_bar, commands = self._registry.register, self.filter_bar, self.commands
        help_text = "Show only some images, by name, status, class or attribute"
        register("filter.edit", "&Filter…", help_text, filter_bar.focus_name_field, ["Ctrl+F"])
        register("filter.clear", "C&lear filter", "Show all images", filter_bar.clear_filter, ["Ctrl+Shift+F"])
        for name, title, help_text, command in (
            ("delete_objects", "&Delete this image's objects", "Delete all its objects", commands.delete_objects),
            ("copy_path", "&Copy path", "Copy the path of this image", commands.copy_paths),
            ("show_directory", "Show in &file manager", "Open this image's folder", commands.show_directory),
        ):
            register(f"image_file.{name}", title, help_text, partial(self._run_on_current_image, command))
        self._registry.register_menu("annotate.images", "&Images", ["filter.*", SEPARATOR, "image_file.*"])

    def _run_on_current_image(self, command: Callable[[list[str]], None]) -> None:
        if self._navigator.target_key:
            command([self._navigator.target_key.path])

    def _show_context_menu(self, position: QPoint) -> None:
        if paths := self.view.list_paths_at(position):
            self.commands.create_menu(paths, self).popup(self.view.viewport().mapToGlobal(position))

    def _set_image_status(self) -> None:
        self._editor.set_image_status(self.status_box.currentData())
        self._update_controls()  # The status may have been refused.

    def _update_controls(self) -> None:
        navigator, project, image_key = (
            self._navigator,
            self._project_controller.project,
            self._project_controller.image_key,
        )
        paths, rows, summaries = navigator.filtered_paths, navigator.target_rows, navigator.summaries
        finished_count = sum(summaries[path].status in FINISHED_STATUSES for path in paths if path in summaries)
        position_text = f"Image {rows.start + 1:,} of {len(paths):,}, " if rows else ""
        is_filtered_out = navigator.image_filter.is_active and navigator.target_key and not rows
        progress_text = f"{position_text}{finished_count:,} finished" if paths else ""
        summary = summaries.get(image_key.path) if image_key else None
        if plane_text := _format_plane_progress(summary.image_records if summary else ()):
            progress_text = plane_text
        self.progress_label.setText("This image is filtered out" if is_filtered_out else progress_text)
        self.progress_label.short_text = self.progress_label.text().removeprefix("Image ").replace(" planes", "")
        self.progress_label.setToolTip(self.progress_label.text())
        for control in (self.status_box, self.done_button):
            control.setEnabled(image_key is not None)
        status = project.get_image_status(image_key) if project and image_key else ""
        self.status_box.setCurrentIndex(self.status_box.findData(str(status)))
        has_objects = project is not None and project.class_counts.total() > 0
        self._status_panel.setVisible(has_objects or not self._view_state.is_comparing)
        is_image_shown = navigator.target_key is not None and self._view_state.mode != WorkspaceMode.REVIEW
        self._registry.set_enabled(is_image_shown, "image_file.*")
        self._registry["filter.clear"].setEnabled(navigator.image_filter.is_active)


def _format_plane_progress(image_records: Sequence[ImageRecord]) -> str:
    """Return how many planes of a partly finished stack are finished, given its records. Otherwise return ""."""
    finished_count = sum(record.status in FINISHED_STATUSES for record in image_records)
    plane_count = image_records[0].plane_count if image_records else 0
    return f"{finished_count:,} of {plane_count:,} planes finished" if 0 < finished_count < plane_count else ""
