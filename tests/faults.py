"""File system faults for tests."""

import errno
import os
from pathlib import Path


def deny_listing(monkeypatch, directory):
    """Make `os.scandir` fail for `directory`. File permissions have no effect on a test that runs as root."""
    scandir = os.scandir
    denied_directory = Path(directory).resolve()

    def scan_unless_denied(path="."):
        if not isinstance(path, int) and Path(path).resolve() == denied_directory:
            raise PermissionError(errno.EACCES, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_denied)


def list_temporary_paths(directory):
    return [path for path in Path(directory).rglob(".segstudio-*") if path.suffix in (".part", ".lock")]
