"""The window's actions and menus, by id."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from segstudio.gui.widgets.key_hints import format_key_hint, has_key_placeholder
from segstudio.gui.widgets.modifier_names import get_platform_shortcut
from segstudio.gui.widgets.theme import create_icon

SEPARATOR = "-"


class ActionRegistry(QObject):
    """Maps ids such as "file.open" to actions, so that menus and toolbars do not depend on their handlers.

    A pattern is an id that may hold `*`. It selects the matching actions in the order of their registration.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._menu_parent = parent
        self._actions: dict[str, QAction] = {}
        self._help_templates: dict[QAction, str] = {}
        self._matches_by_pattern: dict[str, list[QAction]] = {}
        self._menus: dict[QAction, QMenu] = {}

    def __getitem__(self, action_id: str) -> QAction:
        return self._actions[action_id]

    def get_actions(self, *patterns: str) -> list[QAction]:
        """Return the actions that match each of `patterns` in turn. Raise KeyError if a pattern matches none."""
        actions = []
        for pattern in patterns:
            if "*" not in pattern:
                actions.append(self[pattern])
            elif matches := self._match_pattern(pattern):
                actions += matches
            else:
                raise KeyError(pattern)
        return actions

    def list_commands(self) -> list[tuple[str, QAction]]:
        """Return (id, action) for each action that is not a menu, in the order of registration."""
        return [(action_id, action) for action_id, action in self._actions.items() if action not in self._menus]

    def _match_pattern(self, pattern: str) -> list[QAction]:
        """Return the actions whose ids match `pattern`. The result is cached, since every edit enables actions."""
        if pattern not in self._matches_by_pattern:
            prefix, _, suffix = pattern.partition("*")
            self._matches_by_pattern[pattern] = [
                action
                for action_id, action in self._actions.items()
                if action_id.startswith(prefix) and (not suffix or fnmatchcase(action_id, pattern))
            ]
        return self._matches_by_pattern[pattern]

    def get_menu(self, menu_id: str) -> QMenu:
        return self._menus[self[menu_id]]

    def register(
        self,
        action_id: str,
        text: str,
        help_text: str,
        callback: Callable[[], object],
        shortcuts: Sequence[str] = (),
        icon_name: str = "",
    ) -> QAction:
        """Create an action that calls `callback`. Its tooltip is `help_text` and the first of `shortcuts`."""
        action = self.register_action(action_id, QAction(text, self), help_text, shortcuts, icon_name)
        action.triggered.connect(lambda: callback())
        return action

    def register_action(
        self, action_id: str, action: QAction, help_text: str = "", shortcuts: Sequence[str] = (), icon_name: str = ""
    ) -> QAction:
        """Register an existing `action`, such as a dock's toggle. Raise ValueError if `action_id` is in use."""
        if action_id in self._actions:
            raise ValueError(f"action_id={action_id!r} is already registered.")
        self._actions[action_id] = action
        self._matches_by_pattern.clear()
        if has_key_placeholder(help_text):
            self._help_templates[action] = help_text
        action.setToolTip(help_text)
        self.set_shortcuts(action, [get_platform_shortcut(shortcut) for shortcut in shortcuts])
        if icon_name:
            action.setIcon(create_icon(icon_name))
            action.setIconVisibleInMenu(False)
        return action

    def set_shortcuts(self, action: QAction, shortcuts: Sequence[str]) -> None:
        """Replace the shortcuts of `action`, and the first of them at the end of its tooltip."""
        help_text = action.toolTip().removesuffix(_format_tooltip_suffix(action))
        action.setShortcuts([QKeySequence(shortcut) for shortcut in shortcuts])
        action.setToolTip(help_text + _format_tooltip_suffix(action))

    def update_tooltips(self) -> None:
        """Update each tooltip that names the key of another action."""
        for action, template in self._help_templates.items():
            action.setToolTip(format_key_hint(template) + _format_tooltip_suffix(action))

    def register_menu(self, menu_id: str, title: str, items: Sequence[str] = ()) -> QMenu:
        """Create a menu of `items`, each a pattern or SEPARATOR. Other menus can list `menu_id` as a submenu."""
        menu = QMenu(title, self._menu_parent)
        for item in items:
            if item == SEPARATOR:
                menu.addSeparator()
            else:
                menu.addActions(self.get_actions(item))
        for submenu in filter(None, map(self._menus.get, menu.actions())):
            submenu.setParent(menu, submenu.windowFlags())
        return self.register_existing_menu(menu_id, menu)

    def register_existing_menu(self, menu_id: str, menu: QMenu) -> QMenu:
        """Register `menu`, which may be of a subclass, and return it."""
        self._menus[self.register_action(menu_id, menu.menuAction())] = menu
        return menu

    def make_exclusive(self, pattern: str) -> None:
        """Make the actions that match `pattern` checkable, with at most one of them checked."""
        group = QActionGroup(self)
        for action in self.get_actions(pattern):
            action.setCheckable(True)
            group.addAction(action)

    def set_enabled(self, is_enabled: bool, *patterns: str) -> None:
        for action in self.get_actions(*patterns):
            action.setEnabled(is_enabled)


def _format_tooltip_suffix(action: QAction) -> str:
    return f" ({action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)})" if action.shortcuts() else ""
