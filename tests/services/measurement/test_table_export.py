"""The table of objects as a CSV file, from the command line and from Python."""

import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio


@pytest.fixture(autouse=True)
def project(tmp_path):
    Image.new("L", (30, 20), 7).save(tmp_path / "=a.png")
    Image.new("RGB", (30, 20), "red").save(tmp_path / "b.png")
    with segstudio.open_project(tmp_path) as project:
        project.add_box("=a.png", (0, 0, 4, 5), "+細胞", attributes={"=sum": '@x,"y"\nz', "score": -1.5})
        project.add_box("b.png", (2, 2, 8, 8), "cell")
        project.set_state("=a.png", "review")
        project.set_state("b.png", "done")
        yield project


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_export_csv_writes_table_with_images_in_review_and_escaped_text(cli, project, tmp_path):
    exit_code, output, errors = cli("export . --format csv --out out --ring-width 2 --pixel-size 0.5um")
    assert exit_code == 0, errors
    assert "2 objects on 2 images" in output
    assert "status review: =a.png" in output
    first, second = rows = read_rows(tmp_path / "out/objects.csv")
    assert [first[name] for name in ("image", "class", "status", "'=sum", "score", "mean_red")] == [
        *("'=a.png", "'+細胞", "review", '\'@x,"y"\nz', "-1.5", "")
    ]
    assert (second["'=sum"], second["area_um2"]) == ("", "9.0")
    for name, column in project.measure_objects(ring_width=2, pixel_size="0.5 um").items():
        if column.dtype != object:
            np.testing.assert_array_equal([float(row[name] or "nan") for row in rows], column, name)


def test_export_csv_writes_named_file_and_selects_rows(cli, project, tmp_path):
    assert "Left out as unfinished: =a.png" in cli("export . --format csv --out done.csv --only-finished")[1]
    assert [row["image"] for row in read_rows(tmp_path / "done.csv")] == ["b.png"]
    [item] = project.objects("=a.png")
    assert project.export("csv", tmp_path / "out", objects=[item.id]).objects == 1
    assert [row["id"] for row in read_rows(tmp_path / "out/objects.csv")] == [str(item.id)]


def test_export_csv_replaces_its_own_table_but_not_an_edited_one(cli, project, tmp_path):
    assert cli("export . --format csv --out out")[0] == 0
    project.add_box("b.png", (9, 9, 12, 12), "cell")
    assert cli("export . --format csv --out out")[0] == 0
    path = tmp_path / "out/objects.csv"
    assert len(read_rows(path)) == 3
    path.write_text("edited")
    assert cli("export . --format csv --out out")[0] != 0
    assert path.read_text() == "edited"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("csv --boxes", "boxes does not apply"),
        ("csv --ring-width 0", "ring_width"),
        ("coco --ring-width 2", "only to --format csv"),
        ("csv", "Cannot measure the objects of b.png"),
    ],
)
def test_export_csv_error_writes_nothing(cli, tmp_path, arguments, expected_message):
    (tmp_path / "b.png").write_bytes(b"damaged")
    exit_code, _, errors = cli(f"export . --out out --format {arguments}")
    assert exit_code != 0
    assert expected_message in errors
    assert not (tmp_path / "out").exists()


def test_export_csv_names_the_plane_that_has_no_rows(cli, project, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((2, 20, 30), np.uint8), photometric="minisblack")
    project.add_box("stack.tif", (0, 0, 4, 5), "cell")
    project.set_state("stack.tif", "empty", plane=1)
    assert "No objects, so no rows: stack.tif, plane 1." in cli("export . --format csv --out out")[1]
