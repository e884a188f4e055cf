"""Several commands that write to the same --out."""

import csv
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.__main__ import main
from segstudio.services.batch import journal, runner, task_runner
from segstudio.services.batch.runner import list_batch_formats
from tests.faults import list_temporary_paths
from tests.sample_images import load_sample_pixels

OPTIONS = "--out out --method slic --regions 12"
SOURCES = {"img1.png": "day1/img1.png", "img2.png": "day1/img2.png", "day2/img1.png": "day2/img1.png"}
# One run cannot write both png and png-palette, which share their file names.
ALL_FORMATS = " ".join(f"--format {name}" for name in list_batch_formats() if name != "png-palette")


@pytest.fixture(autouse=True)
def images(cli):
    for index, name in enumerate([*SOURCES.values(), "day3/other.png"]):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.roll(load_sample_pixels(step=8), 9 * index, axis=1)).save(name)


def read_rows(name="summary.csv"):
    return list(csv.DictReader(Path("out", name).read_text("utf-8-sig").splitlines()))


def read_files():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("[!.]*.*")}


def assert_results(sources, regions=12):
    """Check the masks and both tables against the API, for `sources` by their name in the tables."""
    for name, source in sources.items():
        expected = segstudio.segment(source, "slic", regions=regions)
        assert np.array_equal(Image.open(f"out/{name.removesuffix('.png')}_labels.png"), expected.labels)
        [row] = [row for row in read_rows() if row["image"] == name]
        assert (row["source"], int(row["count"])) == (str(Path(source).resolve()), expected.count)
        rows = [
            row
            for row in read_rows("statistics.csv")
            if (row["image"], row["source"]) == (name, str(Path(source).resolve()))
        ]
        for column, values in expected.stats().items():
            assert [float(row[column]) for row in rows] == values.tolist()


def test_run_keeps_other_inputs_in_every_format(cli):
    assert cli(f"run day1 {OPTIONS} {ALL_FORMATS}")[0] == 0
    first_files = read_files()
    assert [cli(f"run {directory} {OPTIONS} {ALL_FORMATS}")[0] for directory in ("day2", "day3")] == [0, 0]
    assert_results(sources := SOURCES | {"other.png": "day3/other.png"})
    changed_names = {Path(name).name for name, content in first_files.items() if read_files()[name] != content}
    assert changed_names == {
        "summary.csv",
        "statistics.csv",
        "instances_default.json",
        "default.txt",
        "annotations.xml",
    }
    coco = json.loads(Path("out/annotations/instances_default.json").read_bytes())
    assert [image["file_name"] for image in coco["images"]] == list(sources)
    assert len(coco["annotations"]) == len(read_rows("statistics.csv"))
    assert Path("out/ImageSets/Segmentation/default.txt").read_text().split() == [name[:-4] for name in sources]


@pytest.mark.parametrize("inputs", ["day1", "day2", "day1/img2.png", "day2/img1.png day1/img1.png", "day1 day2"])
def test_run_of_subset_changes_nothing(cli, inputs):
    cli(f"run day1 {OPTIONS}"), cli(f"run day2 {OPTIONS}")
    original_files = read_files()
    exit_code, output, _ = cli(f"run {inputs} {OPTIONS}")
    assert exit_code == 0
    assert "0 images segmented" in output
    assert read_files() == original_files


def test_run_keeps_results_of_other_settings(cli):
    for regions in (12, 30, 5, 30):
        assert cli(f"run day1 --out out --method slic --regions {regions}")[0] == 0
    for prefix, regions in (("", 12), ("slic/", 30), ("slic_2/", 5)):
        assert_results({f"{prefix}img{number}.png": f"day1/img{number}.png" for number in (1, 2)}, regions)
    assert [row["recipe"].split()[-1] for row in read_rows()] == ["12", "12", "30", "30", "5", "5"]


def test_run_adds_new_image_to_its_batch_subdirectory(cli):
    cli(f"run day1 {OPTIONS}"), cli(f"run day2 {OPTIONS}")
    shutil.copy("day3/other.png", "day2")
    cli(f"run day2 {OPTIONS}")
    assert_results(SOURCES | {"day2/other.png": "day2/other.png"})


