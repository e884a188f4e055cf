"""Tests with the published model, skipped if it is unavailable. Encoding takes seconds, so they use few images."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import segstudio
from segstudio.core.mask import Mask
from segstudio.engine.cutout.apply_prompt import apply_prompt
from segstudio.engine.cutout.prompts import CutoutState, StrokePrompt
from segstudio.engine.cutout.sam.backend import SamBackend
from segstudio.engine.pretrained.graph import Graph
from segstudio.engine.runtime.cache import WorkCache
from segstudio.engine.runtime.context import Cancelled, RunContext
from segstudio.engine.sam.crop import CropBox
from segstudio.engine.sam.encoded_crop import EncodedCrop
from segstudio.engine.sam.model import CONFIG_FILE, WEIGHTS_FILE
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import assert_valid_labels, create_disc_image

PIXELS, TRUTH = create_disc_image(240, 360)
DISCS_IMAGE = segstudio.open_image(PIXELS)
RED, GREEN = Mask.from_array(TRUTH == 1), Mask.from_array(TRUTH == 2)
RED_POINT, GREEN_POINT = (65, 65), (180, 65)


def create_stroke(*points, include=True):
    return StrokePrompt(
        Mask.from_union(Mask.from_array(np.ones((1, 1), bool), *point) for point in points), points, include
    )


def apply_prompts(image, *prompts, initial_mask=None):
    """Return the SAM backend's mask after `prompts`, starting from `initial_mask` if that is set."""
    state = CutoutState(initial_mask) if initial_mask else CutoutState()
    for prompt in prompts:
        state = apply_prompt(image, SamBackend(), state, prompt, RunContext())
    return state.mask


def test_sam_backend_accepts_any_first_prompt_and_refines_it(model_directory):
    for first_prompt in (create_stroke(RED_POINT), create_stroke((50, 60), (80, 70)), RED.box):
        assert apply_prompts(DISCS_IMAGE, first_prompt).compute_iou(RED) > 0.95
    assert not apply_prompts(DISCS_IMAGE, create_stroke(RED_POINT, include=False))
    assert (
        apply_prompts(DISCS_IMAGE, create_stroke(RED_POINT), create_stroke(GREEN_POINT)).compute_iou(RED | GREEN) > 0.9
    )
    assert (
        apply_prompts(
            DISCS_IMAGE, (20, 20, 230, 110), create_stroke(RED_POINT), create_stroke(GREEN_POINT, include=False)
        ).compute_iou(RED)
        > 0.9
    )


def test_sam_backend_changes_reopened_mask_only_near_click(model_directory):
    lower_half = Mask.from_array(TRUTH[55:] == 1, top=55)
    corrected = apply_prompts(DISCS_IMAGE, create_stroke((65, 42)), initial_mask=lower_half)
    assert corrected.compute_iou(RED) > 0.95
    assert not lower_half - corrected
    assert apply_prompts(DISCS_IMAGE, create_stroke(RED_POINT, include=False), initial_mask=RED | GREEN) == GREEN


def test_sam_backend_zooms_to_small_object_in_large_16_bit_image(model_directory):
    ys, xs = np.ogrid[-50:50, -50:50]
    star = np.hypot(xs, ys) < 30 + 10 * np.cos(5 * np.arctan2(ys, xs))
    pixels = np.full((3000, 4000), 900, np.uint16)
    pixels[2000:2100, 700:800][star] = 3000
    image = segstudio.open_image(pixels)
    truth = Mask.from_array(star, 700, 2000)
    for prompt in (truth.box, create_stroke((750, 2050))):
        assert apply_prompts(image, prompt).compute_iou(truth) > 0.93


def test_sam_backend_proposes_part_and_object_and_click_takes_either(model_directory):
    pixels = np.full((240, 360, 3), 230, np.uint8)
    cv2.circle(pixels, (180, 120), 90, (200, 40, 40), -1)
    cv2.circle(pixels, (150, 100), 25, (40, 40, 200), -1)
    image = segstudio.open_image(pixels)
    expected_masks = Mask.from_array(pixels[..., 2] == 200), Mask.from_array(pixels[..., 1] == 40)
    proposals = SamBackend().propose_masks(image, (150, 100), RunContext())
    for index, expected in zip((0, -1), expected_masks, strict=True):
        assert proposals.masks[index].compute_iou(expected) > 0.85
        assert apply_prompts(image, StrokePrompt.from_point((150, 100), index % 3)).compute_iou(expected) > 0.9


