"""`segstudio run` on a directory: its tables, resumption, stale results, the memory budget and a cluster."""

import csv
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from PIL import Image
from pycocotools import mask as coco_mask

import segstudio
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.services.batch import task_runner
from segstudio.services.batch.memory_budget import MemoryBudget
from tests.sample_images import create_disc_image, load_sample_pixels

IMAGE_NAMES = ["=a.png", "b.png", "grey.png", "sub/b.png"]
RUN_COMMAND = "run in --out out --method slic --regions 12"


@pytest.fixture(autouse=True)
def images(cli):
    Path("in/sub").mkdir(parents=True)
    for number, name in enumerate(IMAGE_NAMES):
        pixels = np.roll(load_sample_pixels(step=8), 9 * number, axis=1)
        Image.fromarray(pixels[..., 0] if name == "grey.png" else pixels).save(f"in/{name}")


@pytest.fixture
def segmented_names(monkeypatch):
    """Return a list that records the name of each image that is segmented instead of skipped."""
    names, run_recipe = [], task_runner.run_recipe

    def record_call(image, *arguments):
        names.append(image.path.relative_to(Path("in").absolute()).as_posix())
        return run_recipe(image, *arguments)

    monkeypatch.setattr(task_runner, "run_recipe", record_call)
    return names


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def segment_input(name):
    return segstudio.segment(f"in/{name}", "slic", regions=12)


def test_statistics_table_has_every_region_of_colour_and_grey_images(cli):
    assert cli(RUN_COMMAND)[0] == 0
    rows = list(csv.DictReader(Path("out/statistics.csv").read_text("utf-8-sig").splitlines()))
    for name, cell in zip(IMAGE_NAMES, ["'=a.png", *IMAGE_NAMES[1:]], strict=True):
        image_rows = [row for row in rows if row["image"] == cell]
        table = segment_input(name).stats()
        assert {column: [float(row[column]) for row in image_rows] for column in table} == {
            column: values.tolist() for column, values in table.items()
        }
        assert {row["mean_red" if name == "grey.png" else "mean_grey"] for row in image_rows} == {""}


def test_summary_table_includes_image_without_regions(cli):
    Path("cells").mkdir()
    Image.fromarray(create_disc_image(150, 200)[0]).save("cells/=six.png")
    Image.new("L", (60, 40)).save("cells/none.png")
    assert cli("run cells --out out --method watershed --pixel-size 0.5um")[0] == 0
    discs_row, empty_row = csv.DictReader(Path("out/summary.csv").read_text("utf-8-sig").splitlines())
    areas = segstudio.segment("cells/=six.png", "watershed").stats()["area"]
    assert discs_row.pop("image") == "'=six.png"
    assert {name: float(value) for name, value in discs_row.items() if "chosen" not in name} == pytest.approx(
        {
            "count": len(areas),
            "area_percent": areas.sum() / 300,
            "mean_area": areas.mean(),
            "median_area": np.median(areas),
            "mean_area_um2": areas.mean() / 4,
            "median_area_um2": np.median(areas) / 4,
        }
    )
    assert (empty_row["count"], empty_row["mean_area"]) == ("0", "")


def test_run_annotation_formats_round_trip(cli):
    assert (
        cli(
            f"{RUN_COMMAND} --format coco --format yolo --format voc --format labelme --format geojson --format imagej"
        )[0]
        == 0
    )
    coco = json.loads(Path("out/annotations/instances_default.json").read_text())
    assert [annotation["id"] for annotation in coco["annotations"]] == list(range(1, len(coco["annotations"]) + 1))
    assert [image["file_name"] for image in coco["images"]] == IMAGE_NAMES
    for image in coco["images"]:
        polygon_codes = [
            coco_mask.frPyObjects(annotation["segmentation"], image["height"], image["width"])
            for annotation in coco["annotations"]
            if annotation["image_id"] == image["id"]
        ]
        masks = coco_mask.decode([coco_mask.merge(codes) for codes in polygon_codes])
        assert np.array_equal(masks.argmax(axis=2) + 1, segment_input(image["file_name"]).labels)
    with segstudio.open_project("in") as project:
        added_counts = [
            project.import_annotations("out", format_name).objects
            for format_name in ("coco", "yolo", "voc", "labelme", "geojson", "imagej")
        ]
    assert added_counts == [len(coco["annotations"]), 0, 0, 0, 0, 0]


