"""Tests of Segment Anything that do not need the model."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

import segstudio
from segstudio.core.mask import EMPTY_MASK
from segstudio.engine.cutout.prompts import StrokePrompt
from segstudio.engine.cutout.sam.prompt_encoding import encode_strokes
from segstudio.engine.masks.boxes import create_box_mask
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.sam.architectures import LOGITS_SIZE
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.mask_merging import create_partition
from segstudio.engine.sam.model import SAM_MODEL
from segstudio.services.runs.presets import create_all_method_recipes
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.recipe_file import read_recipe
from tests.sample_images import create_noise_image, is_same_partition


def test_all_methods_preset_excludes_sam():
    assert "sam" not in [recipe.method_name for recipe in create_all_method_recipes(Recipe())]
    assert Recipe("sam") in create_all_method_recipes(Recipe("sam"))


def test_gui_import_does_not_load_model_libraries():
    script = (
        "import sys, segstudio.gui.shell.main_window, segstudio.engine.cutout.sam.backend;"
        "print({'onnxruntime', 'safetensors', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_recipe_model_is_repository_or_relative_directory(tmp_path):
    for stored, expected in ((SAM_MODEL.repository, SAM_MODEL.repository), ("mine", str(tmp_path / "mine"))):
        (tmp_path / "a.toml").write_text(f'method = "sam"\nmodel = "{stored}"')
        assert read_recipe(tmp_path / "a.toml").overrides == {"model": expected}


@pytest.mark.parametrize("size", [(1, 1), (37, 90), (256, 256), (1500, 700)])
def test_crop_box_mask_matches_resized_logits(size):
    logits = create_noise_image(LOGITS_SIZE, LOGITS_SIZE, 1, sigma=3)[..., 0] - 0.5
    crop_box = CropBox(5, 9, 5 + size[0], 9 + size[1])
    resized = cv2.resize(logits, size, interpolation=cv2.INTER_LINEAR)
    differs = crop_box.create_mask(logits).to_array(crop_box) != (resized > 0)
    assert not (differs & (abs(resized) > 1e-5)).any()


def test_crop_box_zooms_only_to_small_box():
    image = segstudio.open_image(np.zeros((3000, 4000), np.uint8))
    assert CropBox.from_object_box((3950, 10, 3990, 60), image, 3) == (3872, 0, 4000, 128)
    assert CropBox.from_object_box((1000, 1000, 1900, 1500), image, 3) == CropBox.from_image(image)
    assert CropBox.from_object_box((1000, 1000, 1900, 1500), image, 1.5) == (512, 0, 2560, 2048)


def test_encode_strokes_samples_stroke_and_keeps_click():
    strokes = StrokePrompt(EMPTY_MASK, ((0, 0), (40, 0), (40, 40)), True), StrokePrompt(EMPTY_MASK, ((7, 8),), False)
    assert encode_strokes(strokes) == [(10, 0, 1), (30, 0, 1), (40, 10, 1), (40, 30, 1), (7, 8, 0)]


def test_create_partition_merges_parts_into_enclosing_mask_first():
    masks = [create_box_mask((10, 10, 50, 50)), create_box_mask((10, 10, 20, 50))]
    valid = np.ones((60, 60), bool)
    valid[0] = False
    partition = create_partition(masks, np.zeros((1, 60, 60), np.float32), valid, RunContext())
    expected = valid + masks[0].to_array((0, 0, 60, 60)).astype(int)
    assert partition.count == 3
    assert is_same_partition(partition.cut(2).get_labels_in(slice(None)), expected)
