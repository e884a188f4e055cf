"""Serialising the threads of this process that use one project file."""

import os
import threading
import weakref
from pathlib import Path

from segstudio.services.project.project import Project


class ProjectLock:
    """The mutex shared by all API objects of one file, and which of them has SQLite's write lock."""

    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self._writer: weakref.ref[Project] | None = None
        self._writer_thread: threading.Thread | None = None

    def refresh_writer(self) -> None:
        """Refresh the project object with the latest edits, so that it handles a replaced file first."""
        if self._writer and (writer := self._writer()):
            writer.refresh_records()

    def transfer_write_lock(self, project: Project) -> None:
        """Acquire the write lock for `project`, taking it over from a project object on another thread.

        Raise ProjectBusy if another object on the calling thread holds it.
        """
        writer = self._writer() if self._writer else None
        thread = threading.current_thread()
        if writer and writer is not project and thread is not self._writer_thread:
            writer.transfer_write_lock(project)
        project.acquire_write_lock()
        self._writer = weakref.ref(project)
        self._writer_thread = thread

    def remove_writer(self, project: Project) -> None:
        """Unregister `project` if it is the current writer."""
        if self._writer and self._writer() is project:
            self._writer = self._writer_thread = None


_locks: weakref.WeakValueDictionary[str, ProjectLock] = weakref.WeakValueDictionary()
_registry_mutex = threading.Lock()


def get_project_lock(path: Path) -> ProjectLock:
    """Return the lock that all threads of this process share for the project file `path`."""
    with _registry_mutex:
        return _locks.setdefault(os.path.normcase(os.path.realpath(path)), ProjectLock())


def _reset_after_fork() -> None:
    """Discard the mutexes that a forked child inherits, which none of its threads would release."""
    global _registry_mutex
    _registry_mutex = threading.Lock()
    _locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
