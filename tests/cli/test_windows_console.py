"""Wildcards and encodings of a Windows console, simulated on any platform."""

import io
import shutil
import sys
from pathlib import Path

import pytest


def test_run_expands_wildcards_on_windows(cli, monkeypatch):
    cli("run a.png --out first --method slic")  # Import the libraries before sys.platform is patched.
    for name in ("[1]b.png", "[1]c.png"):
        shutil.copy("a.png", name)
    monkeypatch.setattr(sys, "platform", "win32")
    assert cli("run [1]*.png --out masks --method slic")[0] == 0
    assert sorted(path.name for path in Path("masks").glob("*.png")) == ["[1]b_labels.png", "[1]c_labels.png"]
    assert "*.jpg" in cli("run *.jpg --out masks --method slic")[2]


@pytest.mark.parametrize(
    "command_line", ["run 猫.png --out masks --method slic", "methods felzenszwalb", "compare --help"]
)
def test_command_prints_with_legacy_code_page(cli, monkeypatch, command_line):
    shutil.copy("a.png", "猫.png")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp437", write_through=True))
    assert cli(command_line)[0] == 0
    assert console.buffer.getvalue()
