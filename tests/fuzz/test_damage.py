"""Regression tests for corrupt files that can cause an unexpected exception, a hang or a wrong result."""

import hashlib
import json
import math
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile

import segstudio
from segstudio import paths
from segstudio.core.mask_batch import MaskBatch
from segstudio.core.safe_archives import parse_npy
from segstudio.gui.state.settings import WindowSettings
from segstudio.io.labels.mask_archive import MaskArchiveWriter, open_mask_archive
from segstudio.io.labels.reader import read_labels
from segstudio.services.project.saved_layout import SavedLayout
from tests.fuzz.targets import (
    IMAGE_PATH,
    INFINITE_QUERY,
    PROJECT_PATH,
    RECIPES,
    build_project,
    execute_sql,
    load_project_like_gui,
    run_batch,
)
from tests.services.exchange.helpers import read_directory_files, save_image

DEEPLY_NESTED_JSON = "[" * 100_000


@pytest.fixture(scope="module")
def valid_project_directory(tmp_path_factory):
    (directory := tmp_path_factory.mktemp("valid")).joinpath("photos").mkdir()
    build_project(directory)
    return directory


@pytest.fixture
def directory(valid_project_directory, tmp_path):
    return shutil.copytree(valid_project_directory, tmp_path / "copy")


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        (f"DROP TABLE runs; CREATE VIEW runs AS {INFINITE_QUERY}", "differ from those of format 3"),
        ("CREATE TRIGGER loss AFTER INSERT ON objects BEGIN DELETE FROM objects; END", "differ from those of format 3"),
        ("ALTER TABLE sheets ADD COLUMN extra", "differ from those of format 3"),
        ("UPDATE classes SET colour = 'red'", "colour must be an integer from 0 to 16,777,215; got 'red'"),
        ("UPDATE classes SET colour = -1", r"classes row \d+: colour must be .*; got -1"),
        ("UPDATE sheets SET width = 2147483647", r"sheets row \d+: max\(width, height\) must be"),
        ("UPDATE sheets SET width = 2000000, height = 2000000", r"sheets row \d+: width \* height must be"),
        ("UPDATE objects SET area = 0.5", r"objects row \d+: area must be .*; got 0\.5"),
        ("UPDATE settings SET value = x'00'", r"settings row \d+: value must be text"),
        ("UPDATE runs SET id = 9223372036854775807 WHERE id = (SELECT max(id) FROM runs)", r"runs row \d+: id must be"),
        (
            "UPDATE runs SET id = (SELECT min(id) FROM objects) WHERE id = (SELECT max(id) FROM runs)",
            "id must be different from every id of objects",
        ),
        ("UPDATE classes SET name = 'cat'", "name must be unique; got 'cat'"),
        ("UPDATE classes SET name = CAST(x'ff' AS TEXT) WHERE name = 'cat'", "name must be non-empty UTF-8 text"),
        ("UPDATE sheets SET path = 'a.png'", "path, plane must be unique; got 'a.png', 0"),
        ("UPDATE sheets SET path = '../' || path", "path must be a path inside the image directory"),
        ("UPDATE settings SET value = char(97, 0) WHERE name = 'folder'", "value must be a directory path"),
        ("PRAGMA user_version = 0", "no format 0"),
    ],
)
def test_open_project_rejects_invalid_database_without_modifying_it(directory, script, expected_message):
    with closing(sqlite3.connect(directory / PROJECT_PATH)) as database:
        database.executescript(script)
    original_files = read_directory_files(directory)
    with pytest.raises(segstudio.ProjectError, match=f"is damaged: .*{expected_message}"):
        segstudio.open_project(directory / PROJECT_PATH)
    assert read_directory_files(directory) == original_files


def test_open_project_rejects_index_with_missing_row(directory):
    [(page,)] = execute_sql(directory, "SELECT rootpage FROM sqlite_master WHERE name = 'objects_by_sheet'")
    content = bytearray((directory / PROJECT_PATH).read_bytes())
    content[4096 * page - 2] ^= 1
    (directory / PROJECT_PATH).write_bytes(content)
    with pytest.raises(segstudio.ProjectError, match="missing from index"):
        segstudio.open_project(directory / PROJECT_PATH)


def test_open_project_accepts_extra_view_and_analyze_tables(directory):
    for statement in ("CREATE VIEW large AS SELECT * FROM objects WHERE area > 9", "ANALYZE", "VACUUM"):
        execute_sql(directory, statement)
    with segstudio.open_project(directory / PROJECT_PATH) as project:
        assert len(project.objects("a.png")) == 3


@pytest.mark.parametrize(("key", "value"), [("pieces", "many"), ("working_shape", [1]), ("seconds", None)])
def test_pinned_run_with_invalid_field_is_reported_as_damaged(directory, key, value):
    execute_sql(
        directory, f"UPDATE runs SET description = json_set(description, '$.{key}', json(?))", json.dumps(value)
    )
    with pytest.raises(segstudio.ProjectError, match=r"A pinned run of a\.png .* is damaged"):
        load_project_like_gui(directory)


