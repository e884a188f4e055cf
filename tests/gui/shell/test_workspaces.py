"""The layout of each workspace, and restoring it at launch."""

import pytest
from PySide6.QtCore import Qt

from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.state.view_state import WorkspaceMode


def list_visible_parts(window):
    docks = window.dock_layout
    parts = {
        "tools": window.tool_rail,
        "parameters": docks.settings_dock,
        "results": docks.results_dock,
        "objects": docks.annotation_dock,
        "options": window.workspace.options_bar,
    }
    return {name for name, widget in parts.items() if widget.isVisible()}


def test_workspaces_show_only_the_panels_that_they_use(app):
    visible_parts = []
    for shortcut in ("B", "S", "Shift+F4", "Shift+F4", "F4"):
        app.press_shortcut(shortcut)
        app.wait_until_idle()
        visible_parts.append(list_visible_parts(app.window))
    annotate_parts = {"tools", "objects", "options"}
    regions_parts = annotate_parts | {"parameters"}
    assert visible_parts == [annotate_parts, regions_parts, set(), regions_parts, {"parameters", "results"}]


def test_every_tool_and_its_options_fit_a_small_window(app):
    window = app.window
    for name in TOOLS:
        window.workspace.use_tool(name)
        app.qtbot.wait(1)
        assert window.size().toTuple() == (1280, 720)
        for bar in (window.tool_rail, window.toolbar):
            assert all(bar.widgetForAction(action).isVisible() for action in bar.actions() if action.isVisible()), name


@pytest.mark.parametrize("mode", WorkspaceMode)
def test_launch_restores_the_last_workspace_and_tool(launch, mode):
    first = launch(tool_name=None)
    assert first.window.workspace.editor.tool_name == "cutout"
    first.window.workspace.use_tool("brush")
    first.window.workspace.show_workspace(mode)
    first.window.close()
    second = launch(tool_name=None)
    assert (second.state.view_state.mode, second.window.workspace.editor.tool_name) == (mode, "brush")
    second.window.workspace.show_workspace(WorkspaceMode.COMPARE)
    second.qtbot.wait(1)
    assert list_visible_parts(second.window) == {"parameters", "results"}


@pytest.mark.parametrize("mode", list(WorkspaceMode))
def test_resetting_the_layout_shows_the_panels_of_the_current_workspace(app, mode):
    window, docks = app.window, app.window.dock_layout
    window.workspace.show_workspace(mode)
    app.wait_until_idle()
    expected_parts = list_visible_parts(window)
    window.addDockWidget(Qt.DockWidgetArea.TopDockWidgetArea, docks.results_dock)
    docks.settings_dock.hide()
    docks.reset_layout()
    app.wait_until_idle()
    assert list_visible_parts(window) == expected_parts
    assert window.dockWidgetArea(docks.results_dock) == Qt.DockWidgetArea.RightDockWidgetArea
