"""The base class of the dialogs that run one long job, and their path field."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from segstudio.core.errors import SegStudioError
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_label, set_help_text, set_role
from segstudio.gui.widgets.dialogs import show_directory_dialog

_POLL_INTERVAL_MS = 100
_MIN_WIDTH = 580


class PathField(QLineEdit):
    """A line edit for a file or directory path."""

    def __init__(self, name: str, help_text: str, base_directory: Path, text: str = "") -> None:
        """Create a field whose relative paths are joined to `base_directory`."""
        super().__init__(text)
        self._base_directory = base_directory
        set_help_text(self, name, help_text)

    @property
    def path(self) -> Path:
        """The typed path, with `~/` expanded. Reading it raises SegStudioError if the field is empty."""
        if not (path_text := self.text().strip()):
            raise SegStudioError(f"{self.accessibleName()}: type a path, or browse for one.")
        return self._base_directory / (Path.home() / path_text[2:] if path_text.startswith("~/") else path_text)

    def create_browse_button(
        self, title: str = "Browse…", show_file_dialog: Callable[..., object] = show_directory_dialog
    ) -> QPushButton:
        """Return a button that fills the field with the path that is selected in `show_file_dialog`."""

        def set_path(path: Path) -> None:
            self.setText(str(path))
            self.editingFinished.emit()

        button = set_help_text(QPushButton(title, autoDefault=False), title, f"Choose: {self.accessibleName()}.")
        button.clicked.connect(
            lambda: show_file_dialog(self.window(), self.accessibleName(), self._base_directory, on_accept=set_path)
        )
        return button


class TaskDialog(QDialog):
    """A form that starts a job, and shows its progress and then its report or error.

    A subclass adds rows to `form` and implements `run_action`.
    """

    def __init__(self, title: str, confirm_title: str, jobs: JobRunner, notifier: Notifier, parent: QWidget) -> None:
        super().__init__(parent)
        self._jobs, self._notifier = jobs, notifier
        self._previous_focus: QWidget | None = None
        self._can_confirm = True
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._form_widget = QWidget()
        self.form = QFormLayout(self._form_widget)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setHorizontalSpacing(14)
        self.form.setVerticalSpacing(9)
        self.progress_bar = set_help_text(QProgressBar(maximum=100, textVisible=False), "Progress", "How much is done.")
        self.message_label = create_label(wrap=True)
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details_box = set_help_text(
            QPlainTextEdit(readOnly=True, tabChangesFocus=True), "Details", "Select text to copy it."
        )
        self.details_box.setMinimumHeight(7 * self.fontMetrics().lineSpacing())
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.confirm_button = self.button_box.addButton(confirm_title, QDialogButtonBox.ButtonRole.ActionRole)
        self.confirm_button.setDefault(True)
        self._close_button = self.button_box.button(QDialogButtonBox.StandardButton.Close)
        self._close_button.setAutoDefault(False)
        self.main_layout = QVBoxLayout(self)
        self.main_layout.setContentsMargins(20, 18, 20, 16)
        self.main_layout.setSpacing(10)
        for widget in (self._form_widget, self.progress_bar, self.message_label, self.details_box, self.button_box):
            self.main_layout.addWidget(widget, 100 * (widget is self.details_box))
        self.main_layout.insertStretch(4, 1)
        self.main_layout.addStrut(_MIN_WIDTH)
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._show_progress)
        self.button_box.rejected.connect(self.reject)
        self.confirm_button.clicked.connect(self._on_confirm_clicked)
        self.finished.connect(lambda: jobs.cancel_job(self))
        self._set_busy(False)
        self.show_message("")

    def run_action(self) -> None:
        """Perform the confirm button's action. The dialog shows any SegStudioError that this raises."""
        raise NotImplementedError

    def start_job[Result](
        self, job_function: Callable[[RunContext], Result], on_success: Callable[[Result], None]
    ) -> None:
        """Disable the form, run `job_function` on a worker thread, and pass its result to `on_success`."""

        def on_job_finished(result: Result) -> None:
            self._set_busy(False)
            on_success(result)

        self.show_message("")
        self._set_busy(True)
        self._jobs.submit_job(self, "", job_function, on_job_finished, self._show_error, survives_image_change=True)

    def set_confirm_enabled(self, can_confirm: bool) -> None:
        """Enable or disable the confirm button. A job that ends restores this state, also if it fails."""
        self._can_confirm = can_confirm
        self.confirm_button.setEnabled(can_confirm and self._form_widget.isEnabled())

    def show_message(self, message: str, details: str = "", role: str = "") -> None:
        """Show `message` in the label style `role`, with `details` below it. An empty text hides its widget."""
        self.message_label.setText(message)
        self.message_label.setVisible(bool(message))
        set_role(self.message_label, role)
        self.details_box.setPlainText(details)
        self.details_box.setVisible(bool(details))
        self.grow_to_fit()

    def grow_to_fit(self) -> None:
        """Grow the dialog to fit its contents and keep it on screen. Qt does not do so for a word-wrapped label."""
        self._form_widget.updateGeometry()  # A hidden dialog would otherwise be centred for the size of an empty form.
        self.main_layout.activate()
        if self.isVisible():
            self.resize(self.width(), max(self.height(), self.main_layout.totalMinimumHeightForWidth(self.width())))
            available_rect = self.screen().availableGeometry()
            self.move(
                self.x(),
                max(min(self.y(), available_rect.bottom() - self.frameGeometry().height()), available_rect.top()),
            )

    def _on_confirm_clicked(self) -> None:
        try:
            self.run_action()
        except SegStudioError as error:
            self._show_error(error)

    def _show_error(self, error: Exception) -> None:
        self._set_busy(False)
        if isinstance(error, SegStudioError):
            first_line, _, details = str(error).partition("\n")
            self.show_message(first_line, details, "problem")
        else:
            self._notifier.show_error(error)

    def _set_busy(self, is_busy: bool) -> None:
        """Switch between the form and the progress bar, restoring the focus that a control loses when disabled."""
        if is_busy and self._form_widget.isEnabled():
            self._previous_focus = self.focusWidget()
        self._form_widget.setEnabled(not is_busy)
        self.confirm_button.setEnabled(self._can_confirm and not is_busy)
        if self._previous_focus and not is_busy:
            self._previous_focus.setFocus()
        self.progress_bar.setValue(0)
        self.progress_bar.setVisible(is_busy)
        self._close_button.setText("Stop" if is_busy else "Close")
        (self._poll_timer.start if is_busy else self._poll_timer.stop)()

    def _show_progress(self) -> None:
        if job := self._jobs.find_job(self):
            self.progress_bar.setValue(round(100 * job.progress))
