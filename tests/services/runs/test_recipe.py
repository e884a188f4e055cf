import shlex

import numpy as np
from PIL import Image

import segstudio
from segstudio.__main__ import main
from segstudio.services.runs.presets import create_sweep_recipes
from segstudio.services.runs.recipe import Recipe
from tests.sample_images import load_sample_pixels


def test_recipe_python_call_and_command_give_same_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(load_sample_pixels()).save("it's a $photo.png")
    image = segstudio.open_image("it's a $photo.png")
    recipe = Recipe("felzenszwalb", {"level": "over", "min_size": 33, "features": "lab+gradient", "sigma": 1.25})
    expected = segstudio.segment(image, recipe.method_name, **recipe.overrides).labels
    assert np.array_equal(eval(recipe.to_python_call(image)).labels, expected)
    assert main(shlex.split(recipe.to_shell_command(image))[1:]) == 0
    assert np.array_equal(Image.open("masks/it's a $photo_labels.png"), expected)


def test_replace_level_resets_only_preset_parameters():
    recipe = Recipe("felzenszwalb", {"scale": 9, "min_size": 3, "features": "lab"})
    assert recipe.level is None
    assert recipe.replace_level("under").overrides == {"features": "lab", "level": "under"}


def test_replace_method_retains_shared_parameters():
    recipe = Recipe("slic", {"level": "over", "compactness": 3, "seed": 4})
    assert recipe.replace_method("kmeans") == Recipe("kmeans", {"level": "over", "seed": 4})
    assert recipe.replace_method("felzenszwalb") == Recipe("felzenszwalb", {"level": "over"})


def test_replace_value_makes_regions_and_threshold_exclusive():
    recipe = Recipe("gestalt", {"regions": 22, "sigma": 1})
    assert recipe.replace_value("threshold", 0.2).overrides == {"threshold": 0.2, "sigma": 1}
    assert [swept_recipe.overrides for swept_recipe in create_sweep_recipes(recipe, {"threshold": ["0.2"]})] == [
        {"threshold": 0.2, "sigma": 1}
    ]
    assert recipe.replace_value("threshold", 0.2).replace_value("regions", 5).overrides == {"regions": 5, "sigma": 1}
