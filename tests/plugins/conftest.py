"""Fixtures that install plug-ins into a temporary directory, and remove them after the test."""

import sys
import zipfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from hatchling.build import build_wheel
from PIL import Image

from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.io.annotations.registry import ANNOTATION_FORMATS
from tests.sample_images import load_sample_pixels

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "segstudio-example-plugin"


def reload_plugins():
    for registry in (ALL_METHODS, ANNOTATION_FORMATS):
        registry.clear_plugins()


@pytest.fixture(autouse=True)
def image_path(tmp_path):
    (directory := tmp_path / "photos").mkdir()
    Image.fromarray(load_sample_pixels(step=4)).save(directory / "a.png")
    return directory / "a.png"


@pytest.fixture(scope="session")
def example_site(tmp_path_factory):
    """The directory into which the example's wheel is built and unpacked, which installs a pure-Python wheel."""
    site_directory = tmp_path_factory.mktemp("site")
    with chdir(EXAMPLE_DIRECTORY), zipfile.ZipFile(site_directory / build_wheel(str(site_directory))) as wheel:
        wheel.extractall(site_directory)
    return site_directory


@pytest.fixture
def uninstall_example(example_site):
    """Install the example, and return a function that uninstalls it."""

    def uninstall():
        sys.path[:] = [entry for entry in sys.path if entry != str(example_site)]
        reload_plugins()

    sys.path.append(str(example_site))
    reload_plugins()
    yield uninstall
    uninstall()


@pytest.fixture
def example(uninstall_example):
    """The installed example's `method`, `format` and `directory`."""
    from segstudio_example import bands, npz

    return SimpleNamespace(method=bands.METHOD, format=npz.FORMAT, directory=EXAMPLE_DIRECTORY)


@pytest.fixture
def register(tmp_path, monkeypatch):
    """Return a function that installs an object, or the text of an entry point's value, as the only such plug-in."""
    (metadata_directory := tmp_path / "site" / "probe-1.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(metadata_directory.parent)

    def register_plugin(group, name, item, version="1"):
        monkeypatch.setitem(sys.modules, "probe", SimpleNamespace(ITEM=item))
        value = item if isinstance(item, str) else "probe:ITEM"
        (metadata_directory / "METADATA").write_text(f"Name: probe\nVersion: {version}\n")
        (metadata_directory / "entry_points.txt").write_text(f"[segstudio.{group}]\n{name} = {value}\n")
        reload_plugins()

    yield register_plugin
    reload_plugins()
