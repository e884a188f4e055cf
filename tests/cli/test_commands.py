"""`segstudio run`, `segstudio methods` and `--help`: output files, exit codes and messages."""

import errno
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.engine.registry.methods import METHODS
from segstudio.io.images.sample_images import DEFAULT_SAMPLE, get_sample_path
from tests.sample_images import load_sample_pixels


def list_file_names(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*.*")}


def test_run_labels_match_python_api(cli):
    exit_code, output, errors = cli("run a.png --out out --method felzenszwalb --min-size 20 --spatial_weight 0.5")
    expected = segstudio.segment("a.png", "felzenszwalb", min_size=20, spatial_weight=0.5)
    assert (exit_code, errors) == (0, "")
    assert f"{expected.count} regions" in output
    assert np.array_equal(Image.open("out/a_labels.png"), expected.labels)


def test_run_names_each_format_and_can_repeat(cli, tmp_path):
    command_line = "run a.png --out out --format png --format tiff --format npy --format csv --format overlay"
    assert [cli(command_line)[0], cli(command_line)[0]] == [0, 0]
    assert list_file_names(tmp_path / "out") == {
        "recipe.toml",
        "a_labels.png",
        "a_masks.tif",
        "a_labels.npy",
        "a_regions.csv",
        "a_overlay.png",
    }


def test_run_reports_each_bad_input_once_and_continues(cli, tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "none").mkdir()
    exit_code, _, errors = cli("run missing.png empty.png none a.png --out out")
    assert exit_code == 1
    assert [any(name in line for line in errors.splitlines()) for name in ("missing.png", "empty.png", "none")] == [
        True
    ] * 3
    assert len(errors.splitlines()) == 3
    assert list_file_names(tmp_path / "out") == {"a_labels.png", "recipe.toml", "statistics.csv", "summary.csv"}


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("run a.png --out out --regions 0", "regions must be"),
        ("run a.png --out out --method slik", "Did you mean 'slic'"),
        ("run a.png --out out --method kmeans --scale 3", "Unknown kmeans parameter 'scale'"),
        ("run a.png --out out --colour red", "--colour"),
        ("run a.png", "--out"),
        ("methods nope", "Unknown method"),
        ("rnu a.png", "Did you mean 'run'"),
    ],
)
def test_usage_error_exits_with_code_2_and_writes_nothing(cli, tmp_path, command_line, expected_message):
    exit_code, output, errors = cli(command_line)
    assert (exit_code, output) == (2, "")
    assert expected_message in errors
    assert not (tmp_path / "out").exists()


def test_run_reports_unwritable_directory_once(cli, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    Path("out").mkdir()
    monkeypatch.setattr(Path, "touch", raise_permission_error)
    message = "segstudio: Cannot write to the folder out: Permission denied. Choose another.\n"
    assert cli("run a.png a.png --out out") == (1, "", message)


def test_run_gives_colliding_images_unique_names(cli, tmp_path):
    for name in ("in/a.png", "in/a.jpg", "in/sub/a.png", "in/.hidden.png", "in/a_labels.png", "x/b.png", "y/b.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(load_sample_pixels(step=16)).save(name)
    assert cli("run in x/b.png y/b.png --out out")[0] == 0
    masks = {f"{stem}_labels.png" for stem in ("a_png", "a_jpg", "sub/a", "b_x", "b_y")}
    assert list_file_names(tmp_path / "out") == {*masks, "recipe.toml", "statistics.csv", "summary.csv"}


def test_run_keeps_mask_written_by_another_program(cli, tmp_path):
    Image.new("L", (3, 3), 9).save("a_labels.png")
    exit_code, _, errors = cli("run a.png --out .")
    assert exit_code == 1
    assert "left alone" in errors
    assert np.asarray(Image.open("a_labels.png")).tolist() == [[9] * 3] * 3


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_methods_lists_every_parameter(cli, method):
    assert method.name in cli("methods")[1]
    details = cli(f"methods {method.name}")[1]
    assert all(f"--{name.replace('_', '-')} " in details for name in method.parameters)


def test_run_with_cached_kernels_imports_no_slow_library(tmp_path):
    slow_modules = {"numba", "onnxruntime", "PySide6", "scipy", "shapely", "tifffile", "yaml"}
    script = f"import sys, segstudio.__main__ as program; program.main(); print(*{slow_modules} & set(sys.modules))"
    segstudio.segment(path := get_sample_path(DEFAULT_SAMPLE))
    output = subprocess.check_output([sys.executable, "-c", script, "run", path, "--out", tmp_path], text=True)
    assert output.splitlines()[1:] == [""]


def test_help_imports_neither_numba_nor_qt():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "segstudio", "--help"], capture_output=True, text=True
    )
    assert "methods" in process.stdout
    assert "numba" not in process.stderr
    assert "PySide6" not in process.stderr


def test_run_escapes_name_outside_terminal_encoding(cli, tmp_path, monkeypatch):
    (tmp_path / "a.png").rename("猫.png")
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert cli("run 猫.png --out out")[0] == 0
    assert stdout.buffer.getvalue().startswith(rb"\u732b.png: ")
