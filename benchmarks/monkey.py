"""Monkey test of the main window with 10,000 random actions: python -m benchmarks.monkey [SEED [ACTIONS]].

The window is relaunched repeatedly during the first three of ten phases. A single window runs the other phases, so that
its leaks accumulate. After each phase, live objects are counted with the window in a fixed state.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

_PHASE_COUNT, _RELAUNCH_PHASE_COUNT, _BATCHES_PER_PHASE = 10, 3, 4
_MAX_GROWTH = {"other MiB": 0.1, "widgets": 0, "QObjects": 0.02, "Python objects": 0.02}
"""The permitted growth of each metric over the second half of the run, as a fraction."""


def run_benchmark(seed=0, action_count=10_000):
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(QT_QPA_PLATFORM="offscreen", SEGSTUDIO_SETTINGS=str(Path(directory) / "settings"))
        from tests.monkey.session import MonkeySession

        session, start_time, rows = MonkeySession(create_qtbot(), Path(directory), seed), time.perf_counter(), []
        with session.open_window():
            for phase in range(_PHASE_COUNT):
                for _ in range(_BATCHES_PER_PHASE):
                    session.perform_actions(action_count // (_PHASE_COUNT * _BATCHES_PER_PHASE))
                    if phase < _RELAUNCH_PHASE_COUNT:
                        session.relaunch_window()
                if phase == _RELAUNCH_PHASE_COUNT - 1:
                    session.create_lazy_widgets()
                row = {
                    "actions": session.action_counts.total(),
                    "failures": len(session.failures),
                    **session.measure_resource_usage(),
                }
                rows.append(row)
                print_row(row, with_header=phase == 0)
    untriggered_ids = session.coverage.list_untriggered_ids()
    print(f"{len(untriggered_ids)} of {len(session.coverage.trigger_counts)} ids not triggered:", *untriggered_ids)
    print(", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in session.action_counts.most_common()))
    print(
        f"Seed {seed}: {session.action_counts.total():,} actions in {time.perf_counter() - start_time:.0f} s, "
        f"{session.busy_action_count:,} of them with work pending. {len(session.failures)} distinct failures."
    )
    middle_row, last_row = rows[_PHASE_COUNT // 2 - 1], rows[-1]
    grown_metrics = [
        name for name, fraction in _MAX_GROWTH.items() if last_row[name] > (1 + fraction) * middle_row[name]
    ]
    print(
        f"Grew beyond the limit: {', '.join(grown_metrics)}."
        if grown_metrics
        else "Memory is stable, and no thread or widget leaked."
    )
    if session.failures or grown_metrics:
        sys.exit(1)


def print_row(row, with_header):
    """Print the values of the dict `row`, below its keys if `with_header`."""
    for cells in [row, row.values()][not with_header :]:
        print("".join(f"{cell:>{len(name) + 4}}" for name, cell in zip(row, cells, strict=True)), flush=True)


def create_qtbot():
    """Create the application, and return a QtBot for use outside pytest."""
    from PySide6.QtWidgets import QApplication
    from pytestqt.qt_compat import qt_api
    from pytestqt.qtbot import QtBot

    qt_api.set_qt_api("pyside6")
    QApplication([])
    return QtBot(None)


if __name__ == "__main__":
    run_benchmark(*map(int, sys.argv[1:]))
