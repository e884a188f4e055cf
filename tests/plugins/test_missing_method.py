"""Stored runs and layouts that name a plug-in's method after it is uninstalled or changed."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import segstudio
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.runtime.context import RunContext
from segstudio.services.project.pinned_runs import restore_pinned_runs, save_pinned_run
from segstudio.services.project.project import FILE_NAME, Project
from segstudio.services.project.saved_layout import SavedLayout
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run
from tests.plugins.test_faulty_plugins import create_method


def compute_run(image_path, recipe):
    image = segstudio.open_image(image_path)
    context = RunContext()
    return Run.from_recipe(image, DisplayPyramid(image, context), recipe, None, context)


def pin_run(image_path, run):
    run.is_pinned, run.pin_id = True, None
    with closing(Project.from_path(image_path.parent)) as project:
        save_pinned_run(project, run)
    return run


def restore_runs(image_path):
    image = segstudio.open_image(image_path)
    context = RunContext()
    with closing(Project.from_path(image_path.parent)) as project:
        return restore_pinned_runs(project, image, DisplayPyramid(image, context), context)


def test_pinned_run_opens_from_its_labels_and_is_kept_by_salvage(uninstall_example, image_path, cli):
    original = pin_run(image_path, compute_run(image_path, Recipe("bands", {"band_count": 5, "sigma": 1})))
    uninstall_example()
    with (image_path.parent / FILE_NAME).open("r+b") as file:
        file.write(bytes(100))
    assert cli("recover photos")[0] == 0
    [run] = restore_runs(image_path)
    assert run.title == "bands (unavailable), balanced: band count 5, blur 1"
    assert np.array_equal(run.result.stats()["area"], original.result.stats()["area"])
    assert np.array_equal(np.load(segstudio.export(run.result, "labels.npy")), original.result.labels)
    with pytest.raises(segstudio.ParameterError, match="method 'bands' is not installed"):
        compute_run(image_path, run.recipe.replace_value("sigma", 2))


def test_run_pinned_again_without_its_method_regains_it(register, example, image_path):
    method = replace(example.method, name="probe")
    register("methods", "probe", method)
    original = pin_run(image_path, compute_run(image_path, Recipe("probe", {"band_count": 5})))
    register("methods", "probe", create_method())
    [run] = restore_runs(image_path)
    assert "does not accept the parameters" in run.recipe.method.summary
    pin_run(image_path, run)
    register("methods", "probe", method)
    assert [run.result.parameters for run in restore_runs(image_path)] == [original.result.parameters] * 2


def test_pinned_merge_tree_can_be_recut_without_its_method(register, image_path):
    tree_method = Recipe("agglomerative").method
    register(
        "methods",
        "probe",
        create_method(
            run=lambda image, _, context: tree_method.run(image, tree_method.resolve_params({}), context),
            get_max_regions=lambda *_: 9,
        ),
    )
    original = pin_run(image_path, compute_run(image_path, Recipe("probe", {"regions": 3})))
    register("methods", "probe", "absent_module:METHOD")
    [run] = restore_runs(image_path)
    assert np.array_equal(run.result.labels, original.result.labels)
    assert np.array_equal(
        run.recut_for_recipe(run.create_cut_recipe(6)).result.labels, original.result.cut(regions=6).labels
    )


def test_layout_loses_only_the_pane_of_a_missing_method():
    recipe_data = [{"method": "absent", "size": 3}, {"method": "slic"}, {"method": "kmeans"}]
    layout = SavedLayout.from_json(json.dumps({"recipes": recipe_data, "active": 1}))
    assert (layout.recipes, layout.active_pane_index) == ((Recipe("slic"), Recipe("kmeans")), 0)
