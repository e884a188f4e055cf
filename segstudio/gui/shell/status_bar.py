"""The status bar: the pixel under the pointer, the zoom, and job progress."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QPushButton, QStatusBar

from segstudio.core.image import Image
from segstudio.core.text_format import format_number
from segstudio.engine.runtime.compile_events import is_compiling
from segstudio.gui.canvas.camera import Camera
from segstudio.gui.project.input_queue import CANCEL_BUTTON_NAME
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.view_state import ViewState, WorkspaceMode
from segstudio.gui.widgets.basic import ElidedLabel, create_label, format_tooltip, set_help_text, set_role
from segstudio.gui.widgets.key_hints import format_key_hint, get_key_name
from segstudio.io.images.sample_images import is_sample_directory
from segstudio.services.project.project import Project

_PROGRESS_INTERVAL_MS = 60
_MESSAGE_TIMEOUT_MS = 8000
_MAX_DISPLAYED_CHANNELS = 6
_MIN_ROUNDED_ZOOM = 0.05
_DEFAULT_HINT = "Click a region to inspect it. Scroll to zoom, drag to pan. {help.shortcuts} lists the keys."
_SAMPLE_HINT = "This is a sample: drop your own image here, or press {file.open}. Click a region to inspect it."


class StatusBar(QStatusBar):
    """Shows the hovered pixel or a hint, status messages, job progress, the save status and the zoom."""

    def __init__(self, image_state: ImageState, view_state: ViewState, jobs: JobRunner, camera: Camera) -> None:
        super().__init__(sizeGripEnabled=False)
        self._image_state, self._view_state, self._jobs = image_state, view_state, jobs
        self._camera = camera
        self.pointer_label = ElidedLabel("muted", Qt.TextElideMode.ElideRight)
        self._hint = ""
        self.save_status_label = create_label(role="muted")
        self.message_label = ElidedLabel()
        self.activity_label = create_label(role="muted")
        self.progress_bar = set_help_text(QProgressBar(maximum=100, textVisible=False), "Progress", "How much is done.")
        self.progress_bar.setFixedWidth(120)
        self.cancel_button = set_help_text(QPushButton("Cancel"), "Cancel", "Stop the work in progress (Esc).")
        self.cancel_button.setProperty("role", "small")
        self.cancel_button.setObjectName(CANCEL_BUTTON_NAME)
        self._image_label, self._zoom_label = create_label(role="muted"), create_label(role="muted")
        self._zoom_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Zoom 6400%") + 12)
        self.addWidget(self.pointer_label, 1)
        for widget in (
            self.message_label,
            self.activity_label,
            self.progress_bar,
            self.cancel_button,
            self.save_status_label,
            self._image_label,
            self._zoom_label,
        ):
            self.addPermanentWidget(widget)
        self.setMinimumHeight(self.cancel_button.sizeHint().height() + 10)

        self._progress_timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._update_progress)
        self._message_timer = QTimer(self, singleShot=True, interval=_MESSAGE_TIMEOUT_MS)
        self._message_timer.timeout.connect(self.message_label.clear)
        jobs.changed.connect(self._update_activity)
        for signal in (view_state.hover_changed, image_state.tile_loader.tiles_loaded):
            signal.connect(self._update_pointer_label)
        image_state.image_changed.connect(self._update_image_label)
        view_state.mode_changed.connect(self._update_label_visibility)
        camera.changed.connect(self._update_zoom_label)
        self._update_activity()
        self._update_image_label()

    def show_status(self, text: str) -> None:
        """Show `text` for a few seconds."""
        self.message_label.setText(text)
        self._message_timer.start()

    def show_hint(self, hint: str) -> None:
        """Show `hint` in place of the default usage hint. An empty string restores the default."""
        self._hint = format_key_hint(hint)
        self._update_pointer_label()

    def show_save_status(self, project: Project | None) -> None:
        """Show whether `project` is saved, with the path of its file as a tooltip."""
        has_write_error = project is not None and project.write_error is not None
        is_saved = project is not None and project.has_file and (project.has_edits or not project.is_damaged)
        self.save_status_label.setText("Not saved" if has_write_error else "Saved" if is_saved else "")
        self.save_status_label.setToolTip(
            format_tooltip(str(project.file_path)) if project and project.has_file else ""
        )
        set_role(self.save_status_label, "problem" if has_write_error else "muted")

    def _update_activity(self) -> None:
        """Show the title of the first visible job, or hide the progress widgets if there is none."""
        visible_jobs = [job for job in self._jobs.active_jobs if job.title]
        for widget in (self.activity_label, self.progress_bar, self.cancel_button):
            widget.setVisible(bool(visible_jobs))
        self.cancel_button.setEnabled(all(job.is_cancellable for job in visible_jobs))
        if not visible_jobs:
            self._progress_timer.stop()
            self.progress_bar.reset()
            return
        is_preparing = is_compiling() and visible_jobs[0].title == "Segmenting"
        self.activity_label.setText(
            "Preparing the engine (only this once)…" if is_preparing else f"{visible_jobs[0].title}…"
        )
        if not self._progress_timer.isActive():
            self._progress_timer.start()

    def _update_progress(self) -> None:
        """Show the mean progress of the visible jobs.

        Only the timer calls this, because a progress bar repaints synchronously.
        """
        self._update_activity()
        if fractions := [job.progress for job in self._jobs.active_jobs if job.title]:
            # A maximum of 0 makes the bar indeterminate, for jobs such as decoding that report no progress.
            self.progress_bar.setMaximum(100 * any(fractions))
            self.progress_bar.setValue(round(100 * sum(fractions) / len(fractions)))

    def _update_pointer_label(self) -> None:
        """Show the coordinates and values of the hovered pixel, or the usage hint if no pixel is hovered."""
        image, point = self._image_state.image, self._view_state.hover_point
        if image is None or point is None:
            self.pointer_label.short_text = ""
            is_sample = image and image.path and is_sample_directory(image.path.parent)
            has_hint = image and get_key_name("file.open")  # Keys have no names until the window is constructed.
            self.pointer_label.setText(
                (self._hint or format_key_hint(_SAMPLE_HINT if is_sample else _DEFAULT_HINT)) if has_hint else ""
            )
            return
        x, y = point
        pixel: tuple[Image, int, int] | None = image, x, y
        if tiles := self._image_state.tile_loader.tiles:
            pixel = tiles.find_pixel(x, y)
            self._image_state.tile_loader.start_loading()
        text = f"x {x}   y {y}     {'RGB' if image.is_rgb else 'value'} {_format_pixel(*pixel) if pixel else '…'}"
        self.pointer_label.setText(f"{text}        {self._hint}" if self._view_state.is_annotating else text)
        self.pointer_label.short_text = text

    def _update_image_label(self) -> None:
        self._image_label.clear()
        self._update_label_visibility()
        if image := self._image_state.plane:
            self._image_label.setText(image.description + (f", {image.pixel_size} a pixel" if image.pixel_size else ""))
        self._update_pointer_label()

    def _update_label_visibility(self) -> None:
        is_image_shown = self._image_state.image is not None and self._view_state.mode != WorkspaceMode.REVIEW
        self._image_label.setVisible(is_image_shown)
        self._zoom_label.setVisible(is_image_shown)

    def _update_zoom_label(self) -> None:
        zoom = self._camera.zoom
        self._zoom_label.setText(f"Zoom {zoom:.0%}" if zoom >= _MIN_ROUNDED_ZOOM else f"Zoom {100 * zoom:.2g}%")


def _format_pixel(image: Image, x: int, y: int) -> str:
    """Return the first channel values of the pixel (`x`, `y`) of `image`, or "missing" if it is invalid."""
    if image.valid is not None and not image.valid[y, x]:
        return "missing"
    values = image.pixels[y, x].tolist()
    text = "  ".join(
        str(value) if isinstance(value, int) else format_number(value) for value in values[:_MAX_DISPLAYED_CHANNELS]
    )
    return text + " …" * (len(values) > _MAX_DISPLAYED_CHANNELS)