def test_embedding_survives_restart_and_gives_equal_mask(model_directory, monkeypatch):
    image = segstudio.open_image(PIXELS[:200, :300])
    expected = apply_prompts(image, create_stroke(RED_POINT))
    monkeypatch.setattr("segstudio.engine.sam.encoded_crop._crop_cache", WorkCache(0))
    run_graph = Graph.run
    monkeypatch.setattr(
        Graph, "run", lambda *arguments: pytest.fail("encoded") if "colours" in arguments[1] else run_graph(*arguments)
    )
    assert apply_prompts(image, create_stroke(RED_POINT)) == expected


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_local_model_accepts_half_precision_weights(model_directory, tmp_path, dtype):
    shutil.copy(model_directory / CONFIG_FILE, tmp_path)
    weights = load_file(model_directory / WEIGHTS_FILE)
    save_file({name: weight.astype(dtype) for name, weight in weights.items()}, tmp_path / WEIGHTS_FILE)
    assert Mask.from_array(segstudio.Cutout(PIXELS, "sam", model=tmp_path).click(*RED_POINT)).compute_iou(RED) > 0.95


def test_encoding_is_cancellable_and_shared_by_equal_images(model_directory):
    def encode_image(context):
        image = segstudio.open_image(np.array([[7]], np.uint8))
        return EncodedCrop.from_image(image, CropBox.from_image(image), None, context)

    cancel = threading.Event()
    with pytest.raises(Cancelled):
        encode_image(RunContext(cancel, lambda _: cancel.set()))
    with ThreadPoolExecutor() as executor:
        first, second = executor.map(encode_image, [RunContext(), RunContext()])
    assert first.embedding is second.embedding
    assert segstudio.segment(np.array([[7]], np.uint8), "sam").labels.tolist() == [[1]]


def test_sam_method_segments_multichannel_image_with_invalid_pixels(model_directory):
    pixels = np.dstack([label == TRUTH for label in range(1, 7)]).astype(np.float32)
    pixels[:8, :8] = np.nan
    result = segstudio.segment(pixels, "sam", regions=7, points=6, sigma=0.5)
    assert_valid_labels(result, TRUTH.shape)
    assert np.array_equal(result.labels == 0, np.isnan(pixels[..., 0]))
    assert segstudio.score(result, TRUTH + 1).covering > 0.9


def test_local_model_works_offline_and_reports_invalid_files(model_directory, empty_hub_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(segstudio.SegStudioError, match="Check the connection"):
        Recipe("sam").download_model()
    assert segstudio.segment(DISCS_IMAGE, "sam", model=model_directory, points=3).count > 1
    shutil.copy(model_directory / CONFIG_FILE, tmp_path)
    with pytest.raises(segstudio.SegStudioError, match=r"no model\.safetensors"):
        segstudio.segment(DISCS_IMAGE, "sam", model=tmp_path)
    (tmp_path / WEIGHTS_FILE).write_bytes(b"truncated")
    with pytest.raises(segstudio.SegStudioError, match="not hold a complete SAM 2 model"):
        segstudio.segment(DISCS_IMAGE, "sam", model=tmp_path)
    config = (model_directory / CONFIG_FILE).read_text()
    for text, cause in ((config.replace("768", "769"), "none of the published sizes"), ("[]", "does not describe")):
        (tmp_path / CONFIG_FILE).write_text(text)
        with pytest.raises(segstudio.SegStudioError, match=cause):
            segstudio.segment(DISCS_IMAGE, "sam", model=tmp_path)


def test_cutout_tool_uses_sam_and_prefetches_next_image(model_directory, launch, tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    Image.fromarray(PIXELS[::-1]).save(tmp_path / "b.png")
    annotator = AnnotateDriver(launch(tmp_path))
    annotator.press_shortcuts("C")
    annotator.app.select_item(annotator.workspace.options_bar.cutout_backend_box, "Segment Anything")
    annotator.draw_stroke(GREEN_POINT)
    annotator.app.wait_until_idle()
    assert Mask.from_array(annotator.masks[0]).compute_iou(GREEN) > 0.9
    monkeypatch.delattr("segstudio.engine.sam.network.SamNetwork.encode_image")
    annotator.press_shortcuts("D")
    annotator.draw_stroke((RED_POINT[0], 240 - RED_POINT[1]))
    annotator.app.wait_until_idle()
    assert Mask.from_array(annotator.masks[0][::-1]).compute_iou(RED) > 0.9
    assert Mask.from_array(segstudio.Cutout(PIXELS, "sam").click(*RED_POINT)).compute_iou(RED) > 0.9
