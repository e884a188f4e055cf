"""Rules of the GUI's structure that import-linter's layers cannot express."""

import ast
import re
from pathlib import Path

import segstudio

PACKAGE_DIRECTORY = Path(segstudio.__file__).parent
SOURCES = {
    path.relative_to(PACKAGE_DIRECTORY).as_posix(): path.read_text(encoding="utf-8")
    for path in (PACKAGE_DIRECTORY / "gui").rglob("*.py")
}


def test_main_window_is_imported_only_at_start_up():
    importers = [name for name, source in SOURCES.items() if re.search(r"(from|import) .*\bmain_window\b", source)]
    assert sorted(importers) == ["gui/app.py", "gui/launcher.py"]


def test_signals_are_emitted_only_by_their_owner():
    emitted_signals = [
        (name, ast.unparse(node.value))
        for name, source in SOURCES.items()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr == "emit"
    ]
    assert ("gui/state/notifier.py", "self.status_message") in emitted_signals
    assert [(name, signal) for name, signal in emitted_signals if not re.fullmatch(r"self\.\w+", signal)] == []
