"""`segstudio export` and `import`, and annotation files as ground truth."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from segstudio import AnnotationError, open_image
from segstudio.services.compare.ground_truth import GroundTruth
from tests.services.exchange.helpers import (
    FORMATS,
    IMAGE_SHAPE,
    annotate_image,
    assert_objects_equal,
    create_box_mask,
    get_image_objects,
    list_visible_files,
    read_directory_files,
    save_image,
)

MASKS = {
    "a.png": [create_box_mask(2, 2, 12, 12), create_box_mask(16, 8, 28, 20)],
    "x/b.png": [create_box_mask(5, 4, 25, 18)],
}


@pytest.fixture(autouse=True)
def expected_objects(project, image_directory):
    """Annotate images in which each object has its own grey level, so that a method can segment it."""
    (image_directory / "x").mkdir()
    for name, masks in MASKS.items():
        Image.fromarray(sum(120 * number * mask for number, mask in enumerate(masks, 1)).astype(np.uint8)).save(
            image_directory / name
        )
    return {name: annotate_image(project, name, masks) for name, masks in MASKS.items()}


def test_export_and_import_commands_round_trip_with_read_only_preview(
    cli, expected_objects, open_other_project, output_directory, tmp_path
):
    exit_code, stdout, _ = cli("export photos --format yolo --out out --simplify 0.5 --validation 0 --only-finished")
    assert exit_code == 0
    assert stdout == "Wrote 3 objects on 2 images to out.\nRead back: every pixel is the same (lowest IoU 1).\n"
    assert list_visible_files(output_directory) == [
        "data.yaml",
        "images/a.png",
        "images/x/b.png",
        "labels/a.txt",
        "labels/x/b.txt",
    ]
    other_project = open_other_project()
    original_files = read_directory_files(tmp_path / "copy0")
    note = f"The class names are from {output_directory / 'data.yaml'}.\n"
    assert cli("import copy0 out --preview") == (0, f"a.png: 2 objects\nx/b.png: 1 object\n{note}", "")
    assert read_directory_files(tmp_path / "copy0") == original_files
    assert cli("import copy0 out") == (0, f"Imported 3 objects on 2 images.\n{note}", "")
    assert_objects_equal(get_image_objects(open_other_project(tmp_path / "copy0"), "a.png"), expected_objects["a.png"])
    assert other_project.images == list(MASKS)


@pytest.mark.parametrize(
    ("command", "exit_code", "message"),
    [
        ("export photos --out out", 2, "--format"),
        ("export photos --format coco --out out --by-class", 2, "not an option of coco"),
        ("export photos --format coco --out out --validation lots", 2, "validation"),
        ("export photos --format coco --out photos/a.png", 1, "a file is in the way"),
        ("export photos/x --format coco --out out", 1, "nothing to export"),
        ("export nowhere --format coco --out out", 1, "nowhere"),
        ("import photos nowhere.json", 1, "nowhere.json does not exist"),
        ("import photos photos --format coco", 1, "holds no annotations"),
    ],
)
def test_commands_report_errors_with_exit_code(cli, output_directory, command, exit_code, message):
    actual_exit_code, _, stderr = cli(command)
    assert (actual_exit_code, message in stderr, output_directory.exists()) == (exit_code, True, False), stderr


def test_import_command_fails_on_missing_image_unless_skipped(cli, project, tmp_path):
    project.export("coco", "out")
    save_image(tmp_path / "few/a.png")
    exit_code, stdout, _ = cli("import few out --preview")
    assert exit_code == 1
    assert "there is no image x/b.png" in stdout
    assert [cli(f"import few out {flag}")[0] for flag in ("", "--preview --skip-missing", "--skip-missing")] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "tiff"])
def test_score_command_accepts_every_format_as_ground_truth(cli, project, image_directory, output_directory, format):
    project.export("tiff", "results")
    project.export(format, output_directory)
    exit_code, stdout, _ = cli("score results --truth out --json")
    assert (exit_code, [row["covering"] for row in json.loads(stdout)["results"]]) == (0, [1, 1])
    if format != "png":
        [reference] = GroundTruth.from_file(output_directory, open_image(image_directory / "a.png")).references
        assert np.array_equal(reference, MASKS["a.png"][0] + 2 * MASKS["a.png"][1])


def test_score_command_uses_ground_truth_of_each_plane(cli, project, image_directory):
    tifffile.imwrite(image_directory / "s.tif", np.zeros((5, *IMAGE_SHAPE), np.uint8))
    for plane in (0, 2):
        annotate_image(project, "s.tif", [create_box_mask(plane, 0, 9, 9)], plane=plane)
    for format in ("png", "coco"):
        project.export(format, format, images="s.tif")
    exit_code, stdout, _ = cli("score png --truth coco --json")
    assert (exit_code, [row["iou"] for row in json.loads(stdout)["results"]]) == (0, [1, 1])


def test_score_command_pairs_single_result_with_single_entry(cli, project, image_directory, output_directory):
    project.export("labelme", output_directory)
    np.save("result.npy", MASKS["x/b.png"][0])
    exit_code, stdout, _ = cli("score result.npy --truth out/x/b.json --json")
    assert (exit_code, json.loads(stdout)["mean"]["iou"]) == (0, 1)
    assert cli("score result.npy --truth out")[0] == 1
    save_image(image_directory / "other.png")
    with pytest.raises(AnnotationError, match=r"does not describe other\.png"):
        GroundTruth.from_file(output_directory, open_image(image_directory / "other.png"))


def test_tune_and_compare_commands_accept_coco_ground_truth(cli, project):
    for format in ("png", "coco"):
        project.export(format, format)
    coco_path, command = "coco/annotations/instances_default.json", "compare photos/a.png --out s.png --methods kmeans"
    for truth in ("png/a_labels.png", coco_path):
        exit_code, stdout, _ = cli(f"{command} --truth {truth}")
        assert (exit_code, stdout.splitlines()[1].split()[-6:]) == (0, ["1.000", *["0.000"] * 3, "1.000", "1.000"])
    exit_code, stdout, _ = cli(f"tune photos --truth {coco_path} --out best.toml --seconds 1 --methods kmeans")
    assert exit_code == 0
    assert "Covering 1.000 on 2 images" in stdout
