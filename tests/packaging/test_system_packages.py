"""Tests of the launcher's installation of Linux system packages."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Qt needs system libraries only on Linux")


@pytest.fixture
def system_packages(monkeypatch):
    """Return the globals of packaging/system_packages.py with one library missing, and commands recorded, not run."""
    module = runpy.run_path(str(Path(__file__).parents[2] / "packaging" / "system_packages.py"))
    module["QT_LIBRARIES"]["libabsent.so.1"] = "libabsent1"
    module["commands"] = []
    monkeypatch.setattr(subprocess, "call", lambda command, **_: module["commands"].append(command) or 0)
    monkeypatch.setattr(shutil, "which", lambda name: name if name == "sudo" else None)
    return module


@pytest.mark.parametrize(("user_id", "expected_program"), [(0, "env"), (1000, "sudo")])
def test_ensure_qt_libraries_reports_and_installs_missing_library_on_ubuntu(
    system_packages, monkeypatch, capsys, user_id, expected_program
):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "linuxmint", "ID_LIKE": "ubuntu debian"})
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    system_packages["ensure_qt_libraries"](needs_display=False)
    assert "libabsent.so.1" in capsys.readouterr().err
    assert system_packages["commands"][-1][0] == expected_program
    assert {"install", "libabsent1"} <= set(system_packages["commands"][-1])


def test_ensure_qt_libraries_raises_for_missing_library_on_other_distributions(system_packages, monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "fedora"})
    with pytest.raises(system_packages["SetupError"], match=r"libabsent\.so\.1"):
        system_packages["ensure_qt_libraries"](needs_display=False)
    assert system_packages["commands"] == []