def test_saved_layout_discards_invalid_fields():
    stored = json.loads(SavedLayout(RECIPES, 1).to_json())
    assert SavedLayout.from_json(DEEPLY_NESTED_JSON) == SavedLayout()
    assert SavedLayout.from_json(json.dumps(stored | {"active": math.inf})) == SavedLayout(RECIPES, 0)
    assert SavedLayout.from_json(json.dumps(stored | {"place": ["x" * 300, 0]})) == SavedLayout(RECIPES, 1)


@pytest.mark.parametrize("value", ["[" * 3000, "9" * 5000, "0x" + "f" * 5000, '"~\\u0000"'], ids=len)
def test_load_recipe_rejects_oversized_or_malformed_value(tmp_path, value):
    (path := tmp_path / "a.toml").write_text(f'method = "gestalt"\nmodel = {value}')
    with pytest.raises(segstudio.ParameterError, match="no parameter could take"):
        segstudio.load_recipe(path)


def test_window_settings_discard_invalid_fields():
    invalid_values = {"opacity": math.nan, "docks": "\ud800", "last_image": "a\0", "pixel_sizes": {"a": 1, "b": "1 mm"}}
    (file := paths.get_settings_directory() / "window.json").write_text(DEEPLY_NESTED_JSON)
    assert WindowSettings.load() == WindowSettings()
    file.write_text(
        json.dumps({**invalid_values, "recent": ["x" * 300, "a.png"], "panes": [{"model": "~\0"}], "theme": "dark"})
    )
    assert WindowSettings.load() == WindowSettings(theme="dark", recent_paths=["a.png"], pixel_sizes={"b": "1 mm"})


def test_read_labels_rejects_values_beyond_integer_range(tmp_path):
    np.save(tmp_path / "a.npy", [[0, 1e38]])
    with pytest.raises(segstudio.ImageError, match="too large to be labels"):
        read_labels(tmp_path / "a.npy")


def test_read_labels_rejects_npy_with_negative_length_and_zero_item_size(tmp_path):
    """NumPy's reader crashes the process on this header."""
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|V0", "fortran_order": False, "shape": (-1,)})
    with pytest.raises(segstudio.ImageError, match="no plain array"):
        read_labels(tmp_path / "a.npy")


@pytest.mark.parametrize("header", [b"{'descr\0", b"{'descr", b"{[]: 1}", b"  1\n 2"])
def test_parse_npy_rejects_header_that_is_no_python_literal(header):
    with pytest.raises(ValueError, match="header"):
        parse_npy(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)


@pytest.mark.parametrize("offset", [-4, -5])
def test_open_mask_archive_rejects_invalid_directory_offset(tmp_path, offset):
    with closing(MaskArchiveWriter(path := tmp_path / "a.npz")) as writer:
        writer.add_group(MaskBatch(np.array([0, 3]), np.array([2])), np.array([0]))
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x40
    path.write_bytes(content)
    with pytest.raises(segstudio.AnnotationError, match="Count the slide"), open_mask_archive(path, (9, 9)) as archive:
        archive.read_group(0)


def test_read_header_rejects_scanner_slide_that_ends_after_first_page(tmp_path):
    options = {"tile": (16, 16), "description": "Aperio Image Library", "software": "Scanner", "metadata": None}
    with tifffile.TiffWriter(path := tmp_path / "a.svs") as writer:
        for side in (64, 32):
            writer.write(np.zeros((side, side, 3), np.uint8), **options)
    with tifffile.TiffFile(path) as tiff:
        second_page_offset = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:second_page_offset])
    with pytest.raises(segstudio.ImageError, match="it ends after 1 page, but refers to more"):
        segstudio.read_header(path)


def test_export_ignores_invalid_file_name_in_export_record(directory):
    with segstudio.open_project(directory / PROJECT_PATH) as project:
        project.export("yolo", directory / "out")
        original_files = read_directory_files(directory / "out")
        record = directory / "out/.segstudio-export"
        record.write_text(record.read_text().replace('{"data.yaml"', '{"a\\u0000": "", "data.yaml"'))
        assert read_directory_files(directory / "out") != original_files
        project.export("yolo", directory / "out")
    assert read_directory_files(directory / "out") == original_files


@pytest.mark.parametrize("overrides", [{"size": 5}, {"masks": [None]}, {"files": {}}, {"formats": []}])
def test_batch_recomputes_image_whose_journal_entry_has_wrong_schema(tmp_path, overrides):
    save_image(tmp_path / IMAGE_PATH)
    run_batch(tmp_path)
    original_files = read_directory_files(tmp_path / "files")
    [file] = [path for path in tmp_path.glob("files/.segstudio-batch/*") if b'"summary"' in path.read_bytes()]
    text = json.dumps(json.loads(file.read_bytes().partition(b"\n")[2]) | overrides).encode()
    file.write_bytes(hashlib.sha256(text).hexdigest().encode() + b"\n" + text)
    assert (run_batch(tmp_path), read_directory_files(tmp_path / "files")) == ([], original_files)
