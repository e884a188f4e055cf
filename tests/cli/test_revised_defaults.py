"""Stored results of former defaults, and region counts that clustering methods inherit."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import segstudio
from segstudio.engine.runtime.context import RunContext
from segstudio.services.images.loaded_image import LoadedImage
from segstudio.services.project.project import Project
from segstudio.services.runs.recipe import Recipe
from tests.compatibility.test_stored_files import RELEASED_FILES
from tests.sample_images import is_same_partition, load_sample_pixels


@pytest.mark.parametrize(
    ("arguments", "is_up_to_date"),
    [("ncut", False), ("meanshift", False), ("meanshift --range-radius 10 --spatial-radius 7 --min-size 20", True)],
)
def test_run_recomputes_only_results_of_former_defaults(cli, monkeypatch, arguments, is_up_to_date):
    Image.fromarray(load_sample_pixels(step=8)).save("a.png")
    command = f"run a.png --out results --method {arguments}"
    with monkeypatch.context() as patch:  # The released version recorded no defaults.
        patch.setattr(Recipe, "list_revised_defaults", lambda _: [])
        cli(command)
    assert ("up to date" in cli(command)[1]) == is_up_to_date
    assert len(list(Path("results").rglob("*_labels.png"))) == (1 if is_up_to_date else 2)
    assert "up to date" in cli(command)[1]


@pytest.mark.parametrize("method", ["ncut", "meanshift"])
def test_released_recipe_and_pinned_recipe_reproduce_released_labels(tmp_path, method):
    directory = Path(shutil.copytree(RELEASED_FILES / "project", tmp_path / "project"))
    image = segstudio.open_image(directory / "discs.png")
    with closing(Project.from_path(directory)) as project:
        runs = LoadedImage.from_image(image, project, RunContext()).runs
    run = next(run for run in runs if run.recipe.method_name == method)
    expected = np.load(RELEASED_FILES / "pinned-labels.npz")[method]
    assert run.recipe.resolve_params(image) == run.result.params
    for recipe in (run.recipe.to_data(), segstudio.load_recipe(RELEASED_FILES / "recipes" / f"{method}.toml")):
        assert is_same_partition(segstudio.segment(image, **recipe).labels, expected)


def test_compare_limits_inherited_clusters_but_not_explicit_count(cli):
    Image.fromarray(load_sample_pixels(step=8)).save("a.png")
    command = "compare a.png --out figure.png --methods slic,kmeans"
    _, output, errors = cli(command)
    assert "clusters 20" in output
    assert "kmeans is limited to the 20 clusters" in errors
    assert "clusters 60" in cli(f"{command} --count 60")[1]
