"""Run corrupt and expensive files through every reader, in a worker with memory and time limits. Linux only."""

import argparse
import logging
import multiprocessing
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

_MAX_ADDRESS_SPACE_BYTES = 3 * 2**30
_MAX_PEAK_MEGABYTES = 1000
_CASE_TIMEOUT_SECONDS = 30
_SETUP_TIMEOUT_SECONDS = 300
_SEED_COUNT = 400
_ROW_FORMAT = "{:<30} {:>7} {:>8} {:>7} {:>10} {:>8}"


class _CaseResult(NamedTuple):
    """The outcome of one input. `failure` is empty if it gave a result or a SegStudioError within the limits."""

    failure: str = ""
    is_rejected: bool = False
    seconds: float = 0
    peak_megabytes: float = 0
    """The worker's peak resident memory, including the interpreter and libraries."""


def _measure_call(call):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    start_time, failure, error_messages = time.perf_counter(), "", []
    try:
        error_messages = call()
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        failure = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}: {ascii(str(error))[:150]}"
    peak_megabytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    failure = failure or "exceeded the memory limit" * (peak_megabytes > _MAX_PEAK_MEGABYTES)
    return _CaseResult(failure, bool(error_messages), time.perf_counter() - start_time, peak_megabytes)


def _list_targets():
    """Return the fuzz targets of the tests, and those of the real files in the data directory."""
    from benchmarks.data import DATA_DIRECTORY
    from tests.fuzz.real_files import create_real_file_targets
    from tests.fuzz.targets import TARGETS

    return TARGETS | create_real_file_targets(sorted(DATA_DIRECTORY.glob("vendor/*.*")))


def _serve_cases(pipe, scratch_directory):
    """Run each (name, seed) from `pipe`, sending None after its setup and then its result.

    A seed of None selects a case of tests.fuzz.extremes.
    """
    import resource

    logging.disable()  # The decoders log a warning for many corrupt files.
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_ADDRESS_SPACE_BYTES, _MAX_ADDRESS_SPACE_BYTES))
    from tests.fuzz.extremes import build_extreme_case
    from tests.fuzz.targets import run_fuzz_case

    warmed_up_targets, targets = set(), _list_targets()
    while True:
        name, seed = pipe.recv()
        if seed is not None and name not in warmed_up_targets:
            assert not run_fuzz_case(name, None, scratch_directory, targets), f"{name} rejects its valid files"
            warmed_up_targets.add(name)
        call = (
            build_extreme_case(name, scratch_directory)
            if seed is None
            else partial(run_fuzz_case, name, seed, scratch_directory, targets)
        )
        pipe.send(None)
        pipe.send(_measure_call(call))


class _Worker:
    """A worker process that is restarted after a crash or a timeout."""

    def __init__(self, scratch_directory):
        self._scratch_directory, self._process = scratch_directory, None

    def run_case(self, name, seed):
        if self._process is None:
            spawn_context = multiprocessing.get_context("spawn")
            self._pipe, worker_pipe = spawn_context.Pipe()
            self._process = spawn_context.Process(target=_serve_cases, args=(worker_pipe, self._scratch_directory))
            self._process.start()
            worker_pipe.close()
        self._pipe.send((name, seed))
        try:
            if (
                self._pipe.poll(_SETUP_TIMEOUT_SECONDS)
                and self._pipe.recv() is None
                and self._pipe.poll(_CASE_TIMEOUT_SECONDS)
            ):
                return self._pipe.recv()
            result = _CaseResult("timed out", seconds=_CASE_TIMEOUT_SECONDS)
        except EOFError:
            self._process.join()
            result = _CaseResult(f"crashed with exit code {self._process.exitcode}")
        self.close()
        return result

    def close(self):
        if self._process:
            self._process.kill()
            self._process.join()
        self._process = None


def _print_row(name, results):
    failures, rejections, seconds, peak_megabytes = zip(*results, strict=True)
    counts = (f"{count:,}" for count in (len(results), sum(rejections), sum(map(bool, failures))))
    print(_ROW_FORMAT.format(name, *counts, f"{max(seconds):.2f}", f"{max(peak_megabytes):.0f}"), flush=True)


def run_benchmark(name_prefixes=("",), seeds=range(_SEED_COUNT)):
    from tests.fuzz.extremes import EXTREME_CASES

    seeds_by_name, all_results = dict.fromkeys(_list_targets(), seeds) | dict.fromkeys(EXTREME_CASES, (None,)), []
    print(_ROW_FORMAT.format("reader", "inputs", "rejected", "failed", "slowest s", "peak MB"))
    with tempfile.TemporaryDirectory() as directory:
        worker = _Worker(Path(directory))
        try:
            for name in (
                name for name in seeds_by_name if name.startswith(tuple(name_prefixes)) and seeds_by_name[name]
            ):
                results = {seed: worker.run_case(name, seed) for seed in seeds_by_name[name]}
                _print_row(name, results.values())
                for failure, count in Counter(result.failure for result in results.values() if result.failure).items():
                    seed = next(seed for seed, result in results.items() if result.failure == failure)
                    print(f"    {count} times, first at seed {seed}: {failure}")
                all_results += results.values()
        finally:
            worker.close()
    _print_row("all", all_results)
    if any(result.failure for result in all_results):
        raise SystemExit("Some inputs gave neither a result nor a SegStudioError within the limits.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""], help="run only rows with this name prefix")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, _SEED_COUNT), metavar=("FIRST", "STOP"))
    arguments = parser.parse_args()
    run_benchmark(arguments.rows, range(*arguments.seeds))
