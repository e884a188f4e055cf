"""On macOS, only F_FULLFSYNC flushes the drive's cache. This is simulated on any platform."""

import errno
import os
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from segstudio.io.filesystem import atomic_write
from segstudio.io.project.database import ProjectDatabase

F_FULLFSYNC = 51


@pytest.mark.parametrize("is_supported", [True, False])
def test_atomic_write_requests_full_sync_before_rename(monkeypatch, tmp_path, is_supported):
    path, calls = tmp_path / "a.csv", []

    def record_call(descriptor, command):
        calls.append((command, os.fstat(descriptor).st_size, path.exists()))
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(atomic_write, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=record_call, F_FULLFSYNC=F_FULLFSYNC))
    with atomic_write.open_atomic(path) as file:
        file.write(b"new")
    assert calls == [(F_FULLFSYNC, 3, False)]
    assert path.read_bytes() == b"new"


def test_project_connection_enables_full_sync(tmp_path):
    with closing(ProjectDatabase.create_file(tmp_path / "a.segstudio")) as database:
        assert database._read_pragma("fullfsync") == 1
