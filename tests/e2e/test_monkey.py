"""A short monkey test of the window; `benchmark monkey` runs the long one."""

from tests.monkey.session import MonkeySession


def test_window_has_no_faults_or_leaks_under_random_input(qtbot, tmp_path):
    session = MonkeySession(qtbot, tmp_path, seed=0)
    with session.open_window():
        session.perform_actions(100)
        session.relaunch_window()
        session.perform_actions(60)
        live_object_counts = session.measure_resource_usage()
    assert not session.failures, "\n".join(session.failures.values())
    assert session.busy_action_count
    assert live_object_counts["MainWindows"] == 1
