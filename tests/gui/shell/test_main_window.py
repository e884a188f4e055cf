"""Tests of the main window's initial state and layout on a 1280 x 720 screen."""

import gc

import numpy as np
import tifffile
from PySide6.QtCore import QEvent
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractItemDelegate, QApplication, QDialog, QLabel, QTableView, QWidget

from segstudio.services.compare.comparison import Comparison
from segstudio.services.runs.recipe import Recipe


def test_shortcut_dialog_lists_all_shortcuts_and_fits_screen(app):
    app.press_shortcut("F1")
    gc.collect()
    dialog = app.get_dialog(QDialog)
    model = dialog.findChild(QTableView).model()
    listed_shortcuts = {key for row in range(model.rowCount()) for key in model.index(row, 2).data().split(", ")}
    # The actions of the class shortcuts (digits) have no text, and the dialog lists them in a single row.
    action_shortcuts = {
        shortcut.toString()
        for action in app.window.findChildren(QAction)
        if action.text()
        for shortcut in action.shortcuts()
    }
    assert {"F4", "Ctrl+K", "Shift+G"} <= action_shortcuts <= listed_shortcuts
    assert dialog.width() < 1280
    assert dialog.height() < 660


def test_status_bar_identifies_sample_on_first_launch(app):
    assert app.window.status_bar.pointer_label.text().startswith("This is a sample")


def test_window_without_image_hides_zoom_and_disables_truth_loading(launch, tmp_path):
    app = launch(tmp_path / "missing.png")
    app.get_dialog().accept()
    app.click_tab(app.window.results_panel.tabs.tabBar(), "Scores")
    assert not app.window.results_panel.scores_panel.load_button.isEnabled()
    assert [
        label.text() for label in app.window.status_bar.findChildren(QLabel) if label.isVisible() and label.text()
    ] == []


def test_toolbar_fits_screen_with_plane_selector(launch, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((120, 20, 30), np.uint8))
    app = launch(tmp_path / "stack.tif")
    assert app.window.toolbar.sizeHint().width() <= 1280


def test_runs_are_listed_in_pane_order_regardless_of_completion_order(app):
    runs = [pane.run for pane in app.state.comparison.panes]
    comparison = Comparison([run.recipe for run in runs])
    for index in (2, 0, 1):
        comparison.display_run(comparison.panes[index], runs[index])
    assert comparison.runs == runs


def test_narrow_pane_shortens_count_before_eliding_title(app):
    app.show_recipes(*(Recipe(name) for name in ("watershed", "meanshift", "slic") * 3))
    for pane in app.panes:
        pane.resize(131, 300)
        pane.layout().activate()
        app.qtbot.waitUntil(
            lambda title=pane.title_label: title.fontMetrics().horizontalAdvance(title.short_text) <= title.width()
        )
    assert app.panes[2].detail_label.text() == str(app.region_counts[2])


def test_theme_change_moves_no_widget_and_leaks_no_delegate(launch):
    app = launch()
    app.press_shortcut("F4")

    def get_geometries(theme_name):
        app.window.action_registry[f"view.theme.{theme_name}"].trigger()
        app.wait_until_idle()
        app.qtbot.wait(20)
        return {widget: widget.geometry() for widget in app.window.findChildren(QWidget) if widget.isVisible()}

    assert get_geometries("system") == get_geometries("dark") == get_geometries("system")
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    selector = app.window.toolbar.view_selector
    assert selector.view().findChildren(QAbstractItemDelegate) == [selector.itemDelegate()]


def test_view_selector_does_not_move_in_a_view_without_opacity(app):
    toolbar = app.window.toolbar
    position = toolbar.view_selector.pos()
    app.select_item(toolbar.view_selector, "Mean colour")
    app.qtbot.wait(20)
    assert (toolbar.view_selector.pos(), toolbar.opacity_slider.isEnabled()) == (position, False)
