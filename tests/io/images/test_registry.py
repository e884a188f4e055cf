"""Image readers that an installed package adds through an entry point."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QFileDialog

import segstudio
from segstudio.io.images.registry import IMAGE_READERS
from segstudio.io.labels.reader import read_labels
from segstudio.services.datasets.discovery import find_labelled_images
from tests.io.images.pgm_plugin import READER
from tests.sample_images import create_disc_image

LABELS = create_disc_image(60, 80)[1]
PIXELS = LABELS * 40


@pytest.fixture(autouse=True)
def pgm_path(tmp_path, tmp_path_factory, monkeypatch):
    """Install the PGM plug-in and an invalid one, and return the path of a PGM image."""
    (dist_info := tmp_path_factory.mktemp("site") / "pgm_plugin-1.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: pgm-plugin\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text(
        "[segstudio.image_readers]\n"
        "pgm = tests.io.images.pgm_plugin:READER\n"
        "invalid = tests.io.images.pgm_plugin:PgmSource\n"
    )
    monkeypatch.syspath_prepend(dist_info.parent)
    monkeypatch.setattr(IMAGE_READERS, "_plugins", None)
    Image.fromarray(PIXELS).save(tmp_path / "a.pgm")
    return tmp_path / "a.pgm"


def test_plugin_reader_lists_and_opens_files_in_python(pgm_path):
    image = segstudio.open_image(pgm_path)
    assert np.array_equal(image.pixels[..., 0], PIXELS)
    assert (image.path, image.planes, image.stamp[0]) == (pgm_path, 1, pgm_path.stat().st_size)
    with segstudio.open_project(pgm_path.parent) as project:
        assert project.images == ["a.pgm"]


def test_plugin_reader_lists_and_opens_files_in_command_line(cli, tmp_path):
    assert cli("run . --out out")[0] == 0
    assert read_labels(tmp_path / "out/a_labels.png")[0].shape == PIXELS.shape


def test_plugin_reader_lists_and_opens_files_in_window(launch, pgm_path):
    driver = launch(pgm_path.parent)
    assert driver.state.image_state.image.path == pgm_path
    driver.press_shortcut("Ctrl+O")
    dialog = driver.get_dialog(QFileDialog)
    assert "*.pgm" in dialog.nameFilters()[0]
    dialog.reject()


def test_plugin_reader_lists_and_opens_label_files(pgm_path):
    Image.fromarray(LABELS).save(label_path := pgm_path.with_name("a_labels.pgm"))
    assert find_labelled_images(pgm_path.parent).pairs == {pgm_path: label_path}
    assert np.array_equal(read_labels(label_path), [LABELS])


@pytest.mark.parametrize(
    ("content", "plane", "message"),
    [
        (b"P5\n30000 30000\n255\n", 0, "900 megapixels"),
        (b"P5\n2 2\n255\n\0", 0, "PGM file is truncated or damaged"),
        (b"P5\n1 1\n255\n\0", 1, "no plane 1"),
        (b"P6\n", 0, "JPEG, .*, PGM"),
    ],
)
def test_plugin_reader_has_built_in_limits_and_errors(pgm_path, content, plane, message):
    pgm_path.write_bytes(content)
    with pytest.raises(segstudio.ImageError, match=rf"a\.pgm.*{message}"):
        segstudio.open_image(pgm_path, plane)


def test_registry_skips_invalid_plugin(caplog):
    assert list(IMAGE_READERS) == [*IMAGE_READERS.built_in, "pgm"]
    assert "must be an ImageReader" in caplog.text


def test_built_in_format_opens_without_loading_plugins(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.gif")
    assert segstudio.open_image(tmp_path / "a.gif").shape == PIXELS.shape
    assert IMAGE_READERS._plugins is None


@pytest.mark.parametrize("suffixes", [".pgm", ("pgm",), (".PGM",)])
def test_image_reader_rejects_invalid_suffixes(suffixes):
    with pytest.raises(ValueError, match="suffixes must be"):
        replace(READER, suffixes=suffixes)


def test_manual_quotes_plugin_reader():
    _docstring, code = Path(__file__).with_name("pgm_plugin.py").read_text().split("\n\n", 1)
    assert code in (Path(__file__).parents[3] / "docs/plugins.md").read_text(encoding="utf-8")
