"""Analysis steps in `segstudio run`, and the recipe that an output directory records."""

import csv
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from PIL import Image

import segstudio
from tests.counting_images import CLASSIFY_STEP, DISCS, FILTER_STEP, RECIPE, write_image


@pytest.fixture(autouse=True)
def inputs(cli):
    write_image("in/a.tif")
    write_image("in/b.tif", DISCS[1:3])
    write_steps(FILTER_STEP, CLASSIFY_STEP)


def write_steps(*steps):
    Path("r.toml").write_text(tomli_w.dumps(RECIPE | {"steps": steps}), encoding="utf-8")


def read_columns(path, *names):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]


def test_run_repeats_steps_in_labels_and_tables(cli):
    write_image("in/c.tif", [])
    exit_code, output, _ = cli("run in --out out --recipe r.toml")
    assert exit_code == 0
    assert "2 positive (40.0%), 3 negative (60.0%)" in output
    labels = np.array(Image.open("out/a_labels.png"))
    assert (labels.max(), labels[20, 100]) == (5, 0)
    rows = read_columns("out/statistics.csv", "mean_GFP", "class")
    assert len(rows) == 6
    assert all((float(mean) >= 100) == (name == "positive") for mean, name in rows)
    assert read_columns("out/summary.csv", "count", "count_positive", "percent_positive", "percent_negative") == [
        ("5", "2", "40.0", "60.0"),
        ("1", "0", "0.0", "100.0"),
        ("0", "0", "", ""),
    ]


def test_run_reports_missing_column_for_that_image_only(cli):
    write_image("in/c.tif", marker_name="RFP")
    exit_code, _, errors = cli("run in --out out --recipe r.toml")
    assert exit_code == 1
    assert "c.tif: A step needs the column 'mean_GFP', which this image lacks" in errors
    assert read_columns("out/summary.csv", "image") == [("a.tif",), ("b.tif",)]


def test_run_records_recipe_and_recomputes_after_changed_step(cli):
    cli("run in --out out --recipe r.toml")
    assert tomllib.loads(Path("out/recipe.toml").read_text())["segstudio_version"] == segstudio.__version__
    assert "2 up to date" in cli("run in --out out --recipe out/recipe.toml")[1]
    write_steps(FILTER_STEP, CLASSIFY_STEP | {"minimum": 20})
    assert "up to date" not in cli("run in --out out --recipe r.toml")[1]
    assert read_columns("out/summary.csv", "image", "count_positive")[::2] == [("a.tif", "2"), ("watershed/a.tif", "5")]
    assert sorted(map(str, Path("out").rglob("*.toml"))) == [
        str(Path("out/recipe.toml")),
        str(Path("out/watershed/recipe.toml")),
    ]
    assert segstudio.load_recipe("out/watershed/recipe.toml") == segstudio.load_recipe("r.toml")


def test_run_never_replaces_recipe_file(cli):
    Path("out").mkdir()
    Path("out/recipe.toml").write_text('method = "slic"')
    for _ in range(2):
        assert cli("run in/a.tif --out out --recipe r.toml")[0] == 0
    methods = [segstudio.load_recipe(path)["method"] for path in sorted(Path("out").glob("*.toml"))]
    assert methods == ["slic", "watershed"]
    assert read_columns("out/summary.csv", "count_positive") == [("2",)]


def test_run_keeps_class_names_in_mixed_tables_and_annotation_formats(cli):
    class_name = '=a,"b"\N{LINE SEPARATOR}c'
    cli("run in/b.tif --out out --method watershed --channels 1 --pixel-size 2nm --format coco --format png")
    write_steps(FILTER_STEP, CLASSIFY_STEP | {"class_name": class_name, "other_class_name": ""})
    assert cli("run in/a.tif --out out --recipe r.toml --pixel-size 1um --format coco")[0] == 0
    names = [name for [name] in read_columns("out/statistics.csv", "class")]
    assert sorted(names) == ["", "", *[f"'{class_name}"] * 2, *["unclassified"] * 3]
    coco = json.loads(Path("out/annotations/instances_default.json").read_bytes())
    names_by_id = {category["id"]: category["name"] for category in coco["categories"]}
    assert sorted(names_by_id[item["category_id"]] for item in coco["annotations"]) == [class_name] * 2 + ["region"] * 5


def test_run_keeps_yolo_class_ids_of_earlier_batches(cli):
    cli("run in/a.tif --out out --recipe r.toml --format yolo")
    write_steps(RECIPE["steps"][0], CLASSIFY_STEP | {"class_name": "bright", "other_class_name": "dim"})
    assert cli("run in/b.tif --out out --recipe r.toml --format yolo")[0] == 0
    with segstudio.open_project("in") as project:
        project.import_annotations("out", "yolo")
        assert [sorted({item.class_name for item in project.objects(name)}) for name in project.images] == [
            ["negative", "positive"],
            ["dim"],
        ]


def test_run_lists_chosen_values_in_summary(cli):
    assert cli("run in --out out --method nuclei")[0] == 0
    chosen_values = segstudio.segment("in/a.tif", "nuclei").chosen_values
    assert read_columns("out/summary.csv", "chosen_channels", "chosen_diameter")[0] == (
        "DAPI",
        str(chosen_values["diameter"]),
    )
