"""Tests of the thread pool, the work cache, the radix sort and kernel compilation."""

import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segstudio
from segstudio.engine.graph.radix_sort import sort_by_upper_half
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.runtime import thread_pool
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import Kernel
from segstudio.engine.runtime.thread_pool import parallel_map, split_into_row_chunks
from tests.sample_images import create_noise_image, load_sample_pixels


@given(st.integers(1, 5000), st.integers(1, 100_000))
def test_row_chunks_cover_every_row_once(height, width):
    assert [row for rows in split_into_row_chunks(height, width) for row in range(height)[rows]] == list(range(height))


def test_parallel_map_nests_preserves_order_and_propagates_errors():
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n), 4)), range(30), 4) == [
        sum(range(n)) for n in range(30)
    ]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / (n - 7), range(30), 4)


def test_parallel_map_releases_results_while_pool_is_busy():
    release_event = threading.Event()
    for _ in range(thread_pool.get_core_count()):
        thread_pool._get_executor(os.getpid()).submit(release_event.wait)
    result_reference = weakref.ref(parallel_map(np.zeros, [9, 9], 2)[0])
    is_released = result_reference() is None
    release_event.set()
    assert is_released


def test_segment_concurrent_runs_match_sequential_runs():
    sequential_labels = [segstudio.segment(load_sample_pixels(), method).labels for method in METHODS]
    with ThreadPoolExecutor(4) as executor:
        concurrent_labels = list(
            executor.map(lambda method: segstudio.segment(load_sample_pixels(), method).labels, METHODS)
        )
    assert np.array_equal(sequential_labels, concurrent_labels)


def test_work_cache_computes_once_and_evicts_least_recently_used():
    cache = WorkCache(10)
    computed_keys = []
    barrier = threading.Barrier(3)

    def get_value(key):
        return cache.get_or_compute(key, lambda: computed_keys.append(key) or key, len, lambda: None)

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(lambda key: (barrier.wait(), get_value(key))[1], ["aaaa"] * 3)) == ["aaaa"] * 3
    for key in ("bbbb", "aaaa", "cccc", "aaaa", "bbbb"):
        get_value(key)
    assert computed_keys == ["aaaa", "bbbb", "cccc", "bbbb"]


@pytest.mark.parametrize(("count", "min_value", "max_value"), [(0, 0, 9), (1000, 5, 5), (900_000, 2**20, 2**31)])
def test_radix_sort_is_stable(count, min_value, max_value):
    upper_halves = np.random.default_rng(0).integers(min_value, max_value, count, np.uint64, endpoint=True)
    keys = upper_halves << np.uint64(32) | np.arange(count, dtype=np.uint64)
    assert np.array_equal(sort_by_upper_half(keys.copy(), min_value, max_value, RunContext()), np.sort(keys))


def test_kernels_compile_for_only_one_signature():
    image_with_nan = create_noise_image(60, 50, 2)
    image_with_nan[5, 5] = np.nan
    for method in METHODS:
        for pixels in (load_sample_pixels(), image_with_nan, load_sample_pixels()[:1], load_sample_pixels()[:, :1]):
            for resolution in ("full", 0.001):
                segstudio.segment(pixels, method, resolution=resolution).stats()
    modules = [module for name, module in sys.modules.items() if name.startswith("segstudio.engine")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert {kernel.__name__: kernel.entry_points for kernel in kernels if len(kernel.entry_points) > 1} == {}


def test_engine_runs_without_qt_or_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SEGSTUDIO_CACHE", str(tmp_path / "file" / "cache"))
    script = (
        "import sys, numpy, segstudio; segstudio.segment;"
        "from segstudio.engine.graph.region_graph import compute_region_means;"
        "means = compute_region_means(numpy.ones((2, 2), 'i4'), 1, numpy.ones((1, 2, 2), 'f4'));"
        "print(means[0], 'PySide6' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-B", "-c", script], text=True) == "[0. 4.] False\n"
