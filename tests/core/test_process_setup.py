import platform
import subprocess
import sys

import pytest

SCRIPT = """
import logging, sys
import segstudio.api.functions
from segstudio.core.process_setup import configure_process, prime_allocator
from segstudio.engine.runtime.thread_pool import parallel_map

def get_state():
    return prime_allocator.cache_info().currsize, len(logging.getLogger("tifffile").handlers), sys.getswitchinterval()

default_interval = sys.getswitchinterval()
assert get_state() == (0, 0, default_interval)
parallel_map(abs, [1], 1)
assert get_state() == (1, 0, default_interval)
configure_process()
assert get_state() == (1, 1, default_interval)
configure_process(has_window=True)
assert get_state()[:2] == (1, 1) and sys.getswitchinterval() < default_interval
"""


def test_process_settings_change_on_first_use_and_not_on_import():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


ARENA_SCRIPT = """
import ctypes, threading
from segstudio.core.process_setup import configure_process

configure_process(has_window=True)
barrier = threading.Barrier(6)
threads = [threading.Thread(target=lambda: (bytearray(5000), barrier.wait())) for _ in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has these arenas.")
def test_threads_of_the_window_share_two_malloc_arenas():
    process = subprocess.run([sys.executable, "-c", ARENA_SCRIPT], check=True, capture_output=True, text=True)
    assert process.stderr.count("Arena ") == 2
