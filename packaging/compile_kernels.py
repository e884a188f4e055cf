"""Compile SegStudio's kernels in advance. Run it with the Python in which SegStudio is installed.

compile_kernels.py                       fill the user's cache, for this CPU
compile_kernels.py --bundle DIRECTORY    write the kernels for a bundle's `_resources/kernels` to DIRECTORY
compile_kernels.py --manifest [PATH]     write the list of each method's kernels
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import segstudio
from segstudio.engine.pipeline.runner import run_method
from segstudio.engine.registry.methods import METHODS
from segstudio.engine.registry.warmup import warm_up_kernels
from segstudio.engine.runtime.background_compilation import MANIFEST_PATH
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.runtime.jit import Kernel
from segstudio.engine.runtime.kernel_cache import list_supported_portable_cpus
from segstudio.engine.runtime.signatures import describe_arguments
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path

_MAX_PROCESS_COUNT = 8
_NUCLEI_SAMPLE = "Fluorescence nuclei"


def fill_user_cache() -> None:
    """Compile the kernels of every built-in method and view, on several cores."""
    with ProcessPoolExecutor(min(os.process_cpu_count() or 1, _MAX_PROCESS_COUNT)) as executor:
        futures = [executor.submit(_segment_sample, DEFAULT_SAMPLE, name) for name in METHODS]
        futures += [executor.submit(_segment_sample, _NUCLEI_SAMPLE, name) for name in ("nuclei", "watershed")]
        for future in futures:
            future.result()
    warm_up_kernels(RunContext())


def write_bundle_kernels(output_directory: Path) -> None:
    """Write a subdirectory of `output_directory` for each portable CPU whose code this machine can run."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for cpu_name in list_supported_portable_cpus():
        with tempfile.TemporaryDirectory() as cache_directory:
            variables = {"SEGSTUDIO_CACHE": cache_directory, "SEGSTUDIO_KERNEL_CPU": cpu_name}
            subprocess.run([sys.executable, __file__], env=os.environ | variables, check=True)
            ignore_locks = shutil.ignore_patterns("*.lock")
            shutil.copytree(Path(cache_directory, "kernels"), output_directory, ignore=ignore_locks, dirs_exist_ok=True)


def write_manifest(path: Path) -> None:
    """Write a line for each kernel that each method calls: the method, and the kernel's module, name and signature."""
    image = segstudio.open_image(get_sample_path(DEFAULT_SAMPLE))
    lines: dict[str, None] = {}
    call_kernel = Kernel.__call__

    def record_call(kernel: Kernel, *arguments: Any) -> Any:
        entry = [method.name, kernel.function.__module__, kernel.function.__name__, describe_arguments(arguments)]
        lines[json.dumps(entry)] = None
        return call_kernel(kernel, *arguments)

    with patch.object(Kernel, "__call__", record_call):
        for method in METHODS.values():
            run_method(image, method, {}, RunContext(thread_count=1))
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def _segment_sample(sample_name: str, method_name: str) -> None:
    segstudio.segment(get_sample_path(sample_name), method_name).stats()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, metavar="DIRECTORY")
    parser.add_argument("--manifest", type=Path, nargs="?", const=MANIFEST_PATH, metavar="PATH")
    arguments = parser.parse_args()
    if arguments.manifest:
        write_manifest(arguments.manifest)
    elif arguments.bundle:
        write_bundle_kernels(arguments.bundle)
    else:
        fill_user_cache()
