"""The Cutout API: mask quality, consistency with the prompts, and inputs on which textbook GrabCut fails."""

import doctest

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse import coo_array, csgraph
from skimage import data

import segstudio
from segstudio import Cutout, SegStudioError
from segstudio.core.mask import Mask
from segstudio.engine.cutout.apply_prompt import apply_prompt, create_stroke_prompt
from segstudio.engine.cutout.backends import create_backend
from segstudio.engine.cutout.grabcut.patch_features import _relax_path_costs
from segstudio.engine.cutout.prompts import CutoutState
from segstudio.engine.cutout.training import train
from segstudio.engine.cutout.training.augmentation import generate_training_crops
from segstudio.engine.cutout.training.click_simulator import simulate_click
from segstudio.engine.gestalt.training.augmentation import TrainingExample
from segstudio.engine.masks.boxes import create_box_mask, resample_mask
from segstudio.engine.runtime.context import RunContext
from tests.engine.cutout.helpers import compute_iou
from tests.sample_images import create_disc_image, load_sample_pixels

PIXELS, TRUTH = create_disc_image(150, 200)


def compute_padded_box(mask, margin=6):
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return left - margin, top - margin, left + width + margin, top + height + margin


def create_blob(shape, centre, radius, noise_level=6):
    """Return a noisy RGB image of a five-lobed shape, and the shape's mask."""
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    dx, dy = (xs - centre[0]).astype(np.float32), (ys - centre[1]).astype(np.float32)
    mask = np.hypot(dx, dy) < radius * (1 + 0.2 * np.sin(5 * np.arctan2(dy, dx)))
    pixels = np.where(mask[..., None], np.uint8([190, 90, 60]), np.uint8([60, 110, 140]))
    return pixels + np.random.default_rng(0).integers(0, 3 * noise_level, pixels.shape, np.uint8), mask


@pytest.mark.parametrize("label", [1, 2, 5])
def test_cutout_box_or_click_selects_one_disc(label):
    truth = label == TRUTH
    x, y, _ = simulate_click(truth, truth & False)
    assert compute_iou(Cutout(PIXELS).box(*compute_padded_box(truth)), truth) > 0.97
    assert compute_iou(Cutout(PIXELS).click(x, y), truth) > 0.97


def test_cutout_box_selects_entire_coin():
    ys, xs = np.ogrid[:303, :384]
    assert compute_iou(Cutout(data.coins()).box(305, 148, 384, 225), np.hypot(xs - 347.5, ys - 186.5) < 31.5) > 0.92


@pytest.mark.parametrize("radius", [14, 500])
def test_cutout_segments_large_image_at_full_resolution(radius):
    pixels, truth = create_blob((1500, 2000), (1100, 700), radius)
    assert compute_iou(Cutout(pixels).box(*compute_padded_box(truth)), truth) > 0.99
    assert compute_iou(Cutout(pixels).click(1100, 700), truth) > 0.99


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels[..., 0],
        lambda pixels: pixels[..., 0].astype(np.uint16) * 13,
        lambda pixels: pixels.astype(np.uint16) * 257,
        lambda pixels: pixels.astype(np.float32) / 1e5,
        lambda pixels: np.dstack([pixels, pixels[..., :2] // 2]),
    ],
)
def test_cutout_accepts_any_dtype_and_channel_count(convert):
    pixels, truth = create_blob((120, 160), (70, 60), 35)
    assert compute_iou(Cutout(convert(pixels)).box(*compute_padded_box(truth)), truth) > 0.97


@pytest.mark.parametrize("box", [(0, 0, 160, 120), (-50, -9, 900, 700), (160, 120, 0, 0)])
def test_cutout_box_covering_image_selects_object(box):
    pixels, truth = create_blob((120, 160), (80, 60), 42)
    assert compute_iou(Cutout(pixels).box(*box), truth) > 0.97


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (30, 2), (60, 80)])
def test_cutout_box_on_constant_image_returns_box(shape):
    cutout = Cutout(np.full(shape, 7, np.uint8))
    box = np.zeros(shape, bool)
    box[:20, :30] = True
    assert np.array_equal(cutout.box(0, 0, 30, 20), box)
    assert not cutout.click(0, 0, include=False)[0, 0]


