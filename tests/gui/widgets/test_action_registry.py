"""Tests of registering actions by id and building menus from id patterns."""

import pytest
from PySide6.QtWidgets import QWidget

from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry


@pytest.fixture
def registry(qtbot):
    qtbot.addWidget(parent := QWidget())
    registry = ActionRegistry(parent)
    for action_id in ("tool.pen", "file.open", "tool.brush"):
        registry.register(action_id, action_id, "Help", print)
    yield registry  # noqa: PT022  The generator keeps `parent` alive.


def test_register_menu_expands_patterns_in_registration_order(registry):
    menu = registry.register_menu("menu.test", "Test", ["tool.*", SEPARATOR, "file.open"])
    assert [action.text() for action in menu.actions()] == ["tool.pen", "tool.brush", "", "file.open"]


@pytest.mark.parametrize("pattern", ["file.save", "view.*"])
def test_get_actions_rejects_pattern_without_match(registry, pattern):
    with pytest.raises(KeyError):
        registry.get_actions(pattern)


def test_register_rejects_duplicate_id(registry):
    with pytest.raises(ValueError, match=r"action_id='file\.open' is already registered"):
        registry.register("file.open", "Open", "Help", print)