def test_run_resumes_after_interrupt_with_identical_output(cli, segmented_names, monkeypatch):
    cli(f"{RUN_COMMAND} --format png --format coco".replace("out out", "out expected"))
    record_call = task_runner.run_recipe

    def interrupt_third_image(image, *arguments):
        if len(segmented_names) >= len(IMAGE_NAMES) + 2:
            raise KeyboardInterrupt
        return record_call(image, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(task_runner, "run_recipe", interrupt_third_image)
        assert cli(f"{RUN_COMMAND} --format png --format coco --jobs 1")[0] == 130
    segmented_names.clear()
    exit_code, output, _ = cli(f"{RUN_COMMAND} --format png --format coco")
    assert (exit_code, sorted(segmented_names)) == (0, IMAGE_NAMES[2:])
    assert "2 images segmented, 2 up to date" in output
    assert read_files("out") == read_files("expected")


def test_run_recomputes_only_stale_results(cli, segmented_names):
    def list_recomputed_images(command_line):
        segmented_names.clear()
        assert cli(command_line)[0] == 0
        return sorted(segmented_names)

    assert [list_recomputed_images(RUN_COMMAND), list_recomputed_images(RUN_COMMAND)] == [IMAGE_NAMES, []]
    Image.fromarray(load_sample_pixels(step=8)[::-1]).save("in/b.png")
    Path("out/grey_labels.png").unlink()
    assert list_recomputed_images(RUN_COMMAND) == ["b.png", "grey.png"]
    assert np.array_equal(Image.open("out/b_labels.png"), segment_input("b.png").labels)
    assert [
        list_recomputed_images(f"{RUN_COMMAND} --compactness 3"),
        list_recomputed_images(f"{RUN_COMMAND} --format tiff"),
        list_recomputed_images(RUN_COMMAND),
    ] == [IMAGE_NAMES] * 3
    Path("in/b.png").unlink()
    assert list_recomputed_images(RUN_COMMAND) == []
    assert "\nb.png" not in Path("out/statistics.csv").read_text()


def test_run_keeps_edited_mask_and_continues_after_corrupt_image(cli):
    cli(RUN_COMMAND)
    Image.new("L", (3, 3), 9).save("out/b_labels.png")
    Path("in/grey.png").write_bytes(b"not an image")
    for name in ("=a.png", "b.png", "sub/b.png"):
        Image.fromarray(load_sample_pixels(step=8)[::-1]).save(f"in/{name}")
    exit_code, output, errors = cli(RUN_COMMAND)
    assert (exit_code, len(errors.splitlines())) == (1, 2)
    assert "2 images segmented, 2 failed" in output
    assert Image.open("out/b_labels.png").size == (3, 3)


def test_run_ignores_output_directory_inside_input(cli):
    for _ in range(2):
        output = cli("run in --out in/results --method slic --format voc")[1]
    assert "0 images segmented, 4 up to date" in output


def test_memory_budget_blocks_excess_reservation_unless_alone():
    budget = MemoryBudget(lambda: 100)
    context = RunContext()
    acquired = threading.Event()

    def reserve_and_release(byte_count, context):
        with budget.open_reservation(context) as acquire:
            acquire(byte_count)
            acquired.set()

    reserve_and_release(500, context)
    with ThreadPoolExecutor() as pool, budget.open_reservation(context) as acquire:
        acquire(60)
        reserve_and_release(40, context)
        acquired.clear()
        pool.submit(reserve_and_release, 41, context)
        (cancelled_context := RunContext()).cancel_event.set()
        with pytest.raises(Cancelled):
            reserve_and_release(41, cancelled_context)
        assert not acquired.is_set()
    assert acquired.is_set()


def test_run_on_cluster_matches_local_output(cli, segmented_names):
    command_line = f"{RUN_COMMAND} --format png --format coco --format csv"
    Path("in/bad.png").touch()
    local_result = cli(command_line.replace("out out", "out local"))
    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1", scheduler_port=0
    ) as cluster:
        exit_code, _, errors = cli(f"{command_line} --scheduler {cluster.scheduler_address}")
    assert (exit_code, local_result[0]) == (1, 1)
    assert local_result[2] in errors
    assert sorted(segmented_names) == IMAGE_NAMES  # The cluster run segmented nothing in this process.
    assert read_files("out") == read_files("local")
