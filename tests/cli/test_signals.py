"""Commands that receive a signal while they move their files into the output directory."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import segstudio
from tests.faults import list_temporary_paths
from tests.services.exchange.helpers import annotate_image, create_box_mask, read_directory_files

SCRIPT = """
import os, signal, sys
from segstudio.__main__ import run_program
signal.signal(signal.SIGINT, signal.default_int_handler)
signal_number, replace, is_sent = int(sys.argv.pop(1)), os.replace, False
def replace_and_signal(source, target):
    global is_sent
    replace(source, target)
    if not is_sent and str(target).endswith("b.geojson") and ".part" not in str(target):
        is_sent = True
        os.kill(os.getpid(), signal_number)
os.replace = replace_and_signal
sys.exit(run_program())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("command", ["export photos", "run photos --method slic --regions 4"])
def test_command_succeeds_after_signal(cli, command, signal_name):
    signal_number = getattr(signal, signal_name)
    command_line = f"{command} --format geojson --out"
    Path("photos").mkdir(), Path("out").mkdir()
    with segstudio.open_project("photos") as project:
        for name in "abc":
            annotate_image(project, f"{name}.png", [create_box_mask(1, 1, 5, 5)])
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(int(signal_number)), *command_line.split(), "out"], check=False
    )
    if signal_name == "SIGKILL":
        assert process.returncode == (-signal_number)
        assert bool(list_temporary_paths("."))
    else:
        assert (process.returncode, list_temporary_paths(".")) == (128 + signal_number, [])
    with segstudio.open_project("photos") as project:
        annotate_image(project, "a.png", [create_box_mask(6, 6, 9, 9)])
    assert (cli(f"{command_line} out")[0], cli(f"{command_line} expected")[0]) == (0, 0)
    assert read_directory_files(Path("out")) == read_directory_files(Path("expected"))
    assert list_temporary_paths(".") == []
