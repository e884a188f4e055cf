"""Files that the released version wrote load with equal values."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from pycocotools.coco import COCO
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget

import segstudio
from segstudio import paths
from segstudio.engine.runtime.context import RunContext
from segstudio.gui.state.settings import WindowSettings
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.project import Project
from segstudio.services.project.saved_layout import SavedLayout
from tests.sample_images import load_sample_pixels

RELEASED_FILES = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
RECIPE_PATHS = sorted(RELEASED_FILES.glob("recipes/*.toml"))


@pytest.fixture
def stored_settings():
    """Install the released window.json as the user's, and return its content."""
    return json.loads(Path(shutil.copy(RELEASED_FILES / "window.json", paths.get_settings_directory())).read_bytes())


@pytest.fixture
def project_directory(tmp_path):
    return Path(shutil.copytree(RELEASED_FILES / "project", tmp_path / "project"))


def read_files(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.glob("*_labels.png")}


def test_window_settings_keep_every_key_and_value(stored_settings):
    settings = WindowSettings.load()
    settings_path = paths.get_settings_directory() / "window.json"
    settings_path.unlink()
    settings.save()
    assert json.loads(settings_path.read_bytes()).items() >= stored_settings.items()
    assert settings.pixel_size_overrides.get_size_texts(Path("/data/cells/stack.tif")) == ("0.5 µm", "0.25 µm")
    assert settings.external_projects == {"/data/archive": "/data/projects/archive.segstudio"}


def test_window_restores_panes_view_and_docks(stored_settings, launch, project_directory):
    app = launch(shutil.copy(project_directory / "discs.png", project_directory.parent))
    assert [pane.recipe.to_data() for pane in app.state.comparison.panes] == stored_settings["panes"]
    assert app.state.comparison.active_pane is app.state.comparison.panes[2]
    assert (app.state.view_state.style.view, app.state.view_state.style.opacity) == ("mean", 0.3)
    docks = {dock.objectName(): dock for dock in app.window.findChildren(QDockWidget)}
    assert app.window.dockWidgetArea(docks["Parameters"]) == Qt.DockWidgetArea.RightDockWidgetArea
    assert app.window.dockWidgetArea(docks["Results"]) == Qt.DockWidgetArea.LeftDockWidgetArea
    assert docks["Explain"].isVisible()
    assert not docks["Annotation"].isVisible()


def test_layout_setting_keeps_every_key_and_value(project_directory):
    with closing(sqlite3.connect(project_directory / "annotations.segstudio")) as connection:
        stored_text = dict(connection.execute("SELECT * FROM settings"))["layout"]
    with closing(Project.from_path(project_directory)) as project:
        layout = SavedLayout.from_json(project.layout_json)
    assert [recipe.method_name for recipe in layout.recipes] == ["slic", "kmeans", "ncut"]
    assert layout.active_pane_index == 2
    assert layout.column_count == 3
    assert layout.image_key == ("discs.png", 0)
    assert layout.is_annotating
    assert json.loads(layout.to_json()) == json.loads(stored_text)


def test_pinned_runs_keep_labels_names_and_parameters(project_directory):
    expected_labels = np.load(RELEASED_FILES / "pinned-labels.npz")
    with closing(Project.from_path(project_directory)) as project:
        runs = LoadedImage.from_image(segstudio.open_image(project_directory / "discs.png"), project, RunContext()).runs
    runs_by_method = {run.recipe.method_name: run for run in runs}
    assert sorted(runs_by_method) == sorted(expected_labels) == [path.stem for path in RECIPE_PATHS]
    for method, run in runs_by_method.items():
        parameters = tomllib.loads((RELEASED_FILES / "recipes" / f"{method}.toml").read_text(encoding="utf-8"))
        assert np.array_equal(run.result.labels, expected_labels[method])
        assert (run.name, run.result.working_shape) == (f"pinned {method}", (48, 64))
        assert ({"method": method} | run.result.parameters).items() >= parameters.items()
    assert runs_by_method["kmeans"].component_count == 4
    assert runs_by_method["agglomerative"].result.cut(regions=2).count == 2


@pytest.mark.parametrize("path", RECIPE_PATHS, ids=lambda path: path.stem)
def test_recipe_keeps_every_parameter(path):
    assert segstudio.load_recipe(path) == tomllib.loads(path.read_text(encoding="utf-8"))


def read_coco_index(results):
    """Return the COCO index in `results` with each segmentation as its pixels, since polygons have replaced RLE."""
    coco = COCO(results / "annotations" / "instances_default.json")
    for annotation in coco.dataset["annotations"]:
        annotation["segmentation"] = coco.annToMask(annotation).tolist()
    return coco.dataset


def test_later_version_replaces_batch_results_under_their_names(cli, tmp_path):
    shutil.copytree(RELEASED_FILES / "batch", tmp_path, dirs_exist_ok=True)
    results, released_results = tmp_path / "results", RELEASED_FILES / "batch" / "results"
    exit_code, output, _ = cli("run images --out results --method kmeans --format png --format coco")
    assert (exit_code, "2 images segmented" in output) == (0, True), output
    assert read_files(results).keys() == read_files(released_results).keys()
    for name in read_files(results):
        assert np.array_equal(PIL.Image.open(results / name), PIL.Image.open(released_results / name))
    assert read_coco_index(results) == read_coco_index(released_results)


def test_batch_resumes_from_its_journal(cli, tmp_path, monkeypatch):
    """As documented, only the version that wrote a result skips it."""
    monkeypatch.setattr("segstudio.services.batch.runner.__version__", "0.1.0")
    shutil.copytree(RELEASED_FILES / "batch", tmp_path, dirs_exist_ok=True)
    results = tmp_path / "results"
    label_files = read_files(results)
    exit_code, output, _ = cli("run images --out results --method kmeans --format png --format coco")
    assert (exit_code, output.count("up to date")) == (0, 3), output
    assert read_files(results) == label_files
    for name in ("summary.csv", "statistics.csv"):
        assert (results / name).read_bytes() == (RELEASED_FILES / "batch" / "results" / name).read_bytes()
    assert read_coco_index(results) == read_coco_index(RELEASED_FILES / "batch" / "results")


def test_gestalt_model_gives_the_stored_merge_costs():
    expected = np.load(RELEASED_FILES / "gestalt-model-result.npz")
    result = segstudio.segment(load_sample_pixels(step=8), model=RELEASED_FILES / "gestalt-model.npz", regions=6)
    assert np.array_equal(result.labels, expected["labels"])
    assert result.tree.costs == pytest.approx(expected["costs"], rel=1e-3)