@pytest.mark.parametrize("side", [1, 2, 4])
def test_cutout_tiny_box_returns_mask_inside_box(side):
    mask = Cutout(load_sample_pixels()).box(20, 10, 20 + side, 10 + side)
    assert 0 < mask.sum() == mask[10 : 10 + side, 20 : 20 + side].sum()


POINTS = st.tuples(st.integers(0, 63), st.integers(0, 47))
PROMPTS = st.tuples(st.sampled_from(["box", "click", "stroke"]), POINTS, POINTS, st.booleans())


@settings(max_examples=15)
@given(st.lists(PROMPTS, min_size=1, max_size=7))
def test_cutout_satisfies_and_undoes_prompts_in_any_order(prompts):
    cutout = Cutout(data.astronaut()[:240:5, 100:420:5])
    stroke_signs = np.zeros((48, 64), int)
    mask_history = [cutout.mask]
    for prompt_type, (x0, y0), (x1, y1), include in prompts:
        (left, right) = sorted([x0, x1])
        (top, bottom) = sorted([y0, y1])
        outside = np.zeros((48, 64), bool)
        if prompt_type == "box":
            mask = cutout.box(left, top, right + 1, bottom + 1)
            outside[:], outside[top : bottom + 1, left : right + 1] = True, False
            stroke_signs[outside] = 0
        elif prompt_type == "click":
            mask = cutout.click(x0, y0, include)
            stroke_signs[y0, x0] = 1 if include else -1
        else:
            mask = cutout.stroke([(x0, y0), (x1, y0)], include)
            stroke_signs[y0, left : right + 1] = 1 if include else -1
        assert mask[stroke_signs > 0].all()
        assert not mask[(stroke_signs < 0) | outside].any()
        mask_history.append(mask)
    for expected in [*mask_history[-2::-1], mask_history[0]]:
        assert np.array_equal(cutout.undo(), expected)


def test_cutout_clicks_split_region_without_edge():
    pixels, truth = create_blob((120, 160), (80, 60), 42, noise_level=1)
    truth[:, 80:] = False
    cutout = Cutout(pixels)
    for _ in range(12):
        cutout.click(*simulate_click(truth, cutout.mask))
    assert compute_iou(cutout.mask, truth) > 0.85


def test_cutout_reopened_mask_changes_only_near_clicks():
    initial = np.roll(TRUTH == 1, 2, axis=0) | (TRUTH == 3)
    cutout = Cutout(PIXELS, mask=initial)
    assert compute_iou(cutout.click(100, 111) & ~initial, TRUTH == 5) > 0.97
    mask = cutout.click(164, 40, include=False)
    assert np.array_equal(mask[:75], (initial & (TRUTH != 3))[:75])


def test_cutout_result_is_independent_of_thread_count_and_prepare():
    single_threaded, prepared = Cutout(data.chelsea()), Cutout(data.chelsea())
    single_threaded._context = RunContext(thread_count=1)
    prepared.prepare()
    for prompt in (
        lambda cutout: cutout.box(120, 70, 220, 160),
        lambda cutout: cutout.click(300, 130),
        lambda cutout: cutout.click(260, 60, False),
    ):
        assert np.array_equal(prompt(single_threaded), prompt(prepared))


def test_cutout_excludes_invalid_pixels():
    pixels, truth = create_blob((120, 160), (70, 60), 35)
    pixels = pixels.astype(float)
    pixels[:, 90:] = np.nan
    cutout = Cutout(pixels)
    truth[:, 90:] = False
    assert compute_iou(cutout.box(20, 10, 125, 110), truth) > 0.97
    assert not cutout.stroke([(70, 60), (150, 60)])[:, 90:].any()
    assert not cutout.rgba()[:, 90:].any()
    with pytest.raises(SegStudioError, match="no data"):
        cutout.click(100, 5)


