"""Analysis steps on tables, in recipe files and in `segment`."""

import copy
import json
import math
import shlex

import numpy as np
import pytest
from skimage.measure import points_in_poly

import segstudio
from segstudio import ParameterError, RangeClassifier, RangeFilter, RegionLimit
from segstudio.__main__ import main
from segstudio.services.project.saved_layout import SavedLayout
from segstudio.services.runs.class_counts import count_classes
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe, write_recipe
from segstudio.services.runs.steps import StepError, apply_steps
from tests.counting_images import CLASSIFY_STEP, RECIPE, write_image

ANGLES = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
CIRCLE = RegionLimit(np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * 50 + 50)
STEPS = (RangeFilter("area", None, 7), RangeClassifier("mean_GFP", 1e-7, None, 'Ki-67 "+", µ', ""), CIRCLE)


def test_apply_steps_uses_inclusive_bounds_and_leaves_nan_unclassified():
    table = {"area": np.array([1, 2, 3, 4, 5]), "mean": np.array([0, 10, np.nan, 9.99, 30])}
    steps = [RangeFilter("area", "2", 5), RangeClassifier("mean", 10), RangeClassifier("mean", 30, None, "strong", "")]
    is_kept, class_names = apply_steps(table, steps)
    assert is_kept.tolist() == [False, True, True, True, True]
    assert class_names.tolist() == ["negative", "positive", "", "negative", "strong"]
    assert not apply_steps(table, [RangeFilter("mean", -math.inf, math.inf)]).is_kept[2]
    assert count_classes(class_names[is_kept], ["absent", "strong"])[:2] == [("absent", 0, 0), ("strong", 1, 25)]


def test_region_limit_matches_scikit_image():
    rng = np.random.default_rng(0)
    vertices, centroids = rng.uniform(0, 100, (30, 2)), rng.uniform(0, 100, (2000, 2))
    table = {"centroid_x": centroids[:, 0], "centroid_y": centroids[:, 1]}
    assert np.array_equal(
        apply_steps(table, [RegionLimit(vertices)]).is_kept, points_in_poly(centroids + 0.5, vertices)
    )


def test_region_limit_counts_centroid_on_shared_edge_once():
    table = {"centroid_x": np.array([9.5, 4.5, 9.5]), "centroid_y": np.array([4.5, 9.5, 9.5])}
    tiles = [RegionLimit([(x, y), (x + 10, y), (x + 10, y + 10), (x, y + 10)]) for x in (0, 10) for y in (0, 10)]
    assert [np.flatnonzero(apply_steps(table, [tile]).is_kept).tolist() for tile in tiles] == [[], [1], [0], [2]]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("mean_gfp", "lacks. Did you mean 'mean_GFP'"),
        ("area_um2", "another unit, which gives 'area_nm2'"),
        ("width_um", "Its columns are: mean_GFP, area_nm2"),
        ("class", "numeric"),
    ],
)
def test_apply_steps_rejects_missing_column_even_without_rows(column, message):
    table = {"mean_GFP": np.empty(0), "area_nm2": np.empty(0), "class": np.empty(0, object)}
    with pytest.raises(StepError, match=message):
        apply_steps(table, [RangeFilter(column, 1)])


def test_step_error_keeps_its_columns_apart_from_its_summary_when_copied():
    with pytest.raises(StepError) as error_info:
        apply_steps({"area": np.empty(0), "width": np.empty(0)}, [RangeFilter("mean", 1)])
    error = copy.copy(error_info.value)  # It is rebuilt from `args`, as when a worker process returns it.
    assert error.summary == "A step needs the column 'mean', which this image lacks."
    assert str(error) == f"{error.summary} Its columns are: area, width."


