"""Commits that fail, are killed or run concurrently."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from segstudio.core.errors import ExportError
from segstudio.io.filesystem.atomic_write import open_atomic
from segstudio.io.filesystem.staged_output import open_staged_output
from segstudio.io.filesystem.transaction import lock_directory, recover_directory
from tests.faults import list_temporary_paths

OLD_FILES = {"a.txt": b"old", "same.txt": b"same", "stale/b.txt": b"stale"}
NEW_FILES = {"a.txt": b"new", "same.txt": b"same", "fresh/c.txt": b"fresh"}
THIRD_FILES = {"a.txt": b"third", "fresh/c.txt": b"third"}
USER_FILES = {"notes.part": b"mine"}
RECORD_NAME = ".record"


def export_files(directory, files):
    with open_staged_output(directory) as staged_output:
        staged_output.write_files(iter(files.items()))
        with staged_output.lock_destination():
            previous_digests = (
                json.loads((directory / RECORD_NAME).read_bytes()) if (directory / RECORD_NAME).exists() else {}
            )
            staged_output.commit(
                previous_digests,
                previous_digests,
                build_records=lambda owned_digests: {RECORD_NAME: json.dumps(owned_digests).encode()},
            )


def read_files(directory):
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not name.startswith(".")}


def prepare_directory(root, exists):
    """Return the output directory, and its contents before and after an export of NEW_FILES."""
    root.mkdir()
    if not exists:
        return root / "out", [{}, NEW_FILES]
    export_files(root / "out", OLD_FILES)
    (root / "out/notes.part").write_bytes(USER_FILES["notes.part"])
    return root / "out", [OLD_FILES | USER_FILES, NEW_FILES | USER_FILES]


def inject_fault(patch, step, fault):
    """Call `fault` before the file system change with index `step`. Return a list that is non-empty once it has."""
    steps, triggered_steps = count(), []

    def wrap_function(function):
        def call_with_fault(*arguments, **options):
            if next(steps) == step:
                triggered_steps.append(step)
                fault()
            return function(*arguments, **options)

        return call_with_fault

    for owner, names in ((os, ("mkdir", "replace", "unlink", "rmdir")), (Path, ("write_text", "write_bytes"))):
        for name in names:
            patch.setattr(owner, name, wrap_function(getattr(owner, name)))
    return triggered_steps


def kill_at_every_step(root, exists):
    """Kill a forked export at each step, and then the recovery at each of its steps. Runs in its own process."""

    def run_with_sigkill(step, action, *arguments):
        if (process_id := os.fork()) == 0:
            inject_fault(pytest.MonkeyPatch(), step, lambda: os.kill(os.getpid(), 9))
            action(*arguments)
            os._exit(0)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
        assert exit_code in (0, -9)
        return exit_code == -9

    for step in count():
        directory, states = prepare_directory(root / str(step), exists)
        if not run_with_sigkill(step, export_files, directory, NEW_FILES):
            assert step > 10
            return
        assert exists or read_files(directory) in states
        shutil.copytree(directory.parent, copy := root / f"copy{step}")
        export_files(copy / "out", THIRD_FILES)
        assert (read_files(copy / "out"), list_temporary_paths(copy)) == (
            THIRD_FILES | (USER_FILES if exists else {}),
            [],
        )
        for recovery_step in count():
            if not run_with_sigkill(recovery_step, recover_directory, directory):
                break
        assert read_files(directory) in states
        assert list_temporary_paths(directory.parent) == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("exists", [False, True])
def test_commit_recovers_from_sigkill_at_every_step(tmp_path, exists):
    script = (
        "import sys, tests.io.filesystem.test_transaction as t;"
        "t.kill_at_every_step(t.Path(sys.argv[1]), sys.argv[2] == 'True')"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path, str(exists)], check=True, cwd=Path(__file__).parents[3])


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "Input/output error")], ids=repr)
def test_commit_is_all_or_nothing_with_fault_at_every_step(tmp_path, monkeypatch, exists, error):
    def raise_error():
        raise error

    for step in count():
        directory, states = prepare_directory(tmp_path / str(step), exists)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt, ExportError):
            triggered_steps = inject_fault(patch, step, raise_error)
            export_files(directory, NEW_FILES)
        assert read_files(directory) in states
        if isinstance(error, OSError):  # The failed call may be the one that removes a temporary path.
            export_files(directory, THIRD_FILES)
        assert list_temporary_paths(directory.parent) == []
        if not triggered_steps:
            assert step > 10
            break


def test_rollback_keeps_file_edited_after_interruption(tmp_path, monkeypatch):
    directory, _ = prepare_directory(tmp_path / "root", exists=True)
    replace = os.replace

    def copy_before_last_move(source, target):
        if Path(target) == directory / RECORD_NAME:
            shutil.copytree(directory, tmp_path / "killed")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_before_last_move)
        export_files(directory, NEW_FILES)
    (tmp_path / "killed/a.txt").write_bytes(b"edited")
    recover_directory(tmp_path / "killed")
    assert read_files(tmp_path / "killed") == OLD_FILES | USER_FILES | {"a.txt": b"edited"}


def test_recovery_keeps_live_staging_paths(tmp_path):
    with open_staged_output(tmp_path) as staged_output, open_atomic(tmp_path / "single.txt") as file:
        staged_output.write_files(iter(NEW_FILES.items()))
        file.write(b"single")
        script = "import sys, segstudio.io.filesystem.transaction as t; t.recover_directory(t.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
        recover_directory(tmp_path)
        staged_output.commit({})
    assert read_files(tmp_path) == NEW_FILES | {"single.txt": b"single"}


def test_atomic_write_removes_only_abandoned_staging_files(tmp_path):
    abandoned, expired, recent = (tmp_path / f".segstudio-{digits}.part" for digits in ("0" * 16, "1" * 12, "2" * 12))
    for path in (abandoned, expired, recent):
        path.touch()
    os.utime(expired, (0, 0))
    with open_atomic(tmp_path / "a.txt"):
        pass
    assert list_temporary_paths(tmp_path) == [recent]


def test_commit_merges_into_directory_created_concurrently(tmp_path):
    def build_records(_):
        if not (tmp_path / "out").exists():
            export_files(tmp_path / "out", {"other.txt": b"other"})
        return {}

    with open_staged_output(tmp_path / "out") as staged_output:
        staged_output.write_files(iter(NEW_FILES.items()))
        staged_output.commit({}, build_records=build_records)
    assert read_files(tmp_path / "out") == NEW_FILES | {"other.txt": b"other"}


def test_commit_works_on_file_system_without_locks(tmp_path, monkeypatch):
    def raise_no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_no_locks)
    for files in (OLD_FILES, NEW_FILES):
        export_files(tmp_path / "out", files)
    assert (read_files(tmp_path / "out"), list_temporary_paths(tmp_path)) == (NEW_FILES, [])


def test_directory_lock_excludes_other_threads(tmp_path):
    (counter := tmp_path / "counter").write_text("0")

    def increment_counter(_):
        with lock_directory(tmp_path):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(increment_counter, range(600)))
    assert (counter.read_text(), list_temporary_paths(tmp_path)) == ("600", [])
