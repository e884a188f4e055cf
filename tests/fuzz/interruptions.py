"""Running an operation in a forked process that is killed or runs out of disk space, and checking what it leaves."""

import ctypes
import io
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

import segstudio
from tests.faults import list_temporary_paths

_FILE_EVENTS = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.utime"}
_PAGE_BYTES = 4096
_TIMEOUT_SECONDS = 120


class Operation(NamedTuple):
    """Functions of the case's directory. `run` must give the same state when it is repeated."""

    build: Callable[[Path, pytest.MonkeyPatch], None]
    run: Callable[[Path], None]
    read_state: Callable[[Path], Mapping]
    is_atomic: bool = True
    """Whether the whole state is the old or the new one. Otherwise that holds for each of its values."""


def kill_at_file_event(index, directory, events=_FILE_EVENTS):
    """Send this process SIGKILL before its file operation number `index` in `directory`."""
    event_indices = count()

    def handle_event(event, arguments):
        is_read = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_counted = event in events and not is_read and str(arguments[0]).startswith(str(directory))
        if is_counted and next(event_indices) == index:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(handle_event)


def kill_at_rename(index, _):
    """Send this process SIGKILL before its rename number `index`."""
    kill_at_file_event(index, "", {"os.rename"})


def limit_file_size(index, _):
    """Make each write fail beyond half a page more than `index` pages of its file."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (index * _PAGE_BYTES + _PAGE_BYTES // 2 * bool(index),) * 2)


def kill_within_write(index, directory):
    """Like `limit_file_size`, but the system ends the process without any cleanup, even within an SQLite commit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    limit_file_size(index, directory)


def fill_disk(index, directory):
    """Put `directory` on a tmpfs with `index` free pages, which only this process sees. Needs Linux user namespaces."""
    user_id, group_id = os.getuid(), os.getgid()
    shutil.copytree(directory, copy_directory := directory.with_name("copy"))
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user_id} 1"), ("gid_map", f"0 {group_id} 1")):
        Path("/proc/self", name).write_text(text)
    assert ctypes.CDLL(None).mount(b"tmpfs", bytes(directory), b"tmpfs", 0, b"size=4m") == 0
    shutil.copytree(copy_directory, directory, dirs_exist_ok=True)
    shutil.rmtree(copy_directory)
    (directory / "filler").write_bytes(bytes(shutil.disk_usage(directory).free - index * _PAGE_BYTES))


def _run_with_fault(operation, inject_fault, index, directory, pipe):
    """Send None on success, or else the message of a SegStudioError or the traceback of another exception."""
    try:
        inject_fault(index, directory)
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                operation.run(directory)
        finally:
            if inject_fault is fill_disk:
                (directory / "filler").unlink()
                shutil.copytree(directory, directory.with_name("copy"))
        pipe.send(None)
    except segstudio.SegStudioError as error:
        pipe.send(str(error))
    except Exception:
        pipe.send(traceback.format_exc())


class InterruptionChecker:
    """Builds the files of `operation` in `scratch_directory`, and runs it once without a fault."""

    def __init__(self, operation, scratch_directory, monkeypatch):
        self._operation, self._directory = operation, scratch_directory / "case"
        self._template_directory = scratch_directory / "template"
        self._directory.mkdir()
        with redirect_stdout(io.StringIO()):
            operation.build(self._directory, monkeypatch)
        shutil.copytree(self._directory, self._template_directory)
        self._old_state = operation.read_state(self._directory)
        self._new_state = self._complete_operation()
        assert self._new_state != self._old_state
        self.error_messages = set()
        self.refusal_count = 0
        """The number of kills after which the reader reported the output as incomplete."""

    def check_fault(self, inject_fault, index):
        """Assert that the fault leaves a valid state and that a rerun completes. Return whether it took effect."""
        directory, context = self._directory, multiprocessing.get_context("fork")
        shutil.rmtree(directory)
        shutil.copytree(self._template_directory, directory)
        receiver, sender = context.Pipe()
        process = context.Process(
            target=_run_with_fault, args=(self._operation, inject_fault, index, directory, sender)
        )
        process.start()
        process.join(_TIMEOUT_SECONDS)
        exit_code = process.exitcode
        process.kill()
        assert exit_code in (0, -signal.SIGKILL, -signal.SIGXFSZ), f"the exit code is {exit_code}"
        if inject_fault is fill_disk:
            shutil.rmtree(directory)
            directory.with_name("copy").rename(directory)
        if exit_code == 0:
            if (message := receiver.recv()) is None:
                assert self._operation.read_state(directory) == self._new_state, "a failure was reported as success"
                return False
            assert "Traceback" not in message, message
            assert not list_temporary_paths(directory), "a failure left temporary files"
            self.error_messages.add(message.replace(str(directory), ""))
        self._check_state(is_killed=exit_code != 0)
        assert self._complete_operation() == self._new_state, "the repeated operation has another result"
        return True

    def _check_state(self, is_killed):
        old_state, new_state = self._old_state, self._new_state
        try:
            state = self._operation.read_state(self._directory)
        except segstudio.AnnotationError as error:
            if is_killed and "was interrupted" in str(error):
                self.refusal_count += 1
                return
            raise
        keys = {*state, *old_state, *new_state}
        partial_keys = [key for key in keys if state.get(key) not in (old_state.get(key), new_state.get(key))]
        assert not partial_keys, f"{partial_keys} are neither old nor new"
        assert not self._operation.is_atomic or state in (old_state, new_state), f"{list(state)} mixes old and new"

    def _complete_operation(self):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            self._operation.run(self._directory)
        return self._operation.read_state(self._directory)
