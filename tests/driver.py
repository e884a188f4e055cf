"""A test driver that operates the main window through mouse and key events."""

import gc

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, QThread
from PySide6.QtGui import QImage, QKeySequence, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

import segstudio
from segstudio.core.process_setup import configure_process
from segstudio.engine.pipeline.method import LEVELS
from segstudio.gui.project.path_loading import InitialLoad
from segstudio.gui.shell.main_window import MainWindow
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
SHIFT_MODIFIER = Qt.KeyboardModifier.ShiftModifier
# Long enough for the first run, which compiles the numba kernels.
TIMEOUT_MS = 120_000


def compute_default_region_counts(image=None):
    """Return the region counts of the default panes for `image` (by default the first sample), one per level."""
    return [segstudio.segment(image or get_sample_path(DEFAULT_SAMPLE), level=level).count for level in LEVELS]


class Driver:
    """Opens a main window on `path`, or on the last opened image, and sends it input events."""

    def __init__(self, qtbot, path=None, wait=True, cutout_backend="grabcut", tool_name="regions"):
        """Choose `cutout_backend` unless it is None, so that no test depends on a model on disk or meets its offer.

        Start with the tool `tool_name`, or with the stored one if it is None.
        """
        gc.disable()  # The application also disables automatic garbage collection.
        self.qtbot = qtbot
        configure_process(has_window=True)
        self.window = MainWindow()
        self.state, self.camera = self.window.state, self.window.pane_grid.camera
        if cutout_backend:
            self.window.workspace.options_bar.backend_chooser.choose_backend(cutout_backend)
        if tool_name:
            self.window.workspace.editor.use_tool(tool_name)
        self.window.resize(1280, 720)
        self.window.show()
        self.activate_window()
        if path:
            self.window.open_controller.open_path(path)
        else:
            self.window.open_controller.open_initial_path(InitialLoad(self.window.settings, None))
        if wait:
            self.wait_until_idle()

    @property
    def panes(self):
        return self.window.pane_grid.pane_widgets

    @property
    def fields(self):
        return self.window.parameter_panel.fields

    @property
    def region_counts(self):
        """The region count of each pane's result."""
        return [pane.run.result.count for pane in self.state.comparison.panes]

    def activate_window(self):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)

    def wait_until_idle(self):
        """Process events until the window is idle, for at most TIMEOUT_MS."""
        self.qtbot.waitUntil(lambda: self.window.is_idle, timeout=TIMEOUT_MS)

    def press_shortcut(self, shortcut):
        """Send `shortcut`, such as "Ctrl+Z", to the focused widget."""
        key_combination = QKeySequence(shortcut)[0]
        self.qtbot.keyClick(
            QApplication.focusWidget() or self.window, key_combination.key(), key_combination.keyboardModifiers()
        )

    def enter_text(self, widget, text):
        """Replace the contents of `widget` with `text`, and press Return."""
        widget.setFocus()
        widget.selectAll()
        self.qtbot.keyClicks(widget, text)
        self.qtbot.keyClick(widget, Qt.Key.Key_Return)

    def select_item(self, combo_box, text):
        """Select the item `text` in `combo_box`, and emit `activated` as a mouse click does."""
        combo_box.setCurrentText(text)
        assert combo_box.currentText() == text
        combo_box.activated.emit(combo_box.currentIndex())

    def map_to_view(self, pane_index, x, y):
        """Return the position of the image pixel (x, y) in the view of pane `pane_index`."""
        return self.panes[pane_index].view.map_pixel_to_widget(x, y).toPoint()

    def click_pixel(self, pane_index, x, y, modifier=NO_MODIFIER):
        """Click the image pixel (x, y) in pane `pane_index`."""
        self.qtbot.mouseClick(self.panes[pane_index].view, LEFT_BUTTON, modifier, self.map_to_view(pane_index, x, y))

    def click_widget(self, widget):
        self.qtbot.mouseClick(widget, LEFT_BUTTON)

    def click_cell(self, table, row, column=0, modifier=NO_MODIFIER):
        self.qtbot.mouseClick(
            table.viewport(), LEFT_BUTTON, modifier, table.visualRect(table.model().index(row, column)).center()
        )

    def move_mouse(self, widget, position, held_buttons=Qt.MouseButton.NoButton):
        positions = QPointF(position), QPointF(widget.mapToGlobal(position))
        QApplication.sendEvent(
            widget, QMouseEvent(QEvent.Type.MouseMove, *positions, Qt.MouseButton.NoButton, held_buttons, NO_MODIFIER)
        )

    def drag_mouse(self, widget, start, end, button=LEFT_BUTTON):
        self.qtbot.mousePress(widget, button, NO_MODIFIER, start)
        self.move_mouse(widget, end, button)
        self.qtbot.mouseRelease(widget, button, NO_MODIFIER, end)

    def scroll_wheel(self, widget, position, notch_count, modifier=NO_MODIFIER):
        """Send `widget` a wheel event of `notch_count` notches at `position`."""
        positions = QPointF(position), QPointF(widget.mapToGlobal(position))
        wheel_arguments = (
            QPoint(),
            QPoint(0, 120 * notch_count),
            Qt.MouseButton.NoButton,
            modifier,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(widget, QWheelEvent(*positions, *wheel_arguments))

    def grab_pane(self, pane_index):
        """Return the (H, W, 3) RGB pixels that the view of pane `pane_index` displays."""
        return self.grab_view(self.panes[pane_index].view)

    def grab_view(self, view):
        """Return the (H, W, 3) RGB pixels that `view` displays."""
        image = view.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)[..., :3].copy()

    def get_dialog(self, dialog_type=QMessageBox):
        """Return the visible dialog of `dialog_type`, asserting that there is exactly one."""
        visible_dialogs = [dialog for dialog in self.window.findChildren(dialog_type) if dialog.isVisible()]
        assert len(visible_dialogs) == 1
        return visible_dialogs[0]

    def find_dialog_button(self, dialog_type, text):
        """Return the first button whose label contains `text` in the visible dialog of `dialog_type`."""
        return next(button for button in self.get_dialog(dialog_type).button_box.buttons() if text in button.text())

    def show_recipes(self, *recipes):
        """Show one pane per recipe in `recipes`, and wait for the results."""
        self.state.comparison.arrange_panes(lambda _: recipes)
        self.wait_until_idle()

    def open_explain_page(self, title):
        """Open the tab `title` of the Explain panel, wait until the window is idle, and return the page."""
        if not self.window.explain_panel.isVisible():
            self.press_shortcut("Ctrl+I")
        self.click_tab(self.window.explain_panel.tabs, title)
        return self.window.explain_panel.current_page

    def get_axis_control(self, axis_name):
        return next(control for control in self.window.plane_bar.controls if control.axis_name == axis_name)

    def click_tab(self, tab_bar, title):
        index = [tab_bar.tabText(index) for index in range(tab_bar.count())].index(title)
        self.qtbot.mouseClick(tab_bar, LEFT_BUTTON, NO_MODIFIER, tab_bar.tabRect(index).center())
        self.wait_until_idle()

    def click_chart(self, chart, x, y):
        """Click `chart` at the data coordinates (x, y), and wait until the window is idle."""
        self.qtbot.mouseClick(chart, LEFT_BUTTON, NO_MODIFIER, chart.map_to_position(x, y).toPoint())
        self.wait_until_idle()

    def read_cells(self, table):
        """Return the displayed values of `table` as a list of rows."""
        model = table.model()
        return [
            [model.index(row, column).data() for column in range(model.columnCount())]
            for row in range(model.rowCount())
        ]

    def select_file(self, path):
        """Enter `path` in the visible file dialog, accept it, and wait until the window is idle."""
        dialog = self.get_dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.wait_until_idle()
        self.activate_window()

    def close_window(self):
        """Discard unsaved edits, close the window, and assert that its threads have stopped."""
        threads = self.window.findChildren(QThread)
        self.window.workspace.project_controller.discard_changes()
        self.window.slide_counter.bar.stop_button.click()
        while self.window.workspace.cutout_controller.is_busy:
            self.window.workspace.cutout_controller.undo_prompt()
        self.window.close()
        assert threads
        assert not any(thread.isRunning() for thread in threads)
        self.window.deleteLater()


def assert_no_leaked_widgets():
    """Assert that no top-level widget survives garbage collection, and enable automatic collection again."""
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()
    assert QApplication.topLevelWidgets() == []
