"""The Figure dialog: a list of panels, a live preview, and the commands that save or copy the figure."""

import os
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from msgspec import structs
from PySide6.QtCore import QEvent, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QGuiApplication, QHideEvent, QImage, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QSizePolicy, QWidget

from segstudio.core.errors import ExportError
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.figures.options_form import OptionsForm
from segstudio.gui.figures.panel_list import PanelList
from segstudio.gui.figures.sources import SourceProvider, list_pane_keys
from segstudio.gui.files.file_commands import FileCommands
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import ElidedLabel, set_help_text
from segstudio.gui.widgets.dialogs import show_save_dialog
from segstudio.gui.widgets.error_dialog import show_error
from segstudio.services.figures.figure import FIGURE_FORMATS, Figure
from segstudio.services.figures.panels import Panel

_UPDATE_DELAY_MS = 120
_PREVIEW_MARGIN = 10


class FigurePreview(QWidget):
    """Shows `image` as large as fits, or else `message`."""

    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.image, self.message = QImage(), "Drawing…"
        self.setMinimumSize(280, 200)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        set_help_text(self, "Preview", "The figure as it will be saved.")

    @property
    def available_rect(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_PREVIEW_MARGIN, _PREVIEW_MARGIN, -_PREVIEW_MARGIN, -_PREVIEW_MARGIN)

    def show_result(self, image: QImage, message: str = "") -> None:
        """Show `image`, or `message` if it is null."""
        self.image, self.message = image, message
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colours.canvas))
            if self.image.isNull():
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.available_rect, flags, self.message)
                return
            target = self.available_rect
            target.setSize(self.image.size().toSizeF().scaled(target.size(), Qt.AspectRatioMode.KeepAspectRatio))
            target.moveCenter(self.available_rect.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(target.toRect(), self.image)
            painter.setPen(QColor(theme.colours.border))
            painter.drawRect(target.toRect().adjusted(-1, -1, 0, 0))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()


class FigureDialog(QDialog):
    """A modeless dialog that follows the window. All drawing is done by jobs."""

    def __init__(
        self,
        state: AppState,
        provider: SourceProvider,
        commands: FileCommands,
        settings: WindowSettings,
        window: QWidget,
    ) -> None:
        super().__init__(window)
        self._state, self._provider, self._commands = state, provider, commands
        self._settings = settings
        self._last_directory: Path | None = None
        self.setWindowTitle("Figure")
        self.panel_list, self.preview, self.form = PanelList(), FigurePreview(), OptionsForm(settings.figure_options)
        self.status_label = ElidedLabel("muted")
        self._update_timer = QTimer(self, singleShot=True, interval=_UPDATE_DELAY_MS)
        self._update_timer.timeout.connect(self._update_preview)
        self._create_layout()
        for signal in (self.panel_list.changed, self.form.changed, self.preview.resized, *provider.change_signals):
            signal.connect(self.schedule_update)
        self.form.changed.connect(self._store_options)

    @property
    def is_idle(self) -> bool:
        """Whether the preview is up to date."""
        return not self._update_timer.isActive() and self._state.jobs.find_job(self.preview) is None

    def show_dialog(self) -> None:
        """Show the dialog in front, with the window's present panes and plots."""
        if not self.testAttribute(Qt.WidgetAttribute.WA_Resized) and (window := self.parentWidget()):
            self.resize(window.size().boundedTo(self.screen().availableSize()) * 0.92)
        self.show()
        self.raise_()
        self.activateWindow()
        self._update_preview()

    def reset_content(self, title: str, checked_patterns: Sequence[str]) -> None:
        """Set `title`, discard the user's order, and check only the keys that match `checked_patterns`."""
        self.form.title_field.setText(title)
        self.panel_list.reset_check_states(checked_patterns)

    def changeEvent(self, event: QEvent) -> None:
        # A plot that the user opened or zoomed meanwhile has sent no signal.
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.schedule_update()
        super().changeEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._update_timer.stop()
        self._state.jobs.cancel_job(self.preview)
        self.panel_list.set_sources([])  # They would keep the image and its runs in memory.
        super().hideEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Let Enter in a field commit its value without saving the figure."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if not (is_enter and self.form.isAncestorOf(self.focusWidget())):
            super().keyPressEvent(event)

    def _create_layout(self) -> None:
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.copy_button = buttons.addButton("&Copy", QDialogButtonBox.ButtonRole.ActionRole)
        self.save_button = buttons.addButton("&Save…", QDialogButtonBox.ButtonRole.AcceptRole)
        set_help_text(self.copy_button, "Copy", "Copy the figure to the clipboard, as a picture.")
        set_help_text(
            self.save_button, "Save", "Save the figure as PNG, or as SVG or PDF with vector outlines and text."
        )
        self.save_button.setDefault(True)
        buttons.rejected.connect(self.reject)
        self.copy_button.clicked.connect(self._copy_figure)
        self.save_button.clicked.connect(self._ask_path)
        self.panel_list.setFixedWidth(self.fontMetrics().averageCharWidth() * 36)
        layout = QGridLayout(self)
        layout.setHorizontalSpacing(12)
        for column, widget in enumerate((self.panel_list, self.preview, self.form)):
            layout.addWidget(widget, 0, column)
        layout.addWidget(self.status_label, 1, 0, 1, 2)
        layout.addWidget(buttons, 1, 2)
        layout.setColumnStretch(1, 1)

    def _store_options(self) -> None:
        self._settings.figure_options = self.form.options

    def schedule_update(self) -> None:
        """Redraw the preview after a delay, if the dialog is visible."""
        if self.isVisible():
            self._update_timer.start()

    def _capture_figure(self) -> Callable[[RunContext], Figure]:
        """Copy the present state, and return a job function that builds its figure or raises ExportError."""
        options, title = self.form.options, self.form.title_field.text()
        self.panel_list.set_sources(self._provider.list_sources(options))
        sources = self.panel_list.list_checked_sources()
        loaders = [(source.capture(), source.caption) for source in sources if source.capture]
        if not options.column_count and [source.key for source in sources] == list_pane_keys(self._state):
            # A sweep of two parameters keeps its grid.
            options = structs.replace(options, column_count=self._state.comparison.data.column_count or 0)
        missing_titles = [source.title for source in sources if not source.capture]

        def build_figure(context: RunContext) -> Figure:
            if missing_titles:
                raise ExportError(f"{missing_titles[0]} has no result yet. Wait for it, or untick it.")
            return Figure([Panel(load_content(context), caption) for load_content, caption in loaders], options, title)

        return build_figure

    def _update_preview(self) -> None:
        self._update_timer.stop()
        build_figure = self._capture_figure()
        size = (self.preview.available_rect.size() * self.devicePixelRatioF()).toSize()
        max_size = size.width(), size.height()
        self._state.jobs.submit_job(
            self.preview,
            "",
            lambda context: QImage.fromData(build_figure(context).encode("png", context, max_size)),
            self._show_preview,
            self._show_preview_error,
        )

    def _show_preview(self, image: QImage, message: str = "") -> None:
        self.preview.show_result(image, message)
        for button in (self.copy_button, self.save_button):
            button.setEnabled(not message)

    def _show_preview_error(self, error: Exception) -> None:
        self._show_preview(QImage(), str(error))
        if not isinstance(error, ExportError):
            show_error(self, error)

    def _copy_figure(self) -> None:
        build_figure = self._capture_figure()

        def on_drawn(image: QImage) -> None:
            QGuiApplication.clipboard().setImage(image)
            self.status_label.setText(f"Copied the figure, {image.width():,} × {image.height():,} pixels.")

        self.status_label.setText("Copying…")
        self._state.jobs.submit_job(
            self.copy_button,
            "Copying the figure",
            lambda context: QImage.fromData(build_figure(context).encode("png", context)),
            on_drawn,
            self._show_failure,
            survives_image_change=True,
        )

    def _show_failure(self, error: Exception) -> None:
        self.status_label.setText("")
        show_error(self, error)

    def _ask_path(self) -> None:
        """Ask for a path, proposing an unused name in the last format and directory, and write the figure there."""
        build_figure, suffix = self._capture_figure(), self._settings.figure_suffix

        def on_accept(path: Path) -> None:
            def on_saved() -> None:
                self._last_directory, self._settings.figure_suffix = path.parent, path.suffix.lower()
                self.status_label.setText(f"Saved {path}")

            self.status_label.setText("")
            self._commands.submit_write_job(path, lambda context: build_figure(context).write(path, context), on_saved)

        suffix = suffix if suffix in FIGURE_FORMATS else ".png"
        base_path = self._provider.get_default_path()
        paths = (
            (self._last_directory or base_path.parent) / f"{base_path.name}{number}{suffix}" for number in count(1)
        )
        default_path = next(path for path in paths if not os.path.lexists(path))
        show_save_dialog(self, "Save the figure", default_path, {suffix: ""} | FIGURE_FORMATS, on_accept)
