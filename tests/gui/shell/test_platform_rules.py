"""The rules of macOS, Windows and Linux desktops for shortcuts and menus, simulated on any platform."""

import re
from types import SimpleNamespace

import pytest

from segstudio.gui.widgets import modifier_names

# In Qt's portable notation. On macOS, Ctrl is Command, and Meta is Control.
RESERVED_SHORTCUTS = {
    "darwin": r"Ctrl\+((Shift\+)?(Tab|`)|(Alt\+)?([HM]|Space|Esc)|Shift\+[345Q/]|Alt\+D)|Meta\+(Space|F\d|Up|Down)|F11",
    "win32": r"Alt\+(Tab|F4|Space|Esc)|Ctrl\+(Shift\+)?Esc|Ctrl\+Alt\+.+|Meta\+.+",  # Ctrl+Alt is also AltGr.
    "linux": r"Alt\+(Tab|F\d|Space|`)|Ctrl\+Shift\+U|Ctrl\+Alt\+.+|Meta\+.+",
}
MACOS_APPLICATION_MENU_TEXT = re.compile(r"about|config|preference|options|setting|setup|quit|exit", re.IGNORECASE)


@pytest.fixture
def list_commands(launch, monkeypatch, tmp_path):
    """Return a function that returns the commands of a window on `platform`."""

    def list_platform_commands(platform):
        monkeypatch.setattr(modifier_names, "sys", SimpleNamespace(platform=platform))
        app = launch(tmp_path / "missing.png")
        app.get_dialog().accept()
        return app.window.key_bindings.commands.values()

    return list_platform_commands


def find_reserved_shortcuts(commands, platform):
    return [key for command in commands for key in command.keys if re.fullmatch(RESERVED_SHORTCUTS[platform], key)]


def test_default_shortcuts_avoid_those_of_windows_and_linux(list_commands):
    commands = list_commands("win32")
    assert find_reserved_shortcuts(commands, "win32") == find_reserved_shortcuts(commands, "linux") == []
    assert sorted(find_reserved_shortcuts(commands, "darwin")) == ["Ctrl+M", "Ctrl+Tab"]


def test_commands_follow_macos_rules(list_commands):
    commands = list_commands("darwin")
    assert find_reserved_shortcuts(commands, "darwin") == []
    for command in commands:  # A Mac laptop has no forward delete key.
        assert {key.replace("Del", "Backspace") for key in command.keys} <= set(command.keys)
    # Qt moves an item of a top-level menu to the application menu if its text starts with one of these words.
    moved_ids = {command.action_id for command in commands if MACOS_APPLICATION_MENU_TEXT.match(command.name)}
    assert moved_ids == {"file.quit", "help.about"}
