"""Tests of the script that adds the Linux bundle to the desktop menu."""

import configparser
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from segstudio import paths

PACKAGING = Path(__file__).parents[2] / "packaging"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has desktop entries")
def test_add_to_menu_escapes_bundle_path_in_desktop_entry(tmp_path):
    (bundle_directory := tmp_path / 'my "100%" app').mkdir()
    for file in (
        PACKAGING / "add-to-menu",
        PACKAGING / "segstudio.desktop",
        paths.get_resource_path("icons/segstudio.svg"),
    ):
        shutil.copy(file, bundle_directory)
    subprocess.run([bundle_directory / "add-to-menu"], env=os.environ | {"XDG_DATA_HOME": str(tmp_path)}, check=True)
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(tmp_path / "applications" / "segstudio.desktop", encoding="utf-8")
    entry = parser["Desktop Entry"]
    assert shlex.split(entry["Exec"].replace("\\\\", "\\").replace("%%", "%")) == [
        str(bundle_directory / "segstudio"),
        "%f",
    ]
    assert (tmp_path / "icons" / "hicolor" / "scalable" / "apps" / f"{entry['Icon']}.svg").is_file()
