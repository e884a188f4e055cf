import errno
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from segstudio import paths
from segstudio.engine.runtime import compiler, jit, kernel_cache

KERNEL_SOURCE = """
from segstudio.engine.runtime.jit import kernel

@kernel
def double_value(value):
    return 2 * value
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Return a function that imports one kernel afresh, as a new process does, with its cache in `tmp_path`."""
    monkeypatch.setenv("SEGSTUDIO_CACHE", str(tmp_path / "cache"))

    def import_module(directory_name="package", source_text=KERNEL_SOURCE):
        (tmp_path / directory_name).mkdir(exist_ok=True)
        (source := tmp_path / directory_name / "example_kernel.py").write_text(source_text)
        specification = importlib.util.spec_from_file_location("example_kernel", source)
        module = importlib.util.module_from_spec(specification)
        monkeypatch.setitem(sys.modules, "example_kernel", module)
        specification.loader.exec_module(module)
        jit._compute_source_digest.cache_clear()
        return module.double_value

    return import_module


@pytest.fixture
def compiled_symbols(monkeypatch):
    symbols, compile_object = [], compiler.compile_object
    monkeypatch.setattr(compiler, "compile_object", lambda *args: symbols.append(args[-1]) or compile_object(*args))
    return symbols


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:200] + bytes([content[200] ^ 1]) + content[201:],
    ],
    ids=["empty", "truncated", "zeroed", "flipped bit"],
)
def test_corrupt_cache_file_is_recompiled_and_replaced(import_kernel, tmp_path, compiled_symbols, corrupt):
    import_kernel()(1)
    [cache_file] = (tmp_path / "cache").rglob("*.bin")
    cache_file.write_bytes(corrupt(cache_file.read_bytes()))
    assert (import_kernel()(21), len(compiled_symbols)) == (42, 2)
    assert (import_kernel()(4), len(compiled_symbols)) == (8, 2)


def test_kernel_runs_without_the_cache_on_a_full_disk(import_kernel, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert import_kernel()(21) == 42
    assert not list((tmp_path / "cache").rglob("*.bin"))


def test_moved_package_reuses_its_kernels_unless_their_source_changed(import_kernel, compiled_symbols):
    import_kernel("old_location")(1)
    assert (import_kernel("new_location")(21), len(compiled_symbols)) == (42, 1)
    assert import_kernel("edited", KERNEL_SOURCE.replace("2 *", "3 *"))(21) == 63


def test_kernel_is_compiled_after_the_timeout_of_its_lock(import_kernel, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_LOCK_TIMEOUT_SECONDS", 0.01)
    double_value = import_kernel()
    with kernel_cache.lock_symbol(double_value.compute_symbol((("scalar", "int64"),)), 0) as is_locked:
        assert (is_locked, double_value(21)) == (True, 42)


@pytest.mark.parametrize(("is_supported", "expected_compile_count"), [(True, 1), (False, 2)])
def test_bundled_kernels_are_used_only_on_a_cpu_with_their_features(
    import_kernel, tmp_path, monkeypatch, compiled_symbols, is_supported, expected_compile_count
):
    import_kernel()(1)
    bundled_directory = tmp_path / "resources" / "kernels" / kernel_cache._format_directory_name("portable", "")
    shutil.move(kernel_cache.get_kernel_directory(), bundled_directory)
    monkeypatch.setattr(paths, "get_resource_path", (tmp_path / "resources").joinpath)
    monkeypatch.setattr(kernel_cache, "PORTABLE_CPUS", {"portable": set() if is_supported else {"absent-feature"}})
    assert (import_kernel()(21), len(compiled_symbols)) == (42, expected_compile_count)