def test_apply_prompt_accepts_reopened_mask_on_invalid_pixels():
    image = segstudio.open_image(np.where(np.arange(160) < 20, 1.0, np.nan) * np.ones((120, 1)))
    initial = create_box_mask((120, 50, 130, 60))
    click = create_stroke_prompt(image, [(125, 55)], 1, include=False)
    assert not apply_prompt(image, create_backend("grabcut"), CutoutState(initial), click, RunContext()).mask


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cutout: cutout.click(200, 3), "outside the 200 × 150"),
        (lambda cutout: cutout.click(-1, 3), "outside"),
        (lambda cutout: cutout.click("a", 3), "x must be"),
        (lambda cutout: cutout.box(5, 5, 5, 9), "holds no pixel"),
        (lambda cutout: cutout.box(300, 5, 400, 9), "holds no pixel"),
        (lambda cutout: cutout.box(0, 0, np.nan, 9), "x1 must be"),
        (lambda cutout: cutout.stroke([]), "one or more points"),
        (lambda cutout: cutout.reset(np.ones((3, 3))), "same size"),
        (lambda cutout: cutout.save("never.jpg"), "end in .png"),
        (lambda cutout: Cutout(PIXELS, "grabkut"), "Did you mean 'grabcut'"),
        (lambda cutout: Cutout(PIXELS, model="weights"), "takes no model; got model='weights'.*method='sam'"),
    ],
)
def test_cutout_rejects_invalid_input_and_keeps_mask(call, message):
    cutout = Cutout(PIXELS, mask=TRUTH == 1)
    with pytest.raises(SegStudioError, match=message):
        call(cutout)
    assert np.array_equal(cutout.mask, TRUTH == 1)


def test_cutout_save_leaves_no_background_fringe(tmp_path):
    ys, xs = np.ogrid[:300, :400]
    alpha = (0.5 + (110 - np.hypot(xs - 200, ys - 150)) / 2.5).clip(0, 1)[..., None]
    pixels = np.rint(alpha * (220, 40, 40) + (1 - alpha) * (20, 230, 30)).astype(np.uint8)
    rgba = np.array(Image.open(Cutout(pixels, mask=alpha[..., 0] > 0.5).save(tmp_path / "disc.png"))).astype(int)
    assert np.abs(rgba[..., 3:] - 255 * alpha).max() < 20
    assert np.abs(rgba[rgba[..., 3] > 0, :3] - (220, 40, 40)).max() < 12
    assert not rgba[rgba[..., 3] == 0].any()


def test_export_writes_selected_regions_as_cutout(tmp_path):
    result = segstudio.segment(PIXELS, regions=7)
    rgba = np.array(Image.open(segstudio.export(result, tmp_path / "a_cutout.png", regions=[result.labels[40, 100]])))
    assert compute_iou(rgba[..., 3] > 127, TRUTH == 2) > 0.97
    assert np.array_equal(rgba[30:50, 90:110, :3], PIXELS[30:50, 90:110])


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 40))
def test_resample_mask_samples_pixel_centres(seed, width, height):
    pixels = np.random.default_rng(seed).random((20, 30)) < 0.5
    rows, columns = (
        (2 * np.arange(new_size) + 1) * old_size // (2 * new_size) for new_size, old_size in ((height, 16), (width, 16))
    )
    target = 3, 1, 3 + width, 1 + height
    mask = resample_mask(Mask.from_array(pixels), (5, 2, 21, 18), target)
    assert np.array_equal(mask.to_array(target), pixels[np.ix_(rows + 2, columns + 5)])


def test_relax_path_costs_matches_dijkstra():
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort(rng.integers(0, 40, (150, 2), np.int32)), axis=0)
    edge_costs = rng.random(150)
    costs = np.where(np.arange(40) < 2, 0, np.inf)
    _relax_path_costs(pairs, edge_costs[: len(pairs)], False, costs)
    graph = coo_array((edge_costs[: len(pairs)], pairs.T), (40, 40)).tocsr()
    assert costs == pytest.approx(csgraph.dijkstra(graph, False, [0, 1], min_only=True))


def test_train_patch_network_learns_training_objects(monkeypatch):
    context = RunContext()
    crops = generate_training_crops(
        [TrainingExample.from_image(segstudio.open_image(PIXELS), [TRUTH], context)], 6, 0, context
    )
    weights = train.train_patch_network(crops, 25, 0, context)
    monkeypatch.setattr("segstudio.engine.cutout.grabcut.backend._load_weights", lambda: weights)
    assert compute_iou(Cutout(PIXELS).box(*compute_padded_box(TRUTH == 2)), TRUTH == 2) > 0.9


def test_cutout_docstring_example_is_correct():
    results = doctest.testmod(segstudio.api.cutout)
    assert results.failed == 0
    assert results.attempted > 0