def test_steps_survive_recipe_file_and_saved_layout(tmp_path):
    recipe = Recipe("watershed", {"channels": "1"}, steps=STEPS)
    write_recipe(recipe, tmp_path / "recipe.toml")
    assert read_recipe(tmp_path / "recipe.toml") == recipe
    assert SavedLayout.from_json(SavedLayout((recipe,)).to_json()).recipes == (recipe,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[steps]\ntype = "filter"', r"starts each step with \[\[steps\]\]"),
        ('[[steps]]\ncolumn = "area"', "Step 1: .* type is one of filter, classify, region"),
        ('[[steps]]\ntype = "filter"', "needs the key column"),
        ('[[steps]]\ntype = "filter"\ncolumn = "area"\nminimun = 3', "Did you mean 'minimum'"),
        ('[[steps]]\ntype = "filter"\ncolumn = "area"\nmin_size = 3', "must precede the first"),
        ('[[steps]]\ntype = "filter"\ncolumn = "area"\nminimum = "3 um"', "without a unit"),
        ('[[steps]]\ntype = "filter"\ncolumn = "area"\nminimum = nan', "must be a number"),
        ('[[steps]]\ntype = "filter"\ncolumn = "area"\nminimum = 3\nmaximum = 2', "at most maximum"),
        ('[[steps]]\ntype = "classify"\ncolumn = "area"\nclass_name = "negative"', "must differ"),
        ('[[steps]]\ntype = "classify"\ncolumn = "area"\nclass_name = "Background"', "background pixels"),
        ('[[steps]]\ntype = "region"\nvertices = [[0, 0], [1, 1], [2, 2]]', "enclose an area"),
        ('[[steps]]\ntype = "region"\nvertices = [[0, 0], [1], [2, 5]]', "pairs of numbers"),
        ("a." * 6000 + "a = 1", "too large"),
    ],
    ids=lambda value: value[-24:],
)
def test_read_recipe_names_invalid_step(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(f'method = "watershed"\n{text}')
    with pytest.raises(ParameterError, match=message):
        read_recipe(tmp_path / "recipe.toml")


def test_segment_removes_renumbers_and_classifies_regions(tmp_path):
    path = write_image(tmp_path / "a.ome.tif")
    unfiltered_labels = segstudio.segment(path, "watershed", channels="1").labels
    result = segstudio.segment(path, **RECIPE)
    assert np.unique(result.labels).tolist() == [0, 1, 2, 3, 4, 5]
    assert np.array_equal(result.labels > 0, ~np.isin(unfiltered_labels, [0, unfiltered_labels[20, 100]]))
    classes = [result.stats()["class"][result.labels[y, x] - 1] for x, y in ((20, 20), (60, 20), (100, 60))]
    assert classes == ["positive", "negative", "positive"]
    left_half = RegionLimit([(0, 0), (55, 0), (55, 80), (0, 80)])
    assert segstudio.segment(path, **RECIPE | {"steps": [left_half]}).stats()["centroid_x"].round().tolist() == [20, 20]
    assert segstudio.segment(path, **RECIPE | {"steps": [RangeFilter("area", 1e6), CLASSIFY_STEP]}).class_names == ()
    with pytest.raises(ParameterError, match="outside this image"):
        segstudio.segment(path, **RECIPE | {"steps": [RegionLimit([(500, 0), (600, 0), (600, 80)])]})


def test_segment_reports_missing_column_before_running_method(monkeypatch):
    monkeypatch.setattr("segstudio.services.runs.recipe_runner.run_method", None)
    with pytest.raises(ParameterError, match="'mean_GFP', which this image lacks"):
        segstudio.segment(np.zeros((8, 8), np.uint8), **RECIPE)


def test_segment_classifies_rings_after_filtering():
    pixels = np.zeros((20, 40), np.uint8)
    pixels[5:15, 5:15], pixels[5:15, 16:18] = 200, 200
    steps = [RangeClassifier("ring_mean_grey", 1), RangeFilter("area", 50, 150)]
    result = segstudio.segment(pixels, "felzenszwalb", scale=1, sigma=0, min_size=1, steps=steps)
    assert result.class_names == ("positive",)
    with pytest.raises(ParameterError, match="with steps has no merge tree"):
        result.cut(regions=1)


def test_copied_call_and_command_repeat_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, recipe = segstudio.open_image(write_image(tmp_path / "a.ome.tif")), Recipe.from_data(RECIPE)
    assert eval(recipe.to_python_call(image)).class_names.count("positive") == 2
    assert main(shlex.split(recipe.to_shell_command(image))[1:]) == 0
    assert json.dumps(segstudio.load_recipe("masks/recipe.toml")) == json.dumps(recipe.to_data())


def test_missing_pixel_size_is_named_without_the_list_of_columns():
    with pytest.raises(StepError, match=r"needs a pixel size: pass --pixel-size, or .* Also for the folder\.$"):
        apply_steps({"area": np.empty(0)}, [RangeFilter("area_um2", 1)])
