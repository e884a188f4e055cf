"""A table of named built-in items that installed packages can extend through entry points."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from segstudio.core.errors import ParameterError, create_unknown_name_error

_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_-]*")


class PluginFailure(NamedTuple):
    """A plug-in that was skipped, and a sentence that says why."""

    name: str
    message: str


@dataclass
class _LoadedPlugins[Item]:
    items: dict[str, Item] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    failures: list[PluginFailure] = field(default_factory=list)


class Registry[Item](Mapping[str, Item]):
    """A read-only mapping of the built-in items, followed by those of the entry-point group `group`.

    Plug-ins are imported on first use: when the registry is iterated, or asked for a name that is not built in.
    One that fails to load is logged and skipped.

    Parameters
    ----------
    group
        The entry-point group, such as "segstudio.methods". An entry point's name is its item's key.
    built_in
        The items that SegStudio provides, or a function that imports them on first use. A plug-in cannot replace one.
    validate
        Called with each plug-in's key and object. It returns the item, or raises if the object is unusable.
    """

    def __init__(
        self,
        group: str,
        built_in: Mapping[str, Item] | Callable[[], Mapping[str, Item]],
        validate: Callable[[str, object], Item],
    ) -> None:
        self.group, self._built_in, self._validate = group, built_in, validate
        self._plugins: _LoadedPlugins[Item] | None = None
        self._lock = threading.RLock()

    def __getitem__(self, name: str) -> Item:
        return self.built_in[name] if name in self.built_in else self.plugins[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self.plugins])

    def __len__(self) -> int:
        return len(self.built_in) + len(self.plugins)

    @cached_property
    def built_in(self) -> Mapping[str, Item]:
        """The items that SegStudio provides."""
        return self._built_in() if callable(self._built_in) else self._built_in

    @property
    def plugins(self) -> Mapping[str, Item]:
        """The usable plug-ins, in the order of their names."""
        return self._load_plugins().items

    @property
    def failures(self) -> list[PluginFailure]:
        """The plug-ins that were skipped."""
        return self._load_plugins().failures

    def find(self, name: str, noun: str) -> Item:
        """Return the item `name`. Otherwise raise a ParameterError that says why the `noun` is unavailable."""
        if name in self:
            return self[name]
        raise (
            ParameterError(message)
            if (message := self.get_failure(name))
            else create_unknown_name_error(noun, name, self)
        )

    def get_failure(self, name: str) -> str | None:
        """Return why a plug-in called `name` was skipped, if one was."""
        return next((failure.message for failure in self.failures if failure.name == name), None)

    def get_plugin_version(self, name: str) -> str | None:
        """Return the version of the package that provides `name`, or None for a built-in item."""
        return None if name in self.built_in else self._load_plugins().versions.get(name)

    def clear_plugins(self) -> None:
        """Forget the loaded plug-ins, so that the next use reads the entry points again."""
        with self._lock:
            self._plugins = None

    def _load_plugins(self) -> _LoadedPlugins[Item]:
        with self._lock:
            if self._plugins is None:
                # Assigned first, since a plug-in may use this registry while it is imported.
                self._plugins = _LoadedPlugins()
                try:
                    self._read_entry_points(self._plugins)
                except Exception as error:  # Any installed package may have malformed metadata.
                    _record_failure(self._plugins, "", f"Cannot list the plug-ins of {self.group}", error)
            return self._plugins

    def _read_entry_points(self, plugins: _LoadedPlugins[Item]) -> None:
        from importlib.metadata import entry_points

        for entry_point in sorted(entry_points(group=self.group), key=lambda point: (point.name, point.value)):
            name = entry_point.name
            try:
                if not _NAME_PATTERN.fullmatch(name):
                    raise ValueError(f"the name must match {_NAME_PATTERN.pattern}")
                if name in self.built_in or name in plugins.items:
                    raise ValueError(f"the name {name!r} is already registered")
                plugins.versions[name] = entry_point.dist.version if entry_point.dist else ""
                plugins.items[name] = self._validate(name, entry_point.load())
            except (Exception, SystemExit) as error:  # Importing a plug-in can raise any type.
                summary = f"The plug-in {name!r} ({entry_point.value}, in {self.group}) was skipped"
                _record_failure(plugins, name, summary, error)


def _record_failure[Item](plugins: _LoadedPlugins[Item], name: str, summary: str, error: BaseException) -> None:
    message = f"{summary}: {type(error).__name__}: {str(error).removesuffix('.')}."
    plugins.failures.append(PluginFailure(name, message))
    logging.getLogger("segstudio").warning("%s", message)
