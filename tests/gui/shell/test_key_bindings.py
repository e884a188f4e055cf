"""Changing keys, and the command palette."""

from collections import Counter

import pytest
from PySide6.QtWidgets import QDialog, QMessageBox, QWidget

from segstudio.gui.shell.command_palette import CommandPalette
from segstudio.gui.shell.key_editor import KeyEditor
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.gui.widgets.key_hints import get_key_name, has_key_placeholder


@pytest.fixture
def app(launch, tmp_path):
    """A window without an image, which needs no segmentation."""
    app = launch(tmp_path / "missing.png")
    app.get_dialog().accept()
    app.activate_window()
    return app


def get_keys(app, action_id):
    return app.window.key_bindings.commands[action_id].keys


def record_key(app, editor, search_text, key):
    editor.window().activateWindow()
    app.qtbot.waitUntil(editor.isActiveWindow)
    app.enter_text(editor.command_table.search_field, search_text)
    app.press_shortcut(key)


def confirm_question(app):
    """Click the button that is not Cancel in the visible message box, and return its question."""
    box = app.get_dialog()
    question = box.text()
    next(button for button in box.buttons() if box.buttonRole(button) == QMessageBox.ButtonRole.AcceptRole).click()
    return question


def test_default_keys_do_not_clash(launch):
    app = launch()
    commands = app.window.key_bindings.commands.values()
    key_counts = Counter(key for command in commands for key in command.default_keys)
    assert len(key_counts) > 50
    assert key_counts.keys().isdisjoint("123456789")
    shared_keys = {key for key, count in key_counts.items() if count > 1}
    # Their use depends on the workspace, or on whether areas are filled from strokes.
    assert shared_keys == {"F2", "F6", "Del", "Backspace", "Y", "Shift+Y", "Shift+R", "Ctrl+Shift+R"}
    for mode in WorkspaceMode:
        app.window.workspace.show_workspace(mode)
        enabled_keys = [key for command in commands if command.action.isEnabled() for key in command.keys]
        assert len(enabled_keys) == len(set(enabled_keys))


def test_help_texts_name_only_registered_actions(app):
    help_texts = [widget.toolTip() for widget in app.window.findChildren(QWidget)]
    assert any("(Ctrl+N)" in text for text in help_texts)
    assert list(filter(has_key_placeholder, help_texts)) == []


def test_key_editor_rebinds_resolves_conflicts_and_resets(app):
    app.press_shortcut("F1")
    dialog = app.get_dialog(QDialog)
    editor = dialog.findChild(KeyEditor)
    record_key(app, editor, "close pane", "Ctrl+Alt+J")
    assert WindowSettings.load().key_bindings == {"segment.close_pane": ["Ctrl+Alt+J"]}
    assert app.window.action_registry["segment.close_pane"].toolTip().endswith("pane (Ctrl+Alt+J)")
    assert "(Ctrl+Alt+J)" in app.panes[0].close_button.toolTip()
    for key, message in (("Esc", ""), ("3", "3 chooses a class."), ("Alt+F", "Alt+F opens a menu.")):
        record_key(app, editor, "close pane", key)
        assert (editor.message_label.text(), get_keys(app, "segment.close_pane")) == (message, ("Ctrl+Alt+J",))
    record_key(app, editor, "close pane", "Ctrl+Y")
    assert "Ctrl+Y is the key of “Redo” (Edit)." in confirm_question(app)
    assert (get_keys(app, "segment.close_pane"), get_keys(app, "edit.redo")) == (("Ctrl+Y",), ("Ctrl+Shift+Z",))
    editor.clear_button.click()
    assert (get_keys(app, "segment.close_pane"), get_key_name("segment.close_pane")) == ((), "Segment > Close pane")
    editor.reset_button.click()
    assert WindowSettings.load().key_bindings == {"edit.redo": ["Ctrl+Shift+Z"]}
    editor.reset_all_button.click()
    confirm_question(app)
    assert (WindowSettings.load().key_bindings, get_keys(app, "edit.redo")) == ({}, ("Ctrl+Shift+Z", "Ctrl+Y"))
    dialog.reject()


def test_stored_keys_apply_and_invalid_ones_are_ignored(launch):
    invalid_keys = ["Ctrl+Nonsense", "Ctrl+A, Ctrl+B", "", "Shift", "Esc", 7, "\ud800"]
    bindings = {
        "segment.add_pane": ["ctrl+w"],
        "file.quit": [],
        "file.open": invalid_keys,
        "view.fit": 3,
        "gone": ["F9"],
    }
    WindowSettings(key_bindings=bindings).save()
    app = launch()
    assert [get_keys(app, key) for key in ("segment.close_pane", "file.quit", "file.open", "view.fit")] == [
        (),
        (),
        ("Ctrl+O",),
        ("Ctrl+0",),
    ]
    pane_count = len(app.panes)
    app.press_shortcut("Ctrl+T")
    app.press_shortcut("Ctrl+W")
    assert len(app.panes) == pane_count + 1


def test_command_palette_runs_enabled_match_only(app):
    app.press_shortcut("Ctrl+Shift+P")
    palette = app.get_dialog(CommandPalette)
    table = palette.command_table
    app.enter_text(table.search_field, "merge SELECTED")
    assert app.read_cells(table.table)[0][::2] == ["Merge", "M"]
    assert palette.isVisible()
    assert table.description_label.text().startswith("Not available now")
    app.enter_text(table.search_field, "no such command")
    assert table.listed_commands == []
    app.enter_text(table.search_field, "theme dark")
    app.qtbot.waitUntil(lambda: app.window.theme_controller.scheme == "dark")
