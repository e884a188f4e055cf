"""The Remove background dialog, which previews a cut-out before it is saved or copied."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QHBoxLayout, QVBoxLayout, QWidget

from segstudio.core.arrays import Bytes
from segstudio.core.image import Image
from segstudio.core.mask import Mask
from segstudio.engine.cutout.matting.removal import get_matte_box, remove_image_background
from segstudio.engine.masks.boxes import get_box_slices
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.annotate.tools.cutout_preview import CHECKERBOARD, CutoutPreview, build_preview_levels
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import ElidedLabel, create_label, set_help_text
from segstudio.gui.widgets.dialogs import show_save_dialog
from segstudio.services.results.result_export import RESULT_FORMATS, write_cutout_pixels

_BACKDROPS = {"Checkerboard": CHECKERBOARD, "White": "white", "Black": "black", "Green": "#00b140"}
_PROGRESS_INTERVAL_MS = 100


class _PreviewResult(NamedTuple):
    rgba: Bytes
    """The cut-out, of the image's size."""
    levels: list[QImage]
    """The crop around the object, for CutoutPreview."""


class BackgroundDialog(QDialog):
    """Previews the object that `create_mask` returns. Save and Copy use the previewed pixels."""

    copy_requested = Signal(object)
    """Carries the cut-out as (H, W, 4) RGBA."""

    def __init__(
        self,
        image: Image,
        create_mask: Callable[[], Mask],
        file_commands: FileCommands,
        state: AppState,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._image, self._create_mask, self._file_commands, self._state = image, create_mask, file_commands, state
        self._default_path = file_commands.get_default_path(RESULT_FORMATS["cutout"].ending)
        self._results: dict[bool, _PreviewResult] = {}
        """The computed cut-outs, keyed by whether the edge is hard."""
        self.setWindowTitle("Remove background")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(parent.window().size() * 0.85)
        self.preview = CutoutPreview()
        self.edge_box = set_help_text(
            QComboBox(), "Edge", "Automatic keeps hair, fur and blur. Hard keeps exactly the selected pixels."
        )
        self.edge_box.addItem("Automatic", False)
        self.edge_box.addItem("Hard", True)
        self.backdrop_box = set_help_text(QComboBox(), "Backdrop", "What the preview is shown on. It is not saved.")
        for title, backdrop in _BACKDROPS.items():
            self.backdrop_box.addItem(title, backdrop)
        self.status_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.copy_button = self.button_box.addButton("Copy", QDialogButtonBox.ButtonRole.ActionRole)
        set_help_text(self.copy_button, "Copy", "Copy the cut-out to the clipboard, trimmed.")
        self.copy_button.setShortcut(QKeySequence.StandardKey.Copy)
        self.save_button = self.button_box.addButton("&Save…", QDialogButtonBox.ButtonRole.AcceptRole)
        set_help_text(self.save_button, "Save", "Save the cut-out as a transparent PNG of the image's size.")
        set_help_text(self.button_box.button(QDialogButtonBox.StandardButton.Cancel), "Cancel", "Close without saving.")
        self._build_layout()
        self.save_button.setDefault(True)
        self._progress_timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._update_controls)
        self.edge_box.currentIndexChanged.connect(self._show_or_compute_result)
        self.backdrop_box.currentIndexChanged.connect(self._on_backdrop_changed)
        self.preview.camera.changed.connect(self._update_controls)
        self.copy_button.clicked.connect(self._copy_result)
        self.button_box.accepted.connect(self._ask_for_path)
        self.button_box.rejected.connect(self.reject)
        state.jobs.changed.connect(self._update_controls)
        self.preview.setFocus()
        self._show_or_compute_result()

    def done(self, result: int) -> None:
        """Cancel the preview's job, release its arrays, and close the dialog."""
        self._state.jobs.cancel_job(self)
        self._results.clear()
        super().done(result)

    def _build_layout(self) -> None:
        controls = QHBoxLayout()
        controls.setSpacing(8)
        for title, box in (("&Edge", self.edge_box), ("&Backdrop", self.backdrop_box)):
            controls.addWidget(label := create_label(title))
            label.setBuddy(box)
            controls.addWidget(box)
            controls.addSpacing(8)
        controls.addWidget(self.status_label, 1)
        controls.addWidget(self.button_box)
        layout = QVBoxLayout(self)
        layout.addWidget(self.preview, 1)
        layout.addLayout(controls)

    def _on_backdrop_changed(self) -> None:
        self.preview.set_backdrop(self.backdrop_box.currentData())

    def _show_or_compute_result(self) -> None:
        """Show the cut-out for the selected edge, or submit the job that computes it."""
        image, create_mask, is_hard_edge = self._image, self._create_mask, self.edge_box.currentData()

        def compute_result(context: RunContext) -> _PreviewResult:
            mask = create_mask()
            rgba = remove_image_background(image, mask, context, is_hard_edge=is_hard_edge)
            return _PreviewResult(rgba, build_preview_levels(rgba[get_box_slices(get_matte_box(mask, image.shape))]))

        def store_result(result: _PreviewResult) -> None:
            self._results[is_hard_edge] = result
            self._show_or_compute_result()

        if result := self._results.get(is_hard_edge):
            self._state.jobs.cancel_job(self)
            self.preview.set_levels(result.levels)
            self._update_controls()
        else:
            self._state.jobs.submit_job(
                self,
                "Removing the background",
                compute_result,
                store_result,
                self._on_error,
                survives_image_change=True,
            )

    def _on_error(self, error: Exception) -> None:
        self.reject()
        self._state.notifier.show_error(error)

    def _update_controls(self) -> None:
        """Show the job's progress or the zoom, and enable Save and Copy once the selected cut-out exists."""
        for button in (self.save_button, self.copy_button):
            button.setEnabled(self.edge_box.currentData() in self._results)
        if job := self._state.jobs.find_job(self):
            self.status_label.setText(f"Removing the background… {job.progress:.0%}")
            self._progress_timer.start()
        else:
            self.status_label.setText(f"Zoom {self.preview.camera.zoom:.0%}. Scroll to zoom, drag to pan.")
            self._progress_timer.stop()

    def _copy_result(self) -> None:
        self.copy_requested.emit(self._results[self.edge_box.currentData()].rgba)
        self.accept()

    def _ask_for_path(self) -> None:
        image, rgba = self._image, self._results[self.edge_box.currentData()].rgba

        def write_file(path: Path) -> None:
            self._file_commands.submit_write_job(path, lambda _: write_cutout_pixels(image, lambda: rgba, path))
            self.accept()

        show_save_dialog(self, "Save without the background", self._default_path, {".png": "PNG picture"}, write_file)
