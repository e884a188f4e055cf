"""The choice of the generation that the window's garbage collector collects."""

from unittest.mock import Mock

import pytest

from segstudio.gui.state import garbage_collector


@pytest.mark.parametrize(("cpu_seconds_per_interval", "expected_intervals"), [(0, range(60, 601, 60)), (0.4, [600])])
def test_full_collection_waits_for_idle_time_within_a_limit(
    qapp, monkeypatch, cpu_seconds_per_interval, expected_intervals
):
    gc_mock, clock = Mock(), Mock(**{"process_time.return_value": 0})
    monkeypatch.setattr(garbage_collector, "gc", gc_mock)
    monkeypatch.setattr(garbage_collector, "time", clock)
    collector = garbage_collector.GarbageCollector(None)
    for _ in range(600):
        clock.process_time.return_value += cpu_seconds_per_interval
        collector._collect_garbage()
    generations = [call.args[0] for call in gc_mock.collect.call_args_list]
    assert [number for number, generation in enumerate(generations, 1) if generation == 2] == list(expected_intervals)
