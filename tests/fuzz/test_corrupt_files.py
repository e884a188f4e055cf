"""Five seeds for each fuzz target. benchmarks/fuzzing.py runs hundreds."""

import pytest

from tests.fuzz.targets import TARGETS, run_fuzz_case

# These readers discard invalid data without raising.
SELF_REPAIRING_TARGETS = ("settings", "export record", "batch journal", "cached encoding", "project salvage")


@pytest.mark.parametrize("name", TARGETS)
def test_reader_returns_result_or_raises_segstudio_error_for_corrupt_file(tmp_path, name):
    assert run_fuzz_case(name, None, tmp_path) == []
    error_messages = [message for seed in range(5) for message in run_fuzz_case(name, seed, tmp_path)]
    assert error_messages or name in SELF_REPAIRING_TARGETS
