"""Kill each operation at every step, and fill its disk at every size: python -m benchmarks.interruptions [NAME]...

Linux only. Each row counts the cases in which the fault took effect. The message for a full disk follows.
"""

import logging
import sys
import tempfile
from pathlib import Path

_MAX_FAILURE_COUNT = 10
_ROW_FORMAT = "{:<18} {:<20} {:>6} {:>7}"


def _sweep_fault(checker, inject_fault):
    """Inject the fault ever later, until it has no effect. Return the case count, and the failures by index."""
    index, failures = 0, {}
    while len(failures) < _MAX_FAILURE_COUNT:
        try:
            if not checker.check_fault(inject_fault, index):
                break
        except Exception as error:
            failures[index] = f"{type(error).__name__}: {error}"
        index += 1
    return index, failures


def run_benchmark(*names):
    import pytest

    from tests.fuzz import interruptions
    from tests.fuzz.operations import OPERATIONS

    logging.disable()  # A failed backup logs a warning.
    print(_ROW_FORMAT.format("operation", "fault", "cases", "failed"))
    has_failures = False
    for name in names or OPERATIONS:
        with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
            checker = interruptions.InterruptionChecker(OPERATIONS[name], Path(directory), monkeypatch)
            for fault in (interruptions.kill_at_file_event, interruptions.kill_within_write, interruptions.fill_disk):
                case_count, failures = _sweep_fault(checker, fault)
                print(_ROW_FORMAT.format(name, fault.__name__.replace("_", " "), case_count, len(failures)), flush=True)
                for failure, index in {failure: index for index, failure in reversed(failures.items())}.items():
                    print(f"    first at index {index}: {failure}")
                has_failures |= bool(failures)
            print(f"    {min(checker.error_messages, key=len, default='').strip()}")
    if has_failures:
        sys.exit(1)


if __name__ == "__main__":
    run_benchmark(*sys.argv[1:])
