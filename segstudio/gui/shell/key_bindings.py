"""The keys of the window's actions: their defaults, the user's changes, and conflicts between them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.action_registry import ActionRegistry
from segstudio.gui.widgets.basic import update_help_texts
from segstudio.gui.widgets.key_hints import set_key_names

_MODIFIER_KEYS = (Qt.Key.Key_Control, Qt.Key.Key_Shift, Qt.Key.Key_Alt, Qt.Key.Key_Meta, Qt.Key.Key_AltGr)
_ARROW_KEYS = ("Left", "Right", "Up", "Down")
_RESERVED_KEY_USES = {
    **dict.fromkeys("123456789", "chooses a class"),
    **dict.fromkeys([*_ARROW_KEYS, *(f"Shift+{key}" for key in _ARROW_KEYS)], "moves the crosshair"),
    **dict.fromkeys(["Return", "Enter", "Shift+Return", "Shift+Enter"], "clicks, or finishes an object"),
    **dict.fromkeys(["Tab", "Shift+Tab", "Shift+Backtab"], "moves to the next control or object"),
    **dict.fromkeys(",.", "moves the wipe's divider"),
    "Esc": "cancels",
    "Space": "pans",
}


class Command(NamedTuple):
    """An action that the user can find by name, and bind to a key."""

    action_id: str
    action: QAction
    menu_path: str
    """The titles of the menus that lead to it, such as "Annotate > Mark as"."""
    default_keys: tuple[str, ...]
    """As `format_key` returns them."""

    @property
    def name(self) -> str:
        """The action's text without mnemonics, and without the edit's title that follows Undo and Redo."""
        return self.action.iconText().partition(":")[0].removesuffix("…")

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(format_key, self.action.shortcuts()))

    @property
    def key_text(self) -> str:
        """Its keys as the platform shows them."""
        return ", ".join(map(format_native_key, self.keys))

    def matches_words(self, text: str) -> bool:
        """Return whether each word of `text` is part of its name, menu path, tooltip or keys, ignoring case."""
        searched_text = f"{self.name} {self.menu_path} {self.action.toolTip()} {self.key_text}".casefold()
        return all(word in searched_text for word in text.casefold().split())


class KeyBindings(QObject):
    """Applies and stores the user's keys for the actions of `registry`, whose menus must be complete."""

    changed = Signal()

    def __init__(self, registry: ActionRegistry, settings: WindowSettings, window: QWidget) -> None:
        super().__init__(window)
        self._registry, self._settings = registry, settings
        action_ids = {action: action_id for action_id, action in registry.list_commands()}
        menu_paths: dict[QAction, str] = {}
        for menu_action in registry.get_actions("menu.*"):
            for action, path in _iterate_menu_paths(menu_action, menu_action.iconText()):
                menu_paths.setdefault(action, path)
        menu_paths |= {action: "" for action in action_ids if action not in menu_paths and action.shortcuts()}
        self.commands = {
            action_ids[action]: Command(action_ids[action], action, path, _get_keys(action))
            for action, path in menu_paths.items()
            if action in action_ids
        }
        """By action id, in the order of the menus."""
        for action_id, keys in settings.key_bindings.items():
            if (command := self.commands.get(action_id)) and isinstance(keys, list):
                valid_keys = [key for key in map(parse_key, keys) if key and not self.get_reserved_use(command, key)]
                if valid_keys or not keys:
                    self._assign_keys(command, valid_keys)
        self.publish_key_names()

    def get_reserved_use(self, command: Command, key: str) -> str:
        """Return what `key` does if that keeps it from being bound to `command`, and otherwise an empty string."""
        if key in command.default_keys:
            return ""
        menu_keys = {format_key(QKeySequence.mnemonic(menu.text())) for menu in self._registry.get_actions("menu.*")}
        return "opens a menu" if key in menu_keys else _RESERVED_KEY_USES.get(key, "")

    def find_conflicts(self, command: Command, keys: Sequence[str]) -> list[tuple[str, Command]]:
        """Return (key, other command) for each of `keys` that another command has.

        Two commands that share a default key are never enabled together, so that is no conflict.
        """
        return [
            (key, other)
            for key in keys
            for other in self.commands.values()
            if other is not command
            and key in other.keys
            and not (key in command.default_keys and key in other.default_keys)
        ]

    def set_keys(self, command: Command, keys: Sequence[str]) -> None:
        """Bind `keys` to `command`, take them from any other command, and save the settings."""
        self._assign_keys(command, keys)
        self._save_bindings()

    def reset_all_keys(self) -> None:
        for command in self.commands.values():
            self._registry.set_shortcuts(command.action, command.default_keys)
        self._save_bindings()

    def _assign_keys(self, command: Command, keys: Sequence[str]) -> None:
        for key, other in self.find_conflicts(command, keys):
            self._registry.set_shortcuts(other.action, [other_key for other_key in other.keys if other_key != key])
        self._registry.set_shortcuts(command.action, list(dict.fromkeys(keys)))

    def _save_bindings(self) -> None:
        self._settings.key_bindings = {
            action_id: list(command.keys)
            for action_id, command in self.commands.items()
            if command.keys != command.default_keys
        }
        self._settings.save()
        self.publish_key_names()

    def publish_key_names(self) -> None:
        key_names = {
            action_id: format_native_key(command.keys[0]).replace("Return", "Enter")
            if command.keys
            else f"{command.menu_path} > {command.name}"
            for action_id, command in self.commands.items()
        }
        set_key_names(key_names)
        self._registry.update_tooltips()
        update_help_texts()
        self.changed.emit()


def format_key(sequence: QKeySequence) -> str:
    """Return `sequence` as the text that the settings store, which is the same on every platform."""
    return sequence.toString(QKeySequence.SequenceFormat.PortableText)


def format_native_key(key: str) -> str:
    """Return the result of `format_key` as the platform shows it."""
    return QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)


def _get_keys(action: QAction) -> tuple[str, ...]:
    return tuple(map(format_key, action.shortcuts()))


def parse_key(text: object) -> str:
    """Return the normalised `text` if it is one key with any modifiers, and otherwise an empty string."""
    sequence = QKeySequence(text) if isinstance(text, str) else QKeySequence()
    is_valid = sequence.count() == 1 and sequence[0].key() not in (Qt.Key.Key_unknown, *_MODIFIER_KEYS)  # type: ignore[index]
    return format_key(sequence) if is_valid else ""


def _iterate_menu_paths(menu_action: QAction, path: str) -> Iterator[tuple[QAction, str]]:
    """Yield each action below `menu_action`, whose menu path is `path`, with the path of the menu that holds it."""
    menu = menu_action.menu()
    for action in menu.actions() if isinstance(menu, QMenu) else ():
        yield action, path
        yield from _iterate_menu_paths(action, f"{path} > {action.iconText()}")
