import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from segstudio.engine.runtime.blas_threads import one_blas_thread, one_scipy_blas_thread


def get_thread_counts(libraries):
    return {library["num_threads"] for library in libraries.info()}


@pytest.fixture
def libraries():
    """Return the BLAS libraries of numpy and scipy, set to three threads whatever the machine's core count."""
    with one_blas_thread, one_scipy_blas_thread:
        controller = threadpoolctl.ThreadpoolController().select(internal_api="openblas")
        limited_paths = [library["filepath"] for library in controller.info() if library["num_threads"] == 1]
    if not controller.info():
        pytest.skip("needs OpenBLAS")
    controller = controller.select(filepath=limited_paths)
    limiter = controller.limit(limits=3)
    threadpoolctl.OpenBLASController.clear_controlling_thread()
    yield controller
    limiter.restore_original_limits()
    threadpoolctl.OpenBLASController.clear_controlling_thread()


def test_limit_applies_on_each_of_several_live_threads(libraries):
    def get_limited_counts():
        with one_blas_thread, one_scipy_blas_thread:
            return get_thread_counts(libraries)

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        assert [thread.submit(get_limited_counts).result() for thread in (first, second, first)] == [{1}] * 3
        assert get_limited_counts() == {1}
    assert get_thread_counts(libraries) == {3}


def test_limit_lasts_until_the_last_overlapping_thread_exits(libraries):
    limits = one_blas_thread, one_scipy_blas_thread
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for thread in (first, second):
            thread.submit(lambda: [limit.__enter__() for limit in limits]).result()
        first.submit(lambda: [limit.__exit__() for limit in limits]).result()
        counts_during_overlap = get_thread_counts(libraries)
        second.submit(lambda: [limit.__exit__() for limit in limits]).result()
        assert (counts_during_overlap, get_thread_counts(libraries)) == ({1}, {3})


def test_limit_covers_scipy_blas_that_is_loaded_later():
    script = """
import sys, numpy, threadpoolctl
from segstudio.engine.runtime.blas_threads import one_blas_thread, one_scipy_blas_thread
def get_counts():
    return {info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas"}
initial_counts = get_counts()
with one_blas_thread:
    assert "scipy.linalg" not in sys.modules
    with one_scipy_blas_thread:
        import scipy.linalg
        assert get_counts() <= {1}
assert get_counts() == initial_counts
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
