"""The disk cache of kernels' object files, and the linker that loads them without numba."""

import ctypes
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from segstudio import paths
from segstudio.engine.runtime.compile_events import track_compilation

_V3_FEATURES = {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2", "xsave"}
PORTABLE_CPUS = {
    "x86-64-v4": _V3_FEATURES | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
    "x86-64-v3": _V3_FEATURES,
}
"""The CPUs whose kernels a bundle includes, fastest first, with the features that each requires of the host."""

_CHECKSUM_BYTES = 32
_LOCK_TIMEOUT_SECONDS = 10
_LOCK_POLL_SECONDS = 0.01
_ENTRY_POINT_TYPE = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_linker_lock = threading.Lock()


class KernelObject(NamedTuple):
    """A compiled kernel."""

    code: bytes
    """The content of an object file."""
    helper_names: list[str]
    """The functions of numba's C library that `code` calls, without their prefix `numba_`."""


def load_or_compile(symbol: str, compile_object: Callable[[], KernelObject]) -> Callable[..., Any]:
    """Return the entry point `symbol` from a cache, or else from `compile_object()`, which is then cached.

    A corrupt file, or a full or read-only disk, costs only a compilation.
    """
    if (kernel_object := read_cached_object(symbol)) is None:
        with track_compilation(), lock_symbol(symbol, _LOCK_TIMEOUT_SECONDS):
            kernel_object = ensure_cached_object(symbol, compile_object)
    return _link_object(kernel_object, symbol)


def read_cached_object(symbol: str) -> KernelObject | None:
    """Return the object that exports `symbol` from the user's cache or a bundled one, or None if there is none."""
    return next(filter(None, (_read_object(directory / f"{symbol}.bin") for directory in _list_directories())), None)


def ensure_cached_object(symbol: str, compile_object: Callable[[], KernelObject]) -> KernelObject:
    """Return the cached object that exports `symbol`, or else `compile_object()`, which is stored if possible."""
    if (kernel_object := read_cached_object(symbol)) is None:
        kernel_object = compile_object()
        with suppress(OSError):
            _write_object(get_kernel_directory() / f"{symbol}.bin", kernel_object)
    return kernel_object


@contextmanager
def lock_symbol(symbol: str, timeout_seconds: float) -> Iterator[bool]:
    """Yield whether the lock was acquired that keeps other processes from compiling `symbol` at the same time."""
    from filelock import FileLock

    lock = FileLock(get_kernel_directory() / f"{symbol}.lock")
    with suppress(OSError):  # This includes the timeout.
        lock.acquire(timeout_seconds, _LOCK_POLL_SECONDS)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def get_kernel_directory() -> Path:
    """Return the directory of the user's cache for the CPU of `get_target_cpu`."""
    return paths.get_kernel_cache_directory() / _format_directory_name(*get_target_cpu())


@cache
def get_target_cpu() -> tuple[str, str]:
    """Return the name and features of the CPU to compile for: $SEGSTUDIO_KERNEL_CPU, or else the host's."""
    if cpu_name := os.environ.get("SEGSTUDIO_KERNEL_CPU"):
        return cpu_name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def list_supported_portable_cpus() -> list[str]:
    """Return the names in PORTABLE_CPUS whose features the CPU of `get_target_cpu` has."""
    features = {feature[1:] for feature in get_target_cpu()[1].split(",") if feature.startswith("+")}
    return [cpu_name for cpu_name, required_features in PORTABLE_CPUS.items() if required_features <= features]


def _list_directories() -> Iterator[Path]:
    """Yield the user's cache directory, and then the bundled directories whose code this CPU can run."""
    yield get_kernel_directory()
    for cpu_name in list_supported_portable_cpus():
        yield paths.get_resource_path("kernels") / _format_directory_name(cpu_name, "")


@cache
def _format_directory_name(cpu_name: str, features: str) -> str:
    identity = features, llvm.get_process_triple(), llvmlite.__version__, sys.version_info[:2], object.__basicsize__
    return f"{cpu_name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"


def _read_object(path: Path) -> KernelObject | None:
    """Return the object at `path`, or None if the file is unreadable or its checksum is wrong."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != hashlib.sha256(payload).digest():
        return None
    header, _, code = payload.partition(b"\n")
    return KernelObject(code, header.decode().split())


def _write_object(path: Path, kernel_object: KernelObject) -> None:
    payload = " ".join(kernel_object.helper_names).encode() + b"\n" + kernel_object.code
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        partial_path = Path(directory, path.name)
        partial_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        partial_path.replace(path)


def _link_object(kernel_object: KernelObject, symbol: str) -> Callable[..., Any]:
    for name in kernel_object.helper_names:
        from numba._helperlib import c_helpers

        llvm.add_symbol(f"numba_{name}", c_helpers[name])
    with _linker_lock:
        engine = _get_engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(kernel_object.code))
        engine.finalize_object()
        return _ENTRY_POINT_TYPE(engine.get_function_address(symbol))


@cache
def _get_engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # A daemon thread may run a kernel during finalisation.
    return engine
