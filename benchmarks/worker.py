"""Time workloads in a new process: python -m benchmarks.worker WORKLOADS DIRECTORY [PACKAGE_DIRECTORY ...].

WORKLOADS is a JSON list of [module, function, arguments]. Each function receives the arrays of each `input*.npz` in
DIRECTORY and its arguments, and returns the callable to time. The workloads' calls are interleaved, and their
measurements are printed as JSON. Each PACKAGE_DIRECTORY is appended to `sys.path`.
"""

import json
import re
import statistics
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

_MIN_SECONDS_PER_WORKLOAD = 0.6
_STATUS_PATH = Path("/proc/self/status")


def _read_memory_bytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", _STATUS_PATH.read_text())[1]) * 1024


def _measure_calls(calls):
    """Run `calls` in turn repeatedly, and return each one's measurement and last output.

    A measurement has the median seconds, and the first run's peak bytes above idle (Linux only).
    """
    durations, peak_bytes, outputs = [[] for _ in calls], [None] * len(calls), [None] * len(calls)
    total_seconds = 0
    while total_seconds < _MIN_SECONDS_PER_WORKLOAD * len(calls) or (len(durations[0]) < 3 and total_seconds < 5):
        for index, call in enumerate(calls):
            outputs[index] = None
            if measures_memory := not durations[index] and _STATUS_PATH.exists():
                Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
                idle_bytes = _read_memory_bytes("VmRSS")
            start_time = time.perf_counter()
            outputs[index] = call()
            durations[index].append(time.perf_counter() - start_time)
            total_seconds += durations[index][-1]
            if measures_memory:
                peak_bytes[index] = _read_memory_bytes("VmHWM") - idle_bytes
    measurements = [
        {"seconds": statistics.median(seconds), "peak": peak}
        for seconds, peak in zip(durations, peak_bytes, strict=True)
    ]
    return measurements, outputs


def _load_workload(module_name, function_name, arguments, arrays):
    """Return the workload's function with `arguments` bound, after one run on a small copy of `arrays`."""
    module = import_module(f"benchmarks.{module_name}")
    prepare = partial(getattr(module, function_name), **arguments)
    step = max(max(arrays["image"].shape) // 120, 1)
    prepare(**{name: array[::step, ::step].copy() for name, array in arrays.items()})()
    if module_name != "peers":
        module.compile_kernels()
    return prepare


def main(workloads, directory, *package_directories):
    sys.path += package_directories
    inputs = [dict(np.load(path)) for path in sorted(Path(directory).glob("input*.npz"))]
    prepare_by_module = {workload[0]: _load_workload(*workload, inputs[0]) for workload in json.loads(workloads)}
    measurements_by_module = {module_name: [] for module_name in prepare_by_module}
    for index, arrays in enumerate(inputs):
        results = _measure_calls([prepare(**arrays) for prepare in prepare_by_module.values()])
        for module_name, measurement, output in zip(prepare_by_module, *results, strict=True):
            measurements_by_module[module_name].append(measurement)
            if isinstance(output, np.ndarray):
                np.save(Path(directory) / f"{module_name}{index}.npy", output)
    print(json.dumps(list(measurements_by_module.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
