"""A few kills and failed writes for each operation. benchmarks/interruptions.py tries every step."""

import sys

import pytest

if sys.platform != "linux":
    pytest.skip("The faults need fork and resource limits.", allow_module_level=True)

from tests.fuzz.interruptions import InterruptionChecker, kill_at_rename, kill_within_write, limit_file_size
from tests.fuzz.operations import OPERATIONS

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize("name", ["edit", "migration", "prediction", "suggestion", "propagation"])
def test_project_is_whole_after_kill_or_failure_within_commit(tmp_path, monkeypatch, name):
    checker = InterruptionChecker(OPERATIONS[name], tmp_path, monkeypatch)
    assert checker.check_fault(kill_within_write, 8)
    assert checker.check_fault(limit_file_size, 8)


@pytest.mark.parametrize("name", ["replaced export", "slide count"])
def test_output_that_was_killed_while_moving_files_is_refused(tmp_path, monkeypatch, name):
    checker = InterruptionChecker(OPERATIONS[name], tmp_path, monkeypatch)
    assert checker.check_fault(kill_at_rename, 2)
    assert checker.refusal_count == 1
