"""The process-wide settings that SegStudio changes. Importing a module changes none of them.

The window and the command line call `configure_process`. Under the Python API, each setting is applied by the first
code that needs it.
"""

import ctypes
import logging
import os
import platform
import sys
import warnings
from functools import cache

import numpy as np

_PRIMING_BYTES = 31 * 2**20  # glibc's mmap threshold adapts only to blocks of up to 32 MiB.
_WINDOW_SWITCH_SECONDS = 0.0005
_WORKER_NICENESS = 5
_M_ARENA_MAX, _WINDOW_ARENA_COUNT = -8, 2  # The first is mallopt's parameter number in glibc's malloc.h.


def configure_process(has_window: bool = False) -> None:
    """Apply all settings at start-up. With `has_window`, also those for a long-lived process with many threads."""
    prime_allocator()
    silence_decoder_logs()
    if has_window:
        # The main thread acquires the GIL at every call from Qt, and by default waits 5 ms for it.
        sys.setswitchinterval(_WINDOW_SWITCH_SECONDS)
        if glibc := _load_glibc():
            # Each thread would get its own arena, and each arena retains up to twice _PRIMING_BYTES of freed memory.
            glibc.mallopt(_M_ARENA_MAX, _WINDOW_ARENA_COUNT)


@cache
def prime_allocator() -> None:
    """Allocate and free one large block, once, which saves a small run a fifth of its time in page faults.

    glibc returns freed blocks to the system until a large one has been freed: see the dynamic mmap threshold in
    mallopt(3).
    """
    np.empty(_PRIMING_BYTES, np.uint8)


def raise_thread_niceness() -> None:
    """Let the GUI thread take precedence over the calling one on Linux, which ignores Qt's priorities (sched(7))."""
    if sys.platform == "linux":
        os.nice(_WORKER_NICENESS)


def release_freed_memory() -> None:
    """Return the allocator's free pages to the system. glibc otherwise keeps those that lie between live blocks."""
    if glibc := _load_glibc():
        glibc.malloc_trim(0)


def _load_glibc() -> ctypes.CDLL | None:
    """Return the process's C library if it is glibc."""
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def silence_decoder_logs() -> None:
    """Add a null handler to the image decoders' loggers, once, to keep harmless warnings off standard error."""
    for logger_name in ("tifffile", "imagecodecs", "czifile", "liffile", "pydicom"):
        logging.getLogger(logger_name).addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module=r"(pydicom|nd2)\.")  # These can quote a file's patient data.
