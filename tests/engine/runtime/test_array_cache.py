"""The bounded cache of arrays on disk."""

import os

import numpy as np
import pytest

from segstudio.engine.runtime.array_cache import ArrayCache

ARRAYS = [np.arange(5000, dtype=np.int16), np.ones((2, 3), np.float16)]


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr("segstudio.engine.runtime.array_cache.get_cache_directory", lambda: tmp_path)
    return tmp_path / "test"


def test_array_cache_returns_stored_arrays_to_new_instance(directory):
    ArrayCache("test", 50_000).get_or_compute("a", lambda: ARRAYS)
    np.testing.assert_equal(ArrayCache("test", 50_000).get_or_compute("a", pytest.fail), ARRAYS)


def test_array_cache_evicts_least_recently_used_entries(directory):
    cache = ArrayCache("test", 35_000)
    for age, key in enumerate("abc"):
        cache.get_or_compute(key, lambda: ARRAYS)
        os.utime(directory / f"{key}.npz", (age, age))
    cache.get_or_compute("a", pytest.fail)
    cache.get_or_compute("d", lambda: ARRAYS)
    assert sorted(path.stem for path in directory.iterdir()) == ["a", "c", "d"]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:5000], lambda data: data[:5000] + b"\xff" * 4 + data[5004:], reversed]
)
def test_array_cache_recomputes_damaged_entry(directory, damage):
    cache = ArrayCache("test", 50_000)
    cache.get_or_compute("a", lambda: [ARRAYS[0] + 1])
    path = directory / "a.npz"
    path.write_bytes(bytes(damage(path.read_bytes())))
    np.testing.assert_equal(cache.get_or_compute("a", lambda: ARRAYS), ARRAYS)
    np.testing.assert_equal(cache.get_or_compute("a", pytest.fail), ARRAYS)


def test_array_cache_recomputes_entry_with_any_damaged_header_byte(directory):
    cache = ArrayCache("test", 50_000)
    cache.get_or_compute("a", lambda: ARRAYS)
    content = (path := directory / "a.npz").read_bytes()
    for offset in (*range(140), *range(len(content) - 140, len(content))):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x41 >> offset % 2 * 6]) + content[offset + 1 :])
        np.testing.assert_equal(cache.get_or_compute("a", lambda: ARRAYS), ARRAYS)


def test_array_cache_works_without_writable_directory(directory):
    directory.write_text("not a directory")
    np.testing.assert_equal(ArrayCache("test", 50_000).get_or_compute("a", lambda: ARRAYS), ARRAYS)
