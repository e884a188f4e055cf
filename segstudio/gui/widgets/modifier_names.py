"""The keys that differ on macOS, where Qt maps a shortcut's Ctrl to Command, Alt to Option and Meta to Control."""

import sys

CTRL, ALT = ("⌘", "⌥") if sys.platform == "darwin" else ("Ctrl+", "Alt+")

_MACOS_SHORTCUTS = {
    "Ctrl+M": "Ctrl+Shift+M",  # Command+M minimises the window.
    "Ctrl+Tab": "Meta+Tab",  # Command+Tab switches applications.
    "Shift+Del": "Shift+Backspace",  # Qt reports a Mac's Delete key as Backspace.
}


def get_platform_shortcut(shortcut: str) -> str:
    """Return the default `shortcut`, or its substitute if this platform reserves or lacks it."""
    return _MACOS_SHORTCUTS.get(shortcut, shortcut) if sys.platform == "darwin" else shortcut
