"""Showing the progress of a long job on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from segstudio.engine.runtime.context import RunContext

_LOG_STEP_COUNT = 20


@contextmanager
def show_progress(description: str, is_logged: bool = True) -> Iterator[RunContext]:
    """Yield a RunContext whose progress is shown under the title `description`.

    A terminal gets a progress bar. Otherwise, if `is_logged` is true, a line is printed for every 5% of the work.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
        with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress_bar:
            task_id = progress_bar.add_task(description, total=1)
            yield RunContext(on_progress=lambda fraction: progress_bar.update(task_id, completed=fraction))
        return
    start_time, logged_step, lock = time.monotonic(), 0, threading.Lock()

    def log_progress(fraction: float) -> None:
        nonlocal logged_step
        with lock:
            if int(fraction * _LOG_STEP_COUNT) > logged_step:
                logged_step = int(fraction * _LOG_STEP_COUNT)
                print(f"{description}: {fraction:.0%} after {time.monotonic() - start_time:.0f} s", file=sys.stderr)

    yield RunContext(on_progress=log_progress if is_logged else None)
