"""Starting the worker processes of `background_compilation`. This module imports no large library."""

import atexit
import os
import subprocess
import sys
from contextlib import suppress

from segstudio import paths

_idle_workers: list[subprocess.Popen[bytes]] = []


def start_idle_worker() -> None:
    """Start a worker if no kernel was ever cached, so that it imports the compiler while this process starts up."""
    has_spare_core = (os.process_cpu_count() or 1) > 1
    with suppress(OSError):
        if has_spare_core and not getattr(sys, "frozen", False) and not paths.get_kernel_cache_directory().exists():
            _idle_workers.append(_start_worker())


def assign_worker(method_name: str) -> subprocess.Popen[bytes]:
    """Make an idle or else a new worker compile the kernels of `method_name`, and return it."""
    worker = _idle_workers.pop() if _idle_workers else _start_worker()
    assert worker.stdin is not None
    with worker.stdin:
        worker.stdin.write(method_name.encode())
    return worker


def _start_worker() -> subprocess.Popen[bytes]:
    """Start a process that reads a method's name from its standard input, and that is killed at exit."""
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", "segstudio.engine.runtime.background_compilation"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    atexit.register(worker.wait)
    atexit.register(worker.kill)  # The last registered function runs first.
    return worker
