"""Files that would take minutes or gigabytes are rejected with a specific error, and large valid files are read."""

import io
import os
import struct
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

import segstudio
from segstudio.core.safe_archives import read_npz_arrays, read_zip_members
from segstudio.io.annotations import decode_budget
from segstudio.io.labels import matlab
from segstudio.io.labels.reader import read_labels
from tests.fuzz import extremes
from tests.fuzz.mutations import encode_zip
from tests.fuzz.targets import LABELS, TARGETS, exercise_annotations
from tests.services.exchange.helpers import (
    IMAGE_SHAPE,
    assert_objects_equal,
    create_box_mask,
    get_image_objects,
    save_image,
)

BUDGET_ERROR = "outline pixels, the limit for"


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("coco zigzags", BUDGET_ERROR),
        ("yaml aliases", "class name is not text"),
        ("labelme mask", "far larger than its image"),
        ("png too large", "15000 × 15000 pixels and"),
        ("mat cells", "a cell is missing"),
        ("mat nesting", "other than a full matrix"),
        ("recipe keys", "limit is 10,000 bytes"),
        ("model overflow", "is damaged"),
        ("project size", "15000 × 15000"),
    ],
)
def test_reader_rejects_expensive_file(tmp_path, name, expected_message):
    first_message, *_ = extremes.build_extreme_case(name, tmp_path)()
    assert expected_message in first_message


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.exercise is exercise_annotations])
def test_annotation_format_enforces_decode_budget(tmp_path, monkeypatch, name):
    save_image(tmp_path / "photos/a.png")
    (tmp_path / "files").mkdir()
    TARGETS[name].build(tmp_path)
    monkeypatch.setattr(decode_budget, "_BASE_BUDGET", 100)
    monkeypatch.setattr(decode_budget, "_BUDGET_PER_BYTE", 0)
    # A label image read as ground truth is not decoded into objects, so only its import fails.
    error_count = 1 if name in ("png", "tiff") else 2
    assert [BUDGET_ERROR in message for message in exercise_annotations(tmp_path)] == [True] * error_count


def test_decode_budget_scales_with_file_size(tmp_path):
    (file := tmp_path / "a.txt").write_bytes(bytes(1000))
    (budget := decode_budget.DecodeBudget([file])).charge_cost(10_009_949, pixel_count=400, item_count=1)
    with pytest.raises(segstudio.AnnotationError, match=BUDGET_ERROR):
        budget.charge_cost(1)


def test_coco_import_unions_many_polygon_parts(tmp_path):
    corners = [(x, y) for x in range(0, 30, 2) for y in range(0, 22, 2)]
    parts = [[x, y, x + 1, y, x + 1, y + 1, x, y + 1] for x, y in corners]
    build, _ = extremes.create_file_case(lambda: extremes.create_coco_files([parts]), size=IMAGE_SHAPE)
    build(tmp_path)
    with segstudio.open_project(tmp_path / "photos") as project:
        project.import_annotations(tmp_path / "files")
        assert_objects_equal(
            get_image_objects(project, "a.png"),
            [("bee", sum(create_box_mask(x, y, x + 1, y + 1) for x, y in corners) > 0)],
        )


@pytest.mark.parametrize(
    ("compression", "expected_message"), [(zipfile.ZIP_BZIP2, "other than deflate"), (zipfile.ZIP_DEFLATED, "CRC")]
)
def test_zip_reader_rejects_member_that_understates_its_size(compression, expected_message):
    with (
        zipfile.ZipFile(io.BytesIO(extremes.create_understated_zip("a", compression, 1))) as archive,
        pytest.raises((ValueError, zipfile.BadZipFile), match=expected_message),
    ):
        read_zip_members(archive, archive.infolist(), 1000)


def test_npz_reader_rejects_array_that_overstates_its_shape():
    header = {"descr": "<i4", "fortran_order": False, "shape": (2**40,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with pytest.raises(ValueError, match="cannot reshape"):
        read_npz_arrays(io.BytesIO(encode_zip({"a.npy": file.getvalue()})), 1000)


def test_mat_reader_limits_decompressed_size(tmp_path, monkeypatch):
    savemat(path := tmp_path / "a.mat", {"L": LABELS.astype(float)}, do_compression=True)
    assert np.array_equal(read_labels(path), [LABELS])
    monkeypatch.setattr(matlab, "_MAX_BYTES", 1000)
    with pytest.raises(segstudio.ImageError, match="unpacks to more"):
        read_labels(path)


def test_mat_reader_rejects_unknown_data_type(tmp_path):
    """SciPy's reader crashes the process on this file."""
    content = extremes.encode_matrix_header(9, (2, 4), 16) + struct.pack("<II8x", 60_000, 8)
    (path := tmp_path / "a.mat").write_bytes(extremes.MAT_HEADER + content)
    with pytest.raises(segstudio.ImageError, match="damaged"):
        read_labels(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires os.mkfifo")
@pytest.mark.parametrize("name", ["a.json", "a.txt", "a.zip", "a.npz"])
def test_reader_rejects_fifo_without_blocking(tmp_path, name):
    save_image(tmp_path / "a.png")
    os.mkfifo(fifo_path := tmp_path / name)
    with segstudio.open_project(tmp_path) as project:
        read = (lambda path: segstudio.segment(LABELS, model=path)) if name == "a.npz" else project.import_annotations
        with pytest.raises(segstudio.SegStudioError, match="not a file"):
            read(fifo_path)
