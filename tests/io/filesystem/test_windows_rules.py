"""Windows' file system rules, simulated on any platform."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from segstudio.core.errors import ExportError
from segstudio.io.filesystem import atomic_write, directories
from segstudio.io.filesystem.directories import is_safe_relative_path
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.project.database import ProjectDatabase, format_sqlite_uri


@pytest.fixture
def simulate_windows(monkeypatch):
    for module in (atomic_write, directories):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))


@pytest.fixture
def fail_moves(simulate_windows, monkeypatch):
    """Return a function that makes the next `failure_count` renames raise PermissionError."""

    def inject_failures(failure_count):
        failures = iter(range(failure_count))
        replace = Path.replace

        def replace_or_fail(source, target):
            if next(failures, None) is not None:
                raise PermissionError(13, "Access is denied")
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", replace_or_fail)

    return inject_failures


def write_atomically(path):
    with atomic_write.open_atomic(path) as file:
        file.write(b"new")


def write_staged(path):
    with open_staged_output(path.parent) as staged_output:
        staged_output.reserve_path(path.name).write_bytes(b"new")
        staged_output.commit({})


@pytest.mark.parametrize("save", [write_atomically, write_staged])
def test_move_retries_while_file_is_open(fail_moves, tmp_path, save):
    fail_moves(2)
    save(tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == b"new"


def test_atomic_write_reports_locked_file_and_keeps_it(fail_moves, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"old")
    fail_moves(100)
    with pytest.raises(ExportError, match="Access is denied"):
        write_atomically(path)
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", ["aux.txt", "labels/NUL", "com1 .json", "at 12:30.png", "why?.png", "a./b", ".. /b"])
def test_staged_output_rejects_reserved_name(simulate_windows, tmp_path, name):
    with pytest.raises(ExportError, match="Windows does not allow"), open_staged_output(tmp_path) as staged_output:
        staged_output.reserve_path(name)
    assert not is_safe_relative_path(name)


@pytest.mark.parametrize("name", ["aux_labels.png", "console.txt", "com10.json", "./a b/.c.d"])
def test_path_check_accepts_name_similar_to_reserved(simulate_windows, name):
    assert is_safe_relative_path(name)


@pytest.mark.skipif(sys.platform == "win32", reason="two slashes begin a real share there")
def test_sqlite_uri_opens_project_on_network_share(tmp_path):
    ProjectDatabase.create_file(path := tmp_path / "a #1.segstudio").close()
    with_host = path.as_uri().replace("file:///", "file://")
    with closing(sqlite3.connect(f"{format_sqlite_uri(with_host)}?mode=rw", uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM sheets").fetchall() == [(0,)]


def test_check_writable_leaves_no_files(tmp_path):
    atomic_write.check_writable(tmp_path)
    assert list(tmp_path.iterdir()) == []
