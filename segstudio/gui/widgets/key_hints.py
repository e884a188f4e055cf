"""The current keys of actions, for hints and tooltips that must follow a changed key binding."""

import re
from collections.abc import Mapping

_PLACEHOLDER_PATTERN = re.compile(r"\{([a-z_]+(?:\.\w+)+)\}")
_key_names: dict[str, str] = {}


def get_key_name(action_id: str) -> str:
    """Return the first key of the action `action_id`, such as "Ctrl+Z", or its menu path if it has no key."""
    return _key_names.get(action_id, "")


def format_key_hint(template: str) -> str:
    """Return `template` with the `get_key_name` of each action id in braces, such as "{edit.undo}"."""
    return _PLACEHOLDER_PATTERN.sub(lambda match: _key_names.get(match[1], match[0]), template)


def has_key_placeholder(text: str) -> bool:
    """Return whether `text` has an action id in braces."""
    return _PLACEHOLDER_PATTERN.search(text) is not None


def set_key_names(key_names: Mapping[str, str]) -> None:
    """Set the results of `get_key_name`, by action id."""
    _key_names.update(key_names)
