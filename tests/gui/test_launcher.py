"""Tests of the order in which the window is shown, constructed and given its first image."""

import gc
from threading import Event

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QEvent, QObject, QPoint, QRect, QThread, QTimer
from PySide6.QtWidgets import QApplication, QMessageBox

from segstudio.gui import launcher
from segstudio.gui.project.path_loading import InitialLoad, OpenRequest
from segstudio.gui.shell.main_window import MainWindow
from segstudio.gui.state.settings import WindowSettings
from tests.driver import TIMEOUT_MS, assert_no_leaked_widgets


class PaintRecorder(QObject):
    """Records whether `window` is constructed, and its first view's rectangle, at each paint of that view."""

    def __init__(self, window):
        super().__init__(window)
        self.construction_states, self.rectangles = [], []
        window.pane_grid.pane_widgets[0].view.installEventFilter(self)

    def eventFilter(self, view, event):
        if event.type() == QEvent.Type.Paint:
            self.construction_states.append(view.window().is_constructed)
            self.rectangles.append(QRect(view.mapTo(view.window(), QPoint()), view.size()))
        return False


@pytest.fixture
def image_path(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)).save(tmp_path / "image.png")
    return tmp_path / "image.png"


@pytest.fixture
def create_window(qapp, monkeypatch):
    """Yield a function that returns a window with deferred construction. Fail the test if a thread or widget leaks."""
    monkeypatch.setattr(launcher, "_LOAD_TIMEOUT_SECONDS", None)
    gc.disable()
    windows = []

    def create_deferred_window(**settings):
        windows.append(MainWindow(WindowSettings(**settings), is_deferred=True))
        windows[-1].resize(1280, 720)
        return windows[-1]

    yield create_deferred_window
    for window in windows:
        window.close()
        assert not any(thread.isRunning() for thread in window.findChildren(QThread))
        window.deleteLater()
    assert_no_leaked_widgets()


def launch_path(window, path):
    launcher.launch_window(window, InitialLoad(window.settings, path))


def wait_until_idle(qtbot, window):
    qtbot.waitUntil(lambda: window.is_idle, timeout=TIMEOUT_MS)


def test_image_is_painted_in_its_final_rectangle_before_construction(qtbot, create_window, image_path):
    window = create_window()
    recorder, replacements = PaintRecorder(window), []
    window.state.image_state.image_replaced.connect(replacements.append)
    launch_path(window, image_path)
    wait_until_idle(qtbot, window)
    assert (recorder.construction_states[0], recorder.construction_states[-1]) == (False, True)
    assert all(rectangle == recorder.rectangles[0] for rectangle in recorder.rectangles)
    assert len(replacements) == 1
    assert all(pane.is_current for pane in window.state.comparison.panes)
    assert window.workspace.project_controller.image_key.path == "image.png"
    assert window.settings.recent_paths == [str(image_path)]
    assert window.focusWidget() is window.pane_grid.pane_widgets[1].view


def test_runs_that_finish_before_construction_reach_the_panels(qtbot, create_window, image_path):
    window = create_window()
    initial_load = InitialLoad(window.settings, image_path)
    window.state.image_state.preview_image(initial_load.future.result().loaded_image)
    window.state.comparison.retry_runs()
    qtbot.waitUntil(lambda: all(pane.run for pane in window.state.comparison.panes), timeout=TIMEOUT_MS)
    window.complete_construction()
    window.open_controller.open_initial_path(initial_load)
    window.show()
    wait_until_idle(qtbot, window)
    runs = window.state.comparison.data.displayed_runs
    assert window.results_panel.run_list.model.rowCount() == len(runs)
    assert all(run.stats is not None for run in runs)


@pytest.mark.parametrize(("workspace", "is_directory"), [("annotate", False), ("compare", True)])
def test_annotate_and_directory_open_with_the_filmstrip(qtbot, create_window, image_path, workspace, is_directory):
    window = create_window(workspace=workspace)
    launch_path(window, image_path.parent if is_directory else image_path)
    wait_until_idle(qtbot, window)
    assert window.state.view_state.mode == workspace
    assert window.state.image_state.image.path == image_path
    assert window.workspace.filmstrip.isVisible()


def test_slow_image_opens_after_construction(qtbot, create_window, image_path, monkeypatch):
    is_released, load_path = Event(), OpenRequest.load_path
    monkeypatch.setattr(OpenRequest, "load_path", lambda *arguments: is_released.wait(60) and load_path(*arguments))
    monkeypatch.setattr(launcher, "_LOAD_TIMEOUT_SECONDS", 0)
    launch_path(window := create_window(), image_path)
    activity_text = window.status_bar.activity_label.text()
    is_released.set()
    wait_until_idle(qtbot, window)
    assert activity_text == "Opening image.png…"
    assert window.state.image_state.image.path == image_path


def test_unreadable_file_is_reported_in_the_complete_window(qtbot, create_window, image_path):
    image_path.write_text("text")
    launch_path(window := create_window(), image_path)
    wait_until_idle(qtbot, window)
    assert window.isVisible()
    assert "image.png" in window.findChild(QMessageBox).text()


def test_close_during_construction_saves_the_settings_and_keeps_the_window_hidden(create_window, image_path):
    window = create_window(tool_name="regions")
    QTimer.singleShot(0, window.close)
    launch_path(window, image_path)
    QApplication.processEvents()
    assert window.isHidden()
    assert WindowSettings.load().tool_name == "regions"
