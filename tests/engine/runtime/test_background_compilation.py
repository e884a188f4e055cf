import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from segstudio.engine.runtime import background_compilation, compile_workers, kernel_cache
from segstudio.engine.runtime.background_compilation import MANIFEST_PATH, read_manifest, start_background_compilation

SCRIPT_PATH = Path(__file__).parents[3] / "packaging" / "compile_kernels.py"


def test_manifest_lists_the_kernels_of_each_method(tmp_path):
    subprocess.run([sys.executable, SCRIPT_PATH, "--manifest", tmp_path / "manifest.json"], check=True)
    expected_lines, lines = (set(path.read_text().splitlines()) for path in (tmp_path / "manifest.json", MANIFEST_PATH))
    assert lines == expected_lines, "Run packaging/compile_kernels.py --manifest."
    assert start_background_compilation("gestalt") == []


@pytest.mark.parametrize(("core_count", "expected_worker_count"), [(1, 0), (2, 1), (64, 3)])
def test_cold_cache_starts_a_worker_for_each_spare_core(tmp_path, monkeypatch, core_count, expected_worker_count):
    monkeypatch.setenv("SEGSTUDIO_CACHE", str(tmp_path))
    monkeypatch.setattr(background_compilation, "get_core_count", lambda: core_count)
    monkeypatch.setattr(background_compilation, "assign_worker", str)
    assert len(start_background_compilation("gestalt")) == expected_worker_count


def test_worker_compiles_only_the_kernels_that_no_process_has_locked(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGSTUDIO_CACHE", str(tmp_path))
    symbols = [kernel.compute_symbol(signature) for kernel, signature in read_manifest("gestalt")]
    [unlocked_symbol] = [symbol for symbol in symbols if symbol.startswith("_bin_chroma")]
    with ExitStack() as locks:
        for symbol in set(symbols) - {unlocked_symbol}:
            locks.enter_context(kernel_cache.lock_symbol(symbol, 0))
        assert compile_workers.assign_worker("gestalt").wait() == 0
    assert [symbol for symbol in symbols if kernel_cache.read_cached_object(symbol)] == [unlocked_symbol]


@pytest.mark.parametrize(("has_kernels", "expected_idle_count"), [(False, 1), (True, 0)])
def test_idle_worker_starts_only_before_the_first_compilation_and_is_reused(
    tmp_path, monkeypatch, has_kernels, expected_idle_count
):
    monkeypatch.setenv("SEGSTUDIO_CACHE", str(tmp_path))
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.setattr(compile_workers, "_start_worker", start_worker := MagicMock())
    if has_kernels:
        (tmp_path / "kernels").mkdir()
    compile_workers.start_idle_worker()
    assert start_worker.call_count == expected_idle_count
    compile_workers.assign_worker("slic").stdin.write.assert_called_once_with(b"slic")
    assert start_worker.call_count == 1
