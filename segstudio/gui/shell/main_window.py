"""The main window, which forwards window events to its components, and shuts them down."""

from functools import partial

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QAbstractSpinBox, QLineEdit

from segstudio.gui.shell.assembled_window import AssembledWindow
from segstudio.gui.shell.session import close_project
from segstudio.gui.state.jobs import JobKey
from segstudio.gui.state.view_state import WorkspaceMode


class MainWindow(AssembledWindow):
    """Handles the window's key, drop, activation and close events. No component imports this class."""

    @property
    def is_idle(self) -> bool:
        """Whether no scheduled or running work will change what the window shows."""
        is_only_warming_up = all(job.key == JobKey.WARM_UP for job in self.state.jobs.active_jobs)
        schedulers = (
            self._run_scheduler,
            self._measurement_scheduler,
            self.pane_grid.region_follower,
            self.sequence_actions,
            self.lesson_actions,
            self.workspace.navigator,
            self.state.image_state.tile_loader,
        )
        figure_dialogs = self.figure_launcher.dialog, self.playground.figure_dialog
        is_figure_idle = all(dialog.is_idle for dialog in figure_dialogs if dialog)
        are_schedulers_idle = all(scheduler.is_idle for scheduler in schedulers)
        return is_only_warming_up and is_figure_idle and are_schedulers_idle and not self.pane_grid.camera.is_zooming

    def shut_down(self) -> None:
        """Stop the schedulers, and wait for the worker threads to exit."""
        if self.is_constructed:
            self.sequence_actions.playback.pause()
            self.sequence_actions.controller.cancel_request()
            self._measurement_scheduler.stop()
        self._run_scheduler.stop()
        self.state.image_state.tile_loader.shut_down()
        self.state.jobs.shut_down()
        if self.is_constructed:
            self.workspace.navigator.readers.close()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move the focus to the canvas on Enter in a field, which would otherwise consume one-letter shortcuts."""
        field = self.focusWidget()
        is_typing = isinstance(field, QLineEdit | QAbstractSpinBox) and any(
            container.isAncestorOf(field)
            for container in (self.dock_layout.settings_tabs, self.toolbar, self.plane_bar)
        )
        if is_typing and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._workspace_stack.focus_canvas()
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self.open_controller.is_openable(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        # Always as a copy: a file manager deletes the file after a move.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.setAccepted(self.open_controller.open_mime_data(event.mimeData()))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.is_constructed and self.isActiveWindow():
            self.workspace.navigator.rescan_files()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.complete_construction()
        if (cutout_controller := self.workspace.cutout_controller).is_busy:  # Its queued objects would be lost.
            cutout_controller.call_when_idle(partial(QTimer.singleShot, 0, self, self.close), requires_same_image=False)
            event.ignore()
            return
        if not (
            self.slide_counter.confirm_closing(self.close)
            and self.lesson_actions.close_lesson_window()
            and close_project(self.workspace.project_controller, self.close, self)
        ):
            event.ignore()
            return
        self.settings.workspace, self.settings.tool_name = (
            self.state.view_state.mode.value,
            self.workspace.editor.tool_name,
        )
        self.workspace.show_workspace(WorkspaceMode.COMPARE)  # The stored docks and style are those of Compare.
        self._save_settings()
        self.hide()  # Before shut_down, which blocks until the worker threads exit.
        QGuiApplication.sync()
        self.shut_down()
        super().closeEvent(event)
