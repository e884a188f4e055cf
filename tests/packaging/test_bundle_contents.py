"""Checks that the bundle's exclusions and run-time hooks remove nothing that SegStudio uses."""

import os
import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONTENTS = runpy.run_path(str(ROOT / "packaging" / "bundle_contents.py"))


def read_sources(package_name):
    directory = Path(find_spec(package_name).origin).parent
    return "".join(path.read_text(encoding="utf-8") for path in directory.rglob("*.py"))


@pytest.mark.parametrize("package_name", ["segstudio", "tifffile", "czifile", "liffile", "nd2"])
def test_readers_call_no_excluded_codec(package_name):
    codec_names = re.findall(r"imagecodecs\.([a-z0-9]+)_(?:de|en)code", read_sources(package_name))
    assert set(codec_names) & set(CONTENTS["UNUSED_CODECS"]) == set()


def test_source_imports_no_excluded_module_except_cluster_extra():
    imported_names = set()
    for module_name, members in re.findall(
        r"^ *(?:from|import) ([\w.]+)(?: import ([\w, ]+))?", read_sources("segstudio"), re.MULTILINE
    ):
        imported_names |= {f"{module_name}.{member}." for member in members.split(", ")}
    excluded_prefixes = tuple(f"{name}." for name in CONTENTS["EXCLUDED_MODULES"] if name != "distributed")
    assert {name for name in imported_names if name.startswith(excluded_prefixes)} == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PySide6/Qt/plugins/platforms/libqxcb.so", True),
        ("PySide6/Qt/plugins/platforms/libqwayland.so", True),
        ("PySide6/Qt/plugins/platforms/libqcocoa.dylib", True),
        ("PySide6/plugins/platforms/qwindows.dll", True),
        ("PySide6/Qt/plugins/imageformats/libqsvg.so", True),
        ("skimage/data/coffee.png", True),
        ("PySide6/Qt/plugins/platforms/libqvnc.so", False),
        ("PySide6/translations/qt_de.qm", False),
        ("skimage/data/brick.png", False),
    ],
)
def test_file_filter_keeps_desktop_plugins_and_samples(name, expected):
    assert CONTENTS["should_bundle"](name) == expected


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, {}), ({"LD_LIBRARY_PATH_ORIG": "/opt/lib"}, {"LD_LIBRARY_PATH": "/opt/lib"})]
)
def test_runtime_hook_restores_library_path(monkeypatch, variables, expected):
    environment = {"LD_LIBRARY_PATH": "/bundle/_internal", **variables}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment)
        runpy.run_path(str(ROOT / "packaging" / "restore_library_path.py"))
    assert environment == expected