def test_tables_include_single_image_runs(cli):
    for inputs in ("day1/img1.png", "day2", "day3/other.png"):
        assert cli(f"run {inputs} {OPTIONS}")[0] == 0
    assert_results({"img1.png": "day1/img1.png", "day2/img1.png": "day2/img1.png", "other.png": "day3/other.png"})


def test_summary_counts_single_image_run_without_label_file(cli):
    cli(f"run day3/other.png {OPTIONS} --format geojson"), cli(f"run day1 {OPTIONS}")
    row = read_rows()[0]
    assert (int(row["count"]), row["mean_area"]) == (segstudio.segment("day3/other.png", "slic", regions=12).count, "")


def test_coco_index_keeps_batch_rerun_in_other_format(cli):
    for arguments in ("day1 --format coco", "day1 --format npy", "day2 --format coco"):
        assert cli(f"run {arguments} {OPTIONS}")[0] == 0
    coco = json.loads(Path("out/annotations/instances_default.json").read_bytes())
    assert (len(coco["images"]), len(coco["annotations"])) == (3, len(read_rows("statistics.csv")))


def test_run_resumes_after_input_directory_moves(cli):
    cli(f"run day1 {OPTIONS}"), cli(f"run day2 {OPTIONS}")
    Path("day2").rename("moved")
    assert "0 images segmented, 1 up to date" in cli(f"run moved {OPTIONS}")[1]
    assert_results(SOURCES | {"day2/img1.png": "moved/img1.png"})


@pytest.mark.parametrize("second_input", ["day1", "day2"])
def test_concurrent_runs_keep_all_results(monkeypatch, second_input):
    barrier = threading.Barrier(2)
    run_tasks = runner._run_tasks

    def run_after_barrier(*arguments):
        barrier.wait(30)
        return run_tasks(*arguments)

    monkeypatch.setattr(runner, "_run_tasks", run_after_barrier)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(main, [f"run {name} {OPTIONS}".split() for name in ("day1", second_input)])) == [0, 0]
    assert (len(read_rows()), list_temporary_paths("out")) == (2 if second_input == "day1" else 3, [])
    if second_input == "day2":
        assert_results({row["image"]: row["source"] for row in read_rows()})


@pytest.mark.parametrize("format_name", list_batch_formats())
def test_run_recognises_journal_without_catalog(cli, monkeypatch, format_name):
    """Version 0.1.0 wrote the same entries, but no catalog."""
    options = f"{OPTIONS} --format {format_name}"
    monkeypatch.setattr(runner, "__version__", "0.1.0")
    cli(f"run day1 {options}")
    Path("out/.segstudio-batch", journal.get_entry_id("/catalog")).unlink()
    cli(f"run day2 {options}")
    assert [row["image"] for row in read_rows()] == list(SOURCES)
    monkeypatch.setattr(task_runner, "run_recipe", None)
    assert "0 images segmented, 2 up to date" in cli(f"run day1 {options}")[1]
    assert [row["source"] for row in read_rows()] == [str(Path(source).resolve()) for source in SOURCES.values()]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("compare {} --method slic --sweep regions=9", "sheet.pdf"),
        ("tune {} --truth truth.png --seconds 1", "best.toml"),
    ],
)
def test_file_output_keeps_previous_result(cli, command, name):
    Image.fromarray(segstudio.segment("day1/img1.png", "slic", regions=12).labels.astype(np.uint8)).save("truth.png")
    path, first_options, second_options = (
        Path(name),
        *(["--methods slic", "--methods kmeans"] if "tune" in command else ["", ""]),
    )
    assert cli(f"{command.format('day1/img1.png')} --out {path} {first_options}")[0] == 0
    first_content = path.read_bytes()
    assert cli(f"{command.format('day2/img1.png')} --out {path} {second_options}")[0] == 0
    assert path.with_stem(f"{path.stem}_previous1").read_bytes() == first_content != path.read_bytes()
