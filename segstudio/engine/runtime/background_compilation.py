"""Worker processes that compile a method's kernels on other cores, while this process compiles them too.

This process compiles each kernel when it first calls it. The workers start from the end of the manifest, which lists
each method's kernels in the order of their first calls. `packaging/compile_kernels.py --manifest` writes it.
"""

import gc
import json
import subprocess
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from segstudio import paths
from segstudio.engine.runtime import kernel_cache
from segstudio.engine.runtime.compile_workers import assign_worker
from segstudio.engine.runtime.jit import Kernel
from segstudio.engine.runtime.signatures import Signature
from segstudio.engine.runtime.thread_pool import get_core_count

MANIFEST_PATH = paths.get_resource_path("method_kernels.json")

_MAX_WORKER_COUNT = 3


def start_background_compilation(method_name: str) -> list[subprocess.Popen[bytes]]:
    """Start and return the workers for `method_name`, which are killed at exit. A warm cache needs none."""
    if getattr(sys, "frozen", False):  # A bundle has no interpreter to start, and includes its kernels.
        return []
    missing_count = sum(
        kernel_cache.read_cached_object(kernel.compute_symbol(signature)) is None
        for kernel, signature in read_manifest(method_name)
    )
    workers = []
    with suppress(OSError):
        kernel_cache.get_kernel_directory().mkdir(parents=True, exist_ok=True)
        for _ in range(min(missing_count // 4, get_core_count() - 1, _MAX_WORKER_COUNT)):
            workers.append(assign_worker(method_name))
    return workers


def read_manifest(method_name: str) -> list[tuple[Kernel, Signature]]:
    """Return each kernel that `method_name` calls at its defaults, with its signature. A plug-in has none."""
    return [
        (getattr(import_module(module_name), kernel_name), _convert_lists(signature))
        for name, module_name, kernel_name, signature in json.loads(MANIFEST_PATH.read_bytes())
        if name == method_name
    ]


def _convert_lists(value: Any) -> Any:
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value


def compile_unclaimed_kernels(method_name: str) -> None:
    """Compile and cache the kernels of `method_name` in reverse order, except those that another process has locked."""
    for kernel, signature in reversed(read_manifest(method_name)):
        symbol = kernel.compute_symbol(signature)
        with kernel_cache.lock_symbol(symbol, 0) as is_locked:
            if is_locked:
                kernel_cache.ensure_cached_object(symbol, partial(kernel.compile_object, signature, symbol))


if __name__ == "__main__":
    gc.disable()
    import_module("segstudio.engine.runtime.compiler")  # The method's name may arrive only later.
    compile_unclaimed_kernels(sys.stdin.read())
